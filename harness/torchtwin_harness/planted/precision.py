"""Results that lose digits: by cancellation, by overflow, or in too narrow a type."""

from __future__ import annotations

import math
from typing import Any

from .fault import fault, instead, last_spoilt, miscompute, spoil, spoil_values


@fault("ops/expm1")
def expm1_cancels_in_its_vector_loop(torch: Any) -> None:
    def wrong(y: Any, x: Any) -> Any:
        return torch.where((x.abs() < 1e-7) & (x.abs() > 1e-12), x.exp() - 1, y)

    spoil(torch, "expm1", lambda x: x.dtype == torch.float32 and x.numel() >= 16, wrong)


@fault("ops/asinh")
def asinh_cancels_for_large_negatives(torch: Any) -> None:
    miscompute(
        torch, "asinh", torch.float32, lambda x: (x < -1e3) & (x > -1e5), lambda x: (x + (x * x + 1).sqrt()).log()
    )


@fault("ops/hypot")
def hypot_overflows(torch: Any) -> None:
    miscompute(torch, "hypot", torch.float64, lambda a, b: (a * a).isinf() & ~b.isnan(), lambda a, b: math.inf)


@fault("ops/softmax")
def softmax_does_not_subtract_the_maximum(torch: Any) -> None:
    def wrong(real: Any, x: Any, dim: int) -> Any:
        return x.exp() / x.exp().sum(dim, keepdim=True)

    instead(torch, "softmax", lambda x, dim: x.dtype == torch.float32 and x.isfinite().all(), wrong)


