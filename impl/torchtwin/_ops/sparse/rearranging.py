"""Ops that move a sparse tensor's entries, at a cost that follows their number."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor
from torchtwin._ops.framework.dimensions import reduced_dims
from torchtwin._ops.sparse.dense_ops import _entries, _rule
from torchtwin._ops.sparse.whole_gradients import linear_map


def _resized(shape: Sequence[int], dim: int, *sizes: int) -> list[int]:
    return [*shape[:dim], *sizes, *shape[dim + 1 :]]


@_rule("index_select")
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    [dim] = reduced_dims("index_select", dim, input.ndim)
    size, shape = input.shape[dim], _resized(input.shape, dim, index.numel())
    if index.ndim != 1 or index.dtype is not torch.int64 or ((index < -size) | (index >= size)).any():
        raise IndexError(f"index_select: needs a vector of int64 indices from {-size} to {size - 1}")
    indices, values, _ = _entries(input)
    index = index % max(size, 1)
    if dim >= len(indices):
        return torch._sparse_coo(values.index_select(dim - len(indices) + 1, index), indices.clone(), shape, False)
    # Each index takes a run of the entries, once those are in order along the dimension.
    keys, order = indices[dim].sort(stable=True)
    starts = torch.searchsorted(keys, index)
    counts = torch.searchsorted(keys, index, right=True) - starts
    places = torch.repeat_interleave(counts)
    taken = order[torch.arange(len(places)) + (starts - counts.cumsum(0) + counts)[places]]
    indices = indices[:, taken]
    indices[dim] = places
    return torch._sparse_coo(values[taken], indices, shape, False)


@_rule("select")
def _select(input: Tensor, dim: int, index: int) -> Tensor:
    [dim], shape = reduced_dims("select", dim, input.ndim), input.shape
    return linear_map(lambda: _selected(input, dim, index), (input, lambda grad: put_back(grad, shape, dim, index)))


def put_back(part: Tensor, shape: Sequence[int], dim: int, index: int) -> Tensor:
    """Zeros of this shape, but for the part that `select` would pick."""
    if not part.is_sparse or dim > part.sparse_dim():
        return torch.zeros(shape, dtype=part.dtype).select_scatter(part.to_dense(), dim, index)
    indices, values, _ = _entries(part)
    indices = torch.cat([indices[:dim], indices.new_full((1, len(values)), index % shape[dim]), indices[dim:]])
    return torch._sparse_coo(values.clone(), indices, shape, False)


def _selected(input: Tensor, dim: int, index: int) -> Tensor:
    """Along a dense dimension it shares the input's values."""
    if dim >= input.sparse_dim():
        values = input._values().select(dim - input.sparse_dim() + 1, index)
        return torch._sparse_coo(values, input._indices().clone(), _resized(input.shape, dim), False)
    indices, values, _ = _entries(index_select(input, dim, torch.tensor([index])))
    if len(indices) == 1:
        return values.sum(0, dtype=values.dtype)
    return torch._sparse_coo(values, torch.cat([indices[:dim], indices[dim + 1 :]]), _resized(input.shape, dim), False)


@_rule("unsqueeze")
def _unsqueeze(input: Tensor, dim: int) -> Tensor:
    [dim] = reduced_dims("unsqueeze", dim, input.ndim + 1)
    indices, values, _ = _entries(input)
    if dim > len(indices):
        indices, values = indices.clone(), values.unsqueeze(dim - len(indices) + 1)
    else:
        indices = torch.cat([indices[:dim], indices.new_zeros(1, len(values)), indices[dim:]])
    return torch._sparse_coo(values, indices, [*input.shape[:dim], 1, *input.shape[dim:]], False)


@_rule("cat")
def _cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    first = tensors[0]
    [dim] = reduced_dims("cat", dim, first.ndim)
    if len({(t.is_sparse, t.sparse_dim(), *_resized(t.shape, dim)) for t in tensors}) > 1:
        raise RuntimeError(f"cat: all tensors must be sparse, and alike but for their size in dimension {dim}")
    total, start, all_indices, all_values = sum(t.shape[dim] for t in tensors), 0, [], []
    for tensor in tensors:
        indices, values, _ = _entries(tensor)
        if dim < len(indices):
            indices = indices + start * (torch.arange(len(indices)) == dim)[:, None]
        else:
            after = (0, 0) * (tensor.ndim - 1 - dim)
            values = torch.constant_pad_nd(values, (*after, start, total - start - tensor.shape[dim]))
        all_indices.append(indices)
        all_values.append(values)
        start += tensor.shape[dim]
    return torch._sparse_coo(torch.cat(all_values), torch.cat(all_indices, 1), _resized(first.shape, dim, total), False)


@_rule("stack")
def _stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    if len({tensor.shape for tensor in tensors}) > 1:
        raise RuntimeError(f"stack: needs tensors of one shape, got {[tuple(tensor.shape) for tensor in tensors]}")
    return _cat([tensor.unsqueeze(dim) for tensor in tensors], dim)


@_rule("narrow_copy")
def _narrow_copy(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    if not 0 <= start <= start + length <= input.size(dim):
        raise RuntimeError(
            f"narrow_copy: {length} elements from {start} do not lie in a dimension of {input.size(dim)}"
        )
    return index_select(input, dim, torch.arange(start, start + length))


@_rule("__getitem__")
def _subscript(input: Tensor, key: Any) -> Any:
    """Integers, slices and new dimensions. A slice is a copy."""
    items = list(key) if isinstance(key, tuple) else [key]
    if input.layout is torch.strided:
        return NotImplemented
    if (used := sum(item is not None and item is not ... for item in items)) > input.ndim:
        raise IndexError(f"{used} indices are too many for a tensor of shape {tuple(input.shape)}")
    dim, spare = 0, input.ndim - used
    for item in items:
        if item is ...:
            dim, spare = dim + spare, 0
        elif item is None:
            input, dim = input.unsqueeze(dim), dim + 1
        elif isinstance(item, slice):
            if item.step is not None and item.step <= 0:
                raise ValueError(f"a slice's step must be positive, got {item.step}")
            if len(kept := range(input.shape[dim])[item]) < input.shape[dim]:
                input = input.index_select(dim, torch.arange(len(kept)) * kept.step + kept.start)
            dim += 1
        elif getattr(item, "ndim", 0) or isinstance(item, (bool, list)) or getattr(item, "dtype", None) is torch.bool:
            raise NotImplementedError("a sparse tensor cannot be indexed by tensors or masks; use index_select")
        else:
            input = input.select(dim, operator.index(item))
    return input
