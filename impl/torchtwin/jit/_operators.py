"""Finds the function behind an operator's name. Only listed names are found, so code cannot reach files or memory."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import torchtwin
from torchtwin import Tensor
from torchtwin.nn import functional

from .._names.gaps import refusing
from ._codes import decode
from ._inner_ops import INNER_OPS
from ._primitives import ON_ANY_VALUE, ON_PLAIN_VALUES

# Ops that take the same arguments in TorchScript as in Python. Each may also end in an underscore.
_FUNCTIONS = """
    abs acos acosh addbmm addcdiv addcmul addmm addmv addr alias_copy all allclose amax amin aminmax angle any arange
    argmax argmin argsort argwhere as_strided as_tensor asin asinh atan atan2 atanh atleast_1d atleast_2d atleast_3d
    baddbmm bernoulli bincount bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor
    bmm broadcast_to bucketize cat cdist ceil cholesky cholesky_inverse cholesky_solve chunk clamp clamp_max clamp_min
    clip clone column_stack combinations complex concat concatenate conj conj_physical copysign corrcoef cos cosh
    count_nonzero cov cross cummax cummin cumprod cumsum cumulative_trapezoid deg2rad detach diag diag_embed diagflat
    diagonal diagonal_copy diagonal_scatter diff digamma dist div divide dot dsplit dstack einsum empty empty_like eq
    equal erf erfc erfinv exp exp2 expand_copy expm1 eye fill flatten flip fliplr flipud float_power floor
    floor_divide fmax fmin fmod frac frexp full full_like gather gcd ge geqrf greater grid_sampler_2d grid_sampler_3d
    gru gru_cell gt hamming_window hann_window hash_tensor heaviside histc histogram hsplit hstack hypot i0 igamma
    igammac imag index_add index_copy index_fill index_reduce index_select inner inverse is_complex is_floating_point
    is_grad_enabled isclose isfinite isin isinf isnan isneginf isposinf isreal istft kron kthvalue lcm ldexp le lerp
    less lgamma linspace log log10 log1p log2 logaddexp logaddexp2 logcumsumexp logdet logical_and logical_not
    logical_or logical_xor logit logspace logsumexp lstm lstm_cell lt lu_solve lu_unpack masked_fill masked_scatter
    masked_select matmul matrix_exp matrix_power max maximum mean median meshgrid min minimum mm mode moveaxis movedim
    msort mul multinomial multiply mv mvlgamma nan_to_num nanmean nanmedian nanquantile nansum narrow narrow_copy
    native_batch_norm native_group_norm native_layer_norm ne neg nextafter nonzero nonzero_static norm normal numel
    ones ones_like ormqr outer pdist permute permute_copy pinverse polar polygamma pow prod put qr quantile rad2deg
    rand rand_like randint randint_like randn randn_like randperm ravel real reciprocal remainder renorm
    repeat_interleave reshape resolve_conj resolve_neg rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell roll rot90 round
    rsqrt scalar_tensor scatter scatter_add scatter_reduce searchsorted select select_scatter sgn sigmoid sign signbit
    sin sinc sinh slice_scatter sort split split_with_sizes split_with_sizes_copy sqrt square squeeze squeeze_copy
    stack std std_mean sum svd swapaxes t t_copy take take_along_dim tan tanh tensor tensor_split tile topk trace
    transpose transpose_copy trapezoid triangular_solve tril tril_indices triu triu_indices true_divide trunc unbind
    unbind_copy unflatten unfold_copy unsafe_chunk unsafe_split unsqueeze unsqueeze_copy var var_mean vdot
    view_as_complex view_as_real view_copy vsplit vstack where xlogy zeros zeros_like
"""
_METHODS = """
    __and__ __iand__ __ior__ __ixor__ __lshift__ __or__ __rshift__ __xor__ contiguous copy_ cpu dim element_size
    expand expand_as exponential_ fill_ fill_diagonal_ is_contiguous item new_empty new_full new_ones new_zeros
    normal_ repeat requires_grad_ reshape_as storage_offset sum_to_size to_dense tolist type_as unfold uniform_
    view_as zero_
