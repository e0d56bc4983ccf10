"""Distributions over counts."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn import functional as F

from . import constraints
from ._gamma import Gamma
from ._odds import _Odds
from .distribution import _on_support, _Shape
from .exp_family import ExponentialFamily
from .utils import _softplus, broadcast_all


def _surprise(logits: Tensor, outcome: Tensor) -> Tensor:
    logits, outcome = broadcast_all(logits, outcome)
    return F.binary_cross_entropy_with_logits(logits, outcome, reduction="none")


def _counts_like(total_count: Tensor | float, odds: Tensor | float) -> Tensor:
    """A number of trials in the dtype of the odds."""
    return torch.as_tensor(total_count, dtype=odds.dtype if isinstance(odds, Tensor) else torch.get_default_dtype())


class Bernoulli(_Odds, ExponentialFamily):
    """1 with probability `probs`, else 0."""

    support, has_enumerate_support, _mean_carrier_measure = constraints.boolean, True, 0

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._init_scalar(validate_args, **self._given(probs, logits))

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return (1 - self.probs) * self.probs

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return torch.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        return -_surprise(self.logits, value)

    def entropy(self) -> Tensor:
        return _surprise(self.logits, self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._over_batch(torch.arange(2, dtype=self._param.dtype), expand)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.probs.logit(),)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        return _softplus(natural_params[0])


class _Trials(_Odds):
    total_count: Tensor

    def _init_trials(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None,
        logits: Tensor | float | None,
        validate_args: bool | None,
    ) -> None:
        ((name, odds),) = self._given(probs, logits).items()
        self._init_scalar(validate_args, **{name: odds}, total_count=_counts_like(total_count, odds))


class Binomial(_Trials):
    """The successes in `total_count` trials."""

    arg_constraints = {"total_count": constraints.nonnegative_integer, **_Odds.arg_constraints}
    has_enumerate_support = True

    def __init__(
        self,
        total_count: Tensor | int = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._init_trials(total_count, probs, logits, validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.probs * self.total_count

    @property
    def mode(self) -> Tensor:
        return (self.probs * (self.total_count + 1)).floor().clamp(max=self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return torch.binomial(self.total_count.detach().expand(shape), self.probs.detach().expand(shape))

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        n = self.total_count
        ways = (n + 1).lgamma() - (value + 1).lgamma() - (n - value + 1).lgamma()
        return ways + value * self.logits - n * _softplus(self.logits)

    def entropy(self) -> Tensor:
        each = self.log_prob(self.enumerate_support(expand=False))
        return -(each * each.exp()).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        trials = int(self.total_count.max())
        if (self.total_count != trials).any():
            raise NotImplementedError("Binomial: enumeration and entropy need one total_count for the whole batch")
        return self._over_batch(torch.arange(trials + 1, dtype=self._param.dtype), expand)


class NegativeBinomial(_Trials):
    """The successes before `total_count` failures."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer

    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._init_trials(total_count, probs, logits, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.logits.exp() * self.total_count

    @property
    def mode(self) -> Tensor:
        return (self.logits.exp() * (self.total_count - 1)).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        with torch.no_grad():
            return torch.poisson(
                Gamma(self.total_count, (-self.logits).exp(), validate_args=False).sample(sample_shape)
            )

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        r = self.total_count
        ways = ((r + value).lgamma() - (value + 1).lgamma() - r.lgamma()).masked_fill(r + value == 0, 0)
        return ways + value * F.logsigmoid(self.logits) + r * F.logsigmoid(-self.logits)


class Geometric(_Odds):
    """The failures before the first success."""

    support = constraints.nonnegative_integer

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._init_scalar(validate_args, **self._given(probs, logits))
        if self._validate_args and not self._is_logits:
            self._require(constraints.positive, self.probs, "probs")

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return torch.zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        p = self.probs.detach()
        u = p.new_empty(self._extended_shape(sample_shape)).uniform_(torch.finfo(p.dtype).tiny, 1)
        return (u.log() / (-p).log1p()).floor()

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        # A sure success after no failures would give 0 · ∞.
        p = torch.where((self.probs == 1) & (value == 0), 0.0, self.probs)
        return self.probs.log() + value * (-p).log1p()

    def entropy(self) -> Tensor:
        return _surprise(self.logits, self.probs) / self.probs


class Poisson(ExponentialFamily):
    """The number of events, where `rate` are expected."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    rate: Tensor

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_scalar(validate_args, rate=rate)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return torch.poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        count = broadcast_all(self.rate, value)[1]
        return count.xlogy(self.rate) - self.rate - (count + 1).lgamma()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.rate.log(),)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        return natural_params[0].exp()
