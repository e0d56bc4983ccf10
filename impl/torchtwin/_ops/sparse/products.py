"""The products of a sparse matrix and a dense one that have names of their own. They differ in the result's layout."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import alias, op
from torchtwin._ops.signatures import Number


@op(aliases=("dsmm",))
def spmm(input: Tensor, mat2: Tensor) -> Tensor:
    """An old name of `mm`, which graph networks use for a sparse matrix."""
    return torch.mm(input, mat2)


def _stored_rows(name: str, sparse: Tensor, dense: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of `sparse` that have an entry, and those rows of the product."""
    if not sparse.is_sparse or dense.layout is not torch.strided or not sparse.dim() == dense.dim() == 2:
        got = " and ".join(f"{factor.layout} {tuple(factor.shape)}" for factor in (sparse, dense))
        raise RuntimeError(f"{name}: needs a sparse matrix and a dense one, got {got}")
    rows = sparse._indices()[0].unique()
    return rows, torch.mm(sparse, dense)[rows]


@op(aliases=("hsmm",))
def hspmm(mat1: Tensor, mat2: Tensor) -> Tensor:
    """The product as a sparse tensor whose values are whole rows."""
    rows, values = _stored_rows("hspmm", mat1, mat2)
    return torch.sparse_coo_tensor(rows.unsqueeze(0), values, (len(mat1), mat2.size(1)))


@op(method=True)
def smm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product as a sparse matrix, which stores every row that `input` has an entry in."""
    rows, values = _stored_rows("smm", input, mat2)
    places = torch.cartesian_prod(rows, torch.arange(mat2.size(1)))
    return torch.sparse_coo_tensor(places.t(), values.flatten(), (len(input), mat2.size(1)))


@op(method=True)
def sspaddmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """beta × input + alpha × smm(mat1, mat2), for a sparse `input`."""
    if not input.is_sparse:
        raise RuntimeError("sspaddmm: the input must be sparse; addmm takes a dense one")
    return torch.add(input * beta, smm(mat1, mat2), alpha=alpha)


alias("saddmm", "sspaddmm")
