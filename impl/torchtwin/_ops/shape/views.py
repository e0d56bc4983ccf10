"""Broadcasting, grids, and views that are composed of others."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Size, Tensor
from torchtwin._ops.framework.dimensions import along
from torchtwin._ops.framework.promotion import compute_dtype
from torchtwin._ops.registry import op
from torchtwin._ops.signatures import DType, Ints


@op()
def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    common: list[int] = []
    for shape in shapes:
        if not isinstance(shape, (int, tuple, list)):
            raise RuntimeError(f"broadcast_shapes: a shape must be an int or a sequence of ints, got {shape!r}")
        sizes = [shape] if isinstance(shape, int) else list(map(operator.index, shape))
        common[:0] = [1] * (len(sizes) - len(common))
        for d, size in enumerate(sizes, len(common) - len(sizes)):
            if size < 0:
                raise ValueError(f"broadcast_shapes: sizes must not be negative, got {shape}")
            if common[d] == 1:
                common[d] = size
            elif size not in (1, common[d]):
                raise RuntimeError(f"broadcast_shapes: {', '.join(map(str, shapes))} do not broadcast together")
    return Size(common)


def require_tensors(name: str, tensors: Sequence[object]) -> None:
    """For ops that take any number of tensors, and so bind their own arguments."""
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name}: expected tensors, got {type(tensor).__name__}")


@op()
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors that all have one shape."""
    require_tensors("broadcast_tensors", tensors)
    shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
    return tuple(tensor if tensor.shape == shape else tensor.expand(shape) for tensor in tensors)


def _listed(name: str, arguments: tuple[Any, ...]) -> Sequence[Tensor]:
    """The tensors of a call that may give them one by one, or in one list."""
    tensors = arguments[0] if len(arguments) == 1 and isinstance(arguments[0], (tuple, list)) else arguments
    require_tensors(name, tensors)
    return tensors


def _each(name: str, arguments: tuple[Any, ...], change: Callable[[Tensor], Tensor]) -> Any:
    if len(arguments) == 1 and isinstance(arguments[0], Tensor):
        return change(arguments[0])
    return tuple(map(change, _listed(name, arguments)))


def as_1d(tensor: Tensor) -> Tensor:
    return tensor if tensor.dim() else tensor.view(1)


def as_2d(tensor: Tensor) -> Tensor:
    return tensor if tensor.dim() >= 2 else as_1d(tensor).unsqueeze(0)


def as_3d(tensor: Tensor) -> Tensor:
    return tensor if tensor.dim() >= 3 else as_2d(tensor).unsqueeze(-1)


@op()
def atleast_1d(*tensors: Any) -> Any:
    """Each tensor, with a 0-dim one seen as a vector."""
    return _each("atleast_1d", tensors, as_1d)


@op()
def atleast_2d(*tensors: Any) -> Any:
    """Each tensor, with one of fewer than two dimensions seen as a row."""
    return _each("atleast_2d", tensors, as_2d)


@op()
def atleast_3d(*tensors: Any) -> Any:
    """Each tensor, with one of fewer than three dimensions seen as a matrix of depth 1."""
    return _each("atleast_3d", tensors, as_3d)


@op(method=True)
def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector, which is a view if the input is contiguous."""
    return input.contiguous().view(-1)


@op(method=True)
def adjoint(input: Tensor) -> Tensor:
    """A view of the conjugate transpose of each matrix."""
    return input.mH


@op(factory=True)
def empty_permuted(size: Ints, physical_layout: Ints, *, dtype: DType | None = None) -> Tensor:
    """A tensor with no values set, whose dimensions lie in memory in the given order, outermost first."""
    if sorted(physical_layout) != list(range(len(size))):
        raise RuntimeError(f"empty_permuted: {physical_layout} does not order the dimensions of {size}")
    strides = torch.empty([size[d] for d in physical_layout], device="meta").stride()
    return torch.empty_strided(size, [stride for _, stride in sorted(zip(physical_layout, strides))], dtype=dtype)


@op()
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """The coordinates of the grid that the vectors span. "xy" swaps its first two dimensions."""
    vectors = list(_listed("meshgrid", tensors))
    if indexing is None:
        warnings.warn("meshgrid: say which indexing is meant; 'ij' is assumed", stacklevel=2)
    elif indexing not in ("ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'ij' or 'xy', got {indexing!r}")
    if not vectors or any(vector.dim() > 1 or vector.dtype != vectors[0].dtype for vector in vectors):
        given = [(tuple(vector.shape), vector.dtype) for vector in vectors]
        raise RuntimeError(f"meshgrid: expected one or more vectors of one dtype, got {given}")
    dims = list(range(len(vectors)))
    if indexing == "xy":
        dims[:2] = dims[1::-1]
    shape = [vectors[d].numel() for d in dims]
    return tuple(along(vector, d, len(dims)).expand(shape) for vector, d in zip(vectors, dims))


@op()
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from each vector."""
    require_tensors("cartesian_prod", tensors)
    if any(tensor.dim() != 1 for tensor in tensors):
        raise RuntimeError(f"cartesian_prod: expected vectors, got {[tuple(tensor.shape) for tensor in tensors]}")
    if len(tensors) == 1:
        return tensors[0]
    return torch.stack([grid.flatten() for grid in meshgrid(*tensors, indexing="ij")], 1)


@op()
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to choose `r` elements of a vector."""
    if input.dim() != 1 or r < 0:
        raise RuntimeError(f"combinations: expected a vector and r from 0, got shape {tuple(input.shape)} and {r}")
    if r == 0:
        return input.new_empty(0)
    places = torch.arange(input.shape[0], device="cpu")
    chosen = places.unsqueeze(1)
    for _ in range(r - 1):
        last = chosen[:, -1:]
        rows, following = (places >= last if with_replacement else places > last).nonzero(as_tuple=True)
        chosen = torch.cat([chosen[rows], following.unsqueeze(1)], 1)
    # Each element's gradient is a long sum, for which 16 bits are too few.
    return input.to(compute_dtype(input.dtype) if input.requires_grad else input.dtype)[chosen].to(input.dtype)
