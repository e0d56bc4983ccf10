"""Corners of arithmetic, reductions and linear algebra in which PyTorch's answer is not the obvious one."""

import math

import numpy as np
import pytest
import torch as pytorch

import torchtwin

INF = math.inf
#: Three of these have a mean that is not this.
UNLUCKY = -7.655217288587982


def gradient_of(x, function):
    function(x.requires_grad_()).backward()
    return x.grad


def overflowing(t, name):
    x = t.tensor([-5.0, 1.5, 3.0, 40.0], dtype=t.float64)[:, None]
    return getattr(t.special, name)(x, t.arange(150, 500))


def upstream_after_two_passes_through_put(t):
    upstream, result = t.ones(2), t.ones(2, requires_grad=True).put(t.tensor([0]), t.ones(1), True)
    for _ in range(2):
        result.backward(upstream, retain_graph=True)
    return upstream


VALUES = {
    "addcmul in complex32": lambda t: t.addcmul(t.ones(2).half(), t.ones(2).half(), t.tensor(1j)).cfloat(),
    "cdist of mixed dtypes and no rows": lambda t: t.cdist(t.ones(1, 1), t.ones(0, 1).double()),
    "logspace beyond uint8": lambda t: t.logspace(20, 40, 8, 2.1, dtype=t.uint8),
    "multi_dot of equal costs": lambda t: t.linalg.multi_dot(
        [t.tensor([[-INF, 2], [-3, -2]]), t.ones(2, 2), t.tensor([[4.0, 5], [-6, -4]])]
    ),
    "masked norm of complex numbers": lambda t: t.masked.norm(t.ones(2).cfloat(), -INF, mask=t.ones(2).bool()),
    "masked product along a dimension twice": lambda t: t.masked.prod(t.full((2, 3), 2.0), (-1, -1), keepdim=True),
    "masked variance with a fraction": lambda t: t.masked.var(t.tensor([3.0, -5]).double(), correction=1.3),
    "std of equal rows": lambda t: t.full((2, 3), UNLUCKY, dtype=t.float64).std(1),
    "std_mean of equal numbers": lambda t: gradient_of(
        t.full((3,), UNLUCKY, dtype=t.float64), lambda x: sum(t.std_mean(x))
    ),
    "no gradient into a large product": lambda t: gradient_of(
        t.tensor([0.01, 300, 300]).half(),
        lambda x: t.ones(1).half().scatter_reduce(0, t.zeros(3).long(), x, "prod").sum() * 0,
    ),
    "scatter_add beyond float16 and back": lambda t: (
        t.ones(1).half().scatter_add(0, t.zeros(3).long(), t.tensor([6e4, 6e4, -6e4]).half())
    ),
    "digamma beside a pole": lambda t: t.tensor([-0.9999999999999999, -1.9999999], dtype=t.float64).digamma(),
    "product of no bools": lambda t: t.ones(2, 0).bool() @ t.ones(0, 2).bool(),
    "linspace of integers": lambda t: t.cat([t.linspace(4.3, -3, n, dtype=t.int32) for n in range(300)]),
    "logspace of integers": lambda t: t.cat([t.logspace(7, 0, n, 2, dtype=t.int32) for n in range(300)]),
    "std_mean of equal complex numbers": lambda t: t.std_mean(t.full((39,), 1 - 5.3j, dtype=t.complex128))[0],
    "a mean of more than int8 counts": lambda t: t.ones(3, dtype=t.int8).scatter_reduce(
        0, t.arange(3).repeat_interleave(t.tensor([130, 255, 300])), t.full((685,), 3, dtype=t.int8), "mean"
    ),
    "quantile into another dtype": lambda t: t.quantile(t.ones(3), 0.5, out=t.empty(0).double()),
    "a window of a fractional length": lambda t: t.signal.windows.hann(5.5),
    "gradient by a vector and a number": lambda t: t.gradient(t.ones(3, 3), spacing=[t.arange(3.0), 1.5]),
    "an infinite weight of no loss": lambda t: t.nn.functional.multi_margin_loss(
        t.tensor([[5.0, 0]]), t.tensor([0]), weight=t.tensor([INF, 1])
    ),
    "the largest modulus in a wider dtype": lambda t: gradient_of(
        t.tensor([3 + 4j, 0.1j]) * 0.1, lambda x: t.linalg.vector_norm(x, INF, dtype=t.complex128)
    ).real.round(decimals=3),
    "cdist of halves and no rows": lambda t: t.cdist(t.ones(4, 5).half(), t.ones(0, 3, 5), 1.5),
    "a product of halves in doubles": lambda t: gradient_of(
        t.linspace(0.98, 1.02, 121).half(), lambda x: x.prod(dtype=t.float64)
    ),
    "put leaves its upstream gradient alone": upstream_after_two_passes_through_put,
    "a reflected volume under autocast": lambda t: t.autocast("cpu")(
        lambda: t.tensor(t.nn.functional.pad(t.ones(2, 2, 2, 2).bfloat16(), (1,) * 6, "reflect").element_size())
    )(),
    **{
        f"{name} as it overflows": lambda t, name=name: overflowing(t, name)
        for name in ("hermite_polynomial_h", "hermite_polynomial_he", "legendre_polynomial_p", "chebyshev_polynomial_u")
    },
}

