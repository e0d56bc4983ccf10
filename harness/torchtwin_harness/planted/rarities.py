"""Faults in less common ops, each under one dtype, layout, size, form or direction."""

from __future__ import annotations

import math
from typing import Any

from .fault import as_if_contiguous, fault, instead, miscompute, spoil, spoil_gradient


@fault("ops/cummax")
def cummax_keeps_the_first_index_of_a_tie(torch: Any) -> None:
    def wrong(real: Any, x: Any, dim: int) -> Any:
        falling = x.double() - torch.ones_like(x).cumsum(dim).double() * 1e-9
        return torch.return_types.cummax((real(x, dim).values, real(falling, dim).indices))

    instead(torch, "cummax", lambda x, dim: x.dtype == torch.int16 and x.dim(), wrong)


@fault("ops/roll")
def roll_clamps_a_shift_past_the_length(torch: Any) -> None:
    instead(
        torch,
        "roll",
        lambda x, shift, dim: x.dtype == torch.uint8 and abs(shift) > x.size(dim),
        lambda real, x, *_: x.clone(),
    )


@fault("ops/diff")
def diff_ignores_the_strides_of_what_it_prepends(torch: Any) -> None:
    instead(
        torch,
        "diff",
        lambda x, n, dim, before, after: not before.is_contiguous() and 0 not in before.stride(),
        lambda real, x, n, dim, before, after: real(x, n, dim, as_if_contiguous(before), after),
    )


@fault("ops/lerp", "gradient")
def lerp_backward_is_wrong_in_float16_under_a_broadcast(torch: Any) -> None:
    spoil_gradient(
        torch, "lerp", lambda a, b, w: a.dtype == torch.float16 and a.shape != b.shape, lambda g, *_: g * 1.1
    )


@fault("ops/atan2", "zero_sign", "value")
def atan2_ignores_the_sign_of_a_zero_in_float64(torch: Any) -> None:
    instead(torch, "atan2", lambda y, x: y.dtype == x.dtype == torch.float64, lambda real, y, x: real(y, x + 0.0))


@fault("ops/logaddexp")
def logaddexp_of_equal_infinities_is_nan_in_bfloat16(torch: Any) -> None:
    miscompute(torch, "logaddexp", torch.bfloat16, lambda a, b: a.isinf() & (a == b), lambda a, b: math.nan)


@fault("ops/prod", "gradient")
def prod_backward_divides_by_a_zero_in_float64(torch: Any) -> None:
    spoil_gradient(
        torch, "prod", lambda x, *_, **k: x.dtype == torch.float64 and (x == 0).any(), lambda g, *_, **k: g * math.nan
    )


@fault("ops/scatter_add")
def scatter_add_loses_updates_between_threads(torch: Any) -> None:
    spoil(torch, "scatter_add", lambda x, dim, index, src: index.numel() > 2048, lambda y, x, *_: (y + x) / 2)


@fault("ops/masked_fill")
def masked_fill_misreads_an_expanded_mask(torch: Any) -> None:
    spoil(
        torch, "masked_fill", lambda x, mask, value: 0 in mask.stride() and x.dtype == torch.int32, lambda y, *_: y + 1
    )


@fault("ops/sort")
def a_long_descending_sort_is_not_stable(torch: Any) -> None:
    def wrong(real: Any, x: Any, dim: int = -1, **k: Any) -> Any:
        return torch.return_types.sort([part.flip(dim) for part in real(x, dim=dim, stable=True)])

    instead(
        torch,
        "sort",
        lambda x, dim=-1, descending=False, stable=False: descending and stable and x.size(dim) > 32,
        wrong,
    )


@fault("ops/linalg.solve")
def solve_is_wrong_past_a_block(torch: Any) -> None:
    spoil(torch.linalg, "solve", lambda a, b, **k: a.size(-1) > 16, lambda y, *_, **k: y * 1.01)


@fault("ops/fft.fft")
def fft_is_wrong_for_a_large_prime_length(torch: Any) -> None:
    def is_prime(x: Any, n: Any = None, dim: int = -1, **k: Any) -> bool:
        length = n or x.size(dim)
        return length > 13 and all(length % factor for factor in (2, 3, 5, 7, 11, 13))

    spoil(torch.fft, "fft", is_prime, lambda y, *_, **k: y.conj().resolve_conj())


@fault("ops/nn.functional.max_pool2d", "gradient")
def max_pool_backward_is_wrong_for_channels_last(torch: Any) -> None:
    def pooled(real: Any, x: Any, *args: Any, **k: Any) -> Any:
        x = x.view_as(x)
        x.register_hook(lambda gradient: gradient.flip(1))
        return real(x, *args, **k)

    instead(
        torch.nn.functional,
        "max_pool2d",
        lambda x, *_, **k: x.requires_grad and x.dim() == 4 and x.size(1) > 1 and x.stride(1) == 1,
        pooled,
    )


@fault("ops/nn.functional.pad.reflect")
def reflection_padding_is_wrong_for_a_wide_margin(torch: Any) -> None:
    spoil(torch.nn.functional, "pad", lambda x, pad, mode, *_: mode == "reflect" and max(pad) > 8, lambda y, *_: y * 2)


@fault("ops/nn.functional.embedding", "gradient")
def embedding_backward_is_wrong_for_many_indices(torch: Any) -> None:
    spoil_gradient(
        torch.nn.functional, "embedding", lambda indices, *_, **k: indices.numel() > 3072, lambda g, *_, **k: g / 2
    )


@fault("ops/nn.functional.scaled_dot_product_attention")
def attention_is_wrong_past_a_block_of_keys(torch: Any) -> None:
    spoil(
        torch.nn.functional,
        "scaled_dot_product_attention",
        lambda q, k, *_, **__: k.size(-2) > 64,
        lambda y, *_, **k: y * 0.9,
    )


@fault("ops/bincount")
def bincount_counts_in_a_byte(torch: Any) -> None:
    spoil(torch, "bincount", lambda x, weights=None, **k: weights is None, lambda y, *_, **k: y % 256)


@fault("ops/nonzero", "shape")
def nonzero_misses_subnormals(torch: Any) -> None:
    instead(
        torch, "nonzero", lambda x, **k: x.dtype == torch.float32, lambda real, x, **k: real(~(x.abs() < 2**-126), **k)
    )


@fault("ops/linspace")
def linspace_drifts_over_many_steps(torch: Any) -> None:
    spoil(torch, "linspace", lambda start, end, steps, **k: steps > 100, lambda y, *_, **k: y + 1)


@fault("ops/sub", "mutation")
def sub_in_place_negates_its_operand_in_complex128(torch: Any) -> None:
    spoil(
        torch.Tensor,
        "sub_",
        lambda a, b, **k: b.dtype == torch.complex128,
        lambda y, a, b, **k: (b.detach().neg_(), y)[1],
    )


@fault("ops/erfc")
def erfc_is_one_minus_erf_in_float64(torch: Any) -> None:
    instead(torch, "erfc", lambda x: x.dtype == torch.float64, lambda real, x: 1 - x.erf())
