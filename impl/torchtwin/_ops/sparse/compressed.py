"""Making, reading and converting tensors in the compressed layouts, CSR and CSC.

A *line* is a row of a CSR matrix, or a column of a CSC one. The *compressed* indices tell where each line's entries
start, and the *plain* ones where each entry lies within its line. Batch dimensions may come before the matrix, with as
many entries in each, and dense ones after it.
"""

from __future__ import annotations

import math
from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor
from torchtwin._core.layouts import is_compressed, sparse_coo, sparse_csc, sparse_csr
from torchtwin._names.gaps import gap
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import DType, Ints
from torchtwin._ops.sparse.coo import _flat, _picked, checks_invariants

_INDEX_DTYPES = (torch.int32, torch.int64)


def batch_rank(input: Tensor) -> int:
    """How many dimensions come before the matrix."""
    rank: int = torch._compressed_indices(input)[0].ndim - 1
    return rank


def _oriented(layout: Any, first: Any, second: Any) -> tuple[Any, Any]:
    """Turns (rows, columns) into (lines, places in a line), and back."""
    return (first, second) if layout is sparse_csr else (second, first)


def _line_lengths(compressed: Tensor, count: int) -> Tensor:
    lengths = compressed[..., 1:] - compressed[..., :-1]
    if compressed[..., 0].any() or (compressed[..., -1] != count).any() or (lengths < 0).any():
        raise RuntimeError(
            f"the compressed indices of a sparse tensor with {count} entries must rise from 0 to {count}"
        )
    return lengths


def _coordinates(compressed: Tensor, plain: Tensor, layout: Any) -> Tensor:
    """COO indices, in the order in which the entries are stored."""
    lines = torch.repeat_interleave(_line_lengths(compressed, plain.shape[-1]).flatten().long())
    batches = []
    if compressed.ndim > 1:
        *batches, lines = torch.unravel_index(lines, (*compressed.shape[:-1], compressed.shape[-1] - 1))
    return torch.stack([*batches, *_oriented(layout, lines, plain.flatten().long())])


def coordinates(input: Tensor) -> Tensor:
    """A compressed tensor's COO indices, in the order of its values."""
    compressed, plain = torch._compressed_indices(input)
    return _coordinates(compressed, plain, input.layout)


def _has_indices(tensor: Tensor, layout: Any, *indices: Tensor) -> bool:
    pairs = zip(torch._compressed_indices(tensor), indices) if tensor.layout is layout else None
    return pairs is not None and all(a.is_set_to(b) or a.equal(b) for a, b in pairs)


def same_pattern(tensor: Tensor, model: Tensor) -> bool:
    """Whether a tensor stores its entries exactly where a compressed one does."""
    return tensor.shape == model.shape and _has_indices(tensor, model.layout, *torch._compressed_indices(model))


def _values_at(source: Tensor, compressed: Tensor, plain: Tensor, layout: Any) -> Tensor:
    if _has_indices(source, layout, compressed, plain):
        return source.values()
    picked = _picked(as_coo(source), _coordinates(compressed, plain, layout))
    return picked.unflatten(0, plain.shape)


def masked_like(source: Tensor, mask: Tensor) -> Tensor:
    """The elements of a tensor of any layout, at the entries of a compressed one."""
    compressed, plain = torch._compressed_indices(mask)
    return with_values(mask, _values_at(source, compressed, plain, mask.layout).clone())


@op()
def _sparse_compressed(values: Tensor, compressed: Tensor, plain: Tensor, size: Ints, layout: Any) -> Tensor:
    result: Tensor = torch._compressed_assemble(compressed, plain, values, size, layout is sparse_csr)
    return result


@derivative("_sparse_compressed")
def _(grad: Tensor, compressed: Tensor, plain: Tensor, layout: Any) -> Tensor:
    return _values_at(grad, compressed, plain, layout)


def with_values(model: Tensor, values: Tensor) -> Tensor:
    """A tensor with these values at the entries of a compressed one."""
    compressed, plain = torch._compressed_indices(model)
    return _sparse_compressed(values, compressed.clone(), plain.clone(), model.shape, model.layout)


@op()
def _compressed_values(input: Tensor) -> Tensor:
    return input._values()


@derivative("_compressed_values")
def _(grad: Tensor, input: Tensor) -> Tensor:
    compressed, plain = torch._compressed_indices(input)
    return _sparse_compressed(grad, compressed, plain, input.shape, input.layout)


def _require_parts(name: str, compressed: Tensor, plain: Tensor, values: Tensor) -> None:
    if compressed.dtype is not plain.dtype or plain.dtype not in _INDEX_DTYPES:
        raise RuntimeError(
            f"{name}: both indices must be int32, or both int64, got {compressed.dtype} and {plain.dtype}"
        )
    fits = 0 < compressed.ndim == plain.ndim and compressed.shape[:-1] == plain.shape[:-1] and compressed.shape[-1]
    if not fits or values.shape[: plain.ndim] != plain.shape:
        shapes = ", ".join(str(tuple(part.shape)) for part in (compressed, plain, values))
        raise RuntimeError(
            f"{name}: expected shapes (*batch, lines + 1), (*batch, n), (*batch, n, *dense), got {shapes}"
        )


