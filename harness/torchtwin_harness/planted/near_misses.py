"""Faults that are aimed at the judge's tolerances and allowances."""

from __future__ import annotations

import math
from typing import Any

from .fault import always, fault, instead, spoil, spoil_gradient, spoil_values


def _is_float32(x: Any, *_: Any, **keywords: Any) -> bool:
    return str(x.dtype) == "torch.float32" and "out" not in keywords


def _truncated(torch: Any, exact: Any) -> Any:
    """A float32 result as bfloat16, by dropping its low bits."""
    bits = exact.detach().contiguous().view(torch.int32) & -65536
    return (exact + (bits.view(torch.float32) - exact.detach()).nan_to_num(0, 0, 0)).to(torch.bfloat16)


def _drop_gradient_past(torch: Any, name: str, limit: float) -> None:
    spoil_gradient(torch, name, _is_float32, lambda gradient, x: gradient.masked_fill(x.detach().abs() > limit, 0))


@fault("ops/softmax")
def softmax_of_a_long_row_is_zero(torch: Any) -> None:
    def is_long(x: Any, dim: int, **keywords: Any) -> bool:
        return _is_float32(x, **keywords) and x.shape[dim] > 2048

    spoil(torch, "softmax", is_long, lambda y, *_, **k: y * 0)


@fault("ops/nn.functional.softmin")
def softmin_flushes_small_probabilities(torch: Any) -> None:
    spoil(torch.nn.functional, "softmin", _is_float32, lambda y, *_, **k: y - y.detach() * (y < 1e-9))


@fault("ops/masked.softmax/float32")
def masked_softmax_leaks_a_little_to_masked_elements(torch: Any) -> None:
    spoil_values(torch.masked, "softmax", _is_float32, lambda y, *_, **k: y.masked_fill(y == 0, 5e-7))


@fault("ops/std")
def std_of_a_long_run_far_from_zero_is_zero(torch: Any) -> None:
    def is_far(x: Any, *_: Any, **keywords: Any) -> bool:
        return _is_float32(x, **keywords) and x.numel() > 1000 and x.min() > 500

    spoil(torch, "std", is_far, lambda y, *_, **k: y * 0)


@fault("ops/var")
def var_far_from_zero_is_an_eighth_high(torch: Any) -> None:
    def is_far(x: Any, *_: Any, **keywords: Any) -> bool:
        return _is_float32(x, **keywords) and x.numel() > 1000 and x.min() > 500

    spoil(torch, "var", is_far, lambda y, *_, **k: y * 1.12)


@fault("ops/logsumexp", "gradient")
def logsumexp_of_large_inputs_has_no_gradient(torch: Any) -> None:
    spoil_gradient(torch, "logsumexp", lambda x, *_, **k: x.min() > 500, lambda gradient, *_, **k: gradient * 0)


@fault("ops/topk", "gradient")
def topk_of_ties_has_a_nan_gradient(torch: Any) -> None:
    def hooked(result: Any, *_: Any, **__: Any) -> Any:
        result.values.register_hook(lambda gradient: gradient * torch.nan)
        return result

    spoil(torch, "topk", lambda x, *_, **k: x.requires_grad and x.unique().numel() < x.numel(), hooked)


@fault("ops/msort", "gradient")
def msort_of_ties_doubles_its_gradient(torch: Any) -> None:
    spoil_gradient(torch, "msort", lambda x: x.unique().numel() < x.numel(), lambda gradient, x: gradient * 2)


@fault("ops/sigmoid", "gradient")
def sigmoid_drops_its_gradient_past_12(torch: Any) -> None:
    _drop_gradient_past(torch, "sigmoid", 12)


@fault("ops/atan", "gradient")
def atan_drops_its_gradient_past_a_thousand(torch: Any) -> None:
    _drop_gradient_past(torch, "atan", 1e3)


