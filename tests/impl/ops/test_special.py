"""Special functions, against SciPy's over wide ranges."""

import math

import mpmath
import numpy
import pytest
import scipy.special as sp

import torchtwin as torch
from torchtwin import special

POSITIVE = numpy.geomspace(1e-6, 80, 400)
LINE = numpy.concatenate([-POSITIVE, POSITIVE])
UNIT = numpy.concatenate([numpy.geomspace(1e-30, 0.5, 200), 1 - numpy.geomspace(1e-7, 0.5, 200)])

# Ours, SciPy's, where, and the size below which errors are absolute: functions with zeros have one.
CASES = [
    (special.erfc, sp.erfc, LINE / 9, 0),
    (special.erfcx, sp.erfcx, LINE[LINE > -9], 0),
    (special.erfinv, sp.erfinv, numpy.concatenate([UNIT, -UNIT]), 0),
    (special.ndtri, sp.ndtri, UNIT, 0),
    (special.log_ndtr, sp.log_ndtr, LINE[LINE < 8], 0),
    (special.digamma, sp.digamma, LINE[:-1] + 0.01, 1),
    (lambda x: special.polygamma(1, x), lambda x: sp.polygamma(1, x), POSITIVE, 0),
    (lambda x: special.polygamma(4, x), lambda x: sp.polygamma(4, x), POSITIVE, 0),
    (lambda x: special.zeta(x, 2.5), lambda x: sp.zeta(x, 2.5), POSITIVE + 1.01, 0),
    (lambda x: special.gammainc(x, x.flip(0)), lambda x: sp.gammainc(x, x[::-1]), POSITIVE, 1e-30),
    (lambda x: special.gammaincc(x * 64, x * 64), lambda x: sp.gammaincc(x * 64, x * 64), POSITIVE, 1e-2),
    (lambda x: special.multigammaln(x, 3), lambda x: sp.multigammaln(x, 3), POSITIVE + 1.5, 1),
    (special.i0, sp.i0, LINE, 0),
    (special.i1, sp.i1, LINE, 0),
    (special.i0e, sp.i0e, LINE * 100, 0),
    (special.i1e, sp.i1e, LINE * 100, 0),
    (special.modified_bessel_k0, sp.k0, POSITIVE, 0),
    (special.scaled_modified_bessel_k1, sp.k1e, POSITIVE * 100, 0),
    (special.bessel_j1, sp.j1, LINE, 1),
    (special.bessel_y0, sp.y0, POSITIVE, 1),
    (special.airy_ai, lambda x: sp.airy(x)[0], LINE, 10),
    (special.airy_ai, lambda x: sp.airy(x)[0], POSITIVE / 4, 0.01),
    (lambda x: special.chebyshev_polynomial_t(x, 25), lambda x: sp.eval_chebyt(25, x), LINE / 60, 1),
    (lambda x: special.shifted_chebyshev_polynomial_u(x, 5), lambda x: sp.eval_sh_chebyu(5, x), LINE / 60, 1),
    (lambda x: special.hermite_polynomial_he(x, 6), lambda x: sp.eval_hermitenorm(6, x), LINE, 1),
    (lambda x: special.laguerre_polynomial_l(x, 6), lambda x: sp.eval_laguerre(6, x), LINE, 1),
    (lambda x: special.legendre_polynomial_p(x, 6), lambda x: sp.eval_legendre(6, x), LINE / 60, 1),
]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-6), (torch.float64, 2e-12)])
@pytest.mark.parametrize(("ours", "theirs", "points", "floor"), CASES)
def test_values_are_accurate(ours, theirs, points, floor, dtype, tolerance):
    x = torch.tensor(points.tolist(), dtype=dtype)
    numpy.testing.assert_allclose(ours(x).numpy(), theirs(x.double().numpy()), rtol=tolerance, atol=tolerance * floor)


def test_poles_and_ends_of_domains():
    x = torch.tensor([-1.0, -0.0, 0.0, 1.0, math.inf])
    inf, nan = math.inf, math.nan
    numpy.testing.assert_allclose(x.digamma().tolist(), [nan, inf, -inf, -0.5772157, inf], rtol=1e-6)
    numpy.testing.assert_equal(x.erfinv().tolist(), [-inf, -0.0, 0.0, inf, nan])
    numpy.testing.assert_equal(special.ndtri(x).tolist(), [nan, -inf, -inf, inf, nan])
    numpy.testing.assert_equal(special.entr(x).tolist(), [-inf, 0.0, 0.0, -0.0, -inf])
    numpy.testing.assert_equal(torch.igamma(x, torch.tensor(math.inf)).tolist(), [nan, 1, 1, 1, nan])