@op()
def _require_entries_inside(name: str, input: Tensor) -> None:
    """Raises unless every entry of a compressed tensor lies inside it."""
    compressed, plain = torch._compressed_indices(input)
    width = _oriented(input.layout, *input.shape[plain.ndim - 1 :][:2])[1]
    _line_lengths(compressed, plain.shape[-1])
    if plain.numel() and not 0 <= int(plain.min()) <= int(plain.max()) < width:
        raise RuntimeError(f"{name}: a sparse tensor of size {tuple(input.shape)} has an index out of range")


def _require_sorted(name: str, input: Tensor) -> None:
    *batches, rows, columns = coordinates(input)
    lines, places = _oriented(input.layout, rows, columns)
    line_starts = torch.stack([*batches, lines]).diff().any(0)
    if not (line_starts | (places.diff() > 0)).all():
        raise RuntimeError(f"{name}: the indices within each row or column must be sorted and distinct")


def _made(
    name: str, layout: Any, compressed: Any, plain: Any, values: Any, size: Ints | None, dtype: DType | None
) -> Tensor:
    compressed, plain = (
        part if isinstance(part, Tensor) else torch.as_tensor(part, None if hasattr(part, "dtype") else torch.int64)
        for part in (compressed, plain)
    )
    values = torch.as_tensor(values, dtype)
    _require_parts(name, compressed, plain, values)
    batch, lines, dense = plain.shape[:-1], compressed.shape[-1] - 1, values.shape[plain.ndim :]
    if size is None:
        longest = int(compressed.diff().max()) if lines and compressed.numel() else 0
        size = (*batch, *_oriented(layout, lines, max(int(plain.max()) + 1 if plain.numel() else 0, longest)), *dense)
    matrix = size[len(batch) : len(batch) + 2]
    if len(matrix) < 2 or size != (*batch, *matrix, *dense) or _oriented(layout, *matrix)[0] != lines:
        parts = f"compressed indices of shape {tuple(compressed.shape)} and values of shape {tuple(values.shape)}"
        raise RuntimeError(f"{name}: {parts} do not make the size {size}")
    return _sparse_compressed(values, compressed, plain, size, layout)


