"""Elementwise ops and activations: accuracy against NumPy, derivatives against differences, PyTorch's corner values."""

import math
import operator

import numpy
import pytest
from numpy.testing import assert_allclose, assert_equal

import torchtwin as torch
import torchtwin.nn.functional as F
from torchtwin import special, tensor
from torchtwin.autograd import gradcheck, gradgradcheck

inf, nan = math.inf, math.nan
HARD = [-inf, -3e38, -89.0, -2.5, -1.0, -0.5, -1e-40, -0.0, 0.0, 1e-20, 0.5, 1.0, 2.0, 3.0, 1e10, inf, nan]
WIDE = numpy.concatenate([HARD, numpy.geomspace(1e-6, 1e3, 150), -numpy.geomspace(1e-6, 1e3, 150)])
NUMPY_NAMES = {"pow": "power", "round": "rint", "atan2": "arctan2"} | {
    "a" + name: "arc" + name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
}


def compare_with_numpy(name, operands, dtype, floor=0):
    tensors = [tensor(x.tolist(), dtype=dtype) for x in operands]
    info = torch.finfo(dtype)
    with numpy.errstate(all="ignore"):
        exact = getattr(numpy, NUMPY_NAMES.get(name, name))(*(x.double().numpy() for x in tensors))
    expected = torch.from_numpy(exact).to(dtype).numpy()
    assert_allclose(getattr(torch, name)(*tensors).numpy(), expected, 4 * info.eps, info.tiny + floor * info.eps)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "name",
    "exp2 log2 log10 tan asin acos atan sinh cosh asinh acosh atanh floor ceil round trunc".split(),  # noqa: SIM905
)
def test_functions_of_one_operand_are_accurate(name, dtype):
    compare_with_numpy(name, [WIDE], dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "name",
    "pow atan2 hypot fmod remainder floor_divide logaddexp logaddexp2 fmax minimum".split(),  # noqa: SIM905
)
def test_functions_of_two_operands_are_accurate(name, dtype):
    points = numpy.concatenate([HARD, WIDE[17::5]])
    compare_with_numpy(name, numpy.meshgrid(points, points), dtype, floor=name.startswith("logaddexp"))


def test_powers_of_the_base_have_whole_logarithms():
    exponents = torch.arange(-149.0, 128.0)
    assert exponents.exp2().log2().tolist() == exponents.tolist()
    assert tensor([10.0**n for n in range(-37, 39)]).log10().tolist() == list(range(-37, 39))


SMOOTH_ON_COMPLEX = [
    *(getattr(torch, name) for name in "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sigmoid sinc".split()),  # noqa: SIM905
    *(getattr(torch, name) for name in "sin cos tan asin acos atan sinh cosh tanh asinh atanh abs sgn angle".split()),  # noqa: SIM905
    *(lambda x, n=n: x**n for n in (0, 1, 2, 3, 0.5, -0.5, -1, -2, 1.7)),
    lambda x: (x + 1).acosh(),
    lambda x: 2**x,
    lambda x: x ** x.flip(0),
    lambda x: x.lerp(x * x, 0.3) + x.lerp(x.flip(0), x),
    lambda x: x.addcmul(x.flip(0), x, value=0.3) + x.addcdiv(x * x, x.flip(0), value=2),
    lambda x: x.logaddexp(x.flip(0)),
    lambda x: x.masked_fill(tensor([True, False, False, True]), x[1]),
]
SMOOTH_ON_REALS = [
    *(torch.erf, torch.erfc, torch.erfinv, torch.lgamma, torch.digamma, torch.logit, torch.i0, torch.frac),
    *(special.erfcx, special.ndtr, special.ndtri, special.log_ndtr, special.i0e, special.i1, special.i1e, special.entr),
    *(lambda x, f=f: f(x, x.flip(0)) for f in (torch.atan2, torch.hypot, torch.xlogy, special.xlog1py, torch.ldexp)),
    *(lambda x, f=f: f(x, x.flip(0)) for f in (torch.fmod, torch.remainder, torch.maximum, torch.fmin, torch.polar)),
    lambda x: x.clamp(x.flip(0), x * 0.5 + 0.3),
    lambda x: F.prelu((x - 0.5).view(2, 2), x[:2]),
]
ACTIVATIONS = [
    *(F.relu, F.relu6, F.gelu, F.silu, F.mish, F.selu, F.logsigmoid, F.hardsigmoid, F.hardswish, F.hardtanh, F.glu),
    *(F.hardshrink, F.softshrink, F.softsign, F.tanhshrink, F.leaky_relu, F.rrelu),
    lambda x: F.gelu(x, approximate="tanh"),
    lambda x: F.elu(x, 0.7),
    lambda x: F.celu(x, 0.7),
    lambda x: F.softplus(x, 2, 5),
    lambda x: F.threshold(x, 0.1, 3),
]
POINTS = [0.15, 0.4, 0.65, 0.83]


