"""Matrix products that cost no more than the entries of their sparse factors do."""

from __future__ import annotations

from collections.abc import Iterator

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import derivative, op

_BATCH_ELEMENTS = 2**18


def _batches(count: int, width: int) -> Iterator[slice]:
    """Few enough entries at a time for their rows of a dense factor to stay in the cache."""
    step = max(_BATCH_ELEMENTS // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, count, step))


@op()
def _entries_times(values: Tensor, rows: Tensor, columns: Tensor, dense: Tensor, height: int) -> Tensor:
    """The product of the matrix that has these entries with a dense one."""
    product = dense.new_zeros(height, dense.size(1))
    for part in _batches(len(values), dense.size(1)):
        product.index_put_((rows[part],), dense[columns[part]] * values[part, None], True)
    return product


@derivative("_entries_times", "values")
def _(grad: Tensor, rows: Tensor, columns: Tensor, dense: Tensor) -> Tensor:
    return _sampled_products(grad.to_dense(), dense.conj(), rows, columns)


@derivative("_entries_times", "dense")
def _(grad: Tensor, values: Tensor, rows: Tensor, columns: Tensor, dense_shape: torch.Size) -> Tensor:
    return _entries_times(values.conj(), columns, rows, grad.to_dense(), dense_shape[0])


@op()
def _sampled_products(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The elements of `left @ right.T` at these places."""
    samples = left.new_empty(len(rows))
    for part in _batches(len(rows), left.size(1)):
        samples[part] = (left[rows[part]] * right[columns[part]]).sum(1)
    return samples


@derivative("_sampled_products", "left")
def _(grad: Tensor, left_shape: torch.Size, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return _entries_times(grad, rows, columns, right.conj(), left_shape[0])


@derivative("_sampled_products", "right")
def _(grad: Tensor, left: Tensor, right_shape: torch.Size, rows: Tensor, columns: Tensor) -> Tensor:
    return _entries_times(grad, columns, rows, left.conj(), right_shape[0])


def sparse_product(left: Tensor, right: Tensor) -> Tensor:
    """Of two sparse matrices. Each entry of the left one meets those in one row of the right one."""
    left, right = left.coalesce(), right.coalesce()
    (rows, inner), (right_rows, columns) = left.indices(), right.indices().contiguous()
    starts = torch.searchsorted(right_rows, inner)
    counts = torch.searchsorted(right_rows, inner, right=True) - starts
    first = torch.repeat_interleave(counts)
    second = torch.arange(len(first)) + (starts + counts - counts.cumsum(0))[first]
    places, terms = torch.stack([rows[first], columns[second]]), left.values()[first] * right.values()[second]
    product: Tensor = torch._sparse_coo(terms, places, (len(left), right.size(1)), False)
    return product.coalesce()
