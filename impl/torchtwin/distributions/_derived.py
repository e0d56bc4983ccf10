"""Laws that are a simpler one under a fixed map."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor

from . import constraints
from . import transforms as maps
from ._compound import TransformedDistribution
from ._gamma import Exponential, Gamma
from ._location_scale import Cauchy, Normal, Uniform
from .distribution import _on_support
from .utils import broadcast_all, euler_constant


def _uniform_like(like: Tensor, low: float, high: float) -> Uniform:
    return Uniform(torch.full_like(like, low), torch.full_like(like, high), validate_args=False)


class _MappedNormal(TransformedDistribution):
    arg_constraints = Normal.arg_constraints

    @property
    def loc(self) -> Tensor:
        return self._normal.loc

    @property
    def scale(self) -> Tensor:
        return self._normal.scale

    @property
    def _normal(self) -> Normal:
        return getattr(self.base_dist, "base_dist", self.base_dist)


class LogNormal(_MappedNormal):
    """The exponential of a normal draw."""

    support, has_rsample = constraints.positive, True

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), maps.ExpTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return (self.loc + self._normal.variance / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self._normal.variance).exp()

    @property
    def variance(self) -> Tensor:
        return self._normal.variance.expm1() * (2 * self.loc + self._normal.variance).exp()

    def entropy(self) -> Tensor:
        return self._normal.entropy() + self.loc


class LogisticNormal(_MappedNormal):
    """A vector of normal draws, taken to the simplex by stick breaking."""

    support, has_rsample = constraints.simplex, True

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        normal = Normal(loc, scale, validate_args)
        super().__init__(normal.expand(normal.batch_shape or (1,)), maps.StickBreakingTransform(), validate_args)


class _Folded(TransformedDistribution):
    """The magnitude of a draw that is symmetric about zero."""

    arg_constraints = {"scale": constraints.positive}
    support, has_rsample = constraints.nonnegative, True
    _whole: type[Normal | Cauchy]

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(self._whole(0, scale, validate_args=False), maps.AbsTransform(), validate_args)

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mode(self) -> Tensor:
        return torch.zeros_like(self.scale)

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        value = torch.as_tensor(value)
        return (self.base_dist.log_prob(value) + math.log(2)).masked_fill(~(value >= 0), -math.inf)

    @_on_support
    def cdf(self, value: Tensor) -> Tensor:
        return self.base_dist.cdf(value) * 2 - 1

    def icdf(self, prob: Tensor) -> Tensor:
        return self.base_dist.icdf((1 + prob) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)


class HalfNormal(_Folded):
    """|Normal(0, scale)|."""

    _whole = Normal

    @property
    def mean(self) -> Tensor:
        return math.sqrt(2 / math.pi) * self.scale

    @property
    def variance(self) -> Tensor:
        return (1 - 2 / math.pi) * self.scale.square()


class HalfCauchy(_Folded):
    """|Cauchy(0, scale)|."""

    _whole = Cauchy

    @property
    def mean(self) -> Tensor:
        return torch.full_like(self.scale, math.inf)

    @property
    def variance(self) -> Tensor:
        return torch.full_like(self.scale, math.inf)


class InverseGamma(TransformedDistribution):
    """The reciprocal of a gamma draw."""

    arg_constraints = Gamma.arg_constraints
    support, has_rsample = constraints.positive, True

    def __init__(self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None) -> None:
        gamma = Gamma(concentration, rate, validate_args)
        super().__init__(gamma, maps.PowerTransform(gamma.rate.new_full((), -1)), validate_args)

    @property
    def concentration(self) -> Tensor:
        return self.base_dist.concentration

    @property
    def rate(self) -> Tensor:
        return self.base_dist.rate

    @property
    def mean(self) -> Tensor:
        return (self.rate / (self.concentration - 1)).masked_fill(self.concentration <= 1, math.inf)

    @property
    def mode(self) -> Tensor:
        return self.rate / (1 + self.concentration)

    @property
    def variance(self) -> Tensor:
        shape = self.concentration
        return ((self.rate / (shape - 1)).square() / (shape - 2)).masked_fill(shape <= 2, math.inf)

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape + self.rate.log() + shape.lgamma() - (shape + 1) * shape.digamma()


class Gumbel(TransformedDistribution):
    """The limit law of maxima: loc − scale · log(−log u)."""

    arg_constraints = Normal.arg_constraints
    support = constraints.real

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        limits, log = torch.finfo(self.loc.dtype), maps.ExpTransform().inv
        steps: list[maps.Transform] = [
            log,
            maps.AffineTransform(0, -1),
            log,
            maps.AffineTransform(self.loc, -self.scale),
        ]
        super().__init__(_uniform_like(self.loc, limits.tiny, 1 - limits.eps), steps, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc + euler_constant * self.scale

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale * (math.pi / math.sqrt(6))

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        z = (self.loc - value) / self.scale
        return z - z.exp() - self.scale.log()

    def entropy(self) -> Tensor:
        return self.scale.log() + (euler_constant + 1)


class Kumaraswamy(TransformedDistribution):
    """A law on (0, 1) with the cdf 1 − (1 − x ** concentration1) ** concentration0."""

    arg_constraints = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support, has_rsample = constraints.unit_interval, True

    def __init__(
        self, concentration1: Tensor | float, concentration0: Tensor | float, validate_args: bool | None = None
    ) -> None:
        a, b = self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        steps: list[maps.Transform] = [
            maps.PowerTransform(1 / b),
            maps.AffineTransform(1.0, -1.0),
            maps.PowerTransform(1 / a),
        ]
        super().__init__(_uniform_like(a, 0, 1), steps, validate_args)

    def _moment(self, order: int) -> Tensor:
        a, b = 1 + order / self.concentration1, self.concentration0
        return b * (a.lgamma() + b.lgamma() - (a + b).lgamma()).exp()

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return (((a - 1) / (a * b - 1)) ** (1 / a)).masked_fill((a < 1) | (b < 1), math.nan)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self.mean.square()

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        harmonic = (b + 1).digamma() + euler_constant
        return 1 - 1 / b + (1 - 1 / a) * harmonic - a.log() - b.log()


class Pareto(TransformedDistribution):
    """A power law from `scale` upward, whose tail falls as x ** −alpha."""

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}

    def __init__(self, scale: Tensor | float, alpha: Tensor | float, validate_args: bool | None = None) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        steps: list[maps.Transform] = [maps.ExpTransform(), maps.AffineTransform(0, self.scale)]
        super().__init__(Exponential(self.alpha, validate_args), steps, validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Tensor:
        alpha = self.alpha.clamp(min=1)
        return self.scale * alpha / (alpha - 1)

    @property
    def mode(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        alpha = self.alpha.clamp(min=2)
        return (self.scale / (alpha - 1)).square() * alpha / (alpha - 2)

    def entropy(self) -> Tensor:
        return 1 + 1 / self.alpha + (self.scale / self.alpha).log()


class Weibull(TransformedDistribution):
    """A lifetime with the survival function exp(−(x / scale) ** concentration)."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive

    def __init__(self, scale: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        steps: list[maps.Transform] = [
            maps.PowerTransform(self.concentration_reciprocal),
            maps.AffineTransform(0, self.scale),
        ]
        super().__init__(Exponential(torch.ones_like(self.scale), validate_args), steps, validate_args)

    @property
    def concentration_reciprocal(self) -> Tensor:
        return 1 / self.concentration

    def _moment(self, order: int) -> Tensor:
        return self.scale**order * (1 + order / self.concentration).lgamma().exp()

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def mode(self) -> Tensor:
        return self.scale * (1 - self.concentration_reciprocal) ** self.concentration_reciprocal

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self.mean.square()

    def entropy(self) -> Tensor:
        return 1 + euler_constant * (1 - self.concentration_reciprocal) + (self.scale / self.concentration).log()
