"""The von Mises distribution on the circle."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torchtwin as torch
from torchtwin import Tensor

from . import constraints
from .distribution import Distribution, _on_support, _Shape

__all__ = ["VonMises"]


# Abramowitz and Stegun, 9.8.1 to 9.8.4: I₀ and I₁ below and above 3.75, good to about 2e-7.
# PyTorch's densities rest on these fits, so exact Bessel functions would differ from it in float64.
_BESSEL_FITS = (
    (
        (1.0, 3.5156229, 3.0899424, 1.2067492, 0.2659732, 0.0360768, 0.0045813),
        (0.39894228, 0.01328592, 0.00225319, -0.00157565, 0.00916281, -0.02057706, 0.02635537, -0.01647633, 0.00392377),
    ),
    (
        (0.5, 0.87890594, 0.51498869, 0.15084934, 0.02658733, 0.00301532, 0.00032411),
        (0.39894228, -0.03988024, -0.00362018, 0.00163801, -0.01031555,
         0.02282967, -0.02895312, 0.01787654, -0.00420059),
    ),
)  # fmt: skip


def _polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    total = torch.zeros_like(x)
    for coefficient in coefficients[::-1]:
        total = total * x + coefficient
    return total


def _log_bessel(order: int, x: Tensor) -> Tensor:
    below, above = _BESSEL_FITS[order]
    low = x < 3.75
    small, large = x.masked_fill(~low, 1), x.masked_fill(low, 4)
    return torch.where(
        low,
        (small**order * _polynomial(below, (small / 3.75).square())).log(),
        large - large.log() / 2 + _polynomial(above, 3.75 / large).log(),
    )


class VonMises(Distribution):
    """Angles with density proportional to exp(concentration · cos(x − loc)). Mean and variance are circular."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    loc: Tensor
    concentration: Tensor

    def __init__(self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_scalar(validate_args, loc=loc, concentration=concentration)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 1 - (_log_bessel(1, self.concentration) - _log_bessel(0, self.concentration)).exp()

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        return (
            (value - self.loc).cos() * self.concentration - math.log(2 * math.pi) - _log_bessel(0, self.concentration)
        )

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        """Rejection from a wrapped Cauchy law (Best and Fisher, 1979), in float64 so that it always ends."""
        kappa, shape = self.concentration.detach().double(), self._extended_shape(sample_shape)
        tau = 1 + (1 + 4 * kappa.square()).sqrt()
        rho = (tau - (2 * tau).sqrt()) / (2 * kappa)
        r = torch.where(kappa < 1e-5, 1 / kappa + kappa, (1 + rho.square()) / (2 * rho))
        # No proposal is ever accepted for these, so they stay NaN.
        pending = r.isfinite().expand(shape)
        angle = kappa.new_full(shape, math.nan)
        while pending.any():
            turn, height, side = torch.rand((3, *shape), dtype=torch.float64)
            z = (turn * math.pi).cos()
            cosine = (1 + r * z) / (r + z)
            c = kappa * (r - cosine)
            accepted = (c * (2 - c) > height) | ((c / height).log() + 1 >= c)
            angle = torch.where(accepted, (side - 0.5).sign() * cosine.acos(), angle)
            pending = pending & ~accepted
        return ((angle + math.pi + self.loc.detach().double()) % (2 * math.pi) - math.pi).to(self.loc.dtype)
