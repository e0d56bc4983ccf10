"""Which ops autocast runs in which precision, by their Python names. All others follow their inputs."""

from typing import Any

import torchtwin

# A mode does not see inside a function that it was asked about, so composites of these are listed too.
_LOWER_PRECISION_OPS = """
    __matmul__ __rmatmul__ addbmm addmm baddbmm bmm conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d
    conv_transpose3d linear lstm matmul mm multi_head_attention_forward prelu rnn_relu rnn_relu_cell rnn_tanh
    rnn_tanh_cell scaled_dot_product_attention vecdot
"""
_LOWER_PRECISION = frozenset(_LOWER_PRECISION_OPS.split())

_FLOAT32_OPS = """
    adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d binary_cross_entropy binary_cross_entropy_with_logits cdist
    cholesky cholesky_ex cholesky_inverse cholesky_solve cond cosine_embedding_loss cross_entropy ctc_loss eig eigh
    eigvals eigvalsh fft fft2 fftn fractional_max_pool2d fractional_max_pool3d geqrf grid_sample hfft
    hinge_embedding_loss householder_product huber_loss ifft ifft2 ifftn ihfft inv inv_ex inverse irfft irfft2 irfftn
    kl_div l1_loss lstsq lu lu_solve margin_ranking_loss matrix_rank max_pool3d max_unpool2d max_unpool3d mse_loss
    multi_margin_loss multilabel_margin_loss nanquantile nll_loss orgqr ormqr pinverse poisson_nll_loss polar prod qr
    quantile rfft rfft2 rfftn smooth_l1_loss soft_margin_loss solve stft svd svdvals tensorinv tensorsolve trace
    triangular_solve triplet_margin_loss view_as_complex
"""
_FLOAT32 = frozenset(_FLOAT32_OPS.split())

#: Autocast looks inside these, and casts the inputs of the ops that they are made of.
_COMPOSITE_OPS = """
    corrcoef cov inner linear_cross_entropy matrix_power multi_dot pca_lowrank svd_lowrank tensordot
"""
COMPOSITES = frozenset(_COMPOSITE_OPS.split())


def _contracts(equation: object) -> bool:
    """Whether an einsum sums over an index that operands share, which makes it a matrix product."""
    inputs, _, output = str(equation).partition("->")
    operands = inputs.split(",")
    return any(sum(index in operand for operand in operands) > 1 for index in set(inputs) - set(output + ",. "))


def precision_for(
    name: str, args: tuple[Any, ...], kwargs: dict[str, Any], lower: torchtwin.dtype
) -> torchtwin.dtype | None:
    """The dtype that a call's floating inputs are cast to, if any."""
    if name in _LOWER_PRECISION or (name == "einsum" and _contracts(args[0])):
        return lower
    if name in ("gru", "gru_cell", "lstm_cell"):  # The result has the dtype of the state, whatever the products have.
        state = kwargs["hx"] if "hx" in kwargs else args[2 if getattr(args[1], "dtype", None) == torchtwin.int64 else 1]
        return getattr(state[-1] if isinstance(state, list | tuple) and state else state, "dtype", None)
    if name == "pad":
        mode = args[2] if len(args) > 2 else kwargs.get("mode")
        sides = args[1] if len(args) > 1 else kwargs.get("pad", ())
        return torchtwin.float32 if mode == "replicate" or (mode == "reflect" and len(sides) < 6) else None
    if name == "interpolate":  # Of a volume's area, it is `adaptive_avg_pool3d`.
        is_pooling = (args[3] if len(args) > 3 else kwargs.get("mode")) == "area"
        return torchtwin.float32 if is_pooling and (args[0] if args else kwargs["input"]).dim() == 5 else None
    if name == "max_pool3d" and (args[6] if len(args) > 6 else kwargs.get("return_indices")):
        return None
    if name == "index_copy":  # Unlike `cat` and `stack`, it does not promote by itself.
        return torchtwin.float32 if any(getattr(arg, "dtype", None) == torchtwin.float32 for arg in args) else None
    return torchtwin.float32 if name in _FLOAT32 else None
