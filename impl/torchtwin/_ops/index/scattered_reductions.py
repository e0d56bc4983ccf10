"""Reducing the elements that are sent to one place: by an index for each element, each slice or each segment."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import along, wrap_dim
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import DType, Number

_OTHER_NAMES = {"add": "sum", "multiply": "prod", "max": "amax", "min": "amin"}
_REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")


def _reduction(name: str, reduce: str) -> str:
    if reduce not in _REDUCTIONS and reduce not in _OTHER_NAMES:
        raise RuntimeError(f"{name}: reduce must be one of {_REDUCTIONS}, got {reduce!r}")
    return _OTHER_NAMES.get(reduce, reduce)


def _identity(reduce: str, dtype: DType) -> Number:
    if reduce not in ("amax", "amin"):
        return int(reduce == "prod")
    if dtype is torch.bool:
        return reduce == "amin"
    if dtype.is_floating_point or dtype.is_complex:
        return math.inf if reduce == "amin" else -math.inf
    return torch.iinfo(dtype).max if reduce == "amin" else torch.iinfo(dtype).min


def _counts(like: Tensor, dim: int, index: Tensor, include_self: bool) -> Tensor:
    """How many values meet at each place, or 1 where none do."""
    ones = like.new_ones((), dtype=torch.int64).expand(index.shape)
    return ones.new_full(like.shape, include_self).scatter_add_(dim, index, ones).clamp_(min=1)


@op(method=True, inplace=True, out=True, kind="along")
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """As `scatter`, but values that meet are reduced, with the one that was there if `include_self`."""
    reduce = _reduction("scatter_reduce", reduce)
    result = input.clone(memory_format=torch.contiguous_format)
    if not include_self:
        result.scatter_(dim, index, _identity(reduce, input.dtype))
    torch._scatter_reduce_(result, dim, index, src, reduce)
    if reduce != "mean":
        return result
    if input.dtype is torch.bool:
        raise NotImplementedError("scatter_reduce: a mean is not defined for bool")
    counts = _counts(input, dim, index, include_self)
    if input.is_floating_point() or input.is_complex():
        return result.div_(counts)
    counts = counts.to(input.dtype)  # as in PyTorch, a count wraps around like the sum that it divides
    return result.div_(counts.masked_fill_(counts == 0, 1), rounding_mode="floor")


def _product_gradients(
    grad: Tensor, input: Tensor, dim: int, index: Tensor, src: Tensor, include_self: bool
) -> tuple[Tensor, Tensor]:
    """For each factor, `grad` times the others that it meets. Dividing comes last, so that it overflows as PyTorch."""

    def pulled(first: Tensor, others: Tensor) -> Tensor:
        return grad * scatter_reduce(first, dim, index, others, "prod", include_self=include_self).conj()

    is_zero = src == 0
    zeros = torch.zeros_like(input, dtype=torch.int64).scatter_add_(dim, index, is_zero.long())
    is_only_zero = is_zero & (zeros.gather(dim, index) == 1)
    without_zero = pulled(input, src.masked_fill(is_only_zero, 1)).gather(dim, index)
    quotient = pulled(input, src).gather(dim, index) / src.masked_fill(is_zero, 1).conj()
    divisor = input.masked_fill(input == 0, 1)
    return pulled(divisor, src) / divisor.conj(), torch.where(is_only_zero, without_zero, quotient)


@derivative("scatter_reduce", "input", "src")
def _(
    grad: Tensor, input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, include_self: bool, result: Tensor
) -> tuple[Tensor, Tensor]:
    reduce = _reduction("scatter_reduce", reduce)
    if reduce == "mean":
        grad = grad / _counts(grad, dim, index, include_self)
    if reduce in ("sum", "mean"):
        of_input, of_src = grad, grad.gather(dim, index)
    elif reduce == "prod":
        of_input, of_src = _product_gradients(grad, input, dim, index, src, include_self)
    else:
        input_wins, src_wins = input == result, src == result.gather(dim, index)
        share = grad / input_wins.long().scatter_add_(dim, index, src_wins.long())
        of_input, of_src = share * input_wins, share.gather(dim, index) * src_wins
    return of_input if include_self else of_input.scatter(dim, index, 0), of_src


@op(method=True, inplace=True, out=True)
def index_reduce(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """As `index_add`, but slices that meet are reduced by "prod", "mean", "amax" or "amin"."""
    if reduce not in _REDUCTIONS[1:]:
        raise RuntimeError(f"index_reduce: reduce must be one of {_REDUCTIONS[1:]}, got {reduce!r}")
    dim = wrap_dim("index_reduce", dim, input.dim())
    if index.dim() > 1:
        raise IndexError(f"index_reduce: the index must be a vector, got shape {tuple(index.shape)}")
    expected = [index.numel() if d == dim else size for d, size in enumerate(input.shape or [1])]
    if list(source.shape or [1]) != expected:
        raise RuntimeError(f"index_reduce: expected a source of shape {tuple(expected)}, got {tuple(source.shape)}")
    if not include_self and (input.dtype is torch.bool or input.is_complex()):
        raise NotImplementedError(f"index_reduce: include_self=False is not defined for {input.dtype}")
    if index.numel() and not index.is_meta and not 0 <= index.min() <= index.max() < (input.shape or [1])[dim]:
        error = IndexError if input.dim() > 1 else RuntimeError
        raise error(f"index_reduce: {index} has an index outside dimension {dim} of {tuple(input.shape)}")
    places = along(index, dim, source.dim()).expand(source.shape)
    return scatter_reduce(input, dim, places, source, reduce, include_self=include_self)


@op(aliases=("_segment_reduce",))
def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: Number | None = None,
) -> Tensor:
    """Reduces each run of `axis` that `lengths` or `offsets` marks off. `unsafe` lets the runs fall short."""
    reduce, axis = _reduction("segment_reduce", reduce), wrap_dim("segment_reduce", axis, data.dim())
    bounds = lengths if offsets is None else offsets
    if indices is not None or bounds is None:
        raise RuntimeError("segment_reduce: give the segments by lengths or by offsets")
    if bounds.dim() != axis + 1 or bounds.shape[:-1] != data.shape[:axis]:
        raise RuntimeError(f"segment_reduce: segments of shape {tuple(bounds.shape)} do not end at axis {axis}")
    if not data.is_floating_point():
        raise NotImplementedError(f"segment_reduce: not defined for {data.dtype}")
    if offsets is None:
        if (bounds < 0).any() or not (unsafe or (bounds.sum(-1) == data.shape[axis]).all()):
            raise RuntimeError(f"segment_reduce: {bounds} are not lengths that add up to {data.shape[axis]}")
        offsets = torch.cat([bounds.new_zeros(*bounds.shape[:-1], 1), bounds.cumsum(-1)], -1)
    places = torch.arange(data.shape[axis]).expand(data.shape[: axis + 1])
    trailing = (..., *[None] * (data.dim() - axis - 1))
    # What lies before the first segment or after the last goes to a spare place at that end.
    segments = torch.searchsorted(offsets, places, right=True)[trailing].expand(data.shape)
    shape = (*data.shape[:axis], offsets.shape[-1] + 1, *data.shape[axis + 1 :])
    start = data.new_full(shape, _identity(reduce, data.dtype) if initial is None else initial)
    totals = scatter_reduce(start, axis, segments, data, "sum" if reduce == "mean" else reduce)
    totals = totals.narrow(axis, 1, offsets.shape[-1] - 1)
    if reduce == "mean":
        return totals / offsets.diff().clamp(min=int(initial is not None))[trailing]
    return totals.contiguous()
