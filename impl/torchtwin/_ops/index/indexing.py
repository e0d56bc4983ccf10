"""Reading and writing by flat indices and by masks, and finding elements."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import wrap_dim
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import Ints


def _flat_index(name: str, input: Tensor, index: Tensor) -> Tensor:
    if index.dtype is not torch.int64:
        raise RuntimeError(f"{name}: the index must be of int64, got {index.dtype}")
    if index.numel() and not input.numel():
        raise IndexError(f"{name}: an empty tensor cannot be indexed")
    return index.reshape(-1)


@op(method=True, out=True)
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at these places of the flattened tensor."""
    return input.reshape(-1)[_flat_index("take", input, index)].view(index.shape)


@op(method=True)
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """Writes or adds `source` at these places of the flattened tensor."""
    places = _flat_index("put", input, index)
    if source.dtype != input.dtype:
        raise RuntimeError(f"put: expected a source of {input.dtype}, got {source.dtype}")
    if source.numel() != index.numel():
        raise IndexError(f"put: {index.numel()} indices need as many values, got {source.numel()}")
    flat = input.reshape(-1)
    if accumulate and input.requires_grad:  # or its gradient would be a view of the upstream one, which a leaf adopts
        flat = flat.where(torch.ones((), dtype=torch.bool), 0)
    written = flat.index_put((places,), source.reshape(-1), accumulate).view(input.shape)
    return written if input.is_contiguous() else torch.empty_like(input).copy_(written)


@op(function=False, method=True)
def put_(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """`put`, into the input."""
    for other in (index, source):
        torch._require_apart("put_", input, other)
    return input.copy_(put(input, index, source, accumulate))


@op(method=True, out=True)
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """As `gather`, but indices wrap around and the other dimensions broadcast. With no `dim`, both are flattened."""
    if dim is None:
        return input.reshape(-1).gather(0, indices.reshape(-1))
    if input.dim() != indices.dim() or indices.dtype is not torch.int64:
        given = f"{indices.dtype} {tuple(indices.shape)}"
        raise RuntimeError(f"take_along_dim: expected int64 indices of {input.dim()} dimensions, got {given}")
    dim = wrap_dim("take_along_dim", dim, input.dim())
    if input.dim() == 0:
        return input.gather(0, indices)
    shape = list(torch.broadcast_shapes(*((*t.shape[:dim], 1, *t.shape[dim + 1 :]) for t in (input, indices))))
    shape[dim] = -1
    if input.shape[dim]:
        indices = indices % input.shape[dim]
    return input.expand(shape).gather(dim, indices.expand(shape))


def _masked(name: str, input: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    if mask.dtype is not torch.bool:
        raise RuntimeError(f"{name}: the mask must be of bool, got {mask.dtype}")
    input, mask = torch.broadcast_tensors(input, mask)
    return input, mask.reshape(-1).nonzero().view(-1)


@op(method=True, out=True)
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where the mask is true."""
    input, places = _masked("masked_select", input, mask)
    return input.reshape(-1).index_select(0, places)


@op(method=True, inplace=True)
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Puts the first elements of `source`, in order, where the mask is true."""
    if source.dtype != input.dtype:
        raise RuntimeError(f"masked_scatter: expected a source of {input.dtype}, got {source.dtype}")
    if input.is_meta:
        return torch.where(mask, source.sum(), input).contiguous()
    input, places = _masked("masked_scatter", input, mask)
    if source.numel() < len(places):
        raise RuntimeError(f"masked_scatter: the mask has {len(places)} places, but the source only {source.numel()}")
    result = input.clone(memory_format=torch.contiguous_format)
    result.view(-1).index_copy_(0, places, source.reshape(-1)[: len(places)])
    return result


@op(method=True)
def argwhere(input: Tensor) -> Tensor:
    """A row of coordinates for each element that is not zero."""
    return input.nonzero()


@op(method=True, out=True)
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """As `nonzero`, cut or filled to `size` rows."""
    if size < 0:
        raise RuntimeError(f"nonzero_static: size must not be negative, got {size}")
    if input.is_meta:
        return input.new_empty(size, input.dim(), dtype=torch.int64)
    found = input.nonzero()[:size]
    result = found.new_full((size, input.dim()), fill_value)
    result[: len(found)] = found
    return result


@op()
def unravel_index(indices: Tensor, shape: Ints) -> tuple[Tensor, ...]:
    """The coordinates, in a tensor of `shape`, of flat indices."""
    if indices.is_floating_point() or indices.is_complex() or indices.dtype is torch.bool:
        raise TypeError(f"unravel_index: the indices must be integers, got {indices.dtype}")
    if any(size < 0 for size in shape):
        raise ValueError(f"unravel_index: sizes must not be negative, got {shape}")
    strides = [math.prod(shape[d + 1 :]) for d in range(len(shape))]
    steps, sizes = (torch.tensor(row, dtype=torch.int64, device=indices.device) for row in (strides, shape))
    return (indices.unsqueeze(-1) // steps % sizes).unbind(-1)


@op(kind="along linear")
def _gather_with_sparse_grad(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return input.gather(dim, index)


@derivative("_gather_with_sparse_grad")
def _(grad: Tensor, input_shape: Ints, dim: int, index: Tensor) -> Tensor:
    coordinates = list(torch.ones_like(index).reshape(index.shape or 1).nonzero(as_tuple=True))
    coordinates[dim] = index.reshape(-1).long()
    return torch.sparse_coo_tensor(torch.stack(coordinates)[: len(input_shape)], grad.reshape(-1), input_shape)
