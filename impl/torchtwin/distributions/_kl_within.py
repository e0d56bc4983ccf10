"""Divergences between two members of one family."""

from __future__ import annotations

import math

from torchtwin import Tensor
from torchtwin.nn import functional as F

from ._categorical import Categorical, OneHotCategorical
from ._compound import Independent, TransformedDistribution
from ._counts import Bernoulli, Binomial, Geometric, Poisson
from ._derived import HalfNormal, Pareto
from ._gamma import Beta, Dirichlet, Exponential, Gamma, _log_beta
from ._gaussian import _Gaussian
from ._location_scale import Cauchy, Laplace, Normal
from .exp_family import ExponentialFamily
from .kl import kl_divergence, register_kl
from .utils import _sum_rightmost


def _outcome(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """One outcome's term, p log(p / q): zero where p is, and otherwise infinite where q is zero."""
    return (p * log_ratio).masked_fill(q == 0, math.inf).masked_fill(p == 0, 0)


@register_kl(Bernoulli, Bernoulli)
def _bernoulli(p: Bernoulli, q: Bernoulli) -> Tensor:
    heads = _outcome(p.probs, q.probs, F.softplus(-q.logits) - F.softplus(-p.logits))
    return heads + _outcome(1 - p.probs, 1 - q.probs, F.softplus(q.logits) - F.softplus(p.logits))


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    return _outcome(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    if (p.total_count < q.total_count).any():
        raise NotImplementedError("kl_divergence: there is no closed form where q has more trials than p")
    per_trial = p.probs * (p.logits - q.logits) + (-p.probs).log1p() - (-q.probs).log1p()
    return (p.total_count * per_trial).masked_fill(p.total_count > q.total_count, math.inf)


@register_kl(Geometric, Geometric)
def _geometric(p: Geometric, q: Geometric) -> Tensor:
    return -(p.entropy() + q.logits + (-q.probs).log1p() / p.probs)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return p.rate * (p.rate.log() - q.rate.log()) + (q.rate - p.rate)


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio = (p.scale / q.scale).square()
    return (ratio + q._standardized(p.loc).square() - 1 - ratio.log()) / 2


@register_kl(HalfNormal, HalfNormal)
def _half_normal(p: HalfNormal, q: HalfNormal) -> Tensor:
    return _normal(p.base_dist, q.base_dist)


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    # Chyzak and Nielsen (2019).
    return (((p.scale + q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)).log()


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    gap, ratio = (p.loc - q.loc).abs(), p.scale / q.scale
    return ratio * (-gap / p.scale).exp() + gap / q.scale - ratio.log() - 1


@register_kl(Exponential, Exponential)
def _exponential(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - ratio.log() - 1


@register_kl(Gamma, Gamma)
def _gamma(p: Gamma, q: Gamma) -> Tensor:
    a, b = p.concentration, q.concentration
    return (a - b) * a.digamma() + (b.lgamma() - a.lgamma()) + b * (p.rate / q.rate).log() + (q.rate - p.rate) * p.mean


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    tilt = ((p.concentration - q.concentration) * p._mean_log).sum(-1)
    return tilt + (_log_beta(q.concentration) - _log_beta(p.concentration))


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


@register_kl(Pareto, Pareto)
def _pareto(p: Pareto, q: Pareto) -> Tensor:
    shift = q.alpha * (p.scale / q.scale).log()
    return (shift + _exponential(p.base_dist, q.base_dist)).masked_fill(p.scale < q.scale, math.inf)


@register_kl(_Gaussian, _Gaussian)
def _gaussian(p: _Gaussian, q: _Gaussian) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"kl_divergence: vectors of length {p.event_shape[0]} and {q.event_shape[0]} do not compare")
    spread = q._trace_of_precision_times(p) + q._mahalanobis(p.loc - q.loc)
    return (q._log_det() - p._log_det() + spread - p.event_shape[0]) / 2


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: both must reinterpret the same number of dimensions")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise NotImplementedError(f"kl_divergence: {p} and {q} must have equal transforms and event shapes")
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(ExponentialFamily, ExponentialFamily)
def _bregman(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise NotImplementedError(f"kl_divergence: there is no rule for {type(p).__name__} and {type(q).__name__}")
    return q._log_normalizer(*q._natural_params) - p._tangent_plane(q._natural_params)
