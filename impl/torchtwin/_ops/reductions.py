"""Reductions that are composed of others, and the derivatives of the native ones that have none in C++."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.dimensions import reduced_dims, with_kept_dims
from torchtwin._ops.registry import INT_TO_FLOAT, derivative, exported, op
from torchtwin._ops.signatures import DType, Ints

_vector_norm = exported("linalg")["vector_norm"]


def products_before(input: Tensor, dim: int) -> Tensor:
    """At each place along `dim`, the product of the elements before it."""
    head = torch.ones_like(input.narrow(dim, 0, 1))
    return torch.cat([head, input.narrow(dim, 0, input.shape[dim] - 1)], dim).cumprod(dim)


@derivative("prod")
def _(grad: Tensor, input: Tensor, dim: int | None, keepdim: bool, result: Tensor) -> Tensor:
    if input.dim() == 0 or input.numel() == 0:
        return grad if input.dim() == 0 else torch.zeros_like(input)
    if dim is not None and not keepdim:
        grad, result = grad.unsqueeze(dim), result.unsqueeze(dim)
    if input.is_meta or input.all():
        return grad * (result / input).conj()
    lanes, along = (input.reshape(-1), 0) if dim is None else (input, dim)
    others = products_before(lanes, along) * products_before(lanes.flip(along), along).flip(along)
    return grad * others.reshape(input.shape).conj()


@derivative("linalg.vector_norm")
def _(grad: Tensor, input: Tensor, ord: float, dim: Ints | None, result: Tensor) -> Tensor:
    if ord == 0:
        return torch.zeros_like(input)
    dims = reduced_dims("linalg.vector_norm", dim, input.dim())
    grad, result = with_kept_dims(grad, input.shape, dims), with_kept_dims(result, input.shape, dims)
    if ord == 1:
        return input.sgn() * grad
    if ord == 2:
        return grad * (input / result).masked_fill(result == 0, 0)
    size = input.abs()
    if math.isinf(ord):
        ties = (size == result) | size.isnan()
        return input.sgn() * (grad / ties.sum(dims, keepdim=True) * ties)
    if ord < 1:
        return input.sgn() * size.pow(ord - 1).masked_fill(input == 0, 0) * grad * result.pow(1 - ord)
    slope = input.sgn() * size.pow(ord - 1) if ord < 2 else input * size.pow(ord - 2)
    return slope * (grad / result.pow(ord - 1)).masked_fill(result == 0, 0)


@op(method=True, out=True)
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Ints | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """A vector norm of order `p`, or the Frobenius or nuclear norm of matrices."""
    if not isinstance(p, str):
        return _vector_norm(input, 2 if p is None else p, dim, keepdim, dtype=dtype)
    if p == "nuc":
        return torch.linalg.matrix_norm(input, p, (0, 1) if dim is None else dim, keepdim, dtype=dtype)
    if p != "fro":
        raise RuntimeError(f"norm: p must be a number, 'fro' or 'nuc', got {p!r}")
    if dim is not None and len(dim) > 2:
        raise RuntimeError(f"norm: the Frobenius norm takes at most 2 dimensions, got {dim}")
    return _vector_norm(input, 2, dim, keepdim, dtype=dtype)


@op(method=True, out="cast", promotion=INT_TO_FLOAT, aliases=("special.logsumexp",))
def logsumexp(input: Tensor, dim: Ints, keepdim: bool = False) -> Tensor:
    """log Σ exp, without overflow."""
    if input.numel() == 0:
        return input.exp().sum(dim, keepdim).log()
    shift = input.real.amax(dim, keepdim=True)
    shift = shift.masked_fill(shift.isinf(), 0)
    total = (input - shift).exp_().sum(dim, keepdim).log_()
    return total.add_(shift.view(total.shape))


@derivative("logsumexp")
def _(grad: Tensor, input: Tensor, dim: Ints, result: Tensor) -> Tensor:
    dims = reduced_dims("logsumexp", dim, input.dim())
    return with_kept_dims(grad, input.shape, dims) * (input - with_kept_dims(result, input.shape, dims)).exp().conj()
