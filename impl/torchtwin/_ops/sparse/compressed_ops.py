"""What ops do when an operand is compressed: a few work on it as it is, and the others on its COO form."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor
from torchtwin._core.layouts import is_compressed, sparse_coo, sparse_csc, sparse_csr
from torchtwin._ops.framework.dimensions import reduced_dims
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import Number
from torchtwin._ops.sparse import compressed, dense_ops
from torchtwin._ops.sparse.compressed import as_coo, batch_rank, relaid, same_pattern, with_values
from torchtwin._ops.sparse.coo import add_entries
from torchtwin._ops.sparse.rearranging import put_back
from torchtwin._ops.sparse.whole_gradients import linear_map

RULES: dict[str, Callable[..., Any]] = {}
_rule = functools.partial(dense_ops.register, RULES)


def through_coo(name: str, *args: Any, **kwargs: Any) -> Any:
    """Runs the COO rule. A sparse result with the first compressed operand's indexed dimensions gets its layout."""
    operands = [
        item for value in (*args, *kwargs.values()) for item in (value if type(value) in (list, tuple) else [value])
    ]
    model = next(item for item in operands if isinstance(item, Tensor) and is_compressed(item))

    def expanded(value: Any) -> Any:
        return type(value)(map(as_coo, value)) if type(value) in (list, tuple) else as_coo(value)

    result = dense_ops.RULES[name](*map(expanded, args), **{key: expanded(value) for key, value in kwargs.items()})
    if isinstance(result, Tensor) and result.is_sparse and result.sparse_dim() == batch_rank(model) + 2:
        return relaid(result, model.layout, compressed.index_dtype_of(model))
    return result


@_rule("_nnz")
def _nnz(input: Tensor) -> int:
    return input._values().shape[batch_rank(input)]


@_rule("dense_dim")
def _dense_dim(input: Tensor) -> int:
    return input.ndim - batch_rank(input) - 2


RULES.update(values=compressed._compressed_values, sparse_dim=lambda input: 2)


@_rule("to_sparse", "to_sparse_coo")
def _to_sparse(input: Tensor, sparse_dim: int | None = None, *, layout: Any = None, **options: Any) -> Any:
    if layout not in (None, sparse_coo):
        return NotImplemented
    return relaid(input, sparse_coo).to_sparse(None if sparse_dim == 2 else sparse_dim, **options)


@_rule("sum")
def _sum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    total = through_coo("sum", input, dim, keepdim, dtype=dtype)
    if dim is None or not keepdim or input.ndim > 2 or is_compressed(total):
        return total
    # A matrix's one sum keeps the layout too, and is an entry even where it is zero.
    count = min(input._nnz(), 1)
    places = torch.zeros(2, count, dtype=torch.int64)
    entries = torch.sparse_coo_tensor(places, total.flatten()[:count], (1, 1))
    return relaid(entries, input.layout, compressed.index_dtype_of(input))


@_rule("to_dense")
def _to_dense(input: Tensor, dtype: torch.dtype | None = None, *, masked_grad: bool | None = None) -> Tensor:
    if dtype is not None:
        raise RuntimeError("to_dense: a sparse tensor takes no dtype; cast the result")
    return _decompressed(input, masked_grad is not False)


@op()
def _decompressed(input: Tensor, masks: bool) -> Tensor:
    values = input._values().flatten(0, batch_rank(input))
    return add_entries(values.new_zeros(input.shape), compressed.coordinates(input), values)


@derivative("_decompressed")
def _(grad: Tensor, input: Tensor, masks: bool) -> Tensor:
    if masks:
        return compressed.masked_like(grad, input)
    return grad.to_sparse(layout=input.layout, dense_dim=input.dense_dim())


@_rule("sparse_mask")
def _sparse_mask(input: Tensor, mask: Tensor) -> Tensor:
    if not is_compressed(mask):
        return as_coo(input).sparse_mask(mask)
    if input.shape != mask.shape:
        raise RuntimeError(f"sparse_mask: shapes {tuple(input.shape)} and {tuple(mask.shape)} differ")
    return compressed.masked_like(input, mask)


