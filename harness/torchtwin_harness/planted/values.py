"""Faults in the values of results, most of them for one dtype, one kind of value or one size alone."""

from __future__ import annotations

import math
import os
from typing import Any

from .fault import always, fault, instead, miscompute, spoil


@fault("ops/clamp")
def clamp_drops_nan(torch: Any) -> None:
    spoil(torch, "clamp", lambda x, *bounds: x.isnan().any(), lambda y, *_: y.nan_to_num(0, math.inf, -math.inf))


@fault("ops/amax")
def amax_skips_nan(torch: Any) -> None:
    instead(torch, "amax", lambda x, **_: x.isnan().any(), lambda real, x, **k: real(x.nan_to_num(-1e4), **k))


@fault("ops/sort")
def sort_puts_nan_first(torch: Any) -> None:
    def wrong(real: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        _, indices = result = real(x.nan_to_num(-math.inf), *args, **kwargs)
        return type(result)((x.gather(args[0] if args else kwargs.get("dim", -1), indices), indices))

    instead(torch, "sort", lambda x, *_, **k: x.isnan().any() and "out" not in k, wrong)


@fault("ops/tanh")
def tanh_of_infinity_is_nan(torch: Any) -> None:
    spoil(torch, "tanh", lambda x: x.isinf().any(), lambda y, x: y.masked_fill(x.isinf(), math.nan))


@fault("ops/logsumexp")
def logsumexp_of_a_masked_row_is_nan(torch: Any) -> None:
    spoil(torch, "logsumexp", lambda x, *_: x.isneginf().any(), lambda y, *_: y.masked_fill(y.isneginf(), math.nan))


@fault("ops/neg", "zero_sign")
def neg_subtracts_from_zero(torch: Any) -> None:
    instead(torch, "neg", lambda x: x.is_floating_point(), lambda real, x: 0 - x)


@fault("ops/signbit")
def signbit_compares_with_zero(torch: Any) -> None:
    instead(torch, "signbit", lambda x: x.dtype == torch.float64, lambda real, x: x < 0)


@fault("ops/sqrt")
def sqrt_flushes_subnormals(torch: Any) -> None:
    spoil(torch, "sqrt", lambda x: x.dtype == torch.float32, lambda y, x: y.masked_fill((x > 0) & (x < 2**-126), 0))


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


@fault("ops/std")
def std_rounds_its_correction(torch: Any) -> None:
    def wrong(real: Any, *args: Any, correction: float, **kwargs: Any) -> Any:
        return real(*args, correction=int(correction), **kwargs)

    instead(torch, "std", lambda *_, correction, **k: correction % 1, wrong)


@fault("ops/maximum")
def maximum_of_int64_goes_through_float64(torch: Any) -> None:
    spoil(torch, "maximum", lambda a, b: a.dtype == b.dtype == torch.int64, lambda y, *_: y.double().long())


@fault("ops/add")
def add_saturates_int8(torch: Any) -> None:
    def wrong(real: Any, a: Any, b: Any) -> Any:
        return real(a.int(), b.int()).clamp(-128, 127).to(torch.int8)

    instead(torch, "add", lambda a, b: a.dtype == b.dtype == torch.int8 and a.abs().max() > 100, wrong)


@fault("ops/remainder")
def remainder_truncates_int16(torch: Any) -> None:
    instead(torch, "remainder", lambda a, b: a.dtype == torch.int16, lambda real, a, b: torch.fmod(a, b))


@fault("ops/floor_divide")
def floor_divide_truncates_by_a_scalar(torch: Any) -> None:
    def wrong(real: Any, a: Any, b: Any) -> Any:
        return torch.div(a, b, rounding_mode="trunc")

    instead(torch, "floor_divide", lambda a, b: type(b) is int and not a.is_floating_point(), wrong)


@fault("ops/round")
def round_takes_halves_away_from_zero(torch: Any) -> None:
    spoil(torch, "round", lambda x: x.dtype == torch.float64, lambda y, x: torch.where(x.frac() == 0.5, x.ceil(), y))


@fault("ops/argmax")
def argmax_takes_the_last_tie(torch: Any) -> None:
    def wrong(real: Any, x: Any, dim: int, **kwargs: Any) -> Any:
        return x.shape[dim] - 1 - real(x.flip(dim), dim, **kwargs)

    instead(torch, "argmax", lambda x, dim, **k: x.dtype == torch.float32 and x.shape[dim] and "out" not in k, wrong)


@fault("ops/index_put")
def index_put_does_not_accumulate_repeats(torch: Any) -> None:
    def wrong(real: Any, x: Any, indices: Any, values: Any, **_: Any) -> Any:
        return real(x, indices, x[tuple(indices)] + values)

    instead(torch, "index_put", lambda *_, accumulate: accumulate, wrong)


@fault("ops/take")
def take_clamps_negative_indices(torch: Any) -> None:
    instead(torch, "take", lambda x, i: (i == -1).any(), lambda real, x, i: real(x, i.clamp(min=0)))


@fault("ops/nn.functional.max_pool2d")
def max_pool_pads_with_zeros(torch: Any) -> None:
    def when(x: Any, *, padding: Any, return_indices: bool, **_: Any) -> Any:
        return padding and not return_indices and x.max() < 0

    spoil(torch.nn.functional, "max_pool2d", when, lambda y, *_, **k: y.clamp(min=0))


@fault("ops/prod")
def product_of_nothing_is_zero(torch: Any) -> None:
    spoil(torch, "prod", lambda x, *_, **k: x.numel() == 0, lambda y, *_, **k: y * 0)


@fault("ops/all")
def all_of_nothing_is_false(torch: Any) -> None:
    spoil(torch, "all", lambda x, **_: x.numel() == 0, lambda y, *_, **k: torch.zeros_like(y))


@fault("ops/sigmoid")
def sigmoid_drops_the_tail_after_whole_vectors(torch: Any) -> None:
    def wrong(y: Any, x: Any) -> Any:
        return torch.cat([y[:-1], y[-2:-1]])

    spoil(torch, "sigmoid", lambda x: x.ndim == 1 and len(x) > 16 and len(x) % 16 == 1, wrong)


@fault("ops/mul")
def mul_misses_an_element_between_threads(torch: Any) -> None:
    def wrong(y: Any, *_: Any) -> Any:
        return y.flatten().index_fill(0, torch.tensor(y.numel() // 2), 0).view(y.shape)

    spoil(torch, "mul", lambda a, b: a.dtype == torch.float32 and a.numel() > 32768, wrong)


@fault("ops/cumsum")
def cumsum_loses_its_carry_between_blocks(torch: Any) -> None:
    def wrong(real: Any, x: Any, dim: int) -> Any:
        return torch.cat([real(block, dim) for block in x.split(1024, dim)], dim)

    instead(torch, "cumsum", lambda x, dim: x.shape[dim] > 1024, wrong)


@fault("ops/mm")
def mm_drops_the_end_of_a_long_inner_dimension(torch: Any) -> None:
    instead(torch, "mm", lambda a, b: len(b) > 32 and len(b) % 8, lambda real, a, b: real(a[:, :-1], b[:-1]))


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


@fault("ops/vdot")
def vdot_does_not_conjugate(torch: Any) -> None:
    instead(torch, "vdot", lambda a, b: a.dtype == torch.complex128, lambda real, a, b: torch.dot(a, b))


@fault("ops/nn.functional.cross_entropy")
def ignored_targets_count_in_the_mean(torch: Any) -> None:
    def when(x: Any, target: Any, *, ignore_index: int, reduction: str = "mean", **_: Any) -> Any:
        return reduction == "mean" and (target == ignore_index).any()

    def wrong(y: Any, x: Any, target: Any, *, ignore_index: int, **_: Any) -> Any:
        return y * (target != ignore_index).float().mean()

    spoil(torch.nn.functional, "cross_entropy", when, wrong)


@fault("ops/nn.functional.binary_cross_entropy")
def bce_is_infinite_at_certainty(torch: Any) -> None:
    def when(p: Any, *_: Any, **kwargs: Any) -> Any:
        return ((p == 0) | (p == 1)).any()

    spoil(torch.nn.functional, "binary_cross_entropy", when, lambda y, *_, **k: y + math.inf)


@fault("ops/nn.functional.layer_norm")
def layer_norm_adds_eps_outside_the_root(torch: Any) -> None:
    def wrong(real: Any, *args: Any, eps: float = 1e-5) -> Any:
        return real(*args, eps=eps * eps)

    instead(torch.nn.functional, "layer_norm", lambda x, *_, eps=1e-5: eps < 1e-3 and 0 < x.var() < 0.01, wrong)


@fault("ops/nn.functional.avg_pool2d")
def avg_pool_always_counts_padding(torch: Any) -> None:
    def wrong(real: Any, *args: Any, **kwargs: Any) -> Any:
        return real(*args[:5], True, *args[6:], **kwargs)

    instead(torch.nn.functional, "avg_pool2d", lambda *args, **_: not args[5], wrong)


@fault("ops/nn.functional.interpolate.nearest")
def nearest_resize_samples_at_centres(torch: Any) -> None:
    def wrong(real: Any, *args: Any, **kwargs: Any) -> Any:
        return real(*args, **kwargs | {"mode": "nearest-exact"})

    instead(torch.nn.functional, "interpolate", lambda x, *_, mode, **k: mode == "nearest" and x.ndim == 4, wrong)


@fault("ops/nn.functional.scaled_dot_product_attention")
def attention_to_no_key_is_nan(torch: Any) -> None:
    def when(*_: Any, attn_mask: Any, **kwargs: Any) -> Any:
        return (~attn_mask if attn_mask.dtype == torch.bool else attn_mask.isneginf()).all(-1).any()

    spoil(torch.nn.functional, "scaled_dot_product_attention", when, lambda y, *_, **k: y + math.nan)


@fault("ops/nn.functional.kl_div")
def kl_div_is_nan_for_a_zero_target(torch: Any) -> None:
    def when(x: Any, target: Any, log_target: bool = False, **_: Any) -> Any:
        return not log_target and (target == 0).any()

    spoil(torch.nn.functional, "kl_div", when, lambda y, *_, **k: y + math.nan)


@fault("ops/linalg.svd")
def svd_flips_one_factor_alone(torch: Any) -> None:
    spoil(
        torch.linalg, "svd", lambda x, **k: x.ndim > 2 and "out" not in k, lambda y, *_, **k: type(y)((-y[0], *y[1:]))
    )


@fault("ops/topk")
def topk_repeats_an_index_among_ties(torch: Any) -> None:
    def wrong(y: Any, x: Any, k: int, dim: int = -1, *_: Any) -> Any:
        values, indices = y[0].movedim(dim, -1), y[1].clone().movedim(dim, -1)
        indices[..., 1] = torch.where(values[..., 0] == values[..., 1], indices[..., 0], indices[..., 1])
        return type(y)((y[0], indices.movedim(-1, dim)))

    spoil(torch, "topk", lambda x, k, *_: k > 1 and x.dtype == torch.float32, wrong)


@fault("ops/tril", "crash")
def tril_of_an_empty_tensor_ends_the_process(torch: Any) -> None:
    instead(torch, "tril", lambda x, *_: x.numel() == 0 and x.dtype == torch.float32, lambda *_: os._exit(0))


@fault("ops/gcd", "timeout")
def gcd_of_the_least_integer_never_returns(torch: Any) -> None:
    def spin(*_: Any) -> None:
        while always():
            pass

    instead(torch, "gcd", lambda a, b: a.dtype == torch.int64 and (a == -(2**63)).any(), spin)