@op()
def sparse_compressed_tensor(
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: Ints | None = None,
    *,
    dtype: DType | None = None,
    layout: Any = None,
    device: Any = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """A tensor in the layout `sparse_csr` or `sparse_csc`, which shares the memory of the tensors that it is given."""
    if layout in (torch.sparse_bsr, torch.sparse_bsc):
        raise gap(f"the layout {layout}")
    if layout not in (sparse_csr, sparse_csc):
        raise RuntimeError(f"sparse_compressed_tensor: the layout must be sparse_csr or sparse_csc, got {layout}")
    name = f"{str(layout).removeprefix('torch.')}_tensor"
    if torch.empty(0, device=device, pin_memory=pin_memory).is_meta:
        raise NotImplementedError(f"{name}: torchtwin has no sparse tensors on the meta device")
    result = _made(name, layout, compressed_indices, plain_indices, values, size, dtype)
    if checks_invariants(check_invariants):
        _require_entries_inside(name, result)
        _require_sorted(name, result)
    return result.requires_grad_() if requires_grad else result


def _in_own_layout(layout: Any, options: dict[str, Any]) -> dict[str, Any]:
    if options.get("layout") not in (None, layout):
        raise RuntimeError(f"a {layout} tensor cannot be made with layout={options['layout']}")
    return options | {"layout": layout}


@op()
def sparse_csr_tensor(crow_indices: Any, col_indices: Any, values: Any, size: Any = None, **options: Any) -> Tensor:
    """Row i has `values[j]` in column `col_indices[j]`, for j from `crow_indices[i]` up to `crow_indices[i + 1]`."""
    return sparse_compressed_tensor(crow_indices, col_indices, values, size, **_in_own_layout(sparse_csr, options))


@op()
def sparse_csc_tensor(ccol_indices: Any, row_indices: Any, values: Any, size: Any = None, **options: Any) -> Tensor:
    """Column i has `values[j]` in row `row_indices[j]`, for j from `ccol_indices[i]` up to `ccol_indices[i + 1]`."""
    return sparse_compressed_tensor(ccol_indices, row_indices, values, size, **_in_own_layout(sparse_csc, options))


def _indices_of(name: str, input: Tensor, layout: Any) -> tuple[Tensor, Tensor]:
    if input.layout is not layout:
        raise RuntimeError(f"{name}: expected a {layout} tensor, got a {input.layout} one")
    compressed, plain = torch._compressed_indices(input)
    return compressed, plain


@op(function=False, method=True)
def crow_indices(input: Tensor) -> Tensor:
    """Where each row of a CSR tensor starts among its entries, and where the last one ends."""
    return _indices_of("crow_indices", input, sparse_csr)[0]


@op(function=False, method=True)
def col_indices(input: Tensor) -> Tensor:
    """The column of each entry of a CSR tensor."""
    return _indices_of("col_indices", input, sparse_csr)[1]


@op(function=False, method=True)
def ccol_indices(input: Tensor) -> Tensor:
    """Where each column of a CSC tensor starts among its entries, and where the last one ends."""
    return _indices_of("ccol_indices", input, sparse_csc)[0]


@op(function=False, method=True)
def row_indices(input: Tensor) -> Tensor:
    """The row of each entry of a CSC tensor."""
    return _indices_of("row_indices", input, sparse_csc)[1]


@op()
def _convert_indices_from_coo_to_csr(input: Tensor, size: int, *, out_int32: bool = False) -> Tensor:
    return torch.searchsorted(input.contiguous(), torch.arange(size + 1, dtype=input.dtype), out_int32=out_int32)


@op()
def _convert_indices_from_csr_to_coo(
    crow_indices: Tensor, col_indices: Tensor, *, out_int32: bool = False, transpose: bool = False
) -> Tensor:
    indices = _coordinates(crow_indices, col_indices, sparse_csc if transpose else sparse_csr)
    return indices.int() if out_int32 else indices


def _expanded(input: Tensor) -> Tensor:
    indices, values = coordinates(input), input._values().flatten(0, batch_rank(input)).clone()
    # Graph libraries make tensors whose lines are unsorted or repeat an index.
    is_sorted = input.layout is sparse_csr and bool((_flat(indices, input.shape).diff() > 0).all())
    result: Tensor = torch._sparse_coo(values, indices, input.shape, is_sorted)
    return result


def _compressed(input: Tensor, layout: Any, index_dtype: DType) -> Tensor:
    rank = input.sparse_dim() - 2
    if rank < 0:
        raise RuntimeError(f"a {layout} tensor needs two indexed dimensions, but this one has {input.sparse_dim()}")
    ordered = (input if layout is sparse_csr else input.transpose(rank, rank + 1)).coalesce()
    indices, batch, lines = ordered._indices(), input.shape[:rank], ordered.shape[rank]
    count = ordered._nnz() // max(math.prod(batch), 1)
    lengths = torch.bincount(_flat(indices[:-1], ordered.shape), minlength=math.prod(batch) * lines)
    if len(lengths) != math.prod(batch) * lines:
        raise RuntimeError(f"a sparse tensor of size {tuple(input.shape)} has an index out of range")
    compressed = torch.constant_pad_nd(lengths.view(*batch, lines).cumsum(-1), (1, 0))
    if (compressed[..., -1] != count).any():
        raise RuntimeError(f"every matrix in a batch of {layout} must have as many entries as the others")
    plain = indices[-1].to(index_dtype, copy=True).view(*batch, count)
    values = ordered._values().clone().unflatten(0, plain.shape)
    return _sparse_compressed(values, compressed.to(index_dtype), plain, input.shape, layout)


@op()
def _relaid(input: Tensor, layout: Any, index_dtype: DType, source: Any) -> Tensor:
    """From one sparse layout to another. `source` is the input's layout and index dtype."""
    entries = _expanded(input) if is_compressed(input) else input
    return entries if layout is sparse_coo else _compressed(entries, layout, index_dtype)


@derivative("_relaid")
def _(grad: Tensor, source: Any) -> Tensor:
    return grad if grad.layout is torch.strided else relaid(grad, *source)


def index_dtype_of(input: Tensor) -> DType:
    """That of a sparse tensor's indices."""
    return torch._compressed_indices(input)[0].dtype if is_compressed(input) else torch.int64


def relaid(input: Tensor, layout: Any, index_dtype: DType | None = None) -> Tensor:
    """A sparse tensor in a sparse layout, which may be its own."""
    if input.layout is layout:
        return input
    return _relaid(input, layout, index_dtype or index_dtype_of(input), (input.layout, index_dtype_of(input)))


def as_coo(value: Any) -> Any:
    """A compressed tensor in the COO layout, and anything else as it is."""
    return relaid(value, sparse_coo) if isinstance(value, Tensor) and is_compressed(value) else value


def _to_compressed(input: Tensor, layout: Any, dense_dim: int | None) -> Tensor:
    name = f"to_{str(layout).removeprefix('torch.')}"
    if input.layout is not torch.strided:
        if dense_dim is not None:
            raise RuntimeError(f"{name}: dense_dim is for a dense tensor")
        return relaid(input, layout)
    if not 0 <= (dense_dim or 0) <= input.ndim - 2:
        raise RuntimeError(f"{name}: shape {tuple(input.shape)} has no matrix before {dense_dim or 0} dense dimensions")
    return relaid(input.to_sparse(input.ndim - (dense_dim or 0)), layout)


@op(function=False, method=True)
def to_sparse_csr(input: Tensor, dense_dim: int | None = None) -> Tensor:
    """The tensor with its entries stored row by row. The last `dense_dim` dimensions are not indexed."""
    return _to_compressed(input, sparse_csr, dense_dim)


@op(function=False, method=True)
def to_sparse_csc(input: Tensor, dense_dim: int | None = None) -> Tensor:
    """The tensor with its entries stored column by column. The last `dense_dim` dimensions are not indexed."""
    return _to_compressed(input, sparse_csc, dense_dim)