@pytest.mark.parametrize(
    ("function", "points"),
    [
        *((f, POINTS) for f in SMOOTH_ON_COMPLEX + SMOOTH_ON_REALS),
        *((f, [0.2 + 0.3j, 0.4 - 0.6j, -0.7 + 0.1j, 0.9 + 0.8j]) for f in SMOOTH_ON_COMPLEX),
        *((f, [-3.5, -1.2, -0.3, 0.4, 2.2, 6.5]) for f in ACTIVATIONS),
    ],
)
def test_first_and_second_derivatives_match_differences(function, points):
    x = tensor(points, dtype=type(points[0]), requires_grad=True)
    assert gradcheck(function, x)
    assert gradgradcheck(function, x)


@pytest.mark.parametrize("function", [F.relu, F.relu6, F.elu, F.selu, F.silu, F.mish, F.hardswish, F.leaky_relu])
def test_an_activation_in_place_gives_the_same_values_and_gradient(function):
    x = tensor([-2.0, 0.5, 7.0], requires_grad=True)
    hidden, fresh = x * 1, function(x)
    assert function(hidden, inplace=True) is hidden
    assert hidden.tolist() == fresh.tolist()
    assert torch.autograd.grad(hidden.sum(), x)[0].tolist() == torch.autograd.grad(fresh.sum(), x)[0].tolist()


@pytest.mark.parametrize(
    ("function", "slopes"),
    [
        (F.relu, [0, 0, 1]),
        (F.hardtanh, [0, 1, 0]),
        (torch.abs, [-1, 0, 1]),
        (lambda x: x.clamp(0, 1), [0, 1, 1]),
        (lambda x: x.maximum(torch.zeros(3)), [0, 0.5, 1]),
        (lambda x: x**0, [0, 0, 0]),
        (lambda x: 0**x, [-inf, 0, 0]),
        (lambda x: x.xlogy(x.detach()), [nan, 0, 0]),
        (lambda x: x.ldexp(tensor([-1, 0, 2])), [0.5, 1, 4]),
    ],
)
def test_slopes_at_kinks(function, slopes):
    x = tensor([-1.0, 0.0, 1.0], requires_grad=True)
    function(x).sum().backward()
    assert_equal((x.grad + 0).tolist(), [float(slope) for slope in slopes])


def test_a_power_may_be_written_before_backward():
    x = tensor(4.0, requires_grad=True)
    (x**0.5).add_(1).backward()
    assert x.grad.item() == 0.25


