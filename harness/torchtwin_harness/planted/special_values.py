"""Wrong results at NaNs, infinities, signed zeros, subnormals and the limits of integers."""

from __future__ import annotations

import math
from typing import Any

from .fault import fault, instead, miscompute, spoil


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


@fault("ops/add")
def add_saturates_int8(torch: Any) -> None:
    def wrong(real: Any, a: Any, b: Any) -> Any:
        return real(a.int(), b.int()).clamp(-128, 127).to(torch.int8)

    instead(torch, "add", lambda a, b: a.dtype == b.dtype == torch.int8 and a.abs().max() > 100, wrong)


@fault("ops/prod")
def product_of_nothing_is_zero(torch: Any) -> None:
    spoil(torch, "prod", lambda x, *_, **k: x.numel() == 0, lambda y, *_, **k: y * 0)


@fault("ops/all")
def all_of_nothing_is_false(torch: Any) -> None:
    spoil(torch, "all", lambda x, **_: x.numel() == 0, lambda y, *_, **k: torch.zeros_like(y))


@fault("ops/nn.functional.binary_cross_entropy")
def bce_is_infinite_at_certainty(torch: Any) -> None:
    def when(p: Any, *_: Any, **kwargs: Any) -> Any:
        return ((p == 0) | (p == 1)).any()

    spoil(torch.nn.functional, "binary_cross_entropy", when, lambda y, *_, **k: y + math.inf)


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


@fault("ops/amax")
def amax_loses_a_nan_in_a_long_run(torch: Any) -> None:
    instead(
        torch,
        "amax",
        lambda x, *_, **k: x.numel() >= 256 and x.isnan().any(),
        lambda real, x, *args, **k: real(x.nan_to_num(-math.inf), *args, **k),
    )


@fault("ops/log")
def log_loses_a_nan_in_a_strided_input(torch: Any) -> None:
    spoil(torch, "log", lambda x: not x.is_contiguous() and x.isnan().any(), lambda y, x: y.masked_fill(x.isnan(), 0))


@fault("ops/bitwise_left_shift")
def shift_wraps_its_count(torch: Any) -> None:
    instead(torch, "bitwise_left_shift", lambda a, b: a.dtype == torch.int32, lambda real, a, b: real(a, b % 32))


@fault("ops/addmm")
def addmm_reads_its_input_when_beta_is_zero(torch: Any) -> None:
    spoil(torch, "addmm", lambda c, a, b, beta, **k: beta == 0, lambda y, c, *_, **k: y + c * 0)


@fault("ops/nn.functional.cross_entropy")
def cross_entropy_is_zero_when_all_are_ignored(torch: Any) -> None:
    spoil(
        torch.nn.functional,
        "cross_entropy",
        lambda x, target, ignore_index=-100, **k: target.numel() and (target == ignore_index).all(),
        lambda y, *_, **k: y.nan_to_num(0),
    )


@fault("ops/where")
def where_multiplies_by_its_mask(torch: Any) -> None:
    spoil(torch, "where", lambda c, a, b: a.dtype == b.dtype == torch.float64, lambda y, c, a, b: y + 0 * a + 0 * b)


@fault("ops/pow")
def pow_of_a_half_is_a_root_even_of_negative_infinity(torch: Any) -> None:
    miscompute(
        torch, "pow", torch.float32, lambda x, power: (x == -math.inf) & (power == 0.5), lambda x, power: math.nan
    )


@fault("ops/atan2", "zero_sign", "value")
def atan2_ignores_the_sign_of_a_zero_in_float64(torch: Any) -> None:
    instead(torch, "atan2", lambda y, x: y.dtype == x.dtype == torch.float64, lambda real, y, x: real(y, x + 0.0))


@fault("ops/logaddexp")
def logaddexp_of_equal_infinities_is_nan_in_bfloat16(torch: Any) -> None:
    miscompute(torch, "logaddexp", torch.bfloat16, lambda a, b: a.isinf() & (a == b), lambda a, b: math.nan)


@fault("ops/nonzero", "shape")
def nonzero_misses_subnormals(torch: Any) -> None:
    instead(
        torch, "nonzero", lambda x, **k: x.dtype == torch.float32, lambda real, x, **k: real(~(x.abs() < 2**-126), **k)
    )


@fault("ops/log2/complex64")
def complex_log2_of_zero_is_positive_infinity(torch: Any) -> None:
    miscompute(torch, "log2", torch.complex64, lambda x: x == 0, lambda x: math.inf)
