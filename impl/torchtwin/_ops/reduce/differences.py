"""Finite differences, and the trapezoid rule."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import along, sliced, wrap_dim
from torchtwin._ops.registry import op
from torchtwin._ops.signatures import Ints, Number


def _neighbours(input: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    return sliced(input, dim, None, -1), sliced(input, dim, 1)


@op(method=True, out="cast")
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """The differences of neighbours along `dim`, taken `n` times."""
    if input.dim() == 0 or n < 0:
        raise RuntimeError(f"diff: expected a dimension and an order from 0, got shape {tuple(input.shape)} and {n}")
    parts = [part for part in (prepend, input, append) if part is not None]
    if n or len(parts) > 1:
        dim = wrap_dim("diff", dim, input.dim())
    for part in parts:
        if part.dim() != input.dim() or any(d != dim and part.shape[d] != input.shape[d] for d in range(part.dim())):
            raise RuntimeError(f"diff: shapes {tuple(part.shape)} and {tuple(input.shape)} differ outside {dim}")
    result = torch.cat(parts, dim) if len(parts) > 1 and n else input
    if n == 0 or result.shape[dim] == 0:
        return result.clone()
    for _ in range(min(n, result.shape[dim])):
        earlier, later = _neighbours(result, dim)
        result = later ^ earlier if result.dtype is torch.bool else later - earlier
    return result


def _even_slopes(f: Tensor, h: Number, dim: int, edge_order: int) -> list[Tensor]:
    def at(i: int) -> Tensor:
        return f.narrow(dim, i, 1)

    middle = (sliced(f, dim, 2) - sliced(f, dim, None, -2)) / h / 2
    if edge_order == 1:
        return [(at(1) - at(0)) / h, middle, (at(-1) - at(-2)) / h]
    return [(-1.5 * at(0) + 2 * at(1) - 0.5 * at(2)) / h, middle, (0.5 * at(-3) - 2 * at(-2) + 1.5 * at(-1)) / h]


def _uneven_slopes(f: Tensor, x: Tensor, dim: int, edge_order: int) -> list[Tensor]:
    """The slopes of the parabola through each three neighbours, which lie `p` and `q` apart."""
    # Three coordinates give one pair of gaps, which broadcasts.
    if x.dim() != 1 or x.shape[0] not in (f.shape[dim], 3):
        raise RuntimeError(f"gradient: dimension {dim} needs {f.shape[dim]} coordinates, got shape {tuple(x.shape)}")
    gaps = along(x.diff(), dim, f.dim())
    p, q = _neighbours(gaps, dim)
    left, centre, right = sliced(f, dim, None, -2), sliced(f, dim, 1, -1), sliced(f, dim, 2)
    middle = -q / (p * (p + q)) * left + (q - p) / (p * q) * centre + p / (q * (p + q)) * right

    def edge(end: int, inward: int) -> Tensor:
        p = gaps.narrow(dim, end, 1)
        outer, inner = f.narrow(dim, end, 1), f.narrow(dim, end + inward, 1)
        if edge_order == 1:
            return (inner - outer if inward > 0 else outer - inner) / p
        q, third = gaps.narrow(dim, end + inward, 1), f.narrow(dim, end + 2 * inward, 1)
        return inward * ((p + q) / (p * q) * inner - (2 * p + q) / (p * (p + q)) * outer - p / (q * (p + q)) * third)

    return [edge(0, 1), middle, edge(-1, -1)]


@op()
def gradient(input: Tensor, *, spacing: Any = None, dim: Ints | None = None, edge_order: int = 1) -> tuple[Tensor, ...]:
    """The slope along each dimension, by central differences. `spacing` gives steps, or vectors of coordinates."""
    dims = [wrap_dim("gradient", d, input.dim()) for d in (range(input.dim()) if dim is None else dim)]
    if isinstance(spacing, Tensor) and spacing.dim():
        raise TypeError("gradient: spacing must be a number, or a list of numbers or of vectors")
    if not isinstance(spacing, (tuple, list)):
        spacing = [1 if spacing is None else spacing] * len(dims)
    if len({isinstance(step, Tensor) and step.dim() > 0 for step in spacing}) > 1:
        raise TypeError("gradient: spacing must hold numbers or vectors, and not both")
    if input.dtype is torch.uint8:
        raise RuntimeError("gradient: differences of uint8 would wrap around; cast the input first")
    if len(spacing) != len(dims) or len(set(dims)) != len(dims):
        raise RuntimeError(f"gradient: expected distinct dimensions and a spacing for each, got {dims} and {spacing}")
    if edge_order not in (1, 2):
        raise RuntimeError(f"gradient: edge_order must be 1 or 2, got {edge_order}")
    slopes = []
    for d, step in zip(dims, spacing):
        if input.size(d) <= edge_order:
            raise RuntimeError(f"gradient: dimension {d} of {tuple(input.shape)} is too short for order {edge_order}")
        rule = _uneven_slopes if isinstance(step, Tensor) and step.dim() else _even_slopes
        slopes.append(torch.cat(rule(input, step, d, edge_order), d))
    return tuple(slopes)


def _widths(name: str, y: Tensor, x: Tensor | None, dx: Number | None, dim: int) -> Number:
    """The width of each trapezoid, as a number or as a tensor that broadcasts against them."""
    if x is not None and dx is not None:
        raise TypeError(f"{name}: give x or dx, not both")
    if y.dtype is torch.bool or (x is not None and x.dtype is torch.bool) or isinstance(dx, (bool, complex)):
        raise RuntimeError(f"{name}: expected numbers to integrate, and a real dx; got {y.dtype} and {dx}")
    if x is None:
        return 1.0 if dx is None else float(dx)
    if x.dim() == 1 and x.shape[0] != y.size(dim):
        raise RuntimeError(f"{name}: {y.size(dim)} samples need as many values of x, got {x.shape[0]}")
    x = along(x, dim, y.dim()) if x.dim() == 1 else x.reshape((1,) * (y.dim() - x.dim()) + x.shape)
    earlier, later = _neighbours(x, dim)
    return later - earlier


@op(aliases=("trapz",))
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Number | None = None, dim: int = -1) -> Tensor:
    """The integral of samples that are taken at `x`, or `dx` apart."""
    dim = wrap_dim("trapezoid", dim, y.dim())
    if y.size(dim) == 0:
        return y.new_zeros(y.shape[:dim] + y.shape[dim + 1 :])
    widths = _widths("trapezoid", y, x, dx, dim)
    if x is None:
        return (y.sum(dim) - (y.select(dim, 0) + y.select(dim, -1)) * 0.5) * widths
    return (torch.add(*_neighbours(y, dim)) * widths).sum(dim) / 2


@op()
def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Number | None = None, dim: int = -1) -> Tensor:
    """The integral up to each sample after the first."""
    dim = wrap_dim("cumulative_trapezoid", dim, y.dim())
    widths = _widths("cumulative_trapezoid", y, x, dx, dim)
    heights = torch.add(*_neighbours(y, dim))
    return (heights * (widths / 2)).cumsum(dim) if x is None else (heights * widths).cumsum(dim) / 2
