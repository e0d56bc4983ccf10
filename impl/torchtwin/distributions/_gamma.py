"""The gamma distribution, its special cases, and ratios of gamma draws."""

from __future__ import annotations

import math
from typing import Any

import torchtwin as torch
from torchtwin import Tensor

from . import constraints
from .distribution import Distribution, _on_support, _Shape
from .exp_family import ExponentialFamily
from .utils import broadcast_all


def _off_zero(draws: Tensor) -> Tensor:
    """Lifts draws that underflowed into the support, and leaves their gradient as it is."""
    draws.detach().clamp_(min=torch.finfo(draws.dtype).tiny)
    return draws


def _log_beta(concentration: Tensor) -> Tensor:
    """The logarithm of the multivariate beta function, along the last dimension."""
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()


class Exponential(ExponentialFamily):
    """The wait for an event that comes at `rate`."""

    arg_constraints = {"rate": constraints.positive}
    support, has_rsample, _mean_carrier_measure = constraints.nonnegative, True, 0
    rate: Tensor

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_scalar(validate_args, rate=rate)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def mode(self) -> Tensor:
        return torch.zeros_like(self.rate)

    @property
    def stddev(self) -> Tensor:
        return 1 / self.rate

    @property
    def variance(self) -> Tensor:
        return self.rate**-2

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.rate.new_empty(self._extended_shape(sample_shape)).exponential_() / self.rate

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - value * self.rate

    @_on_support
    def cdf(self, value: Tensor) -> Tensor:
        return 1 - (value * -self.rate).exp()  # the derivative of expm1 would cancel in the tail

    def icdf(self, value: Tensor) -> Tensor:
        return (-value).log1p() / -self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (-self.rate,)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        return -(-natural_params[0]).log()


class Gamma(ExponentialFamily):
    """Density proportional to x ** (concentration − 1) · exp(−rate · x)."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support, has_rsample, _mean_carrier_measure = constraints.nonnegative, True, 0
    concentration: Tensor
    rate: Tensor

    def __init__(self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_scalar(validate_args, concentration=concentration, rate=rate)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate.square()

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return _off_zero(
            torch._standard_gamma(self.concentration.expand(self._extended_shape(sample_shape))) / self.rate
        )

    def log_prob(self, value: Tensor | float) -> Tensor:
        x, shape = torch.as_tensor(value, dtype=self.rate.dtype), self.concentration
        if self._validate_args:
            self._validate_sample(x)
        return shape.xlogy(self.rate) + (shape - 1).xlogy(x) - x * self.rate - shape.lgamma()

    @_on_support
    def cdf(self, value: Tensor) -> Tensor:
        return torch.igamma(self.concentration, value * self.rate)

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape - self.rate.log() + shape.lgamma() - (shape - 1) * shape.digamma()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.concentration - 1, -self.rate

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        shape, rate = natural_params[0] + 1, -natural_params[1]
        return shape.lgamma() - shape * rate.log()


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal draws."""

    arg_constraints = {"df": constraints.positive}

    def __init__(self, df: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(df / 2, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        return 2 * self.concentration

    def _parameter_sets(self) -> dict[str, Any]:
        return Gamma.arg_constraints


class FisherSnedecor(Distribution):
    """The F distribution: a ratio of two mean squares, with `df1` and `df2` degrees of freedom."""

    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support, has_rsample = constraints.positive, True
    df1: Tensor
    df2: Tensor

    def __init__(self, df1: Tensor | float, df2: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_scalar(validate_args, df1=df1, df2=df2)

    @property
    def mean(self) -> Tensor:
        n = self.df2.masked_fill(self.df2 <= 2, math.nan)
        return n / (n - 2)

    @property
    def mode(self) -> Tensor:
        return ((1 - 2 / self.df1) * self.df2 / (self.df2 + 2)).masked_fill(self.df1 <= 2, math.nan)

    @property
    def variance(self) -> Tensor:
        m, n = self.df1, self.df2.masked_fill(self.df2 <= 4, math.nan)
        return 2 * (n / (n - 2)).square() * (m + n - 2) / (m * (n - 4))

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        above, below = (Gamma(df / 2, df, validate_args=False).rsample(sample_shape) for df in (self.df1, self.df2))
        return _off_zero(above / below)

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        a, b, ratio = self.df1 / 2, self.df2 / 2, self.df1 / self.df2
        kernel = a * ratio.log() + (a - 1) * value.log() - (a + b) * (ratio * value).log1p()
        return kernel - _log_beta(torch.stack([a, b], -1))


class _DirichletDraw(torch.autograd.Function):
    """A draw with the pathwise derivative of Jankowiak and Obermeyer (2018)."""

    @staticmethod
    def forward(ctx: Any, concentration: Tensor) -> Tensor:
        shares = torch._sample_dirichlet(concentration)
        ctx.save_for_backward(concentration, shares)
        return shares

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        concentration, shares = ctx.saved_tensors
        totals = concentration.sum(-1, keepdim=True).expand(concentration.shape)
        along_simplex = grad - (grad * shares).sum(-1, keepdim=True)
        return along_simplex * torch._dirichlet_grad(shares, concentration, totals)


class Dirichlet(ExponentialFamily):
    """Shares that sum to one, with density proportional to ∏ xᵢ ** (concentrationᵢ − 1)."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support, has_rsample = constraints.simplex, True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if concentration.dim() == 0:
            raise ValueError("Dirichlet: concentration needs a dimension for the shares, but is a scalar")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def _total(self) -> Tensor:
        return self.concentration.sum(-1, keepdim=True)

    @property
    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self._total.digamma()

    @property
    def mean(self) -> Tensor:
        return self.concentration / self._total

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        # With every concentration below 1, each corner is a mode, and the first stands for them.
        corner = torch.arange(self.event_shape[0]) == 0
        cornered = (self.concentration < 1).all(-1, keepdim=True)
        return torch.where(cornered, corner.to(excess.dtype), excess / excess.sum(-1, keepdim=True))

    @property
    def variance(self) -> Tensor:
        total = self._total
        return self.concentration * (total - self.concentration) / (total.square() * (total + 1))

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return _DirichletDraw.apply(self.concentration.expand(self._extended_shape(sample_shape)))

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        return (self.concentration - 1).xlogy(value).sum(-1) - _log_beta(self.concentration)

    def entropy(self) -> Tensor:
        return _log_beta(self.concentration) - ((self.concentration - 1) * self._mean_log).sum(-1)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.concentration,)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        return _log_beta(natural_params[0])


class Beta(ExponentialFamily):
    """The first of two Dirichlet shares."""

    arg_constraints = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support, has_rsample = constraints.unit_interval, True

    def __init__(
        self, concentration1: Tensor | float, concentration0: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self._dirichlet = Dirichlet(torch.stack(broadcast_all(concentration1, concentration0), -1), validate_args=False)
        super().__init__(self._dirichlet.batch_shape, (), validate_args)

    @property
    def concentration1(self) -> Tensor:
        return self._dirichlet.concentration[..., 0]

    @property
    def concentration0(self) -> Tensor:
        return self._dirichlet.concentration[..., 1]

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def mode(self) -> Tensor:
        return self._dirichlet.mode[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._dirichlet.rsample(sample_shape)[..., 0]

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        return self._dirichlet.log_prob(torch.stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.concentration1, self.concentration0

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        return _log_beta(torch.stack(natural_params, -1))
