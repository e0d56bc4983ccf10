"""Reductions and normalizations over the elements that a mask keeps. The others become the op's neutral element."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import reduced_dims
from torchtwin._ops.framework.promotion import compute_dtype
from torchtwin._ops.registry import op
from torchtwin._ops.signatures import DType, Ints, Number


def _kept(input: Tensor, mask: Tensor) -> Tensor:
    return mask.to_dense().bool().broadcast_to(input.shape)


def _filled(input: Tensor, mask: Tensor | None, neutral: Number) -> Tensor:
    return input if mask is None else torch.where(_kept(input, mask), input, input.new_full((), neutral))


def _at_limit(input: Tensor, mask: Tensor | None, sign: int) -> Tensor:
    """Hidden elements become the dtype's greatest value, or its least."""
    if mask is None or input.is_floating_point():
        return _filled(input, mask, sign * math.inf)
    if input.is_complex() or input.dtype is torch.bool:
        error = TypeError if input.is_complex() else NotImplementedError
        raise error(f"masked: {input.dtype} has no extreme value to put in place of hidden elements")
    return _filled(input, mask, torch.iinfo(input.dtype).max if sign > 0 else torch.iinfo(input.dtype).min)


def _dims(input: Tensor, dim: Ints | None) -> tuple[int, ...]:
    dims = reduced_dims("masked", dim, input.dim())
    if input.dim() and len(set(dims)) != len(dims):
        raise RuntimeError(f"masked: dim={dim} names a dimension twice")
    return tuple(sorted(set(dims)))


def _count(input: Tensor, mask: Tensor | None, dim: Ints | None, keepdim: bool) -> Tensor:
    kept = input.new_ones((), dtype=torch.bool) if mask is None else mask
    return _kept(input, kept).sum(_dims(input, dim), keepdim)


@op("masked.")
def sum(
    input: Tensor,
    dim: Ints | None = None,
    *,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The sum of the kept elements."""
    return _filled(input, mask, 0).sum(_dims(input, dim), keepdim, dtype=dtype)


@op("masked.")
def prod(
    input: Tensor,
    dim: int | Sequence[int] | None = None,
    *,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The product of the kept elements."""
    result = _filled(input, mask, 1)
    dtype = dtype or (input.dtype if input.is_floating_point() or input.is_complex() else torch.int64)
    # As in PyTorch, an empty list reduces nothing, and a dimension that is named again from the end is reduced again.
    if dim == []:
        return result.to(dtype, copy=True)
    dim = (
        tuple(map(operator.index, dim)) if isinstance(dim, Sequence) else () if dim is None else (operator.index(dim),)
    )
    dims = reduced_dims("masked.prod", dim, input.dim())
    may_repeat = input.dim() and all(one < 0 or one not in dims[:i] for i, one in enumerate(dim))
    for one in sorted(dims if may_repeat else _dims(input, dim))[::-1]:
        result = result.prod(one, keepdim, dtype=compute_dtype(dtype))
    return result.to(dtype)


@op("masked.")
def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None, mask: Tensor | None = None) -> Tensor:
    """Running sums of the kept elements. Integers keep their dtype."""
    return _filled(input, mask, 0).cumsum(dim, dtype=dtype or input.dtype)


@op("masked.")
def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None, mask: Tensor | None = None) -> Tensor:
    """Running products of the kept elements. Integers keep their dtype."""
    return _filled(input, mask, 1).cumprod(dim, dtype=dtype or input.dtype)


