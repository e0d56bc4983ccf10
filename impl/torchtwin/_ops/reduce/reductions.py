"""Reductions and scans that are composed of others, and the derivatives of products."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import reduced_dims, sliced, with_kept_dims
from torchtwin._ops.framework.promotion import common_dtype, compute_dtype
from torchtwin._ops.registry import INT_TO_FLOAT, derivative, op
from torchtwin._ops.signatures import DType, Ints

_SLAB_ELEMENTS = 2**19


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
    input = input.to(result.dtype)
    if input.is_meta or input.all():
        return grad * (result / input).conj()
    lanes, along = (input.reshape(-1), 0) if dim is None else (input, dim)
    others = products_before(lanes, along) * products_before(lanes.flip(along), along).flip(along)
    return grad * others.reshape(input.shape).conj()


def _sums_from(input: Tensor, dim: int) -> Tensor:
    return input.flip(dim).cumsum(dim).flip(dim)


@derivative("cumprod")
def _(grad: Tensor, input: Tensor, dim: int, result: Tensor) -> Tensor:
    if input.dim() == 0 or input.shape[dim] <= 1:
        return grad
    input = input.to(result.dtype).conj()
    if input.is_meta or input.all():
        return _sums_from(grad * result.conj(), dim) / input
    # Without dividing: total[i] = grad[i] + input[i + 1] * total[i + 1], solved by doubling the reach of each term.
    total, factor, reach = grad, sliced(input, dim, 1), 1
    while reach < input.shape[dim]:
        near = sliced(total, dim, None, -reach) + factor * sliced(total, dim, reach)
        total = torch.cat([near, sliced(total, dim, -reach)], dim)
        factor = sliced(factor, dim, None, -reach) * sliced(factor, dim, reach)
        reach *= 2
    return products_before(input, dim) * total


@derivative("logcumsumexp")
def _(grad: Tensor, input: Tensor, dim: int, result: Tensor) -> Tensor:
    if input.dim() == 0 or input.numel() == 0:
        return grad

    def spread(log_grad: Tensor) -> Tensor:
        return ((log_grad - result.conj()).flip(dim).logcumsumexp(dim).flip(dim) + input.conj()).exp()

    if grad.is_complex():
        return spread(grad.log())
    # Logarithms keep the sum in range, so the two signs are summed apart.
    size, lowest = grad.abs().log(), torch.finfo(grad.dtype).min
    return spread(torch.where(grad > 0, size, lowest)) - spread(torch.where(grad < 0, size, lowest))


def _wide_logsumexp(input: Tensor, dim: Ints, keepdim: bool, wide: DType) -> Tensor:
    if input.dtype is not wide and input.numel() > _SLAB_ELEMENTS and not input.is_meta:
        # Half at a time, so that the wider copy stays small.
        dims, cut = reduced_dims("logsumexp", dim, input.dim()), input.shape.index(max(input.shape))
        halves = torch.cat([_wide_logsumexp(half, dim, True, wide) for half in input.chunk(2, cut)], cut)
        kept = _wide_logsumexp(halves, (cut,), True, wide) if cut in dims else halves
        return kept if keepdim else kept.squeeze(dims).clone()
    input = input.to(wide)
    if input.numel() == 0:
        return input.exp().sum(dim, keepdim).log()
    shift = input.real.amax(dim, keepdim=True)
    shift = shift.masked_fill(shift.isinf(), 0)
    total = (input - shift).exp_().sum(dim, keepdim).log_()
    return total.add_(shift.view(total.shape))


@op(method=True, out="cast", aliases=("special.logsumexp",), kind="reduction")
def logsumexp(input: Tensor, dim: Ints, keepdim: bool = False) -> Tensor:
    """log Σ exp, without overflow."""
    common = common_dtype(input, promotion=INT_TO_FLOAT)
    return _wide_logsumexp(input, dim, keepdim, compute_dtype(common)).to(common)


@derivative("logsumexp")
def _(grad: Tensor, input: Tensor, dim: Ints, result: Tensor) -> Tensor:
    dims = reduced_dims("logsumexp", dim, input.dim())
    return with_kept_dims(grad, input.shape, dims) * (input - with_kept_dims(result, input.shape, dims)).exp().conj()


@op(method=True, out=True, returns="min max")
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The smallest and the largest elements."""
    return input.amin(dim, keepdim), input.amax(dim, keepdim)


@op()
def _is_all_true(input: Tensor) -> Tensor:
    """For checks of arguments. Under vmap it speaks for all samples together, so Python may branch on it."""
    return input.all()


@op(method=True)
def count_nonzero(input: Tensor, dim: Ints | None = None) -> Tensor:
    """How many elements are not zero."""
    return input.bool().sum(dim)


@op(method=True, out=True)
def nanmean(input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The mean, leaving out NaNs."""
    if not input.is_floating_point() or not (dtype is None or dtype.is_floating_point):
        raise RuntimeError(f"nanmean: expected a floating-point dtype, got {dtype or input.dtype}")
    return input.nansum(dim, keepdim, dtype=dtype) / (input == input).sum(dim, keepdim)
