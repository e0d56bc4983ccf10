"""Matrix norms and condition numbers."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import reduced_dims
from torchtwin._ops.framework.row_major_out import written_exactly
from torchtwin._ops.linalg.solving import inv_ex
from torchtwin._ops.linalg.stacks import require_factorable, require_inexact, require_matrices
from torchtwin._ops.linalg.svd import svdvals
from torchtwin._ops.registry import op
from torchtwin._ops.signatures import DType, Ints

_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


def _require_order(name: str, order: object) -> None:
    if order not in _ORDERS:
        raise RuntimeError(f"{name}: the order of a matrix norm must be one of {_ORDERS}, got {order!r}")


def _extreme(sizes: Tensor, order: float, dim: int) -> Tensor:
    if order < 0:
        return sizes.amin(dim, True)
    return sizes.amax(dim, True) if sizes.size(dim) else sizes.sum(dim, True)


@op("linalg.")
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Ints = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The Frobenius or nuclear norm, or an operator norm, of the matrices that two dimensions span."""
    require_matrices("linalg.matrix_norm", input)
    require_inexact("linalg.matrix_norm", input)
    _require_order("linalg.matrix_norm", ord)
    if len(dim) != 2 or len(set(reduced_dims("linalg.matrix_norm", dim, input.dim()))) != 2:
        raise RuntimeError(f"linalg.matrix_norm: needs two different dimensions, got {dim}")
    if dtype and (dtype.is_complex != input.is_complex() or torch.promote_types(input.dtype, dtype) is not dtype):
        raise RuntimeError(f"linalg.matrix_norm: dtype={dtype} must be of the kind of {input.dtype}, and no narrower")
    if ord == "fro":
        return written_exactly("linalg.norm", torch.linalg.vector_norm(input, 2, dim, keepdim, dtype=dtype), out)
    if isinstance(ord, str) or abs(ord) == 2:
        values = svdvals(input.to(dtype or input.dtype).movedim(tuple(dim), (-2, -1)))
        norms = values.sum(-1, True) if isinstance(ord, str) else _extreme(values, ord, -1)
        norms = norms.unsqueeze(-1).movedim((-2, -1), tuple(dim))
    else:
        summed, compared = dim if abs(ord) == 1 else reversed(dim)
        norms = _extreme(torch.linalg.vector_norm(input, 1, summed, True, dtype=dtype), ord, compared)
    return written_exactly("linalg.norm", norms if keepdim else norms.squeeze(tuple(dim)), out)


@op("linalg.")
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: Ints | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """A vector norm over one dimension or a matrix norm over two. With neither order nor `dim`, the 2-norm of all."""
    count = input.dim() if dim is None else len(dim)
    if count not in (1, 2) and (dim is not None or ord is not None):
        raise RuntimeError(f"linalg.norm: needs one or two dimensions to reduce, got {count}")
    if isinstance(ord, str) or (ord is not None and count == 2):
        return matrix_norm(input, ord, (0, 1) if dim is None else dim, keepdim, dtype=dtype, out=out)
    norms = torch.linalg.vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)
    return written_exactly("linalg.norm", norms, out)


@op(out=True)
def nuclear_norm(input: Tensor, keepdim: bool = False) -> Tensor:
    """The older form of `linalg.norm` of order "nuc"."""
    return norm(input, "nuc", None, keepdim)


@op("nuclear_norm", out=True)
def _nuclear_norm_over(input: Tensor, dim: Ints, keepdim: bool = False) -> Tensor:
    return norm(input, "nuc", dim, keepdim)


@op("linalg.", out="cast")
def cond(input: Tensor, p: float | str | None = None) -> Tensor:
    """The norm of each matrix times that of its inverse, by default in the 2-norm."""
    p = 2 if p is None else p
    _require_order("linalg.cond", p)
    require_factorable("linalg.cond", input, square=p not in (2, -2))
    if input.numel() == 0:
        return input.new_zeros(input.shape[:-2], dtype=input.dtype.to_real())
    if p in (2, -2):
        values = svdvals(input)
        return values[..., 0] / values[..., -1] if p == 2 else values[..., -1] / values[..., 0]
    inverse, info = inv_ex(input)
    singular = info > 0
    product = matrix_norm(input, p) * matrix_norm(inverse.masked_fill(singular[..., None, None], 0), p)
    return torch.where(singular | product.isnan(), math.inf, product)
