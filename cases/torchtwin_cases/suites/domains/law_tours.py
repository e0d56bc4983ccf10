"""What a user's own distribution inherits, the algebra of transforms and constraints, and what they refuse."""

from __future__ import annotations

from ... import Data, host, torch
from ..api.tours import Tour, Tours
from .laws import D

C = D.constraints


def inherited(t: Tour) -> None:
    b, x = t.b, t.b.let("x", Data.of(t.rng.uniform(0.1, 0.9, 3), "float64"))
    bare, normal = b.let("bare", D.Distribution(validate_args=False)), b.let("normal", D.Normal(x, x + 1))
    t.refuses(*(getattr(bare, name) for name in ("arg_constraints", "support", "mean", "mode", "variance")))
    t.refuses(
        *(getattr(bare, name)(x) for name in ("log_prob", "cdf", "icdf")),
        bare.expand((2,)),
        D.ExponentialFamily().entropy(),
    )
    t.refuses(*(getattr(bare, name)() for name in ("rsample", "enumerate_support", "entropy")))
    t.each(
        host.repr(normal),
        host.repr(D.Normal(0.5, 1)),
        normal.perplexity(),
        normal.sample_n(2).shape,
        host.repr(D.Independent(normal, 1)),
    )
    t.each(
        D.Independent(D.Bernoulli(x), 0).enumerate_support(),
        D.RelaxedBernoulli(x[0], x).temperature,
        D.GeneralizedPareto(0.0, 2.0, 0.5).log_cdf(x.float()),
    )
    t.refuses(
        normal.log_prob(0.5),
        normal.log_prob(x[:2]),
        D.Independent(D.Bernoulli(x), 1).enumerate_support(),
        D.Distribution.set_default_validate_args(2),
    )
    with t.stop(), t.undoing(D.Distribution.set_default_validate_args, True):
        b.do(D.Distribution.set_default_validate_args(False))
        t.see(D.Bernoulli(x).log_prob(x))
    own = t.subclass(
        "Own",
        D.Normal,
        __init__=b.function("start", ("self",), lambda self: host.getattr(D.Normal, "__init__")(self, x, x)),
    )
    t.refuses(own().expand((2, 3)))
    # An exponential family has a divergence from its natural parameters alone.
    for name, count in (
        ("Normal", 2),
        ("Bernoulli", 1),
        ("Exponential", 1),
        ("Gamma", 2),
        ("Beta", 2),
        ("Dirichlet", 1),
        ("Poisson", 1),
        ("ContinuousBernoulli", 1),
    ):
        with t.stop():
            law = b.let("law", getattr(D, name)(*(x, x * 2)[:count]))
            natural = b.let("natural", law._natural_params)
            t.see(natural, law._log_normalizer(*(natural[i] for i in range(count))))
    t.each(D.ExponentialFamily.entropy(normal), D.ExponentialFamily.entropy(D.Exponential(x)))
    near = b.let("near", D.ContinuousBernoulli(Data.of(0.5 + t.rng.uniform(-1e-3, 1e-3, 3), "float64")))
    t.each(near.log_prob(x), near.mean, near.variance, near.cdf(x), near.icdf(x))