def test_an_endless_recurrence_is_refused():
    with pytest.raises(RuntimeError, match="too long"):
        special.legendre_polynomial_p(torch.tensor(0.5), 1e18)


def test_a_missing_derivative_is_an_error_only_when_it_is_needed():
    a, x = torch.tensor(2.0), torch.tensor(1.0, requires_grad=True)
    torch.igamma(a, x).backward()
    assert x.grad.item() == pytest.approx(math.exp(-1))
    with pytest.raises(NotImplementedError, match="igamma has no derivative by input"):
        torch.igamma(x, a).backward()


@pytest.mark.parametrize(
    ("name", "exact"),
    [
        *((name, name) for name in ("gammaln", "erfc", "digamma")),
        *((f"bessel_{kind}", kind) for kind in ("j0", "j1", "y0", "y1")),
        *((f"modified_bessel_{kind}", kind) for kind in ("k0", "k1")),
        *((f"scaled_modified_bessel_{kind}", f"{kind}e") for kind in ("k0", "k1")),
    ],
)
def test_vector_formulas_of_floats_round_the_true_value(name, exact):
    sizes = numpy.concatenate([numpy.linspace(0, 30, 6001), numpy.geomspace(1e-44, 1e6, 2001), [numpy.nan]])
    x = numpy.concatenate([sizes, -sizes[1:]]).astype(numpy.float32)
    with numpy.errstate(all="ignore"):
        wanted = getattr(sp, exact)(x.astype(numpy.float64)).astype(numpy.float32)
    got = getattr(torch.special, name)(torch.from_numpy(x)).numpy()
    numpy.testing.assert_allclose(got, wanted, rtol=2e-7, atol=1e-44 if name == "erfc" else 2e-10)


@pytest.mark.parametrize("name", [name for name in special.__all__ if "_polynomial_" in name])
def test_each_element_of_a_polynomial_has_its_own_degree(name):
    x = torch.tensor([-1, -0.625, 0, 0.25, 1, 1.125]).unsqueeze(1)
    degrees = torch.tensor([3, -2, 0, -0.5, 33, 1, 32, 2.9, 17, math.nan, 8, 1e30, 12, 5, 31, 4, 6])
    function = getattr(special, name)
    wanted = function(x.double(), degrees.double()).float()
    numpy.testing.assert_allclose(function(x, degrees).numpy(), wanted.numpy(), rtol=2e-7, atol=1e-12)


def test_scaled_bessel_functions_of_the_largest_doubles_do_not_overflow():
    x = numpy.array([1e300, 6e307, 1.7e308])
    for name, scale in {
        "i0e": 1,
        "i1e": 1,
        "scaled_modified_bessel_k0": numpy.pi,
        "scaled_modified_bessel_k1": numpy.pi,
    }.items():
        expected = scale / numpy.sqrt(2 * numpy.pi) / numpy.sqrt(x)
        numpy.testing.assert_allclose(getattr(torch.special, name)(torch.from_numpy(x)).numpy(), expected, rtol=1e-13)


def test_the_upper_incomplete_gamma_of_a_small_shape_keeps_its_digits():
    a, x = numpy.meshgrid([1e-30, 1e-12, 1e-5, 0.009, 0.011, 0.09], [1e-20, 1e-3, 0.5, 1.0, 1.05, 3.0])
    expected = numpy.where(a < 1e-20, a * sp.exp1(x), sp.gammaincc(a, x))
    numpy.testing.assert_allclose(torch.igammac(torch.from_numpy(a), torch.from_numpy(x)).numpy(), expected, rtol=1e-11)


def test_the_incomplete_gamma_of_the_largest_doubles():
    largest = torch.tensor(1.7e308, dtype=torch.float64)
    assert torch.igamma(largest, largest).item() == 0.5


def test_bessel_functions_of_huge_floats_are_in_phase():
    x = torch.tensor([3e9, 1e15, 3.6893486e19, 1.1342745e38])
    for name, function, order in (
        ("j0", "besselj", 0),
        ("j1", "besselj", 1),
        ("y0", "bessely", 0),
        ("y1", "bessely", 1),
    ):
        expected = [float(getattr(mpmath, function)(order, value)) for value in x.tolist()]
        numpy.testing.assert_allclose(getattr(torch.special, f"bessel_{name}")(x).numpy(), expected, rtol=1e-6)


def test_the_slope_of_log_ndtr_far_in_its_tail():
    x = torch.tensor([-1e3, -1e5, -1e7], dtype=torch.float64, requires_grad=True)
    torch.special.log_ndtr(x).sum().backward()
    numpy.testing.assert_allclose(x.grad.numpy(), (-x - 1 / x).detach().numpy(), rtol=1e-11)
