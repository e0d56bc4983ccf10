import gc
import importlib
import math
import pickle
import weakref

import pytest
from torchtwin.distributions.relaxed_categorical import ExpRelaxedCategorical

import torchtwin as torch
from torchtwin import distributions as D

NAN, INF = math.nan, math.inf
# PyTorch 2.13.0 in float64 under seed 0: the arguments, then `digest` of three draws, their log_prob, the mean,
# the variance, the entropy and rsample's gradient. None stands where PyTorch gives no value.
RECORDED = {
    "Bernoulli": ([0.7], 3.0, -4.68194324, 0.7, 0.21, 0.610864302, None),
    "Beta": ([2.5, 1.5], 4.3404157, 2.65686849, 0.625, 0.046875, -0.188603447, -2.31213225),
    "Binomial": ([9.0, 0.3], 18.0, -10.4688012, 2.7, 1.89, 1.72442348, None),
    "Categorical": ([[0.2, 0.5, 0.3]], 9.0, -5.69135995, NAN, NAN, 1.02965301, None),
    "Cauchy": ([0.5, 2.0], 26.4847316, -16.7273899, NAN, INF, 3.22417143, 984.702091),
    "Chi2": ([3.0], 13.0680079, -11.0407085, 3.0, 6.0, 2.05411996, 33.4279878),
    "ContinuousBernoulli": ([0.3], 3.25532877, -0.394756264, 0.430222501, 0.0804251522, -0.0293862022, 2.75211121),
    "Dirichlet": ([[1.5, 2.0, 0.7]], 14.6399626, 5.38634208, 1.80952381, 0.220216292, -1.14190035, -4.20469559),
    "Exponential": ([1.5], 5.20948533, -5.38143735, 0.666666667, 0.444444444, 0.594534892, -9.76052366),
    "FisherSnedecor": ([5.0, 7.0], 9.81729, -7.96965712, 1.4, 2.61333333, None, -17.0281635),
    "Gamma": ([2.5, 1.5], 7.75666207, -7.02806487, 1.66666667, 1.11111111, 1.3244828, -32.4302718),
    "GeneralizedPareto": ([0.5, 2.0, 0.2], 22.6778804, -13.5359567, 3.0, 10.4166667, 1.89314718, 1672.1179),
    "Geometric": ([0.2], 11.0, -12.1112065, 4.0, 20.0, 2.50201212, None),
    "Gumbel": ([0.5, 2.0], 15.743782, -13.5859233, 1.65443133, 6.57973627, 2.27036285, 161.428153),
    "HalfCauchy": ([2.0], 25.0243237, -12.5685068, INF, INF, 2.53102425, 454.123948),
    "HalfNormal": ([2.0], 17.3284441, -13.907751, 1.59576912, 1.45352091, 1.41893853, 67.1529583),
    "InverseGamma": ([3.5, 1.5], 4.15235344, -2.74490155, 0.6, 0.24, 0.142233828, 6.10352694),
    "Kumaraswamy": ([2.5, 1.5], 3.36106532, 1.04110036, 0.645455084, 0.044783283, -0.220199123, -1.00411844),
    "LKJCholesky": ([3, 1.5], 120.64929, -9.05823397, None, None, None, None),
    "Laplace": ([0.5, 2.0], 10.2709647, -12.4615922, 0.5, 8.0, 2.38629436, 96.0050199),
    "LogNormal": ([0.5, 0.7], 8.61003825, -10.8601404, 2.10644143, 2.80564747, 1.56226359, 192.31546),
    "LogisticNormal": ([[0.5, -1.0], 0.7], 15.2680587, 6.67562883, None, None, None, 5.20346904),
    "LowRankMultivariateNormal": (
        [[1.0, -1.0], [[0.5], [1.5]], [1.0, 2.0]],
        -31.1894526,
        -25.4471742,
        -1.0,
        9.75,
        3.61694938,
        523.998186,
    ),
    "Multinomial": ([6, [0.2, 0.5, 0.3]], 92.0, -14.3127851, 12.6, 7.74, 2.79065675, None),
    "MultivariateNormal": (
        [[1.0, -1.0], [[2.0, 0.6], [0.6, 1.0]]],
        -28.9553154,
        -23.5103599,
        -1.0,
        4.0,
        3.08522519,
        181.20395,
    ),
    "NegativeBinomial": ([4.5, 0.6], 30.0, -14.7209336, 6.75, 16.875, None, None),
    "Normal": ([0.5, 2.0], -8.1644597, -18.0666341, 0.5, 4.0, 2.11208571, 106.812537),
    "OneHotCategorical": ([[0.2, 0.5, 0.3]], 17.0, -5.69135995, 2.1, 1.29, 1.02965301, None),
    "OneHotCategoricalStraightThrough": ([[0.2, 0.5, 0.3]], 17.0, -5.69135995, 2.1, 1.29, 1.02965301, 5.6),
    "Pareto": ([1.5, 3.5], 13.7153975, -4.9630774, 2.1, 0.84, 0.438416425, 22.4679599),
    "Poisson": ([4.5], 27.0, -10.8053408, 4.5, 4.5, None, None),
    "RelaxedBernoulli": ([0.7, 0.3], 2.57722393, -0.82983823, None, None, None, 10.075549),
    "RelaxedOneHotCategorical": ([0.7, [0.2, 0.5, 0.3]], 14.2544941, 3.02145252, None, None, None, 5.26947688),
    "StudentT": ([4.5, 0.5, 2.0], -13.3943984, -20.1114341, 0.5, 7.2, 2.34468291, 259.112934),
    "Uniform": ([-1.0, 2.0], 5.29152468, -6.59167373, 0.5, 0.75, 1.09861229, 18.5120791),
    "VonMises": ([0.5, 2.0], 0.889059749, -4.87364538, 0.5, 0.302225342, None, None),
    "Weibull": ([1.5, 2.5], 9.44245805, -4.62230887, 1.33089573, 0.324330051, 0.835503775, 17.1566513),
    "Wishart": ([4.5, [[2.0, 0.6], [0.6, 1.0]]], 280.696991, -40.2617198, 40.5, 125.1, 7.31930725, None),
    "ExpRelaxedCategorical": ([0.7, [0.2, 0.5, 0.3]], -69.3325116, -24.057291, None, None, None, -345.494647),
}
# PyTorch approximates the slope of a gamma or beta draw. ops/test_sampling.py holds ours to the true one.
THROUGH_GAMMA = ("Beta", "Chi2", "Dirichlet", "FisherSnedecor", "Gamma", "StudentT")
each_family = pytest.mark.parametrize("name", RECORDED)


