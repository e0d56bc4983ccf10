"""`mm` and its kin, for factors of any layout."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor
from torchtwin._core.layouts import is_compressed, sparse_csr, strided
from torchtwin._ops.signatures import Number
from torchtwin._ops.sparse import compressed
from torchtwin._ops.sparse.dense_ops import FOR_ANY_LAYOUT, _entries, _rule
from torchtwin._ops.sparse.entry_products import sparse_product
from torchtwin._ops.sparse.whole_gradients import _sparse_mm, needs_whole_gradient

FOR_ANY_LAYOUT |= {"mm", "mv", "matmul", "bmm", "addmm", "addmv", "nn.functional.linear"}


def _require_factors(input: Tensor, mat2: Tensor) -> None:
    if input.sparse_dim() != 2 or input.ndim != 2 or mat2.ndim not in (1, 2) or input.shape[1] != len(mat2):
        raise RuntimeError(f"mm: cannot multiply a sparse {tuple(input.shape)} by {tuple(mat2.shape)}")
    if input.dtype is not mat2.dtype:
        raise RuntimeError(f"mm: expected operands of one dtype, got {input.dtype} and {mat2.dtype}")


def _times_dense(input: Tensor, dense: Tensor) -> Tensor:
    if input.layout is sparse_csr:
        bounds, columns = torch._compressed_indices(input)
        return torch._rows_times(input.values(), bounds, columns, dense)
    if is_compressed(input):
        places, values = compressed.coordinates(input), input.values()
    else:
        places, values, _ = _entries(input)
    return torch._entries_times(values, places[0], places[1], dense, len(input))


def masked_mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product, with a gradient only for the entries that a sparse factor stores."""
    if input.layout is strided:
        if mat2.layout is strided:
            return torch.mm(input, mat2)
        return masked_mm(mat2.t(), input.t()).t()
    _require_factors(input, mat2)
    if mat2.sparse_dim() == 2:
        product = sparse_product(compressed.as_coo(input), compressed.as_coo(mat2))
        return (
            compressed.relaid(product, sparse_csr, compressed.index_dtype_of(input))
            if is_compressed(input)
            else product
        )
    dense = mat2.to_dense()
    product = _times_dense(input, dense) if dense.ndim == 2 else _times_dense(input, dense[:, None])[:, 0].clone()
    return product.to_sparse() if mat2.is_sparse else product


def reduced_mm(input: Tensor, dense: Tensor, reduce: str) -> Tensor:
    """A product whose terms are combined by their mean or an extreme. A row without entries gives zeros."""
    if input.layout is not sparse_csr or dense.layout is not strided or dense.ndim != 2:
        raise RuntimeError(
            f"sparse.mm: reduce needs a CSR matrix and a dense one, got {input.layout} and {dense.layout}"
        )
    if reduce not in ("sum", "mean", "amax", "amin", "max", "min"):
        raise RuntimeError(f"sparse.mm: reduce must be sum, mean, amax or amin, got {reduce!r}")
    _require_factors(input, dense)
    if input._nnz() and not dense.is_floating_point():
        raise NotImplementedError(f"sparse.mm: reduce needs floating operands, got {dense.dtype}")
    if reduce == "sum" or not input._nnz():
        return _times_dense(input, dense)
    if reduce == "mean":
        return _times_dense(input, dense) / input.crow_indices().diff().clamp(min=1)[:, None]
    bounds, columns = torch._compressed_indices(input)
    return torch._extreme_terms(input.values(), bounds, columns, dense, reduce.endswith("max"), False)[0]


@_rule("mm")
def _mm(input: Tensor, mat2: Tensor) -> Tensor:
    if not (needs_whole_gradient(input) or needs_whole_gradient(mat2)):
        return masked_mm(input, mat2)
    if input.ndim == 1 or mat2.ndim == 1:
        return _sparse_mm(input[None], mat2)[0] if input.ndim == 1 else _sparse_mm(input, mat2[:, None])[:, 0]
    return _sparse_mm(input, mat2)


@_rule("mv")
def _mv(input: Tensor, vec: Tensor) -> Tensor:
    return _mm(input, vec)


@_rule("bmm")
def _bmm(input: Tensor, mat2: Tensor) -> Tensor:
    if input.ndim != 3 or mat2.ndim != 3 or len(input) != len(mat2) or not len(input):
        raise RuntimeError(
            f"bmm: needs two batches of as many matrices, got {tuple(input.shape)} and {tuple(mat2.shape)}"
        )
    return torch.stack([_mm(input[i], mat2[i]) for i in range(len(input))])


@_rule("matmul")
def _matmul(input: Tensor, other: Tensor) -> Tensor:
    if input.layout is strided and input.ndim > 2 and other.ndim == 2:
        return _mm(input.flatten(0, -2), other).unflatten(0, input.shape[:-1])
    return _bmm(input, other) if input.ndim == other.ndim == 3 else _mm(input, other)


@_rule("nn.functional.linear")
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = torch.matmul(input, weight.t())
    product = product.contiguous() if product.layout is strided else product
    return product if bias is None else product + bias


@_rule("addmm")
def _addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    return add_product(input, _mm(mat1, mat2), beta, alpha)


@_rule("addmv")
def _addmv(input: Tensor, mat: Tensor, vec: Tensor, **factors: Any) -> Tensor:
    return _addmm(input, mat, vec, **factors)


def add_product(input: Tensor, product: Tensor, beta: Number, alpha: Number) -> Tensor:
    """`beta * input + alpha * product`, which does not read the input if beta is zero."""
    return product * alpha if beta == 0 else (input * beta).add(product * alpha)