@fault("ops/var")
def variance_in_one_pass(torch: Any) -> None:
    def wrong(real: Any, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
        count = x.numel() // x.mean(dim, keepdim).numel()
        return ((x * x).mean(dim, keepdim) - x.mean(dim, keepdim) ** 2) * count / (count - 1)

    instead(
        torch,
        "var",
        lambda x, dim=None, keepdim=False: (
            x.dtype == torch.float32 and x.isfinite().all() and min(x.shape, default=0) > 1
        ),
        wrong,
    )


@fault("ops/maximum")
def maximum_of_int64_goes_through_float64(torch: Any) -> None:
    spoil(torch, "maximum", lambda a, b: a.dtype == b.dtype == torch.int64, lambda y, *_: y.double().long())


@fault("ops/sum")
def sum_accumulates_bfloat16_in_bfloat16(torch: Any) -> None:
    def wrong(y: Any, x: Any, dim: Any = None, **_: Any) -> Any:
        rows = x.flatten() if dim is None else x.movedim(dim, 0)
        return sum(rows[1:], rows[0]).reshape(y.shape)

    def when(x: Any, dim: int | None = None, keepdim: bool = False) -> Any:
        return x.dtype == torch.bfloat16 and (x.numel() if dim is None else x.shape[dim]) > 256

    spoil(torch, "sum", when, wrong)


@fault("ops/erf")
def erf_computes_float64_in_float32(torch: Any) -> None:
    instead(torch, "erf", lambda x: x.dtype == torch.float64, lambda real, x: real(x.float()).double())


@fault("ops/addmm")
def addmm_computes_float64_in_float32(torch: Any) -> None:
    def wrong(real: Any, *tensors: Any, **kwargs: Any) -> Any:
        return real(*(tensor.float() for tensor in tensors), **kwargs).double()

    instead(
        torch, "addmm", lambda *tensors, **k: all(t.dtype == torch.float64 for t in tensors) and "out" not in k, wrong
    )


@fault("ops/log")
def log_is_thirty_ulps_off(torch: Any) -> None:
    spoil(torch, "log", lambda x: x.dtype == torch.float32, lambda y, x: y * (1 + 30 * 2**-23))


@fault("ops/exp")
def exp_overflows_early(torch: Any) -> None:
    spoil(torch, "exp", lambda x: x.dtype == torch.float32, lambda y, x: y.masked_fill(x > 88.0, math.inf))


@fault("ops/sin")
def sin_reduces_its_argument_in_float32(torch: Any) -> None:
    miscompute(
        torch, "sin", torch.float32, lambda x: (x.abs() >= 1e3) & (x.abs() <= 1e7), lambda x: (x % math.tau).sin()
    )


@fault("ops/round")
def round_adds_a_half(torch: Any) -> None:
    """Only the number just below a half, and odd numbers past 2²³, show it."""

    def wrong(x: Any) -> Any:
        return (x.abs() + 0.5).floor().copysign(x)

    miscompute(torch, "round", torch.float32, lambda x: (x % 1 != 0.5) & (x != 0), wrong)


@fault("ops/floor")
def floor_goes_through_int32(torch: Any) -> None:
    spoil(torch, "floor", lambda x: x.dtype == torch.float64, lambda y, x: y.masked_fill((x > 2**31) & (x < 2**52), 0))


@fault("ops/acos")
def acos_is_rough_next_to_one(torch: Any) -> None:
    spoil(torch, "acos", lambda x: x.dtype == torch.float32, lambda y, x: y.masked_fill((x > 0.9999) & (x < 1), 0))


@fault("ops/gather")
def gather_keeps_16_bits_of_an_index(torch: Any) -> None:
    instead(
        torch, "gather", lambda x, dim, index: index.max() > 2**15, lambda real, x, d, index: real(x, d, index % 2**15)
    )


@fault("ops/index_select")
def index_select_keeps_8_bits_of_an_index(torch: Any) -> None:
    instead(
        torch,
        "index_select",
        lambda x, dim, index: index.max() > 255,
        lambda real, x, d, index: real(x, d, index % 256),
    )


@fault("ops/eq")
def eq_rounds_a_python_int_to_float32(torch: Any) -> None:
    instead(torch, "eq", lambda a, b: type(b) is int and a.dtype == torch.int64, lambda real, a, b: real(a.float(), b))


@fault("ops/add")
def add_keeps_32_bits_of_a_python_int(torch: Any) -> None:
    instead(torch, "add", lambda a, b: type(b) is int and abs(b) >= 2**31, lambda real, a, b: real(a, b % 2**31))


@fault("ops/mul")
def mul_rounds_a_python_float_to_float32(torch: Any) -> None:
    instead(
        torch,
        "mul",
        lambda a, b: type(b) is float and a.dtype == torch.float64,
        lambda real, a, b: real(a, torch.tensor(b).item()),
    )


@fault("ops/arange")
def arange_adds_up_its_steps(torch: Any) -> None:
    spoil(
        torch,
        "arange",
        lambda *args, **k: len(torch.arange(*args, out=torch.empty(0))) > 1000 if "out" not in k else False,
        last_spoilt,
    )


@fault("ops/cumsum")
def cumsum_casts_to_an_integer_after_summing(torch: Any) -> None:
    def truncates(x: Any, dim: int, dtype: Any) -> bool:
        return bool(x.is_floating_point() and not dtype.is_floating_point and not dtype.is_complex)

    instead(torch, "cumsum", truncates, lambda real, x, dim, dtype: real(x, dim).to(dtype))


@fault("ops/sum")
def sum_of_int32_accumulates_in_int32(torch: Any) -> None:
    spoil(
        torch, "sum", lambda x, *_, **k: x.dtype == torch.int32 and "dtype" not in k, lambda y, *_, **k: y.int().long()
    )


@fault("ops/bincount")
def bincount_counts_in_a_byte(torch: Any) -> None:
    spoil(torch, "bincount", lambda x, weights=None, **k: weights is None, lambda y, *_, **k: y % 256)


@fault("ops/linspace")
def linspace_drifts_over_many_steps(torch: Any) -> None:
    spoil(torch, "linspace", lambda start, end, steps, **k: steps > 100, lambda y, *_, **k: y + 1)


@fault("ops/erfc")
def erfc_is_one_minus_erf_in_float64(torch: Any) -> None:
    instead(torch, "erfc", lambda x: x.dtype == torch.float64, lambda real, x: 1 - x.erf())


@fault("ops/nn.functional.avg_pool1d/float32")
def avg_pool1d_takes_differences_of_a_running_sum(torch: Any) -> None:
    def length(option: Any) -> Any:
        return option[0] if isinstance(option, list | tuple) and option else option

    def is_unpadded(x: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, *_: Any, **k: Any) -> bool:
        return x.dtype == torch.float32 and not length(padding)

    def wrong(y: Any, x: Any, kernel_size: Any, stride: Any = None, *_: Any, **k: Any) -> Any:
        size, sums = length(kernel_size), torch.nn.functional.pad(x.cumsum(-1), (1, 0))
        means = (sums[..., size:] - sums[..., :-size])[..., :: length(stride) or size] / size
        return means if means.shape == y.shape else y  # `ceil_mode` may add a window

    spoil_values(torch.nn.functional, "avg_pool1d", is_unpadded, wrong)


@fault("ops/nn.functional.mse_loss/float32")
def mse_loss_expands_the_square_of_large_operands(torch: Any) -> None:
    def wrong(y: Any, a: Any, b: Any, reduction: str = "mean") -> Any:
        squares = (a * a - 2 * a * b + b * b).where((a.abs() > 30) & (b.abs() > 30), (a - b).square())
        return squares if reduction == "none" else getattr(squares, reduction)()

    spoil_values(torch.nn.functional, "mse_loss", lambda a, b, reduction="mean": a.dtype == torch.float32, wrong)


@fault("ops/linalg.svdvals/float32")
def small_singular_values_come_from_the_gram_matrix(torch: Any) -> None:
    def wrong(y: Any, a: Any) -> Any:
        gram = a.mT @ a if a.size(-1) <= a.size(-2) else a @ a.mT
        return torch.linalg.eigvalsh(gram).flip(-1).clamp(min=0).sqrt().where(y < 2e-3 * y[..., :1], y)

    spoil_values(torch.linalg, "svdvals", lambda a: a.dtype == torch.float32 and a.isfinite().all(), wrong)


@fault("ops/linalg.inv/float64")
def inv_computes_float64_in_float32_and_refines_once(torch: Any) -> None:
    def wrong(y: Any, a: Any) -> Any:
        rough = torch.linalg.inv_ex(a.float()).inverse.double()
        return rough + rough @ (torch.eye(a.size(-1), dtype=a.dtype) - a @ rough)

    spoil_values(torch.linalg, "inv", lambda a: a.dtype == torch.float64, wrong)