def make(name):
    args = [
        a if isinstance(a, int) else torch.tensor(a, dtype=torch.float64, requires_grad=True) for a in RECORDED[name][0]
    ]
    return (ExpRelaxedCategorical if name == "ExpRelaxedCategorical" else getattr(D, name))(*args), args


def digest(values):
    return (values.flatten() * torch.arange(1, values.numel() + 1)).sum()


@each_family
def test_seeded_draws_and_statistics_are_pytorchs(name):
    d, args = make(name)
    torch.manual_seed(0)
    draws = d.sample((3,))
    assert draws.shape == (3, *d.event_shape) and not draws.requires_grad

    def gradient():
        torch.manual_seed(0)
        return torch.cat([g.flatten() for g in torch.autograd.grad(digest(d.rsample((3,)).square()), args)])

    readings = (lambda: draws, lambda: d.log_prob(draws), lambda: d.mean, lambda: d.variance, d.entropy, gradient)
    for read, expected in zip(readings, RECORDED[name][1:]):
        if expected is not None:
            allowed = 1e-3 if read is gradient and name in THROUGH_GAMMA else 1e-7
            assert digest(read()).item() == pytest.approx(expected, rel=allowed, nan_ok=True)


@each_family
def test_an_expanded_distribution_repeats_the_original(name):
    d, _ = make(name)
    wide = d.expand((2, 3))
    draws = wide.sample((4,))
    assert type(wide) is type(d) and draws.shape == (4, 2, 3, *d.event_shape)
    assert wide.support.check(draws).all()
    assert torch.allclose(wide.log_prob(draws), d.log_prob(draws))


