"""Counting values in bins."""

from __future__ import annotations

import math
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import along
from torchtwin._ops.registry import op
from torchtwin._ops.signatures import Floats, Number

_SLAB = 1 << 17


def _tally(bins: Tensor, count: int, weights: Tensor | None) -> Tensor:
    amounts = bins.new_ones((), dtype=torch.int64).expand(bins.shape) if weights is None else weights.detach()
    return amounts.new_zeros(count).scatter_add_(0, bins, amounts)


@op(method=True)
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from zero occurs, or the sum of its weights."""
    if input.is_floating_point() or input.is_complex() or input.dtype is torch.bool:
        raise NotImplementedError(f"bincount: expected integers, got {input.dtype}")
    if minlength < 0:
        raise RuntimeError(f"bincount: minlength must not be negative, got {minlength}")
    if input.shape == (0,):
        return input.new_zeros(minlength, dtype=torch.int64)
    if input.dim() != 1 or input.min() < 0:
        raise RuntimeError(f"bincount: expected a vector with no negative element, got {input}")
    if weights is not None:
        if weights.shape != input.shape:
            raise RuntimeError(f"bincount: expected {len(input)} weights, got shape {tuple(weights.shape)}")
        weights = weights if weights.dtype is torch.float32 else weights.double()
    return _tally(input.long(), max(int(input.max()) + 1, minlength), weights)


def _span(name: str, values: Tensor, given: Floats | None, margin: float) -> tuple[float, float]:
    """The outer edges: those given, or else the values' own. Equal ones are moved apart by `margin`."""
    if not values.is_floating_point():
        raise NotImplementedError(f"{name}: expected floating-point values, got {values.dtype}")
    low, high = given or ((float(values.min()), float(values.max())) if values.numel() else (0, 1))
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise RuntimeError(f"{name}: the range must be finite and rise, got {low} to {high}")
    return (low, high) if low < high else (low - margin, high + margin)


@op(method=True, out=True)
def histc(input: Tensor, bins: int = 100, min: Number = 0, max: Number = 0) -> Tensor:
    """The counts in bins of equal width from `min` to `max`, or over all the values if those are equal."""
    if bins <= 0:
        raise RuntimeError(f"histc: the number of bins must be positive, got {bins}")
    if input.is_meta:
        return input.new_empty(bins)
    values = input.detach().reshape(-1)
    span = _span("histc", values, None if min == max and values.numel() else (min, max), 1)
    low, high = torch.tensor(span, dtype=input.dtype)
    factor, width = torch.tensor(bins, dtype=input.dtype), high - low
    counts = values.new_zeros(bins + 1, dtype=torch.int64)  # the last is for what lies outside
    # A place takes eight bytes, so those of a slab are counted before the next slab's are found.
    for slab in values.split(_SLAB):
        places = ((slab - low) * factor / width).long().clamp_(0, bins - 1)
        places.masked_fill_(~((slab >= low) & (slab <= high)), bins)
        counts.scatter_add_(0, places, counts.new_ones(()).expand(places.shape))
    return counts[:bins].to(input.dtype)


def _edges(name: str, values: Tensor, bins: int | Tensor, span: Floats | None) -> Tensor:
    if not isinstance(bins, Tensor):
        if bins <= 0:
            raise RuntimeError(f"{name}: the number of bins must be positive, got {bins}")
        return torch.linspace(*_span(name, values, span, 0.5), bins + 1, dtype=values.dtype)
    if bins.dtype != values.dtype or bins.dim() != 1 or len(bins) < 2:
        given = f"{bins.dtype} {tuple(bins.shape)}"
        raise RuntimeError(f"{name}: the edges must be a vector of two or more {values.dtype}, got {given}")
    return bins


def _histogram(
    name: str, points: Tensor, bins: Any, range: Floats | None, weight: Tensor | None, density: bool
) -> tuple[Tensor, tuple[Tensor, ...]]:
    if not points.is_floating_point():
        raise NotImplementedError(f"{name}: expected floating-point values, got {points.dtype}")
    rank = points.shape[-1]
    if len(bins) != rank or (range is not None and len(range) != 2 * rank):
        raise RuntimeError(f"{name}: expected bins and two bounds for each of {rank} dimensions, got {bins}, {range}")
    if weight is not None and (weight.dtype != points.dtype or (weight.shape or (1,)) != points.shape[:-1]):
        raise RuntimeError(f"{name}: expected a weight of {points.dtype} for each value, got {tuple(weight.shape)}")
    columns = points.detach().flatten(0, -2).unbind(1)
    edges = tuple(_edges(name, c, bins[d], range and range[2 * d : 2 * d + 2]) for d, c in enumerate(columns))
    shape = [len(edge) - 1 for edge in edges]
    cells = math.prod(shape)
    places = torch.zeros(math.prod(points.shape[:-1]), dtype=torch.int64)
    is_inside = torch.ones_like(places, dtype=torch.bool)
    for column, edge, count, given in zip(columns, edges, shape, bins):
        is_inside &= (column >= edge[0]) & (column <= edge[-1])
        if isinstance(given, Tensor):
            # All the edges are searched, so that those out of order lead to PyTorch's bins.
            found = torch._sorted_places(edge, column, True).clamp_(1, count).sub_(1)
        else:
            found = torch._even_bins(edge, column)
        places = found.add_(places, alpha=count)
    totals = _tally(places.masked_fill_(~is_inside, cells), cells + 1, None if weight is None else weight.reshape(-1))
    hist = totals[:cells].view(shape).to(points.dtype, copy=True)
    if density:
        hist /= hist.sum()
        for d, edge in enumerate(edges):
            hist /= along(edge.detach().diff(), d, rank)
    return hist, edges


@op(method=True, out=True, returns="hist bin_edges")
def histogram(
    input: Tensor,
    bins: Any = 100,
    *,
    range: Floats | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> tuple[Tensor, Tensor]:
    """The counts in bins, given by their number or their edges, and those edges. The last bin includes its end."""
    if isinstance(bins, Tensor) and range is not None:
        raise TypeError("histogram: give edges or a range, not both")
    weights = None if weight is None else weight.reshape(-1)
    hist, (edges,) = _histogram("histogram", input.reshape(-1, 1), [bins], range, weights, density)
    return hist, edges.detach().clone(memory_format=torch.contiguous_format)


@op(returns="hist bin_edges")
def histogramdd(
    input: Tensor, bins: Any, range: Floats | None = None, weight: Tensor | None = None, density: bool = False
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """As `histogram`, for points whose coordinates are along the last dimension."""
    if input.dim() < 2:
        raise RuntimeError(f"histogramdd: expected at least 2 dimensions, got shape {tuple(input.shape)}")
    each = bins if isinstance(bins, (tuple, list)) else [bins] * input.shape[-1]
    return _histogram("histogramdd", input, each, range, weight, density)