STRIDES = {
    "a loss of windows": lambda t: t.nn.functional.l1_loss(
        t.ones(3).half().unfold(0, 2, 1), t.ones(2, 2).half().T, reduction="none"
    ),
    "powers of a number": lambda t: 2 ** t.ones(3, 4).T,
    "ldexp of transposed exponents": lambda t: t.ldexp(t.ones(1), t.ones(3, 4).T),
    "one channel, last, over a number": lambda t: t.ones(2, 4, 5, 1).permute(0, 3, 1, 2) / 2,
    "gradient of channels": lambda t: t.gradient(t.ones(2, 3, 4, 5).to(memory_format=t.channels_last))[1],
    "ifft of reals into out": lambda t: t.fft.ifft(t.ones(3, 4, 2), dim=1, out=t.empty(0).cfloat()),
    "fft of expanded reals": lambda t: t.fft.fft(t.ones(2, 3).expand(2, 2, 3)),
    "ihfft into out": lambda t: t.fft.ihfft(t.ones(3, 4, 2), dim=1, out=t.empty(0).cfloat()),
    "inverse power into out": lambda t: t.linalg.matrix_power(t.eye(3), -1, out=t.empty(0)),
    "quantiles into out": lambda t: t.nanquantile(t.ones(3, 4), t.ones(2), 0, out=t.empty(0)),
}


def outcome(call, library):
    try:
        return call(library).numpy()
    except (RuntimeError, AssertionError, TypeError) as error:
        return type(error).__name__


@pytest.mark.parametrize("name", VALUES)
def test_the_answer_is_pytorchs(name):
    actual, expected = (outcome(VALUES[name], library) for library in (torchtwin, pytorch))
    if isinstance(expected, str):
        assert actual == expected
    else:
        np.testing.assert_allclose(actual, expected, rtol=1e-10, strict=True)


@pytest.mark.parametrize("name", STRIDES)
def test_the_strides_are_pytorchs(name):
    assert STRIDES[name](torchtwin).stride() == STRIDES[name](pytorch).stride()


def test_complex_logcumsumexp_is_finite_where_a_term_is_subnormal():
    terms = torchtwin.tensor([7185 + 1j, 6475 + 2j], dtype=torchtwin.complex128)
    assert terms.logcumsumexp(0).tolist() == [7185 + 1j] * 2


def test_the_slope_of_i0e_keeps_its_digits_far_out():
    x = 2.0**21
    slope = gradient_of(torchtwin.tensor(x), torchtwin.special.i0e)
    assert slope.item() == pytest.approx(-1 / (2 * x * math.sqrt(2 * math.pi * x)), rel=1e-5, abs=0)


def test_the_slope_of_erfcx_keeps_its_digits_far_out():
    slope = gradient_of(torchtwin.tensor(2000.0), torchtwin.special.erfcx)
    assert slope.item() == pytest.approx(-1 / (2000**2 * math.sqrt(math.pi)), rel=1e-5, abs=0)


def test_the_curvature_of_gelu_by_tanh_keeps_its_digits_in_the_tail():
    def curvature(t, dtype):
        x = t.tensor(4.0, dtype=dtype, requires_grad=True)
        (slope,) = t.autograd.grad(t.nn.functional.gelu(x, approximate="tanh"), x, create_graph=True)
        return t.autograd.grad(slope, x)[0].item()

    assert curvature(torchtwin, torchtwin.float32) == pytest.approx(curvature(pytorch, pytorch.float64), rel=1e-5)


def test_the_curvature_of_sinc_is_accurate_near_zero():
    x = torchtwin.tensor(1e-4, requires_grad=True)
    (slope,) = torchtwin.autograd.grad(x.sinc(), x, create_graph=True)
    assert torchtwin.autograd.grad(slope, x)[0].item() == pytest.approx(-(math.pi**2) / 3, rel=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("name", "shape", "dim"),
    [
        ("log_softmax", (500, 4), 1),
        ("log_softmax", (500, 4, 1), 1),
        ("log_softmax", (4, 500), 0),
        ("cumsum", (2, 50_000), 1),
        ("cumprod", (50, 8), 1),
        ("logcumsumexp", (20, 5000), 1),
    ],
)
def test_16_bit_results_are_rounded_where_pytorch_rounds_them(name, shape, dim, dtype):
    values = np.random.default_rng(0).normal(100 if name == "logcumsumexp" else 0.3, 1, shape).astype("float32")
    actual, expected = (
        getattr(t, name)(t.tensor(values).to(getattr(t, dtype)), dim).float().numpy() for t in (torchtwin, pytorch)
    )
    # The last bit of a float32 exp may still tip a rounding.
    assert (actual != expected).sum() <= 4


def test_log_softmax_of_a_long_float16_row_is_finite():
    scores = torchtwin.zeros(70_000, dtype=torchtwin.float16).log_softmax(0)
    assert scores[0].item() == pytest.approx(-math.log(70_000), rel=1e-3)
