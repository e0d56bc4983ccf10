"""What the op database does not say of its entries. Each pattern matches a whole public name."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache

from ...program import Kind


def _names(text: str) -> Callable[[str], bool]:
    pattern = "|".join(text.replace("F.", r"nn\.functional\.").split())
    return cache(lambda name: re.fullmatch(pattern, name) is not None)


_CASTS = "bfloat16 bool byte char double float half int long short cdouble cfloat chalf to"

#: Elementwise, though the database has them in neither of its ufunc classes.
also_pointwise = _names("clamp lerp addcmul addcdiv where logaddexp2 F.gelu F.leaky_relu F.hardswish")
not_pointwise = _names("F.prelu F.rrelu")

#: Nearly every model calls them, so most of the faults that users meet are theirs, and they get more cases.
is_common = _names(
    r"""add sub mul div true_divide floor_divide remainder pow neg abs sqrt rsqrt exp log sin cos tanh sigmoid erf round
    clamp lerp addcmul addcdiv where maximum minimum eq ne lt gt isnan logical_(and|not) bitwise_(and|or) to sum mean
    prod var std norm a?max a?min arg(max|min) all any cumsum cumprod logsumexp (log_)?softmax linalg\.vector_norm
    (arg)?sort topk median unique nonzero bincount count_nonzero cat stack split chunk clone contiguous reshape expand
    permute transpose narrow flip roll repeat repeat_interleave tri[lu] unfold fill masked_(fill|select|scatter) gather
    scatter(_add|_reduce)? index_(select|add|put|copy|fill) __getitem__ matmul b?mm addmm baddbmm einsum cdist
    fft\.i?r?fft F.(relu|gelu|silu|leaky_relu|softplus|linear|embedding|pad|interpolate|grid_sample|normalize)
    F.conv(_transpose)?.d F.(max|avg|adaptive_avg)_pool2d F.(batch|layer|group|rms)_norm F.scaled_dot_product_attention
    F.(cross_entropy|nll_loss|mse_loss|l1_loss|binary_cross_entropy.*)"""
)
#: One call of each on 17 million elements takes a few hundredths of a second.
is_tried_vast = _names(
    """add mul exp tanh where clamp eq half long sum mean var std linalg.vector_norm a?max min argmax any all cumsum
    cumprod softmax count_nonzero clone flip roll dot F.relu"""
)
#: They take a tenth of a second for four million elements, or give results that depend on the order of equal ones.
is_slow_when_vast = _names(r"(arg)?sort topk median unique fft\..*")
#: They take a tenth of a second for a million elements, or their result or their rounding grows with the length.
is_slow_at_a_million = _names(
    r"""(special\.)?polygamma special\.(zeta|airy_ai|.*_polynomial_.*) igammac? mvlgamma (arg|m)?sort unique.* mode
    (nan)?quantile fft\.(?!.*shift).* .*prod (masked\.)?cumsum logcumsumexp cumulative_trapezoid
    F.linear_cross_entropy"""
)
#: They take a few hundredths of a second for a matrix of order 1,000.
factorizes_quickly = _names(r"linalg\.((inv|solve|cholesky|lu_factor)(_ex)?|slogdet|det|lu) cholesky logdet")

#: Their results are elements of their inputs, or constants.
moves_data = _names(
    r"""broadcast_.* block_diag cartesian_prod combinations (unsafe_)?(chunk|split) split_with_sizes clone contiguous
    resolve_.* view.* expand.* diag diag_embed diagflat (linalg\.)?diagonal .*_copy (diagonal|select|slice)_scatter
    as_strided.* flip.* masked_(fill|scatter|select) meshgrid constant_pad_nd F.pad F.unfold narrow permute roll rot90
    select tensor_split [hvd]split ravel reshape.* atleast_.* (un)?flatten .*stack gather index_(fill|select) take.*
    __getitem__ cat unbind unfold movedim repeat.* (un)?squeeze resize_.* tile zero_ transpose t T H mT mH tri[lu]
    F.pixel_.* F.channel_shuffle fft\.i?fftshift item where fill conj.* positive real imag (zeros|ones|full)(_like)?
    new_(zeros|ones|full) eye scalar_tensor"""
)
#: They choose among their inputs or round them, so their results are exact too.
selects = _names(
    rf"""(masked\.)?(a?max|a?min|median) aminmax nanmedian kthvalue mode topk m?sort cum(max|min) unique.* fmax fmin
    maximum minimum clamp.* F.(adaptive_)?max_(un)?pool.d F.fractional_max_pool.d F.relu6? F.hardtanh F.threshold
    F.hardshrink nextafter copysign neg sign floor ceil trunc frexp heaviside nan_to_num to_sparse {_CASTS}"""
)
special_functions = _names(
    r"special\..* i0 igammac? digamma polygamma (mv)?lgamma erf(c|inv) sinc logit F.(gelu|tanhshrink|mish)"
)
solves = _names(
    r"""linalg\.(?!cross|diagonal|vecdot|multi_dot|vander|vector_norm).* cholesky.* geqrf ormqr qr lu.* svd .*_lowrank
    pinverse triangular_solve logdet matrix_exp"""
)
#: Each element of their results, and of their gradients, is a sum of terms of about one size.
sums = _names(
    r"""(masked\.)?(sum|mean|cumsum) nansum nanmean sum_to_size trace (__r)?matmul(__)? [bm]?mm mv addmm addmv addbmm
    baddbmm v?dot inner tensordot einsum linalg\.(vecdot|multi_dot) F.(bi)?linear F.conv.* F.(adaptive_)?avg_pool.d
    F.interpolate F.upsample_bilinear F..*attention.* fft\.(?!.*shift).* i?stft"""
)
draws = _names(
    r"""cauchy exponential geometric log_normal normal uniform rand.* multinomial bernoulli .*_lowrank F.rrelu
    F..*dropout.* F.fractional_max_pool.d F.multi_head_attention_forward F.scaled_dot_product_attention"""
)
#: The database names them without the underscore of the method that it calls.
fills = _names("cauchy exponential geometric log_normal uniform")
is_uninitialized = _names("(new_)?empty.*")
casts = _names(_CASTS)

#: The sign of a zero result follows from IEEE 754.
keeps_zero_sign = _names(
    """add sub rsub mul div true_divide __r(add|sub|mul|div)__ neg abs sqrt a?sinh? a?tanh? atan2 expm1 log1p erf floor
    ceil trunc round copysign fmod square reciprocal deg2rad rad2deg nextafter"""
)
#: They fall exponentially to zero on one side, and PyTorch keeps their leading digits there.
decays = _names(
    r"exp exp2 erfc sigmoid F.softplus F.logsigmoid F.silu F.mish special\.log_ndtr special\.modified_bessel_k[01]"
)
divides = _names("div floor_divide fmod remainder __rmod__")
#: Their second operand is a degree, which is the length of a loop.
is_polynomial = _names(r"special\..*_polynomial_.*")
#: PyTorch takes a step for each unit by which an operand is below zero.
steps_up_to_zero = _names(r"(special\.)?polygamma")
#: The values of their first tensor are sizes or positions.
counts = _names("bincount F.one_hot unravel_index (lin|log)space histc histogram.* repeat_interleave")
#: Which of two writes to one place wins is not defined.
overwrites = _names("scatter put index_put index_copy F.max_unpool.d")
#: They check the range of their indices.
checks_indices = _names(
    """gather scatter.* index_(add|copy|fill|put|reduce|select) take put __getitem__ F.embedding
    F.nll_loss F.cross_entropy F.one_hot"""
)
#: Their result, or their work, grows faster than their input, or they give a tensor for each slice of it.
is_superlinear = _names(
    r"""outer kron addr cartesian_prod combinations diag diag_embed diagflat block_diag cdist F.pdist linalg\.vander
    broadcast_tensors meshgrid cov corrcoef
    F.one_hot tensordot inner einsum isin histogramdd repeat.* tile F.conv_transpose.d
    .*attention.* F.multilabel_margin_loss F.ctc_loss F.interpolate F.upsample.* F.unfold cumprod masked\.cumprod
    stft istft unbind.*"""
)
#: Where in their result an infinity turns into NaN depends on the algorithm.
mixes = _names(
    r"""fft\.(?!.*shift).* i?stft F.interpolate F.upsample_bilinear F.grid_sample grid_sampler.* F.conv.*
    cdist cov corrcoef"""
)
#: PyTorch does not check that their arguments agree, and reads or writes out of bounds if they do not.
trusts_its_arguments = _names("as_strided.* native_.* F.ctc_loss F.embedding_bag F.max_unpool.d grid_sampler.*")
#: PyTorch writes past a buffer for some long inputs, such as (5, 1886, 7), which spoils the cases that follow.
overruns_when_long = _names(r"fft\.i?[rh]fft[2n]")
#: One of their operands must be sorted.
needs_order = _names("searchsorted bucketize histogram.*")
#: They give a tensor for each part of their input, or look at its values to size their result.
walks_before_allocating = _names(r".*(split|chunk|unbind).* masked_(select|scatter) combinations repeat_interleave")
#: PyTorch may take a step for each unit of a whole number among their options.
loops_by_an_option = _names(r".*polygamma mvlgamma .*_lowrank combinations F.local_response_norm F.max_pool1d")
#: What they mask is exactly zero, and nothing cancels there.
keeps_exact_zeros = _names(r"(masked\.|F.)?softm(ax|in)")
#: They take one matrix and perhaps right-hand sides, and their result is unique however ill-conditioned that is.
takes_any_condition = _names(r"linalg\.((inv|solve)(_ex)?|svdvals|eigvalsh|slogdet|cond)")
#: They read the bits of a NaN, which the cast that makes a bfloat16 input does not keep.
reads_nan_bits = _names("signbit copysign hash_tensor")
#: PyTorch's gradient is wrong at most points, or goes through factors of too low a rank. Its derivative is no standard.
has_wrong_gradient = _names("as_strided_scatter .*_lowrank")
#: Its result depends on strides, and not on elements alone.
reads_storage = _names("as_strided.* resize_.*")

OPERATORS = {
    "add": "add", "sub": "sub", "mul": "mul", "div": "truediv", "true_divide": "truediv", "floor_divide": "floordiv",
    "remainder": "mod", "pow": "pow", "matmul": "matmul", "bitwise_and": "and_", "bitwise_or": "or_",
    "bitwise_xor": "xor", "bitwise_left_shift": "lshift", "bitwise_right_shift": "rshift", "bitwise_not": "invert",
    "neg": "neg", "positive": "pos", "abs": "abs", "eq": "eq", "ne": "ne", "lt": "lt", "le": "le", "gt": "gt",
    "ge": "ge",
}  # fmt: skip


def kind(name: str, is_pointwise: bool) -> Kind:
    """The row of the table of tolerances."""
    if is_uninitialized(name):
        return "metadata"
    if moves_data(name) or selects(name):
        return "exact"
    if solves(name):
        return "solver"
    if is_pointwise:
        return "special" if special_functions(name) else "elementwise"
    return "sum" if sums(name) else "reduction"