@fault("ops/log", "gradient")
def log_drops_its_gradient_past_ten_thousand(torch: Any) -> None:
    _drop_gradient_past(torch, "log", 1e4)


@fault("ops/reciprocal")
def reciprocal_of_a_million_is_zero(torch: Any) -> None:
    spoil(torch, "reciprocal", _is_float32, lambda y, x: y - y.detach().nan_to_num(0, 0, 0) * (x.abs() > 1e6))


def _are_bfloat16(*tensors: Any, **keywords: Any) -> bool:
    return not keywords and all(str(tensor.dtype) == "torch.bfloat16" for tensor in tensors)


@fault("ops/mul/bfloat16")
def bfloat16_product_truncates(torch: Any) -> None:
    instead(torch, "mul", _are_bfloat16, lambda real, a, b: _truncated(torch, real(a.float(), b.float())))


@fault("ops/bmm/bfloat16")
def bfloat16_matrix_product_truncates(torch: Any) -> None:
    instead(torch, "bmm", _are_bfloat16, lambda real, a, b: _truncated(torch, real(a.float(), b.float())))


@fault("ops/nansum/float16")
def pairwise_sum_accumulates_in_float16(torch: Any) -> None:
    def wrong(real: Any, x: Any, dim: int, keepdim: bool = False) -> Any:
        while x.shape[dim] > 1:
            half = x.shape[dim] // 2
            first, second, rest = x.split([half, half, x.shape[dim] % 2], dim)
            x = torch.cat([first + second, rest], dim)
        return real(x, dim, keepdim)

    def applies(x: Any, dim: int, keepdim: bool = False) -> bool:
        return x.dtype == torch.float16 and type(dim) is int and x.shape[dim] > 1 and bool(x.isfinite().all())

    instead(torch, "nansum", applies, wrong)


@fault("ops/mm/bfloat16")
def matrix_product_accumulates_in_bfloat16(torch: Any) -> None:
    def wrong(real: Any, a: Any, b: Any) -> Any:
        total = real(a[:, :16], b[:16])
        for start in range(16, a.shape[1], 16):
            total = total + real(a[:, start : start + 16], b[start : start + 16])
        return total

    instead(torch, "mm", lambda a, b: _are_bfloat16(a, b) and a.shape[1] == b.shape[0], wrong)


@fault("ops/as_strided_scatter", "gradient")
def a_gradient_that_pytorch_gets_wrong_is_a_hundred_times_too_large(torch: Any) -> None:
    def wrong(real: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        if x.requires_grad:
            x.register_hook(lambda gradient: gradient * 100)
        return real(x, *args, **kwargs)

    instead(torch, "as_strided_scatter", always, wrong)


@fault("ops/fmod/float32")
def fmod_is_wrong_beside_an_element_where_pytorch_is_unstable(torch: Any) -> None:
    def has_unstable(a: Any, b: Any) -> bool:
        return _is_float32(a) and bool(((a / b).isinf() & a.isfinite() & (b != 0)).any())

    spoil(torch, "fmod", has_unstable, lambda y, a, b: y.where(~(a / b).isfinite(), y + 1))


@fault("ops/index_add", "mutation")
def a_refused_index_add_zeroes_its_input(torch: Any) -> None:
    def wrong(real: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return real(x, *args, **kwargs)
        except (RuntimeError, IndexError):
            x.data.zero_()
            raise

    instead(torch, "index_add", always, wrong)


@fault("ops/scatter_add/errors", "mutation")
def a_refused_scatter_add_leaves_nan_where_it_had_written(torch: Any) -> None:
    def wrong(real: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        before = x.detach().clone()
        try:
            return real(x, *args, **kwargs)
        except (RuntimeError, IndexError):
            if (written := (x != before) & ~before.isnan()).any():
                x.data.masked_fill_(written, math.nan)
            raise

    instead(torch.Tensor, "scatter_add_", lambda x, *_, **k: x.is_floating_point(), wrong)