"""
_LAYERS = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d bilinear celu channel_shuffle conv1d conv2d conv3d
    conv_transpose1d conv_transpose2d conv_transpose3d cosine_similarity gelu glu hardshrink hardsigmoid hardswish
    hardtanh leaky_relu linear mish one_hot pad pairwise_distance pixel_shuffle pixel_unshuffle prelu relu relu6
    rms_norm rrelu scaled_dot_product_attention selu silu softplus softshrink threshold
"""
_FAMILIES = {
    "fft": """
        fft fft2 fftn fftshift hfft hfft2 hfftn ifft ifft2 ifftn ifftshift ihfft ihfft2 ihfftn irfft irfft2 irfftn
        rfft rfft2 rfftn
    """,
    "linalg": """
        cholesky cholesky_ex cond cross det diagonal eig eigh eigvals eigvalsh householder_product inv inv_ex
        ldl_factor ldl_factor_ex ldl_solve lstsq lu lu_factor lu_factor_ex lu_solve matrix_norm matrix_power
        matrix_rank multi_dot norm pinv qr slogdet solve solve_ex solve_triangular svd svdvals tensorinv tensorsolve
        vander vecdot vector_norm
    """,
    "special": """
        airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1 chebyshev_polynomial_t chebyshev_polynomial_u
        chebyshev_polynomial_v chebyshev_polynomial_w entr erf erfc erfcx erfinv expit expm1 gammaln
        hermite_polynomial_h hermite_polynomial_he i0 i0e i1 i1e laguerre_polynomial_l legendre_polynomial_p log1p
        log_ndtr logit modified_bessel_i0 modified_bessel_i1 modified_bessel_k0 modified_bessel_k1 ndtr ndtri
        scaled_modified_bessel_k0 scaled_modified_bessel_k1 shifted_chebyshev_polynomial_t
        shifted_chebyshev_polynomial_u shifted_chebyshev_polynomial_v shifted_chebyshev_polynomial_w
        spherical_bessel_j0 xlog1py zeta
    """,
}
_RETURNS_A_LIST = frozenset(
    """chunk dsplit hsplit meshgrid split split_with_sizes split_with_sizes_copy tensor_split unbind unbind_copy
    unsafe_chunk unsafe_split vsplit""".split()  # noqa: SIM905
)
_FUNCTION_NAMES, _METHOD_NAMES, _LAYER_NAMES = (frozenset(names.split()) for names in (_FUNCTIONS, _METHODS, _LAYERS))


def _layer_in_place(name: str) -> Callable[..., Tensor] | None:
    layer = getattr(functional, name, None)
    if layer is None or name == "gelu":
        return None
    return functools.partial(layer, inplace=True)


def _tensor_op(name: str) -> Callable[..., Any] | None:
    stem = name.removesuffix("_")
    family, _, member = name.partition("_")
    if name in INNER_OPS:
        return INNER_OPS[name]
    if name in _FUNCTION_NAMES:
        return getattr(torchtwin, name, None)
    if name in _METHOD_NAMES or stem in _FUNCTION_NAMES:
        return getattr(Tensor, name, None)
    if stem in _LAYER_NAMES:
        return getattr(functional, name, None) or _layer_in_place(stem)
    if member in _FAMILIES.get(family, "").split():
        return getattr(getattr(torchtwin, family, None), member, None)
    return None


def takes_pythons_arguments(name: str) -> bool:
    """Whether there is an operator that has this op's name and arguments."""
    stem, (family, _, member) = name.removesuffix("_"), name.partition("_")
    is_listed = stem in _FUNCTION_NAMES | _LAYER_NAMES or name in _METHOD_NAMES
    return is_listed or member in _FAMILIES.get(family, "").split() or stem in ("add", "sub", "rsub", "view")


def _is_unset(keyword: str, value: Any) -> bool:
    """Code spells out these defaults, even for ops whose Python form has no such keyword."""
    return (keyword, value) in (("layout", 0), ("pin_memory", False)) if type(value) in (int, bool) else value is None


@functools.lru_cache(maxsize=4096)
def find(path: str) -> Callable[..., Any]:
    """The operator that code calls as `path`. An unknown one fails when called, since most sit in unused branches."""
    path = path.replace("ops.aten.", "torch.", 1)
    if path in ON_ANY_VALUE:
        return ON_ANY_VALUE[path]
    name = path.removeprefix("torch.")
    on_plain, on_tensors = ON_PLAIN_VALUES.get(name), _tensor_op(name) or refusing(f"the TorchScript operator {path}")

    def operator(*args: Any, **kwargs: Any) -> Any:
        if on_plain is not None and not any(map(isinstance, args, itertools.repeat(Tensor))):
            return on_plain(*args, **kwargs)
        if kwargs:
            kwargs = {key: decode(key, value) for key, value in kwargs.items() if not _is_unset(key, value)}
        result = on_tensors(*args, **kwargs)
        return list(result) if name in _RETURNS_A_LIST else result

    return operator