@_rule("transpose")
def _transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Shares the input's memory, as a view does."""
    dims = [reduced_dims("transpose", dim, input.ndim)[0] for dim in (dim0, dim1)]
    (first, second), rank = sorted(dims), batch_rank(input)
    (starts, places), values, layout = torch._compressed_indices(input), input._values(), input.layout
    if (first, second) == (rank, rank + 1):
        layout = sparse_csc if layout is sparse_csr else sparse_csr
    elif second < rank:
        starts, places, values = (part.transpose(first, second).contiguous() for part in (starts, places, values))
    elif first > rank + 1:
        values = values.transpose(first - 1, second - 1)
    elif first != second:
        raise RuntimeError(
            "transpose: a compressed tensor can swap only two batch, two indexed or two dense dimensions"
        )
    shape = list(input.shape)
    shape[first], shape[second] = shape[second], shape[first]
    return linear_map(
        lambda: torch._sparse_compressed(values, starts, places, shape, layout),
        (input, operator.methodcaller("transpose", first, second)),
    )


@_rule("t")
def _t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(f"t: expected at most 2 dimensions, got shape {tuple(input.shape)}")
    return _transpose(input, 0, 1)


@_rule("select")
def _select(input: Tensor, dim: int, index: int) -> Tensor:
    """Shares the input's values, unless the selection runs across the compressed lines or a batch of them."""
    [dim], rank, shape = reduced_dims("select", dim, input.ndim), batch_rank(input), input.shape
    if rank == 0 and dim == (0 if input.layout is sparse_csr else 1):
        return linear_map(lambda: _line(input, dim, index), (input, lambda grad: put_back(grad, shape, dim, index)))
    if dim in (rank, rank + 1):
        line: Tensor = through_coo("select", input, dim, index)
        return line
    (starts, places), values = torch._compressed_indices(input), input._values().select(dim - (dim > rank), index)
    if dim < rank:
        starts, places = starts.select(dim, index), places.select(dim, index)
    # The other matrices of a batch get no entries, which only the COO layout can say.
    return linear_map(
        lambda: torch._sparse_compressed(values, starts, places, [*shape[:dim], *shape[dim + 1 :]], input.layout),
        (input, lambda grad: put_back(as_coo(grad), shape, dim, index)),
    )


def _line(input: Tensor, dim: int, index: int) -> Tensor:
    """A row of a CSR matrix, or a column of a CSC one."""
    starts, places = torch._compressed_indices(input)
    start, end = (int(bounds.select(0, index)) for bounds in (starts[:-1], starts[1:]))
    if not 0 <= start <= end <= len(places):
        raise RuntimeError(f"select: the compressed indices must rise from 0 to {len(places)}, got {start} and {end}")
    shape = [*input.shape[:dim], *input.shape[dim + 1 :]]
    return torch._sparse_coo(
        input._values()[start:end], places[None, start:end].to(torch.int64, copy=True), shape, False
    )


@_rule("add")
def _add(input: Tensor, other: Tensor, *, alpha: Number = 1) -> Any:
    if isinstance(other, Tensor) and other.layout is torch.strided:
        return (other * alpha).add(input)
    if not (isinstance(other, Tensor) and is_compressed(other) and same_pattern(input, other)):
        return through_coo("add", input, other, alpha=alpha)
    return linear_map(
        lambda: with_values(input, input._values().add(other._values(), alpha=alpha)),
        (input, lambda grad: grad),
        (other, operator.methodcaller("mul", alpha.conjugate())),
    )


@_rule("sub")
def _sub(input: Tensor, other: Tensor, *, alpha: Number = 1) -> Any:
    return _add(input, other, alpha=-alpha)


def _scale(name: str, input: Any, other: Any, **options: Any) -> Any:
    if name == "mul" and not (isinstance(input, Tensor) and is_compressed(input)):
        input, other = other, input
    if not isinstance(other, Tensor) or (other.ndim == 0 and other.layout is torch.strided):
        return dense_ops.RULES[name](input, other, **options)
    return through_coo(name, input, other, **options)


RULES.update({name: functools.partial(_scale, name) for name in ("mul", "div")})


@_rule("fill_")
def _fill(input: Tensor, value: Any) -> Tensor:
    """Only the stored entries."""
    filled = dense_ops.mapped(input, lambda values: values.clone().fill_(value))
    return dense_ops.overwrite("fill_", input, filled)


@_rule("empty_like")
def _empty_like(input: Tensor, *, layout: Any = None, **options: Any) -> Tensor:
    """Keeps the entries, with values that are not set."""
    zeros = torch.zeros_like(input, layout=layout, **options)
    if zeros.layout is not input.layout:
        return zeros
    return with_values(input, torch.empty_like(input._values(), dtype=zeros.dtype)).requires_grad_(zeros.requires_grad)
