"""Distributions made from other distributions."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor

from . import constraints
from . import transforms as maps
from ._combinators import _raised, _rank_change
from .distribution import Distribution, _on_support, _Shape
from .utils import _sum_rightmost


class Independent(Distribution):
    """`base_distribution`, with its last batch dimensions counted into the event."""

    arg_constraints = {}

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        batch = base_distribution.batch_shape
        if not 0 <= reinterpreted_batch_ndims <= len(batch):
            raise ValueError(
                f"Independent: cannot take {reinterpreted_batch_ndims} dimensions from batch shape {tuple(batch)}"
            )
        self.base_dist: Any = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.has_rsample = base_distribution.has_rsample
        self.has_enumerate_support = base_distribution.has_enumerate_support and not reinterpreted_batch_ndims
        kept = len(batch) - reinterpreted_batch_ndims
        super().__init__(batch[:kept], (*batch[kept:], *base_distribution.event_shape), validate_args)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        inner = self.base_dist.support
        return _raised(inner, inner.event_dim + self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise NotImplementedError("Independent: cannot enumerate a product of supports")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"


class TransformedDistribution(Distribution):
    """The law of a draw from `base_distribution` after `transforms`, in order."""

    arg_constraints = {}

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: maps.Transform | list[maps.Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, maps.Transform) else transforms
        if not isinstance(self.transforms, list) or not all(isinstance(t, maps.Transform) for t in self.transforms):
            raise ValueError(f"TransformedDistribution: needs a transform or a list of them, but got {transforms!r}")
        chain, base = maps.ComposeTransform(self.transforms), base_distribution
        shape = chain.forward_shape(base._extended_shape())
        # The transforms' parameters may widen the batch, and each member needs noise of its own.
        source = chain.inverse_shape(shape)
        rank = max(len(base.event_shape), chain.domain.event_dim)
        if len(base._extended_shape()) < rank:
            raise ValueError(
                f"TransformedDistribution: the transforms need {rank} dimensions, "
                f"but a draw has shape {tuple(base._extended_shape())}"
            )
        if source != base._extended_shape():
            base = base.expand(source[: len(source) - len(base.event_shape)])
        self.base_dist: Any = Independent(base, extra) if (extra := rank - len(base.event_shape)) else base
        self.has_rsample = type(self).has_rsample or base.has_rsample
        kept = len(shape) - rank - _rank_change(chain)
        super().__init__(shape[:kept], shape[kept:], validate_args)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> constraints.Constraint:
        if self.transforms:
            return _raised(self.transforms[-1].codomain, len(self.event_shape))
        return self.base_dist.support

    def _forward(self, x: Tensor) -> Tensor:
        return maps.ComposeTransform(self.transforms)(x)

    def _oriented(self, probability: Tensor) -> Tensor:
        """A probability, or its complement where the transforms reverse order."""
        sign = maps.ComposeTransform(self.transforms).sign
        return probability if isinstance(sign, int) and sign == 1 else 0.5 + sign * (probability - 0.5)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        with torch.no_grad():
            return self._forward(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._forward(self.base_dist.rsample(sample_shape))

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        stretch: Tensor | float = 0.0
        rank = len(self.event_shape)
        for step in self.transforms[::-1]:
            source, rank = step.inv(value), rank - _rank_change(step)
            stretch = stretch + _sum_rightmost(step.log_abs_det_jacobian(source, value), rank - step.domain.event_dim)
            value = source
        return _sum_rightmost(self.base_dist.log_prob(value), rank - len(self.base_dist.event_shape)) - stretch

    def cdf(self, value: Tensor) -> Tensor:
        source = maps.ComposeTransform(self.transforms).inv(value)
        if self._validate_args:
            self.base_dist._validate_sample(source)
        return self._oriented(self.base_dist.cdf(source))

    def icdf(self, value: Tensor) -> Tensor:
        return self._forward(self.base_dist.icdf(self._oriented(value)))


class MixtureSameFamily(Distribution):
    """A draw from the component that a `Categorical` picks. The last batch dimension lists the components."""

    arg_constraints = {}

    def __init__(
        self,
        mixture_distribution: Distribution,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        from ._categorical import Categorical

        weights, parts = mixture_distribution, component_distribution
        if not isinstance(weights, Categorical) or not isinstance(parts, Distribution):
            raise ValueError(
                f"MixtureSameFamily: needs a Categorical and a distribution, but got {weights} and {parts}"
            )
        batch = parts.batch_shape[:-1]
        clash = any(a != b and 1 not in (a, b) for a, b in zip(weights.batch_shape[::-1], batch[::-1]))
        if clash or weights.param_shape[-1:] != parts.batch_shape[-1:]:
            raise ValueError(
                f"MixtureSameFamily: weights of shape {tuple(weights.param_shape)} "
                f"do not fit components of batch shape {tuple(parts.batch_shape)}"
            )
        self.mixture_distribution, self.component_distribution = weights, parts
        self._axis = -1 - len(parts.event_shape)
        super().__init__(batch, parts.event_shape, validate_args)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return constraints.MixtureSameFamilyConstraint(self.component_distribution.support)

    def _average(self, values: Tensor) -> Tensor:
        weights = self.mixture_distribution.probs
        return (weights.reshape((*weights.shape, *(1 for _ in self.event_shape))) * values).sum(self._axis)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        return self._average(parts.variance + (parts.mean - self.mean.unsqueeze(self._axis)).square())

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        picks = self.mixture_distribution.sample(sample_shape)
        draws = self.component_distribution.sample(sample_shape)
        missing = (1,) * (len(self.batch_shape) - len(self.mixture_distribution.batch_shape))
        picks = picks.reshape((*sample_shape, *missing, *self.mixture_distribution.batch_shape, *(1,) * -self._axis))
        index = picks.expand((*sample_shape, *self.batch_shape, 1, *self.event_shape))
        return draws.gather(self._axis, index).squeeze(self._axis)

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(value.unsqueeze(self._axis))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return (self.component_distribution.cdf(value.unsqueeze(self._axis)) * self.mixture_distribution.probs).sum(-1)

    def __repr__(self) -> str:
        return f"MixtureSameFamily(\n  {self.mixture_distribution},\n  {self.component_distribution})"
