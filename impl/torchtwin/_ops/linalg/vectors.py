"""Dot and cross products of stacked vectors, and the distances between two sets of them."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import wrap_dim
from torchtwin._ops.framework.promotion import compute_dtype
from torchtwin._ops.linalg.stacks import common_batch, require_inexact, require_matrices
from torchtwin._ops.registry import derivative, op

_BLOCK = 1 << 18  # how many differences are held at once
_COMPUTE_MODES = ("use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")


def _require_one_dtype(name: str, first: Tensor, second: Tensor) -> None:
    if first.dtype is not second.dtype:
        raise RuntimeError(f"{name}: needs tensors of one dtype, got {first.dtype} and {second.dtype}")


@op("linalg.", out=True)
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The sum of conj(x) y along a dimension."""
    require_inexact("linalg.vecdot", x)
    _require_one_dtype("linalg.vecdot", x, y)
    return torch.vdot(x, y) if x.dim() == y.dim() == 1 and dim in (0, -1) else (x.conj() * y).sum(dim)


@op("linalg.cross", out=True)
def _cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product of vectors of three elements, which lie along `dim`."""
    if input.dim() != other.dim() or input.size(dim) != 3 or other.size(dim) != 3:
        shapes = f"{tuple(input.shape)} and {tuple(other.shape)}"
        raise RuntimeError(f"cross: needs tensors of one rank with size 3 in dimension {dim}, got {shapes}")
    _require_one_dtype("cross", input, other)
    if input.dtype is torch.bool:
        raise NotImplementedError("cross: not defined for torch.bool")
    a, b = (tensor.to(compute_dtype(input.dtype)).unbind(dim) for tensor in (input, other))
    parts = [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return torch.stack(parts, wrap_dim("cross", dim, input.dim())).to(input.dtype).contiguous()


@op(method=True, out=True)
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """`linalg.cross`, by default along the first dimension of size 3."""
    if dim is None and 3 not in input.shape:
        raise RuntimeError(f"cross: shape {tuple(input.shape)} has no dimension of size 3")
    return _cross(input, other, dim=input.shape.index(3) if dim is None else dim)


def _differences(x1: Tensor, x2: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Each row of x1 less each row of x2, a few rows of x1 at a time."""
    step = max(_BLOCK // max(x2.numel(), 1), 1)
    for start in range(0, max(x1.size(-2), 1), step):
        rows = slice(start, start + step)
        yield rows, x1[..., rows, None, :] - x2.unsqueeze(-3)


@op(kind="matrices")
def _distances(x1: Tensor, x2: Tensor, p: float) -> Tensor:
    if x1.size(-1) == 0:
        return x1.new_zeros(*x1.shape[:-1], x2.size(-2))
    return torch.cat([torch.linalg.vector_norm(block, p, -1) for _, block in _differences(x1, x2)], -2).contiguous()


@derivative("_distances", "x1", "x2")
def _(grad: Tensor, x1: Tensor, x2: Tensor, p: float, result: Tensor) -> tuple[Tensor, Tensor]:
    by_first, by_second = [], torch.zeros_like(x2)
    for rows, block in _differences(x1, x2):
        lengths = result[..., rows, :, None]
        if p in (0, 1):
            slopes = block.sign() * p
        elif p == math.inf:
            slopes = block.sign() * (block.abs() == lengths)
        else:
            slopes = block / lengths.masked_fill(lengths == 0, 1)
            if p != 2:
                slopes = slopes.sign() * slopes.abs().masked_fill(slopes == 0, 1) ** (p - 1)
        pulls = slopes * grad[..., rows, :, None]
        by_first.append(pulls.sum(-2))
        by_second = by_second - pulls.sum(-3)
    return torch.cat(by_first, -2), by_second


@op(kind="matrices")
def _distances_by_product(x1: Tensor, x2: Tensor) -> Tensor:
    first, second = (x1 * x1).sum(-1, True), (x2 * x2).sum(-1, True)
    left = torch.cat([x1 * -2, first, torch.ones_like(first)], -1)
    return (left @ torch.cat([x2, torch.ones_like(second), second], -1).mT).clamp_min_(0).sqrt_()


@derivative("_distances_by_product", "x1", "x2")
def _(grad: Tensor, x1: Tensor, x2: Tensor, result: Tensor) -> tuple[Tensor, Tensor]:
    weights = grad / result.masked_fill(result == 0, math.inf)
    return x1 * weights.sum(-1, True) - weights @ x2, x2 * weights.mT.sum(-1, True) - weights.mT @ x1


@op()
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Tensor:
    """The p-norm distance from each row of x1 to each of x2. Beyond 25 rows, the 2-norm comes from a matrix product."""
    if compute_mode not in _COMPUTE_MODES:
        raise ValueError(f"cdist: compute_mode must be one of {_COMPUTE_MODES}, got {compute_mode!r}")
    require_matrices("cdist", x1)
    require_matrices("cdist", x2)
    if x2.is_floating_point() and not (x1.numel() and x2.numel()):
        x2 = x2.to(x1.dtype)
    _require_one_dtype("cdist", x1, x2)
    if x1.size(-1) != x2.size(-1) or not x1.is_floating_point() or not p >= 0:
        got = f"{x1.dtype} {tuple(x1.shape)} and {tuple(x2.shape)}, p={p}"
        raise RuntimeError(f"cdist: needs floating rows of one length and p ≥ 0, got {got}")
    x1, x2 = common_batch(x1, x2)
    is_large = max(x1.size(-2), x2.size(-2)) > 25
    if p == 2 and (compute_mode == _COMPUTE_MODES[1] or (compute_mode == _COMPUTE_MODES[0] and is_large)):
        return _distances_by_product(x1, x2)
    if x1.dtype not in (torch.float32, torch.float64) and x1.numel() and x2.numel():
        raise NotImplementedError(f"cdist: needs float32 or float64, got {x1.dtype}")
    return _distances(x1, x2, p)
