"""Divergences as cross-entropy less entropy: each family of q asks p for the few expectations that it needs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import Tensor

from ._counts import Bernoulli, Binomial, Poisson
from ._derived import Gumbel, Pareto
from ._gamma import Beta, Exponential, Gamma, _log_beta
from ._location_scale import Laplace, Normal, Uniform
from ._relaxed import ContinuousBernoulli
from .distribution import Distribution
from .kl import register_kl
from .utils import euler_constant

_CrossEntropy = Callable[[Any, Any], Tensor]


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    return (high.xlogy(high) - low.xlogy(low)) / (high - low) - 1


def _mean_log(p: Any) -> Tensor:
    """E[log x]."""
    if isinstance(p, Uniform):
        return _mean_log_between(p.low, p.high)
    if isinstance(p, Beta):
        return p._dirichlet._mean_log[..., 0]
    if isinstance(p, Pareto):
        return p.scale.log() + 1 / p.alpha
    return -p.rate.log() - euler_constant


def _mean_gumbel_tail(p: Any, q: Gumbel) -> Tensor:
    """E[exp((q.loc − x) / q.scale)]."""
    if isinstance(p, Uniform):
        return (((q.loc - p.low) / q.scale).exp() - ((q.loc - p.high) / q.scale).exp()) * q.scale / p._width
    if isinstance(p, Normal):
        return ((q.loc - p.loc) / q.scale + (p.scale / q.scale).square() / 2).exp()
    if isinstance(p, Gumbel):
        return ((q.loc - p.loc) / q.scale + (1 + p.scale / q.scale).lgamma()).exp()
    shape = p.concentration if isinstance(p, Gamma) else 1
    return (q.loc / q.scale - shape * (1 / (p.rate * q.scale)).log1p()).exp()


def _ends(d: Any) -> tuple[Tensor | float, Tensor | float]:
    return getattr(d.support, "lower_bound", -math.inf), getattr(d.support, "upper_bound", math.inf)


def _against(type_q: type, *types_p: type) -> Callable[[_CrossEntropy], _CrossEntropy]:
    """Registers −Eₚ[log q] for these families. The divergence is infinite where p has mass outside q's support."""

    def enter(cross_entropy: _CrossEntropy) -> _CrossEntropy:
        def rule(p: Distribution, q: Distribution) -> Tensor:
            (p_low, p_high), (q_low, q_high) = _ends(p), _ends(q)
            outside = torch.as_tensor(p_low < q_low) | torch.as_tensor(p_high > q_high)
            if isinstance(p, Pareto):
                # A tail without the moments that q asks for makes it infinite too, and would spoil the gradient.
                heavy = p.alpha <= (2 if type_q is Normal else 1)
                p, outside = Pareto(p.scale, p.alpha.masked_fill(heavy, 3), validate_args=False), outside | heavy
            return torch.where(outside, math.inf, cross_entropy(p, q) - p.entropy())

        for type_p in types_p:
            register_kl(type_p, type_q)(rule)
        return cross_entropy

    return enter


@_against(Normal, Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform)
def _normal(p: Distribution, q: Normal) -> Tensor:
    mean_square = (p.variance + (p.mean - q.loc).square()) / q.variance
    return (mean_square + math.log(2 * math.pi)) / 2 + q.scale.log()


@_against(Exponential, Beta, ContinuousBernoulli, Gamma, Pareto, Uniform)
def _exponential(p: Distribution, q: Exponential) -> Tensor:
    return q.rate * p.mean - q.rate.log()


@_against(Gamma, Beta, Exponential, Pareto, Uniform)
def _gamma(p: Distribution, q: Gamma) -> Tensor:
    shape = q.concentration
    return shape.lgamma() - shape * q.rate.log() - (shape - 1) * _mean_log(p) + q.rate * p.mean


@_against(Gumbel, Exponential, Gamma, Gumbel, Normal, Uniform)
def _gumbel(p: Distribution, q: Gumbel) -> Tensor:
    return q.scale.log() + (p.mean - q.loc) / q.scale + _mean_gumbel_tail(p, q)


@_against(Uniform, Beta, ContinuousBernoulli, Uniform)
def _uniform(p: Distribution, q: Uniform) -> Tensor:
    return q.entropy()


@_against(ContinuousBernoulli, Beta, ContinuousBernoulli, Uniform)
def _continuous_bernoulli(p: Distribution, q: ContinuousBernoulli) -> Tensor:
    return q._cross_entropy(p.mean)


@_against(Beta, Uniform)
def _beta(p: Uniform, q: Beta) -> Tensor:
    heads, tails = _mean_log(p), _mean_log_between(1 - p.high, 1 - p.low)
    return _log_beta(q._dirichlet.concentration) - (q.concentration1 - 1) * heads - (q.concentration0 - 1) * tails


@_against(Pareto, Uniform)
def _pareto(p: Uniform, q: Pareto) -> Tensor:
    return (q.alpha + 1) * _mean_log(p) - q.alpha.log() - q.alpha * q.scale.log()


@_against(Laplace, Normal)
def _laplace(p: Normal, q: Laplace) -> Tensor:
    z = (p.loc - q.loc) / (p.scale * math.sqrt(2))
    mean_distance = p.scale * math.sqrt(2 / math.pi) * (-z.square()).exp() + (p.loc - q.loc) * z.erf()
    return (2 * q.scale).log() + mean_distance / q.scale


@register_kl(Bernoulli, Poisson)
def _bernoulli_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - p.probs * q.rate.log() - p.entropy()


def _infinite(p: Distribution, q: Distribution) -> Tensor:
    return p.mean.new_full(torch.broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)


_BOUNDED = (Beta, ContinuousBernoulli, Uniform)
# Whatever the parameters, each family on the left has mass where those on the right have none.
_NEVER_COVERED: list[tuple[tuple[type, ...], tuple[type, ...]]] = [
    ((Gumbel, Laplace, Normal), (*_BOUNDED, Exponential, Gamma, Pareto)),
    ((Exponential, Gamma), (*_BOUNDED, Pareto)),
    ((Pareto,), _BOUNDED),
    ((Beta, ContinuousBernoulli), (Pareto,)),
    ((Poisson,), (Bernoulli, Binomial)),
]
for _wide, _narrow in _NEVER_COVERED:
    for _pair in itertools.product(_wide, _narrow):
        register_kl(*_pair)(_infinite)