def refused(t: Tour) -> None:
    b, x = t.b, t.b.let("x", Data.of(t.rng.uniform(0.1, 0.9, 3), "float32"))
    normal, eye, kl = b.let("normal", D.Normal(x, x)), torch.eye(3), D.kl_divergence
    t.refuses(
        D.Bernoulli(),
        D.Bernoulli(x, x),
        D.Categorical(x[0]),
        D.Dirichlet(x[0]),
        D.Multinomial(x, x),
        D.Normal("a", 1),
        D.LKJCholesky(1),
    )
    t.refuses(
        D.MultivariateNormal(x),
        D.MultivariateNormal(x[0], eye),
        D.MultivariateNormal(x, x),
        D.Wishart(4.0),
        D.Wishart(2.0, eye),
    )
    t.refuses(
        D.LowRankMultivariateNormal(x, x, x),
        D.LowRankMultivariateNormal(x.expand(2, 3), eye.expand(3, 3, 3), x),
        D.Independent(normal, 2),
    )
    t.refuses(D.TransformedDistribution(normal, 1), D.TransformedDistribution(normal, D.LowerCholeskyTransform()))
    t.refuses(
        D.MixtureSameFamily(normal, normal),
        D.MixtureSameFamily(D.Categorical(x[:2]), normal),
        D.Binomial(torch.arange(3), x).enumerate_support(),
    )
    t.refuses(
        kl(normal, D.Bernoulli(x)),
        kl(D.Binomial(2, x), D.Binomial(3, x)),
        kl(D.Independent(normal, 1), D.Independent(normal, 0)),
    )
    t.refuses(
        kl(D.MultivariateNormal(x, eye), D.MultivariateNormal(x[:2], torch.eye(2))),
        kl(D.LogNormal(x, x), D.LogisticNormal(x, x)),
    )
    t.refuses(D.register_kl(1, 2), D.biject_to(C.boolean), D.biject_to.register(1, host.abs))
    t.refuses(D.utils.tril_matrix_to_vec(eye, 3), D.utils.vec_to_tril_matrix(x[:2]))
    t.each(
        C.square.check(eye[:2]),
        C.symmetric.check(eye[:2]),
        *(C.positive_semidefinite.check(m) for m in (eye * 0, -eye, eye.roll(1, 0))),
    )
    t.each([C.dependent(is_discrete=True, event_dim=1).is_discrete, C.is_dependent(C.dependent)])
    t.refuses(
        C.dependent.event_dim,
        C.dependent.check(x),
        C.Constraint().check(x),
        C.independent(C.real, 2).check(x),
        C.independent(C.real, -1),
    )
    t.refuses(C.cat([C.real], 0, [1, 2]))


def transforms(t: Tour) -> None:
    b, x = t.b, t.b.let("x", Data.of(t.rng.uniform(0.1, 0.9, (2, 3)), "float32"))
    exp, affine = b.let("exp", D.ExpTransform()), b.let("affine", D.AffineTransform(x, 2.0))
    kinds = (
        exp,
        affine,
        D.AffineTransform(x + t.one_of(0, 1), 2.0),
        exp.inv,
        D.ComposeTransform([exp, affine]),
        D.PowerTransform(x),
    )
    every = b.let("every", list(kinds))
    t.each(*([every[i] == kind for kind in kinds] for i in range(len(kinds))))
    t.each(*(host.repr(each) for each in (exp, exp.inv, kinds[4], D.IndependentTransform(exp, 1))))
    for transform in (exp, affine, exp.inv, D.IndependentTransform(affine, 1), kinds[4]):
        with t.stop():
            cached = b.let("cached", transform.with_cache())
            y = b.let("y", cached(x))
            t.see(
                y,
                cached.inv(y) - x,
                cached.inv.log_abs_det_jacobian(y, x),
                cached.inv.inverse_shape(x.shape),
                cached.sign,
            )
    t.each(
        host.pickle.loads(host.pickle.dumps(affine))(x),
        D.TransformedDistribution(D.Normal(0.0, 1.0), affine).log_prob(x),
    )
    bare = D.Transform()
    t.refuses(
        bare(x),
        bare.inv(x),
        bare.sign,
        bare.log_abs_det_jacobian(x, x),
        D.ExpTransform(cache_size=2),
        D.CorrCholeskyTransform().event_dim,
    )
    t.refuses(
        D.CorrCholeskyTransform().forward_shape((2,)),
        D.CorrCholeskyTransform().inverse_shape((2, 3)),
        D.StickBreakingTransform().forward_shape(()),
    )
    t.refuses(
        D.ReshapeTransform((2,), (3,)),
        D.ReshapeTransform((2,), (1, 2)).forward_shape((3,)),
        D.StackTransform([exp], 0)(x),
    )


TOURS: Tours = {"Distribution/tour": inherited, "constraints/tour": refused, "Transform/tour": transforms}
