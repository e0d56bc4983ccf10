"""NumPy's ways to join tensors and to cut them."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import sliced, wrap_dim
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.shape.views import as_1d, as_2d, as_3d
from torchtwin._ops.signatures import Ints, Tensors


def _parts(name: str, tensors: Tensors, change: Callable[[Tensor], Tensor]) -> list[Tensor]:
    if not tensors:
        raise RuntimeError(f"{name}: expected at least one tensor")
    return list(map(change, tensors))


@op()
def hstack(tensors: Tensors, *, out: Tensor | None = None) -> Tensor:
    """Joins along the second dimension, or along the only one."""
    parts = _parts("hstack", tensors, as_1d)
    return torch.cat(parts, int(parts[0].dim() > 1), out=out)


@op(aliases=("row_stack",))
def vstack(tensors: Tensors, *, out: Tensor | None = None) -> Tensor:
    """Joins along the first dimension, with vectors as rows."""
    return torch.cat(_parts("vstack", tensors, as_2d), out=out)


@op()
def dstack(tensors: Tensors, *, out: Tensor | None = None) -> Tensor:
    """Joins along the third dimension."""
    return torch.cat(_parts("dstack", tensors, as_3d), 2, out=out)


@op()
def column_stack(tensors: Tensors, *, out: Tensor | None = None) -> Tensor:
    """Joins along the second dimension, with vectors as columns."""
    columns = _parts("column_stack", tensors, lambda part: part if part.dim() > 1 else part.reshape(part.numel(), 1))
    return torch.cat(columns, 1, out=out)


def _cut(name: str, input: Tensor, where: int | Ints, dim: int) -> tuple[Tensor, ...]:
    if input.dim() == 0:
        raise RuntimeError(f"{name}: a 0-dim tensor cannot be cut")
    dim = wrap_dim(name, dim, input.dim())
    if isinstance(where, int):
        if where <= 0:
            raise RuntimeError(f"{name}: the number of sections must be positive, got {where}")
        length, longer = divmod(input.shape[dim], where)
        where = [i * length + min(i, longer) for i in range(1, where)]
    return tuple(sliced(input, dim, start, end) for start, end in pairwise([0, *where, input.shape[dim]]))


@op("tensor_split", method=True)
def _split_by_tensor(input: Tensor, tensor_indices_or_sections: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Views that are cut at a vector's indices, or as many as a 0-dim tensor says."""
    where = tensor_indices_or_sections
    if where.dtype is not torch.int64 or where.dim() > 1:
        raise RuntimeError(f"tensor_split: expected one int64 or a vector, got {where.dtype} {tuple(where.shape)}")
    return _cut("tensor_split", input, where.tolist(), dim)


@op("tensor_split", method=True)
def _split_evenly(input: Tensor, sections: int, dim: int = 0) -> tuple[Tensor, ...]:
    """This many views, whose lengths differ by at most one."""
    return _cut("tensor_split", input, sections, dim)


@op("tensor_split", method=True)
def _split_at(input: Tensor, indices: Ints, dim: int = 0) -> tuple[Tensor, ...]:
    """Views that are cut at these indices."""
    return _cut("tensor_split", input, indices, dim)


def _declare_split(name: str, dim: int, fewest_dims: int) -> None:
    def cut(input: Tensor, where: Any) -> tuple[Tensor, ...]:
        if input.dim() < fewest_dims:
            raise RuntimeError(f"{name}: expected at least {fewest_dims} dimensions, got shape {tuple(input.shape)}")
        axis = min(dim, input.dim() - 1)
        if isinstance(where, int) and (where == 0 or input.shape[axis] % where):
            raise RuntimeError(f"{name}: a dimension of {input.shape[axis]} does not split into {where} equal parts")
        return _cut(name, input, where, axis)

    @op(name, method=True)
    def evenly(input: Tensor, sections: int) -> tuple[Tensor, ...]:
        """This many views of equal length."""
        return cut(input, sections)

    @op(name, method=True)
    def at(input: Tensor, indices: Ints) -> tuple[Tensor, ...]:
        """Views that are cut at these indices."""
        return cut(input, indices)


_declare_split("vsplit", dim=0, fewest_dims=2)
_declare_split("hsplit", dim=1, fewest_dims=1)
_declare_split("dsplit", dim=2, fewest_dims=3)


@op()
def _untied_pieces(input: Tensor, lengths: Ints, dim: int) -> tuple[Tensor, ...]:
    """Pieces on the input's memory that are not views to autograd, so each counts its own writes."""
    return tuple(piece.data for piece in input.split_with_sizes(lengths, dim))


@derivative("_untied_pieces")
def _(grad: tuple[Tensor | None, ...], input_shape: Ints, lengths: Ints, dim: int) -> Tensor:
    given = next(part for part in grad if part is not None)
    absent = given.new_zeros(()).expand(input_shape).split_with_sizes(lengths, dim)
    return torch.cat([zeros if part is None else part for part, zeros in zip(grad, absent)], dim)


def _writable(input: Tensor, pieces: Tensors, dim: int) -> tuple[Tensor, ...]:
    return _untied_pieces(input.resolve_conj(), [piece.size(dim) for piece in pieces], dim)


@op(method=True)
def unsafe_chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """As `chunk`, but autograd lets the pieces be written."""
    return _writable(input, input.chunk(chunks, dim), dim)


@op(method=True)
def unsafe_split(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """As `split`, but autograd lets the pieces be written."""
    return _writable(input, input.split(split_size, dim), dim)


@op(method=True)
def unsafe_split_with_sizes(input: Tensor, split_sizes: Ints, dim: int = 0) -> tuple[Tensor, ...]:
    """As `split_with_sizes`, but autograd lets the pieces be written."""
    return _writable(input, input.split_with_sizes(split_sizes, dim), dim)
