"""Shifted and stretched laws on the real line."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor

from . import constraints
from ._gamma import Chi2
from .distribution import Distribution, _on_support, _Shape
from .exp_family import ExponentialFamily

_LOG_SQRT_2PI = math.log(2 * math.pi) / 2


class _LocationScale(Distribution):
    """loc + scale · z for a standard z. Mean and mode are `loc` unless a subclass says otherwise."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.real, True
    loc: Tensor
    scale: Tensor

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_scalar(validate_args, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _standardized(self, value: Tensor) -> Tensor:
        return (value - self.loc) / self.scale

    def _blank(self, sample_shape: _Shape) -> Tensor:
        return self.loc.new_empty(self._extended_shape(sample_shape))


class Normal(_LocationScale, ExponentialFamily):
    """The Gaussian with mean `loc` and standard deviation `scale`."""

    _mean_carrier_measure = 0

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return torch.normal(self.loc.detach().expand(shape), self.scale.detach().expand(shape))

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._blank(sample_shape).normal_() * self.scale + self.loc

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        return (value - self.loc).square() / (-2 * self.variance) - self.scale.log() - _LOG_SQRT_2PI

    @_on_support
    def cdf(self, value: Tensor) -> Tensor:
        return (1 + (self._standardized(value) / math.sqrt(2)).erf()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return (2 * value - 1).erfinv() * self.scale * math.sqrt(2) + self.loc

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + _LOG_SQRT_2PI)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.loc / self.variance, -0.5 / self.variance

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        linear, quadratic = natural_params
        return (-math.pi / quadratic).log() / 2 - linear.square() / (4 * quadratic)


class Cauchy(_LocationScale):
    """The Lorentz curve with median `loc` and half width `scale`."""

    @property
    def mean(self) -> Tensor:
        return torch.full_like(self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        return torch.full_like(self.loc, math.inf)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._blank(sample_shape).cauchy_() * self.scale + self.loc

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        return -math.log(math.pi) - self.scale.log() - self._standardized(value).square().log1p()

    @_on_support
    def cdf(self, value: Tensor) -> Tensor:
        return 0.5 + self._standardized(value).atan() / math.pi

    def icdf(self, value: Tensor) -> Tensor:
        return ((value - 0.5) * math.pi).tan() * self.scale + self.loc

    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(4 * math.pi)


class Laplace(_LocationScale):
    """Exponential tails of mean length `scale` on both sides of `loc`."""

    @property
    def stddev(self) -> Tensor:
        return self.scale * math.sqrt(2)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * 2

    def _at_signed_mass(self, mass: Tensor) -> Tensor:
        """The quantile at (1 + mass) / 2."""
        return self.loc - self.scale * mass.sign() * (-mass.abs()).log1p()

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._at_signed_mass(self._blank(sample_shape).uniform_(torch.finfo(self.loc.dtype).eps - 1, 1))

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        return -(self._standardized(value).abs() + (2 * self.scale).log())

    @_on_support
    def cdf(self, value: Tensor) -> Tensor:
        z = self._standardized(value)
        return (1 - z.sign() * (-z.abs()).expm1()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self._at_signed_mass(2 * (value - 0.5))

    def entropy(self) -> Tensor:
        return (2 * self.scale).log() + 1


class StudentT(_LocationScale):
    """Student's t with `df` degrees of freedom."""

    arg_constraints = {"df": constraints.positive, **_LocationScale.arg_constraints}
    df: Tensor

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self._init_scalar(validate_args, df=df, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return self.loc.masked_fill(self.df <= 1, math.nan)

    @property
    def variance(self) -> Tensor:
        df = self.df.masked_fill(self.df <= 2, 3)
        return (
            (self.scale.square() * df / (df - 2))
            .masked_fill(self.df <= 2, math.inf)
            .masked_fill(self.df <= 1, math.nan)
        )

    def _log_norm(self) -> Tensor:
        return self.scale.log() + (self.df * math.pi).log() / 2 + (self.df / 2).lgamma() - ((self.df + 1) / 2).lgamma()

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        normal = self._blank(sample_shape).normal_()
        chi2 = Chi2(self.df, validate_args=False).rsample(sample_shape)
        return normal * (chi2 / self.df).rsqrt() * self.scale + self.loc

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        return (self.df + 1) / -2 * (self._standardized(value).square() / self.df).log1p() - self._log_norm()

    def entropy(self) -> Tensor:
        half = (self.df + 1) / 2
        return self._log_norm() + half * (half.digamma() - (self.df / 2).digamma())


class GeneralizedPareto(_LocationScale):
    """The law of excesses over `loc`: exponential at `concentration` 0, heavy-tailed above, bounded below."""

    arg_constraints = {**_LocationScale.arg_constraints, "concentration": constraints.real}
    concentration: Tensor

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self._init_scalar(validate_args, loc=loc, scale=scale, concentration=concentration)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        end = self.loc - self.scale / self.concentration
        return constraints.interval(self.loc, end.masked_fill(self.concentration >= 0, math.inf))

    def _shape_off_zero(self) -> tuple[Tensor, Tensor]:
        """Where the law is exponential, and a concentration that is safe to divide by."""
        flat = self.concentration.abs() <= 1e-8
        return flat, self.concentration.masked_fill(flat, 1)

    @property
    def mean(self) -> Tensor:
        endless = self.concentration >= 1
        return (self.loc + self.scale / (1 - self.concentration.masked_fill(endless, 0))).masked_fill(endless, math.nan)

    @property
    def variance(self) -> Tensor:
        endless = self.concentration >= 0.5
        xi = self.concentration.masked_fill(endless, 0)
        return ((self.scale / (1 - xi)).square() / (1 - 2 * xi)).masked_fill(endless, math.nan)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.icdf(self._blank(sample_shape).uniform_())

    def _hazard(self, value: Tensor) -> Tensor:
        (flat, xi), z = self._shape_off_zero(), self._standardized(value)
        return torch.where(flat, z, (xi * z).log1p() / xi)

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        flat, xi = self._shape_off_zero()
        return -self._hazard(value) * (1 + xi.masked_fill(flat, 0)) - self.scale.log()

    @_on_support
    def log_survival_function(self, value: Tensor) -> Tensor:
        return -self._hazard(value)

    def log_cdf(self, value: Tensor) -> Tensor:
        return (-self.log_survival_function(value).exp()).log1p()

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        (flat, xi), hazard = self._shape_off_zero(), -(-value).log1p()
        return torch.where(flat, hazard, (xi * hazard).expm1() / xi) * self.scale + self.loc

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1


class Uniform(Distribution):
    """Equal density on [low, high)."""

    has_rsample = True
    low: Tensor
    high: Tensor

    def __init__(self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_scalar(validate_args, low=low, high=high)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def _width(self) -> Tensor:
        return self.high - self.low

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    def stddev(self) -> Tensor:
        return self._width / math.sqrt(12)

    @property
    def variance(self) -> Tensor:
        return self._width.square() / 12

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.icdf(self.low.new_empty(self._extended_shape(sample_shape)).uniform_())

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        inside = (value >= self.low) & (value < self.high)
        return inside.to(self.low.dtype).log() - self._width.log()

    @_on_support
    def cdf(self, value: Tensor) -> Tensor:
        return ((value - self.low) / self._width).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + self._width * value

    def entropy(self) -> Tensor:
        return self._width.log()
