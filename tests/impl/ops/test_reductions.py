"""Reductions and scans: values against NumPy in every layout, derivatives against differences, PyTorch's corners."""

import math

import numpy
import pytest
from numpy.testing import assert_allclose, assert_equal

import torchtwin as torch
from torchtwin import tensor
from torchtwin.autograd import gradcheck, gradgradcheck

inf, nan = math.inf, math.nan
# Long enough to be cut into pieces, wide enough for several bands, and too short for a vector.
SHAPES = [(3, 4, 5), (2, 40001, 1), (300, 2, 1030), (5000, 3, 2)]


def layouts(shape, dtype="float64"):
    array = (numpy.random.default_rng(0).normal(size=shape) * 40).astype(dtype)
    for view in (array, array.transpose(2, 0, 1), array.transpose(0, 2, 1), array[:, ::2]):
        yield view, torch.from_numpy(view)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dim", [None, 0, 1, -1, (0, 2), (1, 2)])
def test_reductions_agree_with_numpy_in_every_layout(shape, dim):
    for array, x in layouts(shape):
        assert_equal(x.amax(dim).numpy(), array.max(dim))
        assert_equal(x.amin(dim, keepdim=True).numpy(), array.min(dim, keepdims=True))
        assert_allclose(x.var(dim, correction=0).numpy(), array.var(dim), atol=1e-9)
        assert_allclose(x.norm(dim=dim).numpy(), numpy.sqrt((array**2).sum(dim)))
        assert_allclose(x.norm(1, dim).numpy(), abs(array).sum(dim))
        assert_allclose(x.nansum(dim).numpy(), array.sum(dim), atol=1e-8)
        assert_equal((x > 0).sum(dim).numpy(), (array > 0).sum(dim))
        assert_equal((x > 90).any(dim).numpy(), (array > 90).any(dim))
        assert_equal((x < 90).all(dim).numpy(), (array < 90).all(dim))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", ["float32", "int16", "int64"])
def test_the_first_of_equal_extremes_is_chosen(shape, dtype):
    for array, x in layouts(shape, dtype):
        assert x.argmax().item() == array.argmax()
        for dim in range(3):
            assert_equal(x.argmax(dim).numpy(), array.argmax(dim))
            values, indices = x.min(dim)
            assert_equal((values.numpy(), indices.numpy()), (array.min(dim), array.argmin(dim)))


@pytest.mark.parametrize("dim", [0, 1])
def test_nan_beats_every_number(dim):
    x = torch.zeros(700, 700)
    x[3, 3], x[600, 3], x[3, 600], x[650, 3], x[3, 650] = inf, nan, nan, nan, nan
    assert x.amax(dim).isnan().nonzero().view(-1).tolist() == [3, 600, 650]
    assert x.argmax(dim)[3] == x.argmin(dim)[3] == 600


def test_scans_agree_with_numpy():
    for array, x in layouts((7, 30, 5)):
        for dim in range(3):
            assert_allclose(x.cumsum(dim).numpy(), array.cumsum(dim))
            assert_allclose(x.cumprod(dim).numpy(), array.cumprod(dim))
            assert_allclose(x.prod(dim).numpy(), array.prod(dim))
            assert_allclose(x.logcumsumexp(dim).numpy(), numpy.logaddexp.accumulate(array, dim))
            assert_allclose(x.logsumexp(dim).numpy(), numpy.logaddexp.reduce(array, dim))
            assert_equal(x.cummax(dim).values.numpy(), numpy.maximum.accumulate(array, dim))


def test_results_do_not_depend_on_the_number_of_threads():
    x, before, results = torch.randn(900, 1100), torch.get_num_threads(), []
    for count in (1, 3):
        torch.set_num_threads(count)
        results.append([x.norm().item(), x.var().item(), x.norm(dim=0).tolist(), x.nansum(1).tolist()])
    torch.set_num_threads(before)
    assert results[0] == results[1]


def test_variance_survives_a_large_mean():
    assert (tensor([0.0, 1, 2, 3]) + 1e7).var().item() == pytest.approx(5 / 3)


def test_variance_honours_the_correction():
    x = tensor([1.0, 2, 3, 6])
    assert [x.var(correction=c).item() for c in (0, 0.5, 2)] == [3.5, 4, 7]
    assert x.var(False) == x.var(0, unbiased=False) == 3.5
    with pytest.warns(UserWarning, match="degrees of freedom"):
        assert x.var(correction=6) == inf


def test_the_mean_beside_a_variance_loses_an_early_infinity():
    assert_equal(torch.var_mean(tensor([[inf, 1], [1, inf]]), 1)[1].tolist(), [nan, inf])


