"""Every public distribution and transform, with drawn parameters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...builder import torch
from .uses import Draw, Use

D = torch.distributions


def real(d: Draw, *event: int) -> Any:
    return d.uniform(-2, 2, *event)


def positive(d: Draw, *event: int) -> Any:
    return d.uniform(0.4, 5, *event)


def unit(d: Draw, *event: int) -> Any:
    return d.uniform(0.05, 0.95, *event)


def _count(most: int) -> Use:
    return lambda d: d.tensor(d.rng.integers(most + 1, size=d.batch), trains=False)


def _tally(total: int) -> Use:
    return lambda d: d.tensor(d.rng.multinomial(total, [0.25] * 4, d.batch), trains=False)


def _simplex(d: Draw) -> Any:
    return real(d, 4).softmax(-1)


def _triangle(d: Draw) -> Any:
    return d.tensor((np.tril(d.rng.uniform(-1, 1, (*d.batch, 3, 3))) + 2 * np.eye(3)).round(3)).tril()


def _definite(d: Draw) -> Any:
    factor = _triangle(d)
    return factor @ factor.mT


def _correlation(d: Draw) -> Any:
    return torch.nn.functional.normalize(_triangle(d), dim=-1)


def _odds(d: Draw, *event: int) -> dict[str, Any]:
    return {"probs": unit(d, *event)} if d.pick(True, False) else {"logits": real(d, *event)}


def _spread(d: Draw) -> dict[str, Any]:
    name = d.pick("covariance_matrix", "precision_matrix", "scale_tril")
    return {name: _triangle(d) if name == "scale_tril" else _definite(d)}


def _temperature(d: Draw) -> Any:
    return d.tensor(d.pick(0.5, 0.8, 2.0))


@dataclass(frozen=True)
class Law:
    make: Use
    value: Use  # a point of the support


def _plain(name: str, value: Use, *parameters: Use) -> tuple[str, Law]:
    return name, Law(lambda d: getattr(D, name)(*[parameter(d) for parameter in parameters]), value)


def _by_odds(name: str, value: Use, *parameters: Use, event: tuple[int, ...] = ()) -> tuple[str, Law]:
    kind = getattr(D, name)
    return name, Law(lambda d: kind(*[parameter(d) for parameter in parameters], **_odds(d, *event)), value)


LAWS = dict(
    [
        *(_plain(name, real, real, positive) for name in ("Normal", "Cauchy", "Laplace", "Gumbel", "VonMises")),
        *(_plain(name, positive, positive, positive) for name in ("Gamma", "FisherSnedecor", "InverseGamma")),
        *(_plain(name, positive, positive) for name in ("Chi2", "Exponential", "HalfNormal", "HalfCauchy")),
        *(_plain(name, unit, positive, positive) for name in ("Beta", "Kumaraswamy")),
        _plain("Weibull", unit, positive, positive),
        _plain("LogNormal", positive, real, unit),
        _plain("Pareto", lambda d: d.uniform(1, 4), unit, positive),
        _plain(
            "GeneralizedPareto",
            unit,
            lambda d: d.uniform(-1, 0),
            lambda d: d.uniform(2, 4),
            lambda d: d.uniform(-0.6, 0.9),
        ),
        _plain("StudentT", real, positive, real, positive),
        _plain(
            "Uniform",
            lambda d: d.uniform(0.4, 0.6),
            lambda d: d.uniform(*d.pick((-1, 0), (0.1, 0.3))),
            lambda d: d.uniform(*d.pick((0.7, 0.9), (1.1, 2))),
        ),
        _plain("Poisson", _count(9), lambda d: d.uniform(0.4, d.pick(5, 40))),
        _plain("Dirichlet", _simplex, lambda d: positive(d, 4)),
        _plain("LogisticNormal", _simplex, lambda d: real(d, 3), lambda d: unit(d, 3)),
        _plain("LKJCholesky", _correlation, lambda d: 3, positive),
        _plain(
            "LowRankMultivariateNormal",
            lambda d: real(d, 3),
            lambda d: real(d, 3),
            lambda d: real(d, 3, 2),
            lambda d: positive(d, 3),
        ),
        _plain("Independent", lambda d: real(d, 3), lambda d: D.Normal(real(d, 3), positive(d, 3)), lambda d: 1),
        _plain(
            "MixtureSameFamily",
            real,
            lambda d: D.Categorical(unit(d, 3)),
            lambda d: D.Normal(real(d, 3), positive(d, 3)),
        ),
        _plain(
            "TransformedDistribution",
            unit,
            lambda d: D.Normal(real(d), 1.0),
            lambda d: [D.AffineTransform(real(d), -unit(d)), D.SigmoidTransform()],
        ),
        _by_odds("Bernoulli", _count(1)),
        _by_odds("Geometric", _count(5)),
        _by_odds("ContinuousBernoulli", unit),
        _by_odds("Binomial", _count(7), lambda d: d.pick(7, 60)),
        _by_odds("NegativeBinomial", _count(7), positive),
        _by_odds("Categorical", _count(3), event=(4,)),
        _by_odds("OneHotCategorical", _tally(1), event=(4,)),
        _by_odds("OneHotCategoricalStraightThrough", _tally(1), event=(4,)),
        _by_odds("Multinomial", _tally(6), lambda d: 6, event=(4,)),
        _by_odds("RelaxedBernoulli", unit, _temperature),
        _by_odds("relaxed_bernoulli.LogitRelaxedBernoulli", real, _temperature),
        _by_odds("RelaxedOneHotCategorical", _simplex, _temperature, event=(4,)),
        _by_odds("relaxed_categorical.ExpRelaxedCategorical", lambda d: _simplex(d).log(), _temperature, event=(4,)),
        ("MultivariateNormal", Law(lambda d: D.MultivariateNormal(real(d, 3), **_spread(d)), lambda d: real(d, 3))),
        ("Wishart", Law(lambda d: D.Wishart(d.uniform(5, 9), **_spread(d)), _definite)),
    ]
)

_SUPPORTED = "Beta ContinuousBernoulli Exponential Gamma Normal Pareto Uniform"
#: The second distributions of `kl_divergence`, by the first, besides itself.
DIVERGES_FROM = {
    **dict.fromkeys(["Beta", "Exponential", "Gamma", "Gumbel", "Laplace", "Normal", "Pareto"], f"{_SUPPORTED} Gumbel"),
    "Normal": f"{_SUPPORTED} Gumbel Laplace",
    "Uniform": f"{_SUPPORTED} Gumbel",
    "ContinuousBernoulli": "Exponential Normal Pareto Uniform",
    "Bernoulli": "Poisson",
    "Poisson": "Bernoulli Binomial",
    "MultivariateNormal": "LowRankMultivariateNormal",
    "LowRankMultivariateNormal": "MultivariateNormal",
    **dict.fromkeys(["Binomial", "Categorical", "Cauchy", "Chi2", "Dirichlet", "Geometric", "HalfNormal"], ""),
    **dict.fromkeys(["Independent", "LogNormal", "OneHotCategorical", "Wishart"], ""),
}

_BARE = ("Abs", "Exp", "Sigmoid", "Softplus", "Tanh", "Softmax", "StickBreaking", "LowerCholesky", "PositiveDefinite")
_CONSTRAINTS = ("real", "positive", "simplex", "real_vector", "unit_interval", "corr_cholesky", "lower_cholesky")


def _bare(name: str) -> Use:
    return lambda d: getattr(D, f"{name}Transform")(**d.some(cache_size=[1]))


def _constraint(d: Draw) -> Any:
    bounded = D.constraints.less_than(2.0), D.constraints.interval(1.0, 3.0), D.constraints.greater_than(-1.0)
    return d.pick(*(getattr(D.constraints, name) for name in _CONSTRAINTS), *bounded)


#: Each takes stacks of 3 × 3 values between 0 and 1.
TRANSFORMS: dict[str, Use] = {
    **{f"{name}Transform": _bare(name) for name in (*_BARE, "CorrCholesky")},
    "PowerTransform": lambda d: D.PowerTransform(d.tensor(d.pick(-2.0, 0.5, 3.0))),
    "AffineTransform": lambda d: D.AffineTransform(1.0, d.pick(-2.0, positive(d, 3, 3)), d.between(0, 2)),
    "CumulativeDistributionTransform": lambda d: D.CumulativeDistributionTransform(D.Normal(d.tensor(0.3), 1.0)),
    "CatTransform": lambda d: D.CatTransform([D.ExpTransform(), D.TanhTransform()], d.pick(-1, -2), [1, 2]),
    "StackTransform": lambda d: D.StackTransform([D.ExpTransform(), D.TanhTransform(), D.SigmoidTransform()], -1),
    "IndependentTransform": lambda d: D.IndependentTransform(D.ExpTransform(), d.between(0, 2)),
    "ReshapeTransform": lambda d: D.ReshapeTransform((3, 3), (9,)),
    "ComposeTransform": lambda d: D.ComposeTransform([D.ExpTransform(), D.StickBreakingTransform()]),
    "biject_to": lambda d: D.biject_to(_constraint(d)),
    "transform_to": lambda d: D.transform_to(_constraint(d)),
}
