"""Looking values up in sorted sequences, and finding the distinct ones."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.promotion import common_dtype
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import DType, Operand


@op(method=True, out=True)
def msort(input: Tensor) -> Tensor:
    """The values sorted along the first dimension."""
    return input.sort(0)[0]


def _as(operand: Operand, dtype: DType) -> Tensor:
    if not isinstance(operand, Tensor):
        operand = torch.tensor(operand, dtype=torch.float64 if isinstance(operand, float) else None)
    values: Tensor = operand.detach()
    return values.to(dtype)


@op(out=True)
def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in the last dimension of the sequence: before its equals, or on their right."""
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(f"searchsorted: side must be 'left' or 'right' and agree with right={right}, got {side!r}")
    common = common_dtype(sorted_sequence, input)
    sequence, values = _as(sorted_sequence, common), _as(input, common)
    if sorter is not None:
        if sorter.shape != sequence.shape or sorter.dtype is not torch.int64:
            raise RuntimeError(f"searchsorted: the sorter must be int64 of shape {tuple(sequence.shape)}")
        sequence = sequence.gather(-1, sorter)
    places = torch._sorted_places(sequence, values, right or side == "right")
    return places.int() if out_int32 else places


@op(out=True)
def bucketize(input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """The bucket of each value, between rising boundaries."""
    if boundaries.dim() != 1:
        raise RuntimeError(f"bucketize: the boundaries must be a vector, got shape {tuple(boundaries.shape)}")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@op(out=True)
def isin(elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Whether each element is among the test elements. The method gains nothing from `assume_unique`."""
    if not isinstance(elements, Tensor) and not isinstance(test_elements, Tensor):
        raise TypeError("isin: at least one of the operands must be a tensor")
    for dtype in map(common_dtype, (elements, test_elements)):
        if dtype is torch.bool or dtype.is_complex:
            raise RuntimeError(f"isin: expected real numbers, got {dtype}")
    common = common_dtype(elements, test_elements)
    values, known = _as(elements, common), _as(test_elements, common).reshape(-1)
    if len(known) <= 16:
        found = torch.zeros(values.shape, dtype=torch.bool, device=values.device)
        for candidate in known:
            found |= values == candidate
    else:
        ordered = known.sort()[0]
        # The search needs an order, which NaNs would break.
        places = torch._sorted_places(ordered.nan_to_num(torch.inf, torch.inf, -torch.inf), values, False)
        found = ordered.take(places.clamp_(max=len(known) - 1)) == values
    return ~found if invert else found


def _distinct(name: str, input: Tensor, dim: int | None, sorts: bool, with_inverse: bool, with_counts: bool) -> Any:
    if input.is_complex():
        raise NotImplementedError(f"{name}: not defined for {input.dtype}")
    if dim is None:
        items = input.reshape(-1)
    else:
        if input.shape.count(0) > (input.size(dim) == 0):
            raise RuntimeError(f"{name}: only dimension {dim} may be empty, got shape {tuple(input.shape)}")
        items = input.movedim(dim, 0)
    count = len(items)
    order = None
    if sorts and count:
        order = items.argsort() if dim is None else torch._row_order(items.reshape(count, -1))
        items = items.index_select(0, order)

    is_first = torch.ones(count, dtype=torch.bool, device=input.device)
    differs = items[1:] != items[:-1]
    is_first[1:] = differs if items.dim() == 1 else differs.flatten(1).any(1)
    if not input.is_meta and is_first.all():
        starts, values = torch.arange(count), items.clone(memory_format=torch.contiguous_format)
    else:
        starts = is_first.nonzero().view(-1)
        values = items.index_select(0, starts)
    results = [values if dim is None else values.movedim(0, dim)]
    if with_inverse:
        groups = is_first.cumsum(0).sub_(1)
        groups = groups if order is None else torch.empty_like(groups).scatter_(0, order, groups)
        results.append(groups.view(input.shape) if dim is None else groups)
    if with_counts:
        results.append(starts.diff(append=starts.new_full([1], count)))
    return tuple(results) if len(results) > 1 else results[0]


@op(method=True, kind="dynamic")
def unique(
    input: Tensor, sorted: Any = True, return_inverse: Any = False, return_counts: Any = False, dim: int | None = None
) -> Any:
    """The distinct elements, or slices along `dim`, always sorted; then where each went, and how many there are."""
    return _distinct("unique", input, dim, True, return_inverse, return_counts)


@op(method=True, kind="dynamic")
def unique_consecutive(
    input: Tensor, return_inverse: Any = False, return_counts: Any = False, dim: int | None = None
) -> Any:
    """As `unique`, but only neighbours count as the same."""
    return _distinct("unique_consecutive", input, dim, False, return_inverse, return_counts)


@derivative("unique")
@derivative("unique_consecutive")
def _() -> Tensor:
    raise NotImplementedError("unique has no derivative; index the input by the inverse instead")