@each_family
def test_a_distribution_dies_without_the_cycle_collector(name):
    gc.disable()
    try:
        d, args = make(name)
        d.log_prob(d.sample())
        alive = [weakref.ref(x) for x in (d, args[-1])]
        del d, args
        assert [ref() for ref in alive] == [None, None]
    finally:
        gc.enable()


def test_classes_live_and_pickle_under_pytorchs_paths():
    assert importlib.import_module("torchtwin.distributions.studentT").StudentT is D.StudentT
    assert D.half_normal.HalfNormal is D.HalfNormal
    stored = pickle.dumps(D.LogNormal(1.0, 2.0))
    assert b"distributions.log_normal" in stored and b"distributions._" not in stored
    assert pickle.loads(stored).scale.item() == 2


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: D.Normal(0, -1), "scale must lie in"),
        (lambda: D.Beta(1, 0), "concentration0 must lie in"),
        (lambda: D.Uniform(2, 1), "low must lie in"),
        (lambda: D.Geometric(0.0), "probs must lie in"),
        (lambda: D.Bernoulli(0.5, 0.5), "exactly one"),
        (lambda: D.Categorical(torch.tensor(1.0)), "scalar"),
        (lambda: D.Poisson(1).log_prob(torch.tensor(0.5)), "value must lie in"),
        (lambda: D.Normal(torch.zeros(3), 1).log_prob(torch.zeros(2)), "does not fit"),
        (lambda: D.MultivariateNormal(torch.zeros(2), -torch.eye(2)), "PositiveDefinite"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_validation_can_be_turned_off():
    assert D.Exponential(1, validate_args=False).log_prob(torch.tensor(-2.0)).item() == 2


def test_a_subclass_with_its_own_init_must_say_how_to_expand():
    class Unit(D.Normal):
        def __init__(self, loc):
            super().__init__(loc, 1)

    class Expanding(Unit):
        def expand(self, batch_shape, _instance=None):
            return super().expand(batch_shape, self._get_checked_instance(Expanding, _instance))

    with pytest.raises(NotImplementedError):
        Unit(0).expand((2,))
    assert Expanding(3).expand((2,)).mean.tolist() == [3, 3]


def test_a_mixture_weighs_its_components():
    d = D.MixtureSameFamily(D.Categorical(torch.tensor([0.25, 0.75])), D.Normal(torch.tensor([-20.0, 20.0]), 1))
    assert (d.mean.item(), d.variance.item(), d.cdf(torch.tensor(0.0)).item()) == pytest.approx((10, 301, 0.25))
    assert d.log_prob(torch.tensor(20.0)).item() == pytest.approx(math.log(0.75 / math.sqrt(2 * math.pi)))
    torch.manual_seed(0)
    assert (d.sample((4000,)) > 0).float().mean().item() == pytest.approx(0.75, abs=0.03)


def test_kumaraswamy_mode_is_where_the_density_peaks():
    d, grid = make("Kumaraswamy")[0], torch.linspace(0.01, 0.99, 981, dtype=torch.float64)
    assert d.mode.item() == pytest.approx(grid[d.log_prob(grid).argmax()].item(), abs=1e-3)


def test_wishart_draws_carry_the_gradient_of_their_mean():
    d, (df, covariance) = make("Wishart")
    torch.manual_seed(0)
    d.rsample((4000,)).mean(0)[0, 0].backward()
    assert (df.grad.item(), covariance.grad[0, 0].item()) == pytest.approx((2, 4.5), rel=0.05)