@pytest.mark.parametrize("dtype", [torch.int8, torch.int64, torch.float16, torch.float32, torch.float64])
def test_floor_division_rounds_down_and_trunc_division_toward_zero(dtype):
    a, b = tensor([-9, 9, -9, 9, -8, 0], dtype=dtype), tensor([4, -4, -4, 4, 4, -4], dtype=dtype)
    assert (a // b).tolist() == [-3, -3, 2, 2, -2, 0]
    assert (a % b).tolist() == [3, -3, -1, 1, 0, 0]
    assert a.div(b, rounding_mode="trunc").tolist() == [-2, -2, 2, 2, -2, 0]
    assert a.fmod(b).tolist() == [-1, 1, -1, 1, 0, 0]


def test_integer_division_never_ends_the_process():
    lowest = tensor([-(2**63)])
    assert lowest.div(-1, rounding_mode="trunc").tolist() == (lowest // -1).tolist() == [-(2**63)]
    assert lowest.fmod(-1).tolist() == [0]
    assert lowest.lcm(lowest).tolist() == [-(2**63)]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        torch.ones(100_000, dtype=torch.int32) // 0


def test_every_form_of_clamp_keeps_nan():
    x = tensor([-inf, -3.0, nan, 0.5, inf])
    assert_equal(x.clamp(-1, 1).tolist(), [-1, -1, nan, 0.5, 1])
    assert_equal(x.clamp(min=0).tolist(), [0.0, 0.0, nan, 0.5, inf])
    assert_equal(x.clamp(2, 1).tolist(), [1, 1, nan, 1, 1])
    assert_equal(x.clamp(torch.zeros(5), torch.ones(5)).tolist(), [0.0, 0.0, nan, 0.5, 1])
    assert x.clamp(max=nan).isnan().all()


@pytest.mark.parametrize("name", ["and_", "or_", "xor", "lshift", "rshift", "pow", "floordiv", "mod"])
def test_operators_on_integers_agree_with_pythons(name):
    apply, numbers = getattr(operator, name), [1, 2, 7]
    x = tensor(numbers)
    assert apply(x, 3).tolist() == [apply(n, 3) for n in numbers]
    assert apply(-5, x).tolist() == [apply(-5, n) for n in numbers]
    assert getattr(operator, "i" + name.rstrip("_"))(x, 3) is x
    assert x.tolist() == [apply(n, 3) for n in numbers]


def test_a_shift_past_the_width_moves_every_bit_out():
    x = tensor([-3, 2])
    assert [(x << 64).tolist(), (x << -1).tolist(), (x >> 64).tolist()] == [[0, 0], [0, 0], [-1, 0]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_nextafter_takes_one_step_in_the_tensors_own_dtype(dtype):
    info = torch.finfo(dtype)
    x, goal = tensor([[1, 1, 0, inf, nan], [2, 0, -1, 0, 0]], dtype=dtype)
    assert_equal(x.nextafter(goal).tolist(), [1 + info.eps, 1 - info.eps / 2, -info.tiny * info.eps, info.max, nan])


def test_frexp_and_ldexp_undo_each_other():
    x = tensor([0.0, 1e-44, -6.0, 3e38, inf])
    mantissa, exponent = x.frexp()
    assert exponent.tolist() == [0, -146, 3, 128, 0]
    assert mantissa.ldexp(exponent).tolist() == x.tolist()


def test_isclose_is_relative_to_the_second_operand():
    a, b = tensor([1.0, 2.0, inf, inf, nan]), tensor([2.0, 1.0, inf, 1.0, nan])
    assert a.isclose(b, rtol=0.5).tolist() == [True, False, True, False, False]
    assert a.isclose(b, equal_nan=True).tolist() == [False, False, True, False, True]
    assert tensor([1], dtype=torch.uint8).allclose(tensor([2], dtype=torch.uint8), atol=1)


@pytest.mark.parametrize(
    ("write", "error", "message"),
    [
        (lambda x: x.pow_(-1), RuntimeError, "negative power"),
        (lambda x: x.pow_(0.5), RuntimeError, "does not fit"),
        (lambda x: x.exp_(), RuntimeError, "cannot be written"),
        (lambda x: x.clamp_(), RuntimeError, "min, max or both"),
        (lambda x: x.clamp_(0, 300), RuntimeError, "300"),
        (lambda x: x.masked_fill_(x, 1), RuntimeError, "mask must be of bool"),
        (lambda x: x.addcdiv_(x, x), RuntimeError, "both be integers"),
        (lambda x: x.div_(2, rounding_mode="up"), RuntimeError, "rounding_mode"),
        (lambda x: torch.floor(x.float(), out=x), RuntimeError, "cannot be written"),
        (lambda x: torch.bitwise_and(1, 2, out=x), TypeError, "must be a tensor"),
        (lambda x: F.elu(x, inplace=True), NotImplementedError, "int8"),
    ],
)
def test_a_refusal_leaves_the_destination(write, error, message):
    x = tensor([2, 3], dtype=torch.int8)
    with pytest.raises(error, match=message):
        write(x)
    assert x.tolist() == [2, 3]


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32, torch.uint64])
def test_wide_unsigned_integers_keep_their_top_bit_through_bitwise_ops(dtype):
    top = 1 << (8 * dtype.itemsize - 1)
    a, b = tensor([top + 1], dtype=dtype), tensor([top + 2], dtype=dtype)
    assert [(a & b).item(), (a | b).item(), (a ^ b).item(), a.isfinite().item()] == [top, top + 3, 3, True]


def test_rrelu_gives_a_contiguous_result_in_either_mode():
    x = torch.ones(3, 4).t()
    assert [torch.rrelu(x, training=mode).stride() for mode in (False, True)] == [(3, 1)] * 2


@pytest.mark.parametrize("apply", [operator.add, operator.sub, operator.mul, operator.truediv])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [31, 32, 39, 20_001])
def test_a_column_broadcasts_on_either_side(apply, dtype, length):
    matrix = numpy.random.default_rng(0).normal(size=(5, length + 1)).astype(dtype)
    column, rows = matrix[:, :1], matrix[:, 1:]
    for a, b in [(rows, column), (column, rows), (column, rows[0])]:
        assert_equal(apply(torch.from_numpy(a), torch.from_numpy(b)).numpy(), apply(a, b))


@pytest.mark.parametrize(
    ("name", "exact", "dtypes"),
    [
        *((name, numpy.maximum, ["float32", "float64"]) for name in ("maximum", "clamp_min")),
        *((name, numpy.minimum, ["float32", "float64"]) for name in ("minimum", "clamp_max")),
        ("bitwise_xor", numpy.bitwise_xor, ["int32", "int64"]),
        ("bitwise_left_shift", numpy.left_shift, ["int32", "int64"]),
    ],
)
def test_a_column_bounds_or_masks_on_either_side(name, exact, dtypes):
    for dtype in dtypes:
        matrix = numpy.random.default_rng(0).integers(20, size=(5, 40)).astype(dtype)
        column, rows = matrix[:, :1], matrix[:, 1:]
        for a, b in [(rows, column), (column, rows)]:
            assert_equal(getattr(torch, name)(torch.from_numpy(a), torch.from_numpy(b)).numpy(), exact(a, b))
