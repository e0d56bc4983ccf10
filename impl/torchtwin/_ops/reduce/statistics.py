"""Medians, quantiles, covariances, and spreads together with their means."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import reduced_dims, wrap_dim
from torchtwin._ops.framework.row_major_out import written_exactly
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import Ints, Number, Operand

_INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest")


def _running_mean(input: Tensor, dim: Ints | None, keepdim: bool) -> Tensor:
    """The mean as PyTorch finds it beside a variance, element by element: an infinity is lost unless it comes last."""
    mean = input.mean(dim, keepdim)
    if input.is_meta or input.is_complex() or input.dim() == 0 or not mean.isinf().any():
        return mean
    dims = reduced_dims("var_mean", dim, input.dim())
    is_early_infinity = input.isinf()
    is_early_infinity[tuple(-1 if d in dims else slice(None) for d in range(input.dim()))] = False
    return mean + torch.zeros_like(mean).masked_fill_(is_early_infinity.any(dims, keepdim), math.nan)


@op()
def _together(spread: Tensor, mean: Tensor) -> tuple[Tensor, Tensor]:
    """Makes both the results of one node, whose hooks so see both gradients."""
    return spread, mean


@derivative("_together", "spread", "mean")
def _(grad: tuple[Tensor | None, ...]) -> tuple[Tensor | None, ...]:
    return grad


def _declare_with_mean(name: str, plain_spread: Callable[..., Tensor]) -> None:
    def spread(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = plain_spread(input, *args, **kwargs)
        if result.numel() != 1 or result.dtype is not torch.float64 or input.is_meta or input.numel() < 2:
            return result
        # Equal doubles may deviate from their rounded mean, but not from one of themselves.
        first = input.detach()[(0,) * input.dim()]
        return plain_spread(input - first, *args, **kwargs) if 0 < result < first.abs() * 1e-10 else result

    @op(name)
    def of_all(input: Tensor, unbiased: bool) -> tuple[Tensor, Tensor]:
        """The spread and the mean of all elements."""
        return _together(spread(input, unbiased), _running_mean(input, None, False))

    @op(name)
    def corrected(
        input: Tensor, dim: Ints | None = None, *, correction: Number | None = None, keepdim: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The spread and the mean along `dim`."""
        return _together(spread(input, dim, correction=correction, keepdim=keepdim), _running_mean(input, dim, keepdim))

    @op(name)
    def along(
        input: Tensor, dim: Ints | None = None, unbiased: bool = True, keepdim: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The same, with a correction of 1 or 0."""
        return _together(spread(input, dim, unbiased, keepdim), _running_mean(input, dim, keepdim))


_declare_with_mean("var_mean", Tensor.var)
_declare_with_mean("std_mean", Tensor.std)


def _no_median(input: Tensor) -> Tensor:
    return torch.tensor(math.nan, device=input.device).to(input.dtype)


@op(method=True)
def median(input: Tensor) -> Tensor:
    """The lower of the middle elements, or NaN if there is one."""
    return input.reshape(-1).median(0)[0] if input.numel() else _no_median(input)


@op(method=True)
def nanmedian(input: Tensor) -> Tensor:
    """The lower of the middle elements that are not NaN."""
    return input.reshape(-1).nanmedian(0)[0] if input.numel() else _no_median(input)


@derivative("median")
@derivative("nanmedian")
def _(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    ties = (input == result) | (input.isnan() & result.isnan())
    return torch.where(ties, grad / ties.sum(), 0)


def _fractions(name: str, input: Tensor, q: Operand) -> Tensor:
    fractions = q if isinstance(q, Tensor) else torch.tensor(q, dtype=input.dtype, device=input.device)
    if fractions.dim() > 1 or fractions.dtype != input.dtype:
        raise RuntimeError(f"{name}: q must be a number or a vector of {input.dtype}, got {q}")
    if not fractions.is_meta and not ((fractions >= 0) & (fractions <= 1)).all():
        raise RuntimeError(f"{name}: q must be from 0 to 1, got {q}")
    return fractions


def _quantile(name: str, input: Tensor, q: Operand, dim: int | None, keepdim: bool, interpolation: str) -> Tensor:
    if interpolation not in _INTERPOLATIONS:
        raise RuntimeError(f"{name}: interpolation must be one of {_INTERPOLATIONS}, got {interpolation!r}")
    if input.numel() == 0 or input.dtype not in (torch.float32, torch.float64):
        raise RuntimeError(f"{name}: expected some float32 or float64 values, got {input.numel()} of {input.dtype}")
    q = _fractions(name, input, q)
    if dim is not None:
        dim = wrap_dim(name, dim, input.dim())
    if dim is None or input.dim() == 0:
        lanes = input.reshape([1] * (input.dim() * keepdim) + [-1])
    else:
        lanes = input.unsqueeze(-1).transpose(dim, -1) if keepdim else input.movedim(dim, -1)
    ordered = lanes.sort()[0]
    last = ordered.shape[-1] - 1
    if last >= 2**24 and q.dtype is torch.float32:
        q = q.double()
    if name == "nanquantile":
        ranks = (q * ((ordered == ordered).sum(-1, keepdim=True) - 1)).clamp(min=0)
    else:
        ranks = torch.where(ordered[..., last:].isnan(), last, (q * last).reshape(-1))

    nearest = ranks.ceil() if interpolation == "higher" else ranks.round() if interpolation == "nearest" else ranks
    below = nearest.long()
    values = ordered.gather(-1, below)
    if interpolation in ("linear", "midpoint"):
        weight = (ranks - below).to(input.dtype) if interpolation == "linear" else 0.5
        values = values.lerp(ordered.gather(-1, ranks.ceil().long()), weight)
    return values.squeeze(-1) if q.dim() == 0 else values.movedim(-1, 0)


def _declare_quantile(name: str, summary: str) -> None:
    def quantile(
        input: Tensor,
        q: Operand,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        interpolation: str = "linear",
        out: Tensor | None = None,
    ) -> Tensor:
        return written_exactly(name, _quantile(name, input, q, dim, keepdim, interpolation), out)

    quantile.__doc__ = f"{summary} A vector `q` makes the first dimension."
    op(name, method=True)(quantile)


_declare_quantile("quantile", "The values below which the fractions `q` of the elements lie.")
_declare_quantile("nanquantile", "As `quantile`, leaving out NaNs.")


def _check_weights(name: str, weights: Tensor, count: int, is_floating: bool) -> None:
    if weights.is_floating_point() != is_floating or weights.is_complex() or weights.dtype is torch.bool:
        raise RuntimeError(f"cov: {name} must be {'floats' if is_floating else 'integers'}, got {weights.dtype}")
    if weights.dim() > 1 or weights.numel() != count:
        raise RuntimeError(f"cov: {name} must be a vector of {count}, got shape {tuple(weights.shape)}")
    if not (weights >= 0).all():
        raise RuntimeError(f"cov: {name} must not be negative, got {weights.min().item()}")


@op(method=True)
def cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """The covariances of variables that each have a row of observations."""
    if input.dim() > 2 or input.dtype is torch.bool:
        raise RuntimeError(f"cov: expected a vector or matrix of numbers, got {input.dtype} {tuple(input.shape)}")
    rows = input if input.dim() == 2 else input.reshape(1, input.numel())
    count = rows.shape[1]
    weights = None
    if aweights is not None and aweights.is_floating_point() and input.dtype.to_real() is torch.float64:
        aweights = aweights.double()  # sums of narrower weights would spoil the result's digits
    for name, given in (("fweights", fweights), ("aweights", aweights)):
        if given is not None:
            _check_weights(name, given, count, name == "aweights")
            weights = given if weights is None else weights * given
    total = torch.tensor(count, device=input.device) if weights is None else weights.sum()
    if weights is not None and total == 0:
        raise RuntimeError("cov: the weights add up to zero")

    if weights is None and rows.dtype.to_real() is torch.float32:
        # In double precision the mean of equal values is exact, so a constant has no variance from rounding.
        mean = rows.mean(1, keepdim=True, dtype=torch.promote_types(rows.dtype, torch.float64)).to(rows.dtype)
    else:
        mean = (rows if weights is None else rows * weights).sum(1, keepdim=True) / total
    if weights is not None and aweights is not None and correction:
        freedom = total - correction * (weights * aweights).sum() / total
    else:
        freedom = total - correction
    # One observation has no freedom at all, whatever the rounding of its weight.
    is_alone = count == 1 and correction == 1 and fweights is None
    if is_alone or (not input.is_meta and freedom <= 0):
        warnings.warn(f"cov: {count} observations leave no degrees of freedom after the correction", stacklevel=2)
        freedom = torch.zeros_like(freedom)
    deviations = rows - mean
    if is_alone and aweights is not None:
        deviations = deviations * 0
    weighted = deviations if weights is None else deviations * weights
    return (deviations.mm(weighted.t().conj()) / freedom).squeeze()


@op(method=True)
def corrcoef(input: Tensor) -> Tensor:
    """The correlations of variables that each have a row of observations."""
    covariance = cov(input)
    if covariance.dim() == 0:
        return covariance / covariance
    deviation = covariance.diagonal().real.sqrt()
    result = covariance / deviation.unsqueeze(1) / deviation
    if result.is_complex():
        return torch.complex(result.real.clamp(-1, 1), result.imag.clamp(-1, 1))
    return result.clamp(-1, 1)
