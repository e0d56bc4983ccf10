import math

import pytest

import torchtwin as torch
from torchtwin import distributions as D


def t(value):
    return torch.tensor(value, dtype=torch.float64)


def make(spec):
    name, *args = spec
    return getattr(D, name)(*map(t, args))


COV, OTHER = [[2.0, 0.6], [0.6, 1.0]], [[1.5, -0.2], [-0.2, 1.2]]
MVN = ("MultivariateNormal", [1.0, 0.0], COV)
LOW_RANK = ("LowRankMultivariateNormal", [0.0, 0.5], [[0.5], [1.0]], [1.0, 2.0])
NORMAL, GAMMA, GUMBEL, RATE = ("Normal", 0.5, 1.5), ("Gamma", 2.5, 1.5), ("Gumbel", 0.2, 2.0), ("Exponential", 0.8)
BETA, NARROW, SOFT = ("Beta", 2.5, 1.5), ("Uniform", 0.2, 0.9), ("ContinuousBernoulli", 0.3)
PARETO, LAPLACE = ("Pareto", 1.0, 9.0), ("Laplace", 0.0, 1.0)
FINITE = [
    *((p, NORMAL) for p in (BETA, SOFT, RATE, GAMMA, GUMBEL, LAPLACE, PARETO, NARROW, ("Normal", 0.0, 1.0))),
    *((p, GAMMA) for p in (BETA, RATE, PARETO, NARROW, ("Gamma", 4.0, 1.0))),
    *((p, GUMBEL) for p in (RATE, GAMMA, NORMAL, NARROW, ("Gumbel", 1.0, 1.0))),
    *((NARROW, q) for q in (BETA, SOFT, RATE, ("Pareto", 0.1, 2.0), ("Uniform", 0.0, 2.0))),
    (SOFT, ("Uniform", 0.0, 1.0)),
    (NORMAL, LAPLACE),
    (LAPLACE, ("Laplace", 1.0, 2.0)),
    (BETA, ("Beta", 1.0, 3.0)),
    (PARETO, ("Pareto", 0.8, 3.0)),
    (MVN, LOW_RANK),
    (LOW_RANK, MVN),
    (("Wishart", 6.0, COV), ("Wishart", 4.5, OTHER)),
    (("Cauchy", 0.0, 1.0), ("Cauchy", 1.0, 2.0)),
    (("LogNormal", 0.0, 1.0), ("LogNormal", 1.0, 2.0)),
    (("Bernoulli", 0.3), ("Bernoulli", 0.6)),
    (("Bernoulli", 0.3), ("Poisson", 2.0)),
    (("Binomial", 5.0, 0.3), ("Binomial", 5.0, 0.6)),
    (("Geometric", 0.3), ("Geometric", 0.6)),
    (("Poisson", 3.0), ("Poisson", 2.0)),
    (("Categorical", [0.2, 0.8]), ("Categorical", [0.5, 0.5])),
]


@pytest.mark.parametrize(("p", "q"), FINITE, ids=lambda spec: spec[0])
def test_divergence_is_the_mean_log_ratio(p, q):
    p, q = make(p), make(q)
    torch.manual_seed(0)
    draws = p.sample((20_000,))
    ratios = p.log_prob(draws) - q.log_prob(draws)
    five_errors = 5 * ratios.std().item() / math.sqrt(len(ratios))
    assert D.kl_divergence(p, q).item() == pytest.approx(ratios.mean().item(), abs=five_errors + 1e-12)


@pytest.mark.parametrize(
    ("p", "q"),
    [(NORMAL, GAMMA), (BETA, NARROW), (("Uniform", -1.0, 1.0), RATE), (("Bernoulli", 0.5), ("Bernoulli", 1.0))],
)
def test_mass_outside_the_support_diverges(p, q):
    assert D.kl_divergence(make(p), make(q)).item() == math.inf


def test_a_registered_rule_beats_an_inherited_one():
    class Mine(D.Normal):
        pass

    assert D.kl_divergence(Mine(0, 1), Mine(0, 1)).item() == 0
    D.register_kl(Mine, Mine)(lambda p, q: t(7.0))
    assert D.kl_divergence(Mine(0, 1), Mine(0, 1)).item() == 7


def test_a_pair_without_a_rule_is_refused():
    with pytest.raises(NotImplementedError, match="Cauchy and Normal"):
        D.kl_divergence(D.Cauchy(0, 1), D.Normal(0, 1))


def test_a_batch_of_wisharts_diverges_member_by_member():
    p, q = make(("Wishart", [6.0, 5.0], [COV, OTHER])), make(("Wishart", [4.5, 7.0], [OTHER, COV]))
    assert D.kl_divergence(p, q)[0].item() == pytest.approx(1.4978, abs=1e-4)
