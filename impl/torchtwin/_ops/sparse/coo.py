"""Making, reading and converting sparse COO tensors. What dense ops do with them is in dense_ops.py."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor
from torchtwin._core.layouts import is_compressed
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import DType, Ints


class InvariantChecks:
    """Whether the constructors check their indices, unless they are told to or not to."""

    enabled = False


def checks_invariants(asked: bool | None) -> bool:
    return InvariantChecks.enabled if asked is None else asked


def _require_sparse(name: str, input: Tensor) -> None:
    if not input.is_sparse:
        raise RuntimeError(f"{name}: expected a torch.sparse_coo tensor, got a {input.layout} one")


def _require_coalesced(name: str, input: Tensor) -> None:
    _require_sparse(name, input)
    if not input.is_coalesced():
        raise RuntimeError(f"{name}: the tensor may hold an index twice; call coalesce() first")


def _flat(indices: Tensor, shape: Ints) -> Tensor:
    """Each column's position in row-major order."""
    position = indices.new_zeros(indices.shape[1])
    for row, size in zip(indices, shape):
        position = position * size + row
    return position


def _indexed_by_fewer(input: Tensor, count: int) -> Tensor:
    """A coalesced tensor with only its first `count` dimensions indexed."""
    where, what = input.indices(), input.values()
    rows, owners = _flat(where[:count], input.shape).unique(return_inverse=True)
    blocks = what.new_zeros(len(rows), *input.shape[count:]).index_put((owners, *where[count:]), what)
    kept = where.new_empty(count, len(rows))
    kept[:, owners] = where[:count]
    return _sparse_coo(blocks, kept, input.shape, True)


