"""Choices among classes: as an index, a one-hot vector or a tally."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn import functional as F

from . import constraints
from ._counts import Binomial
from ._odds import _Weights
from .distribution import _on_support, _Shape


class _Choice(_Weights):
    has_enumerate_support = True

    def entropy(self) -> Tensor:
        return self._class_entropy()


class Categorical(_Choice):
    """The index of one class, chosen with weights along the last dimension."""

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._init_weights(probs, logits, validate_args, vector=False)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return self._param.new_full(self.batch_shape, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return self.mean

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._draw_classes(sample_shape)

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        return self._class_log_prob(value)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._over_batch(torch.arange(self._num_events), expand)


class OneHotCategorical(_Choice):
    """One class, as a vector with a single 1."""

    support = constraints.one_hot

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._init_weights(probs, logits, validate_args, vector=True)

    def _encoded(self, classes: Tensor) -> Tensor:
        return F.one_hot(classes, self._num_events).to(self._param.dtype)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._encoded(self.probs.argmax(-1))

    @property
    def variance(self) -> Tensor:
        return (1 - self.probs) * self.probs

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._encoded(self._draw_classes(sample_shape))

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        return self._class_log_prob(value.argmax(-1))

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._over_batch(torch.eye(self._num_events, dtype=self._param.dtype), expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """One-hot draws that pass their gradient straight to `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.probs - self.probs.detach() + self.sample(sample_shape)


class Multinomial(_Weights):
    """How often each class comes up in `total_count` choices."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(f"Multinomial: total_count must be one int, but is {total_count!r}")
        self.total_count = total_count
        self._init_weights(probs, logits, validate_args, vector=True)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        choices = self._draw_classes((self.total_count, *sample_shape)).movedim(0, -1)
        tally = choices.new_zeros(self._extended_shape(sample_shape))
        return tally.scatter_add_(-1, choices, torch.ones_like(choices)).to(self._param.dtype)

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        logits = torch.where((value == 0) & (self.logits == -math.inf), 0.0, self.logits)
        ways = (value.sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        return ways + (value * logits).sum(-1)

    def entropy(self) -> Tensor:
        marginals = Binomial(self.total_count, self.probs, validate_args=False)
        counts = marginals.enumerate_support(expand=False)[1:]
        mean_log_factorials = (marginals.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return self.total_count * self._class_entropy() - math.lgamma(self.total_count + 1) + mean_log_factorials
