"""Faults that need two things at once, such as a keyword and a dtype."""

from __future__ import annotations

import math
from typing import Any

from .fault import fault, instead, miscompute, spoil, spoil_gradient


@fault("ops/nn.functional.elu", "gradient")
def elu_in_place_backward_forgets_alpha(torch: Any) -> None:
    spoil_gradient(
        torch.nn.functional,
        "elu",
        lambda x, alpha, inplace: inplace and alpha != 1,
        lambda g, x, alpha, inplace: g.where(x > 0, g / alpha),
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


@fault("ops/index_add")
def index_add_ignores_alpha_for_int32_indices(torch: Any) -> None:
    instead(torch, "index_add", lambda x, dim, i, src, alpha: i.dtype == torch.int32, lambda real, *a, alpha: real(*a))


@fault("ops/mm", "value", "mutation")
def mm_leaves_out_as_it_was_when_the_inner_size_is_zero(torch: Any) -> None:
    def has_no_terms(a: Any, b: Any, out: Any) -> bool:
        return bool(a.size(1) == 0 and out.shape == (a.size(0), b.size(1)))

    instead(torch, "mm", has_no_terms, lambda real, a, b, out: out.add_(0))


@fault("ops/nn.functional.conv2d")
def same_padding_puts_the_odd_column_first(torch: Any) -> None:
    def mirrored(real: Any, x: Any, weight: Any, *args: Any, **kwargs: Any) -> Any:
        return real(x.flip(-1), weight.flip(-1), *args, **kwargs).flip(-1)

    instead(
        torch.nn.functional,
        "conv2d",
        lambda x, w, *_, padding, **k: padding == "same" and w.size(-1) % 2 == 0,
        mirrored,
    )


@fault("ops/pow")
def pow_of_a_half_is_a_root_even_of_negative_infinity(torch: Any) -> None:
    miscompute(
        torch, "pow", torch.float32, lambda x, power: (x == -math.inf) & (power == 0.5), lambda x, power: math.nan
    )


@fault("ops/pow")
def pow_with_the_scalar_minus_two_forgets_the_reciprocal(torch: Any) -> None:
    def is_minus_two(x: Any, power: Any) -> bool:
        return type(power) in (int, float) and power == -2 and x.is_floating_point()

    instead(torch, "pow", is_minus_two, lambda real, x, power: real(x, 2))


@fault("ops/stack", "dtype")
def stack_takes_the_dtype_of_its_first_tensor(torch: Any) -> None:
    spoil(torch, "stack", lambda parts, *_, **k: "out" not in k, lambda y, parts, *_, **k: y.to(parts[0].dtype))


@fault("ops/masked_fill", "accepted")
def masked_fill_takes_a_mask_of_bytes(torch: Any) -> None:
    instead(
        torch,
        "masked_fill",
        lambda x, mask, value: mask.dtype == torch.uint8,
        lambda real, x, mask, value: real(x, mask.bool(), value),
    )
