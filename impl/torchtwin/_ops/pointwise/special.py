"""Special functions that are composed of others, and the derivatives of the native ones."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.promotion import common_dtype
from torchtwin._ops.framework.underivable import refuse_derivative
from torchtwin._ops.registry import INT_TO_FLOAT, derivative, op
from torchtwin._ops.signatures import Operand

_ROOT_PI = math.sqrt(math.pi)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


@op("special.", out="cast", promotion=INT_TO_FLOAT)
def ndtr(input: Tensor) -> Tensor:
    """The standard normal distribution function."""
    return (1 + (input * math.sqrt(0.5)).erf()) * 0.5


@derivative("erfc")
def _(grad: Tensor, input: Tensor) -> Tensor:
    return -2 / _ROOT_PI * (-input.square()).exp() * grad


@derivative("erfinv")
def _(grad: Tensor, result: Tensor) -> Tensor:
    return _ROOT_PI / 2 * result.square().exp() * grad


@derivative("special.erfcx")
def _(grad: Tensor, input: Tensor) -> Tensor:
    x = input.double()  # the two terms nearly cancel
    return grad * (2 * x * torch.special.erfcx(x) - 2 / _ROOT_PI).to(grad.dtype)


@derivative("special.ndtri")
def _(grad: Tensor, result: Tensor) -> Tensor:
    return grad * _ROOT_TWO_PI * (result.square() / 2).exp()


@derivative("special.log_ndtr")
def _(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    # The density over the distribution. Below zero both vanish, and their logarithms would cancel.
    in_tail = input < -1
    tail = 2 / torch.special.erfcx(torch.where(in_tail, input, -1) * -math.sqrt(0.5))
    near = (-torch.where(in_tail, 0, result + input.square() / 2)).exp()
    return grad / _ROOT_TWO_PI * torch.where(in_tail, tail, near)


@derivative("lgamma")
def _(grad: Tensor, input: Tensor) -> Tensor:
    return grad * input.digamma()


@derivative("digamma")
def _(grad: Tensor, input: Tensor) -> Tensor:
    return grad * torch._polygamma(input, 1)


@derivative("_polygamma")
def _(grad: Tensor, input: Tensor, n: int) -> Tensor:
    return grad * torch._polygamma(input, n + 1)


@op(out="cast", aliases=("special.polygamma",))
def polygamma(n: int, input: Tensor) -> Tensor:
    """The n-th derivative of `digamma`."""
    if n < 0:
        raise RuntimeError(f"polygamma: n must not be negative, got {n}")
    return torch._polygamma(input, n)


@op("polygamma", function=False, method=True, inplace=True)
def _polygamma_of(input: Tensor, n: int) -> Tensor:
    """The n-th derivative of `digamma`."""
    return polygamma(n, input)


@op(method=True, inplace=True, out="cast", aliases=("special.multigammaln",))
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The logarithm of the gamma function of p dimensions."""
    if input.dtype is torch.bool:
        raise RuntimeError("mvlgamma: not defined for bools")
    if p < 1:
        raise RuntimeError(f"mvlgamma: p must be at least 1, got {p}")
    shifts = torch.arange(1 - p, 1, dtype=common_dtype(input, promotion=INT_TO_FLOAT), device=input.device) / 2
    return (input.unsqueeze(-1) + shifts).lgamma().sum(-1) + p * (p - 1) * math.log(math.pi) / 4


@derivative("special.zeta", "other")
def _(grad: Tensor, input: Operand, other: Tensor) -> Tensor:
    return grad * -input * torch.special.zeta(input + 1, other)


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return ((a - 1) * x.log() - x - a.lgamma()).exp()


@derivative("igamma", "other")
def _(grad: Tensor, input: Tensor, other: Tensor) -> Tensor:
    return grad * _gamma_density(input, other)


@derivative("igammac", "other")
def _(grad: Tensor, input: Tensor, other: Tensor) -> Tensor:
    return -grad * _gamma_density(input, other)


for _name in ("special.zeta", "igamma", "igammac"):
    refuse_derivative(_name, "input")
refuse_derivative("_standard_gamma_grad", "input", "output")
refuse_derivative("_dirichlet_grad", "x", "alpha", "total")


@derivative("i0")
def _(grad: Tensor, input: Tensor) -> Tensor:
    return grad * torch.special.i1(input)


@derivative("special.i0e")
def _(grad: Tensor, input: Tensor) -> Tensor:
    x = input.double()  # the two terms nearly cancel
    return grad * (torch.special.i1e(x) - x.sgn() * torch.special.i0e(x)).to(grad.dtype)


def _away_from_zero(input: Tensor) -> tuple[Tensor, Tensor]:
    """Where I₁(x) / x is safe to compute, and an x for which it is so everywhere. Its limit at zero is 1/2."""
    tiny = torch.finfo(input.dtype).eps
    is_safe = input.abs() > tiny
    return is_safe, torch.where(is_safe, input, tiny)


@derivative("special.i1")
def _(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    is_safe, x = _away_from_zero(input)
    return grad * torch.where(is_safe, x.i0() - result / x, 0.5)


@derivative("special.i1e")
def _(grad: Tensor, input: Tensor) -> Tensor:
    is_safe, x = _away_from_zero(input)
    x = x.double()  # the two terms nearly cancel
    slope = torch.special.i0e(x) - torch.special.i1e(x) * (x.sgn() + 1 / x)
    return grad * torch.where(is_safe, slope.to(input.dtype), 0.5)