def test_empty_reductions_give_identities_or_errors():
    empty = torch.zeros(2, 0)
    assert (empty.all().item(), empty.any().item(), empty.prod(1).tolist()) == (True, False, [1, 1])
    assert empty.amax(0).shape == (0,)
    with pytest.raises(RuntimeError, match="max"):
        empty.max()
    with pytest.raises(IndexError, match="amax"):
        empty.amax(1)


@pytest.mark.parametrize(
    ("reduce", "expected"),
    [
        (torch.max, [[1 / 4, 0, 1 / 4], [0, 1 / 4, 1 / 4]]),
        (torch.median, [[1 / 4, 0, 1 / 4], [0, 1 / 4, 1 / 4]]),
        (lambda x: x.max(1).values, [[1, 0, 0], [0, 1, 0]]),
        (lambda x: x.amax(1), [[0.5, 0, 0.5], [0, 0.5, 0.5]]),
    ],
)
def test_ties_share_the_gradient_unless_an_index_is_chosen(reduce, expected):
    x = tensor([[4.0, 1, 4], [2, 4, 4]], requires_grad=True)
    reduce(x).sum().backward()
    assert x.grad.tolist() == expected


def test_the_norm_of_complex_numbers_goes_into_a_real_out():
    out = torch.empty(0)
    assert torch.norm(tensor([3j, 4]), out=out) is out
    assert out.item() == 5


def test_statistics_agree_with_numpy():
    array = numpy.random.default_rng(1).normal(size=(3, 9))
    x, q, counts, places = torch.from_numpy(array), numpy.array([0, 0.3, 1]), numpy.arange(9), numpy.arange(9.0) ** 2
    for method in ("linear", "lower", "higher", "midpoint", "nearest"):
        expected = numpy.quantile(array, q, 1, method=method)
        assert_allclose(x.quantile(tensor(q), 1, interpolation=method).numpy(), expected)
    assert tensor([nan, 3, 1]).nanquantile(0.5) == tensor([nan, 3, 1]).nanmean() == 2
    expected = numpy.cov(array, fweights=counts, aweights=places)
    assert_allclose(x.cov(fweights=tensor(counts), aweights=tensor(places)).numpy(), expected)
    assert_allclose(x.corrcoef().numpy(), numpy.corrcoef(array))
    (slopes,) = torch.gradient(x, spacing=[tensor(places)], dim=1, edge_order=2)
    assert_allclose(slopes.numpy(), numpy.gradient(array, places, axis=1, edge_order=2))
    assert_allclose(x.diff(2).numpy(), numpy.diff(array, 2))
    assert torch.cumulative_trapezoid(tensor([1.0, 3, 3]), tensor([0.0, 1, 3])).tolist() == [2, 8]


SMOOTH = {
    "prod": lambda x: x.prod(1),
    "prod of all": torch.prod,
    "cumprod": lambda x: x.cumprod(1),
    "cumsum": lambda x: x.cumsum(0),
    "logcumsumexp": lambda x: x.logcumsumexp(1),
    "logsumexp": lambda x: x.logsumexp((0, 1)),
    "std": lambda x: x.std(0),
    "var_mean": lambda x: torch.var_mean(x, 1, correction=2),
    "norm": lambda x: (x + 3).norm(dim=1),
    "norm 3": lambda x: (x + 3).norm(3),
    "renorm": lambda x: x.renorm(2, 0, 0.5),
}


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_derivatives_hold_with_zeros_among_the_elements(name, dtype):
    torch.manual_seed(0)
    x = torch.randn(3, 5, dtype=dtype) / 2
    x[0, 1] = x[1, 0] = x[1, 3] = 0
    assert gradcheck(SMOOTH[name], x.requires_grad_())
    assert gradgradcheck(SMOOTH[name], x)


def test_complex_products_lose_an_infinity_as_mul_does():
    factors = torch.tensor([complex("inf+infj"), 2, 2])
    assert all(torch.view_as_real(found).isnan().all() for found in (factors.prod(), factors.cumprod(0)[-1]))


def test_a_complex_term_of_no_size_leaves_no_phase():
    terms = torch.tensor([complex("-inf+infj"), complex("-inf+1j"), 1 + 2j])
    assert terms.logcumsumexp(0).tolist() == [complex("-inf"), complex("-inf"), 1 + 2j]


def test_a_dim_can_be_named_among_at_most_64():
    assert torch.ones([1] * 64).sum(0).dim() == 63 and torch.ones([1] * 65).sum() == 1
    for op in (torch.sum, torch.amax):
        with pytest.raises(RuntimeError, match="at most 64"):
            op(torch.ones([1] * 65), 0)


def test_a_masked_product_takes_an_empty_list_for_no_dims_and_an_empty_tuple_for_all():
    x = torch.tensor([2.0, 3.0])
    assert (torch.masked.prod(x, []).tolist(), torch.masked.prod(x, ()).tolist()) == ([2, 3], 6)