@op("masked.")
def amax(
    input: Tensor,
    dim: Ints | None = None,
    *,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The largest kept element."""
    return _at_limit(input, mask, -1).amax(_dims(input, dim), keepdim).to(dtype or input.dtype)


@op("masked.")
def amin(
    input: Tensor,
    dim: Ints | None = None,
    *,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The smallest kept element."""
    return _at_limit(input, mask, 1).amin(_dims(input, dim), keepdim).to(dtype or input.dtype)


@op("masked.")
def argmax(
    input: Tensor,
    dim: int | None = None,
    *,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The index of the largest kept element. As in PyTorch, it has the input's dtype unless another is given."""
    return _at_limit(input, mask, -1).argmax(dim, keepdim).to(dtype or input.dtype)


@op("masked.")
def argmin(
    input: Tensor,
    dim: int | None = None,
    *,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The index of the smallest kept element. As in PyTorch, it has the input's dtype unless another is given."""
    return _at_limit(input, mask, 1).argmin(dim, keepdim).to(dtype or input.dtype)


@op("masked.")
def mean(
    input: Tensor,
    dim: Ints | None = None,
    *,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The mean of the kept elements, which is NaN if there are none."""
    dtype = dtype or input.dtype
    if not (dtype.is_floating_point or dtype.is_complex):
        raise ValueError(f"masked.mean: needs a floating or complex dtype, got {dtype}")
    return sum(input, dim, keepdim=keepdim, dtype=dtype, mask=mask) / _count(input, mask, dim, keepdim)


@op("masked.")
def median(
    input: Tensor, dim: int = -1, *, keepdim: bool = False, dtype: DType | None = None, mask: Tensor | None = None
) -> Tensor:
    """The lower median of the kept elements, which for floats is NaN if there are none."""
    dtype = dtype or input.dtype
    values = input.to(dtype if dtype.is_floating_point else torch.float64)
    result = _filled(values, mask, math.nan).nanmedian(dim, keepdim)[0]
    if not dtype.is_floating_point and result.isnan().any():
        raise ValueError(f"masked.median: the mask hides a whole row, and {dtype} has no NaN for its median")
    return result.to(dtype)


@op("masked.")
def logsumexp(
    input: Tensor,
    dim: Ints | None = None,
    *,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The logarithm of the sum of the kept elements' exponentials."""
    values = _filled(input, mask, -math.inf) if input.is_complex() else _at_limit(input, mask, -1)
    return values.logsumexp(_dims(input, dim), keepdim).to(dtype or input.dtype)


@op("masked.")
def logaddexp(
    input: Tensor,
    other: Tensor,
    *,
    dtype: DType | None = None,
    input_mask: Tensor | None = None,
    other_mask: Tensor | None = None,
) -> Tensor:
    """log(exp(input) + exp(other)), where a hidden element adds nothing."""
    first, second = _at_limit(input, input_mask, -1), _at_limit(other, other_mask, -1)
    return torch.logaddexp(first, second).to(dtype or input.dtype)


@op("masked.")
def norm(
    input: Tensor,
    ord: float | None = 2.0,
    dim: Ints | None = None,
    *,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The vector norm of the kept elements. As in PyTorch, hidden ones count as zeros under a finite negative order."""
    if ord == -math.inf and mask is not None and not input.is_floating_point():
        raise AssertionError(f"masked.norm: under a mask, the order -inf needs real floats, got {input.dtype}")
    values = _filled(input, mask, math.inf if ord == -math.inf else 0)
    return torch.linalg.vector_norm(values, 2 if ord is None else ord, _dims(input, dim), keepdim, dtype=dtype)


def _variance(
    input: Tensor,
    dim: Ints | None,
    unbiased: bool | None,
    correction: float | None,
    keepdim: bool,
    dtype: DType | None,
    mask: Tensor | None,
) -> tuple[Tensor, DType]:
    """The variance before it is rounded, and the dtype to round it to."""
    if unbiased is not None and correction is not None:
        raise AssertionError("masked: give either unbiased or correction, not both")
    if input.dtype is torch.bool:
        raise RuntimeError("masked: a variance is not defined for torch.bool")
    if dtype is None:
        dtype = input.dtype if input.is_floating_point() or input.is_complex() else torch.float32
    working = torch.promote_types(dtype, torch.float32)
    # As in PyTorch, an integer or real dtype cuts the terms of the mean, but not the deviations from it.
    values = input.to(working.to_complex() if input.is_complex() else working)
    summed = working if dtype.is_floating_point or dtype.is_complex else dtype
    deviations = values - sum(values, dim, keepdim=True, dtype=summed, mask=mask) / _count(input, mask, dim, True)
    count = _count(input, mask, dim, keepdim).to(values.dtype.to_real())
    freedom = count - (int(unbiased is not False) if correction is None else correction)
    squares = sum(deviations * deviations.conj(), dim, keepdim=keepdim, dtype=working, mask=mask)
    return squares / freedom.clamp(min=0), dtype


@op("masked.")
def var(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The variance of the kept elements."""
    variance, dtype = _variance(input, dim, unbiased, correction, keepdim, dtype, mask)
    return variance.to(dtype)


@op("masked.")
def std(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The standard deviation of the kept elements."""
    variance, dtype = _variance(input, dim, unbiased, correction, keepdim, dtype, mask)
    if not (dtype.is_floating_point or dtype.is_complex):
        return variance.to(dtype).sqrt()
    return variance.sqrt().to(dtype)


@op("masked.")
def softmax(input: Tensor, dim: int, *, dtype: DType | None = None, mask: Tensor | None = None) -> Tensor:
    """The softmax of the kept elements, with zeros for the others."""
    return _at_limit(input, mask, -1).softmax(dim, dtype=dtype)


@op("masked.")
def log_softmax(input: Tensor, dim: int, *, dtype: DType | None = None, mask: Tensor | None = None) -> Tensor:
    """The logarithm of `softmax`."""
    return _at_limit(input, mask, -1).log_softmax(dim, dtype=dtype)


@op("masked.")
def softmin(input: Tensor, dim: int, *, dtype: DType | None = None, mask: Tensor | None = None) -> Tensor:
    """The softmax of the kept elements' negatives."""
    return (-_at_limit(input, mask, 1)).softmax(dim, dtype=dtype)


@op("masked.")
def normalize(
    input: Tensor, ord: float, dim: int, *, eps: float = 1e-12, dtype: DType | None = None, mask: Tensor | None = None
) -> Tensor:
    """The kept elements divided by their norm, or by `eps` if that is larger, with zeros for the others."""
    length = norm(input, ord, [dim], keepdim=True, dtype=dtype, mask=mask)
    return _filled(input, mask, 0) / torch.maximum(length, length.new_full((), eps))
