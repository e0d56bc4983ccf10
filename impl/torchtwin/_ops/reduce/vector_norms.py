"""Norms of vectors, and the ops that are built on them."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import reduced_dims, with_kept_dims, wrap_dim
from torchtwin._ops.framework.promotion import compute_dtype
from torchtwin._ops.registry import derivative, exported, op
from torchtwin._ops.signatures import DType, Ints, Number

_vector_norm = exported("linalg")["vector_norm"]


@derivative("linalg.vector_norm")
def _(grad: Tensor, input: Tensor, ord: float, dim: Ints | None, result: Tensor) -> Tensor | None:
    if ord == 0:
        return None
    dims = reduced_dims("linalg.vector_norm", dim, input.dim())
    grad, result = with_kept_dims(grad, input.shape, dims), with_kept_dims(result, input.shape, dims)
    if ord == 1:
        return input.sgn() * grad
    if ord == 2:
        return grad * (input / result).masked_fill(result == 0, 0)
    if math.isinf(ord):
        size = input.to(torch.promote_types(input.dtype, result.dtype)).abs()  # rounded as the result was
        ties = (size == result) | size.isnan()
        return input.sgn() * (grad / ties.sum(dims, keepdim=True) * ties)
    size = input.abs()
    if ord < 1:
        return input.sgn() * size.pow(ord - 1).masked_fill(input == 0, 0) * grad * result.pow(1 - ord)
    slope = input.sgn() * size.pow(ord - 1) if ord < 2 else input * size.pow(ord - 2)
    return slope * (grad / result.pow(ord - 1).masked_fill(result == 0, 1)).masked_fill(result == 0, 0)


@op()
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Ints | None = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """A vector norm of order `p`, or the Frobenius or nuclear norm of matrices."""
    if not isinstance(p, str):
        return _vector_norm(input, 2 if p is None else p, dim, keepdim, dtype=dtype, out=out)
    if p == "nuc":
        dim = tuple(range(input.dim())) if dim is None else dim
        return torch.linalg.matrix_norm(input, p, dim, keepdim, dtype=dtype, out=out)
    if p != "fro":
        raise RuntimeError(f"norm: p must be a number, 'fro' or 'nuc', got {p!r}")
    if dim is not None and len(dim) > 2:
        raise RuntimeError(f"norm: the Frobenius norm takes at most 2 dimensions, got {dim}")
    return _vector_norm(input, 2, dim, keepdim, dtype=dtype, out=out)


@op("norm", function=False, method=True)
def _norm_method(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Ints | None = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    """As `torch.norm`, which has `out` before `dtype`."""
    return norm(input, p, dim, keepdim, None, dtype)


@op(out=True)
def frobenius_norm(input: Tensor, dim: Ints, keepdim: bool = False) -> Tensor:
    """The older spelling of `norm(input, "fro", dim)`."""
    return norm(input, "fro", dim, keepdim)


@op(method=True)
def dist(input: Tensor, other: Tensor, p: Number = 2) -> Tensor:
    """The `p`-norm of the difference."""
    return _vector_norm(input - other, p)


@op(method=True, inplace=True, out=True)
def renorm(input: Tensor, p: Number, dim: int, maxnorm: Number) -> Tensor:
    """Shrinks each slice along `dim` whose `p`-norm is above `maxnorm`."""
    if isinstance(p, complex) or isinstance(maxnorm, complex) or not p > 0 or not maxnorm >= 0:
        raise RuntimeError(f"renorm: p must be positive and maxnorm not negative, got {p} and {maxnorm}")
    if input.dim() < 2:
        raise RuntimeError(f"renorm: expected at least 2 dimensions, got shape {tuple(input.shape)}")
    dim = wrap_dim("renorm", dim, input.dim())
    others = [d for d in range(input.dim()) if d != dim]
    wide = input.to(compute_dtype(input.dtype))  # so that the two parts of the gradient add up before they are rounded
    norms = _vector_norm(wide, p, others, True, dtype=wide.dtype)
    factor = torch.where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)
    rounding = (factor.to(input.real.dtype) - factor).detach()  # PyTorch rounds the factor to the input's dtype
    return (wide * (factor + rounding)).to(input.dtype).contiguous()