def looked_up(source: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """A sparse tensor's values at these indices, and whether it stores each. The others are zero."""
    source = source.coalesce()
    if source.sparse_dim() > len(indices):
        source = _indexed_by_fewer(source, len(indices))
    count, what = source.sparse_dim(), source.values()
    stored, wanted = _flat(source._indices(), source.shape), _flat(indices[:count], source.shape)
    places = torch.searchsorted(stored, wanted)
    is_stored = torch.cat([stored, stored.new_full((1,), -1)])[places] == wanted
    padded = torch.cat([what, what.new_zeros(1, *what.shape[1:])])
    return padded[(places.where(is_stored, len(what)), *indices[count:])], is_stored


def _picked(source: Tensor, indices: Tensor) -> Tensor:
    if source.is_sparse:
        return looked_up(source, indices)[0]
    return source[tuple(indices)] if len(indices) else source.expand(indices.shape[1], *source.shape).clone()


@op()
def _sparse_coo(values: Tensor, indices: Tensor, size: Ints, is_coalesced: bool) -> Tensor:
    return torch._sparse_assemble(indices, values, size, is_coalesced or indices.shape[1] < 2)


@derivative("_sparse_coo")
def _(grad: Tensor, indices: Tensor) -> Tensor:
    return _picked(grad.to_sparse() if is_compressed(grad) else grad, indices)


@op()
def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Ints | None = None,
    *,
    dtype: DType | None = None,
    device: Any = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    """A sparse tensor with `values[i]` at `indices[:, i]`. With only a size, an empty one."""
    if torch.empty(0, device=device, pin_memory=pin_memory).is_meta:
        raise NotImplementedError("sparse_coo_tensor: torchtwin has no sparse tensors on the meta device")
    check_invariants = checks_invariants(check_invariants)
    if values is None:
        size = tuple(indices if size is None else size)
        indices, values = torch.empty(len(size), 0), torch.empty(0)
    indices, values = torch.as_tensor(indices, torch.int64), torch.as_tensor(values, dtype)
    values = values if values.ndim else values.reshape(1)
    if indices.ndim != 2 or indices.shape[1] != len(values):
        shapes = f"indices of shape {tuple(indices.shape)} and values of shape {tuple(values.shape)}"
        raise RuntimeError(f"sparse_coo_tensor: expected one column of indices for each value, got {shapes}")
    if size is None or check_invariants:
        if indices.numel() and indices.min() < 0:
            raise RuntimeError(f"sparse_coo_tensor: found the negative index {indices.min().item()}")
        needed = (indices.amax(1) + 1).tolist() if indices.numel() else [0] * len(indices)
        size = (*needed, *values.shape[1:]) if size is None else size
        if any(least > given for least, given in zip(needed, size)):
            raise RuntimeError(f"sparse_coo_tensor: the indices need a size of at least {tuple(needed)}, got {size}")
    if len(size) < len(indices) or tuple(size[len(indices) :]) != values.shape[1:]:
        parts = f"{len(indices)} indexed dimensions and values of shape {tuple(values.shape)}"
        raise RuntimeError(f"sparse_coo_tensor: {parts} do not make the size {size}")
    if check_invariants and is_coalesced and not ((flat := _flat(indices, size))[1:] > flat[:-1]).all():
        raise RuntimeError("sparse_coo_tensor: is_coalesced=True, but the indices are not sorted and distinct")
    result = _sparse_coo(values, indices, size, bool(is_coalesced))
    return result.requires_grad_() if requires_grad else result


@op(function=False, method=True)
def _nnz(input: Tensor) -> int:
    return len(input._values())


@op(function=False, method=True)
def sparse_dim(input: Tensor) -> int:
    """How many leading dimensions are indexed."""
    return len(input._indices()) if input.is_sparse else 0


@op(function=False, method=True)
def dense_dim(input: Tensor) -> int:
    """How many trailing dimensions each value has."""
    return input.ndim - sparse_dim(input)


@op(function=False, method=True)
def indices(input: Tensor) -> Tensor:
    """A coalesced tensor's indices, one column for each value."""
    _require_coalesced("indices", input)
    return input._indices()


@op(function=False, method=True)
def values(input: Tensor) -> Tensor:
    """A coalesced tensor's values."""
    _require_coalesced("values", input)
    return input._values()


@derivative("values")
def _(grad: Tensor, input: Tensor) -> Tensor:
    return _sparse_coo(grad, input._indices(), input.shape, True)


@op(function=False, method=True)
def coalesce(input: Tensor) -> Tensor:
    """The tensor with its indices sorted, and the values of repeated ones added up."""
    _require_sparse("coalesce", input)
    return input if input.is_coalesced() else _merged(input)


@op()
def _merged(input: Tensor) -> Tensor:
    where, what = input._indices(), input._values()
    positions, order = _flat(where, input.shape).sort(stable=True)
    is_first = torch.cat([positions.new_ones(1, dtype=torch.bool), positions[1:] != positions[:-1]])[: len(what)]
    kept = where[:, order[is_first]].contiguous()
    sums = what.new_zeros(kept.shape[1], *what.shape[1:]).index_put_((is_first.cumsum(0) - 1,), what[order], True)
    return _sparse_coo(sums, kept, input.shape, True)


@derivative("_merged")
def _(grad: Tensor) -> Tensor:
    return grad


def add_entries(dense: Tensor, where: Tensor, what: Tensor) -> Tensor:
    """Adds a sparse tensor's entries into a dense one, in place."""
    what = what.to(dense.dtype)
    return dense.index_put_(tuple(where), what, True) if len(where) else dense.add_(what.sum(0, dtype=dense.dtype))


@op(function=False, method=True)
def to_dense(input: Tensor, dtype: DType | None = None, *, masked_grad: bool | None = None) -> Tensor:
    """The tensor in the strided layout. Unless `masked_grad` is false, only its entries get a gradient."""
    if input.is_sparse and dtype is not None:
        raise RuntimeError("to_dense: a sparse tensor takes no dtype; cast the result")
    return _densified(input, masked_grad is not False) if input.is_sparse else input.to(dtype=dtype)


@op()
def _densified(input: Tensor, masks: bool) -> Tensor:
    return add_entries(input._values().new_zeros(input.shape), input._indices(), input._values())


@derivative("_densified")
def _(grad: Tensor, input: Tensor, masks: bool) -> Tensor:
    return sparse_mask(grad, input.detach().coalesce()) if masks else to_sparse(grad, sparse_dim(input))


@op(function=False, method=True)
def sparse_mask(input: Tensor, mask: Tensor) -> Tensor:
    """A sparse tensor with the indices of `mask` and this tensor's values there."""
    _require_sparse("sparse_mask", mask)
    if input.shape != mask.shape:
        raise RuntimeError(f"sparse_mask: shapes {tuple(input.shape)} and {tuple(mask.shape)} differ")
    return _sparse_coo(_picked(input, mask._indices()), mask._indices().clone(), mask.shape, mask.is_coalesced())


@op(function=False, method=True, aliases=("to_sparse_coo",))
def to_sparse(
    input: Tensor,
    sparse_dim: int | None = None,
    *,
    layout: Any = None,
    blocksize: Any = None,
    dense_dim: int | None = None,
) -> Tensor:
    """The tensor in a sparse layout, by default COO. It indexes `sparse_dim` dimensions, or all but `dense_dim`."""
    if layout in (torch.sparse_bsr, torch.sparse_bsc):
        raise NotImplementedError(
            f"to_sparse: torchtwin has no {layout} tensors; use sparse_coo, sparse_csr or sparse_csc"
        )
    if blocksize is not None:
        raise RuntimeError("to_sparse: only a layout with blocks has a blocksize")
    if layout in (torch.sparse_csr, torch.sparse_csc):
        if sparse_dim is not None:
            raise TypeError("to_sparse: takes sparse_dim or a compressed layout, not both")
        return input.to_sparse_csr(dense_dim) if layout is torch.sparse_csr else input.to_sparse_csc(dense_dim)
    if dense_dim is not None:
        if sparse_dim is not None:
            raise TypeError("to_sparse: takes sparse_dim or dense_dim, not both")
        if input.is_sparse:
            raise RuntimeError("to_sparse: dense_dim is for a dense tensor")
        sparse_dim = input.ndim - dense_dim
    if layout not in (None, torch.sparse_coo):
        raise RuntimeError(f"to_sparse: {layout} is not a sparse layout")
    if input.is_sparse:
        if sparse_dim not in (None, input.sparse_dim()):
            raise RuntimeError(f"to_sparse: the tensor has {input.sparse_dim()} indexed dimensions, not {sparse_dim}")
        return input
    count = input.ndim if sparse_dim is None else sparse_dim
    if not min(input.ndim, 1) <= count <= input.ndim:
        raise RuntimeError(f"to_sparse: cannot index {count} dimensions of shape {tuple(input.shape)}")
    return _sparsified(input, count)


@op()
def _sparsified(input: Tensor, count: int) -> Tensor:
    where = (input != 0).unsqueeze(-1).flatten(count).any(-1).nonzero().t().contiguous()
    return _sparse_coo(_picked(input, where), where, input.shape, True)


@derivative("_sparsified")
def _(grad: Tensor) -> Tensor:
    return grad.to_dense()


def _resize(name: str, input: Tensor, size: Ints, indexed: int, dense: int, keeps_entries: bool) -> Tensor:
    _require_sparse(name, input)
    if min(indexed, dense) < 0 or indexed + dense != len(size):
        raise RuntimeError(f"{name}: {indexed} indexed and {dense} dense dimensions do not make the size {size}")
    count = input._nnz() if keeps_entries else 0
    where, what = input._indices().new_empty(indexed, 0), input._values().new_zeros(count, *size[indexed:])
    if count:
        same_kinds = (indexed, dense) == (input.sparse_dim(), input.dense_dim())
        if not same_kinds or any(new < old for new, old in zip(size, input.shape)):
            raise RuntimeError(f"{name}: a tensor with entries can only grow, not go from {input.shape} to {size}")
        where = input._indices()
        what[tuple(map(slice, input._values().shape))] = input._values()
    return torch._sparse_become(input, _sparse_coo(what, where, size, input.is_coalesced()))


@op(function=False, method=True)
def sparse_resize_(input: Tensor, size: Ints, sparse_dim: int, dense_dim: int) -> Tensor:
    """Gives the tensor a new size. One that has entries can only grow, and keeps them."""
    return _resize("sparse_resize_", input, size, sparse_dim, dense_dim, keeps_entries=True)


@op(function=False, method=True)
def sparse_resize_and_clear_(input: Tensor, size: Ints, sparse_dim: int, dense_dim: int) -> Tensor:
    """Drops the tensor's entries, and gives it any size."""
    return _resize("sparse_resize_and_clear_", input, size, sparse_dim, dense_dim, keeps_entries=False)


@op(method=True)
def resize_as_sparse_(input: Tensor, the_template: Tensor) -> Tensor:
    """`sparse_resize_` to the size and the kinds of dimension of another sparse tensor."""
    _require_sparse("resize_as_sparse_", the_template)
    kinds = the_template.sparse_dim(), the_template.dense_dim()
    return _resize("resize_as_sparse_", input, the_template.shape, *kinds, keeps_entries=True)
