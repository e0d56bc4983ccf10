"""Matrix products that cost no more than their sparse factors' entries do, over ops/sparse/products.cpp."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import derivative


def _rows_of(bounds: Tensor) -> Tensor:
    return torch.repeat_interleave(bounds.diff())


@derivative("_rows_times", "values")
def _(grad: Tensor, bounds: Tensor, columns: Tensor, dense: Tensor) -> Tensor:
    return torch._sampled_products(grad.to_dense(), dense.conj(), _rows_of(bounds), columns)


@derivative("_rows_times", "dense")
def _(grad: Tensor, values: Tensor, bounds: Tensor, columns: Tensor, dense_shape: torch.Size) -> Tensor:
    return torch._entries_times(values.conj(), columns, _rows_of(bounds), grad.to_dense(), dense_shape[0])


@derivative("_entries_times", "values")
def _(grad: Tensor, rows: Tensor, columns: Tensor, dense: Tensor) -> Tensor:
    return torch._sampled_products(grad.to_dense(), dense.conj(), rows, columns)


@derivative("_entries_times", "dense")
def _(grad: Tensor, values: Tensor, rows: Tensor, columns: Tensor, dense_shape: torch.Size) -> Tensor:
    return torch._entries_times(values.conj(), columns, rows, grad.to_dense(), dense_shape[0])


@derivative("_extreme_terms", "values", "dense")
def _(
    grad: tuple[Tensor, None], values: Tensor, bounds: Tensor, columns: Tensor, dense: Tensor, largest: bool
) -> tuple[Tensor, Tensor]:
    # The first of equal terms gets the whole gradient.
    winners = torch._extreme_terms(values.detach(), bounds, columns, dense.detach(), largest, True)[1]
    has_terms, rows = winners >= 0, columns.long()[winners]
    of_values = (grad[0] * dense.gather(0, rows)).where(has_terms, 0)
    of_dense = (grad[0] * values[winners]).where(has_terms, 0)
    return (
        of_values.new_zeros(values.shape).index_put((winners,), of_values, True),
        of_dense.new_zeros(dense.shape).scatter_add(0, rows, of_dense),
    )


@derivative("_sampled_products", "left")
def _(grad: Tensor, left_shape: torch.Size, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return torch._entries_times(grad, rows, columns, right.conj(), left_shape[0])


@derivative("_sampled_products", "right")
def _(grad: Tensor, left: Tensor, right_shape: torch.Size, rows: Tensor, columns: Tensor) -> Tensor:
    return torch._entries_times(grad, columns, rows, left.conj(), right_shape[0])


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
