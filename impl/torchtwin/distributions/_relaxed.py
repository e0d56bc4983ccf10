"""Continuous stand-ins for discrete choices, which gradients can pass through."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Size, Tensor

from . import constraints
from . import transforms as maps
from ._compound import TransformedDistribution
from ._counts import _surprise
from ._odds import _Odds, _Weights
from .distribution import _on_support, _Shape
from .exp_family import ExponentialFamily
from .utils import _softplus, broadcast_all, clamp_probs, lazy_property, probs_to_logits


def _open_uniform(shape: Size, like: Tensor) -> Tensor:
    return clamp_probs(torch.rand(shape, dtype=like.dtype))


class LogitRelaxedBernoulli(_Odds):
    """The logit of a `RelaxedBernoulli` draw: (logits + logistic noise) / temperature."""

    support = constraints.real

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._init_scalar(validate_args, **self._given(probs, logits))

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        noise = probs_to_logits(_open_uniform(self._extended_shape(sample_shape), self._param), is_binary=True)
        return (noise + probs_to_logits(self.probs, is_binary=True)) / self.temperature

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        noise = self.logits - value * self.temperature
        return broadcast_all(noise, self.temperature)[1].log() + noise - 2 * _softplus(noise)


class ExpRelaxedCategorical(_Weights):
    """The logarithm of a `RelaxedOneHotCategorical` draw, which does not underflow."""

    support, has_rsample = constraints.real_vector, True

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._init_weights(probs, logits, validate_args, vector=True)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        waits = -_open_uniform(self._extended_shape(sample_shape), self._param).log()
        return ((self.logits - waits.log()) / self.temperature).log_softmax(-1)

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        classes, temperature = self._num_events, torch.as_tensor(self.temperature)
        kernel = (self.logits - value * temperature).log_softmax(-1).sum(-1)
        return kernel + (classes - 1) * temperature.log() + math.lgamma(classes)


class _Concrete(TransformedDistribution):
    """The Concrete laws of Maddison, Mnih and Teh (2017), which harden as the temperature falls to zero."""

    has_rsample = True

    @property
    def temperature(self) -> Tensor:
        return self.base_dist.temperature

    @property
    def probs(self) -> Tensor:
        return self.base_dist.probs

    @property
    def logits(self) -> Tensor:
        return self.base_dist.logits


class RelaxedBernoulli(_Concrete):
    """A soft coin flip in (0, 1)."""

    arg_constraints, support = _Odds.arg_constraints, constraints.unit_interval

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            LogitRelaxedBernoulli(temperature, probs, logits, validate_args), maps.SigmoidTransform(), validate_args
        )


class RelaxedOneHotCategorical(_Concrete):
    """A soft one-hot vector on the simplex."""

    arg_constraints, support = _Weights.arg_constraints, constraints.simplex

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            ExpRelaxedCategorical(temperature, probs, logits, validate_args), maps.ExpTransform(), validate_args
        )


class ContinuousBernoulli(_Odds, ExponentialFamily):
    """Density proportional to pˣ (1 − p)¹⁻ˣ on [0, 1] (Loaiza-Ganem and Cunningham, 2019).

    The closed forms are 0/0 at p = ½, so series about ½ take over for p within `lims`.
    """

    support, has_rsample, _mean_carrier_measure = constraints.unit_interval, True, 0

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._lims = lims
        self._init_scalar(validate_args, **self._given(probs, logits))
        if not self._is_logits:
            vars(self)["probs"] = clamp_probs(self.probs)

    @lazy_property
    def probs(self) -> Tensor:
        return clamp_probs(self.logits.sigmoid())

    def _away_from_half(self, dtype: torch.dtype | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Where the series apply; and for the closed forms, a safe p and its log-odds."""
        low, high = self._lims
        near = (self.probs > low) & (self.probs <= high)
        p = self.probs.to(dtype or self.probs.dtype).masked_fill(near, low)
        return near, p, p.log() - (-p).log1p()

    def _log_constant(self) -> Tensor:
        near, p, odds = self._away_from_half()
        d2 = (self.probs - 0.5).square()
        return torch.where(
            near, math.log(2) + d2 * (4 / 3 + d2 * (104 / 45)), odds.abs().log() - (2 * p - 1).abs().log()
        )

    @property
    def mean(self) -> Tensor:
        # Both moments are small differences of large terms well beyond `lims`.
        near, p, odds = self._away_from_half(torch.float64)
        d = self.probs - 0.5
        return torch.where(near, 0.5 + d * (1 / 3 + d.square() * (16 / 45)), (p / (2 * p - 1) - 1 / odds).to(d.dtype))

    @property
    def variance(self) -> Tensor:
        near, p, odds = self._away_from_half(torch.float64)
        d2, closed = (self.probs - 0.5).square(), p * (p - 1) / (2 * p - 1).square() + 1 / odds.square()
        return torch.where(near, 1 / 12 - d2 * (1 / 15 - d2 * (128 / 945)), closed.to(d2.dtype))

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.icdf(torch.rand(self._extended_shape(sample_shape), dtype=self._param.dtype))

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_constant() - _surprise(self.logits, value)

    @_on_support
    def cdf(self, value: Tensor) -> Tensor:
        near, p, _ = self._away_from_half()
        inside = torch.where(near, value, (p**value * (1 - p) ** (1 - value) + p - 1) / (2 * p - 1))
        return inside.masked_fill(value <= 0, 0).masked_fill(value >= 1, 1)

    def icdf(self, value: Tensor) -> Tensor:
        near, p, odds = self._away_from_half()
        return torch.where(near, value, ((value * (2 * p - 1) - p).log1p() - (-p).log1p()) / odds)

    def _cross_entropy(self, mean: Tensor) -> Tensor:
        """−E[log_prob(x)] for any x in [0, 1] of that mean, the log-density being linear."""
        return -(mean * self.logits + (-self.probs).log1p() + self._log_constant())

    def entropy(self) -> Tensor:
        return self._cross_entropy(self.mean)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        (theta,), (low, high) = natural_params, self._lims
        near = (theta > low - 0.5) & (theta <= high - 0.5)
        safe = theta.masked_fill(near, 1)
        return torch.where(near, theta / 2 + theta**2 / 24 - theta**4 / 2880, (safe.expm1() / safe).log())
