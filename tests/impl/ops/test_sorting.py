"""Sorting, ranks, searches, distinct values and histograms."""

import math

import numpy
import pytest
from numpy.testing import assert_allclose, assert_equal

import torchtwin as torch
from torchtwin import tensor

inf, nan = math.inf, math.nan


def drawn(*shape, dtype="float64"):
    return (numpy.random.default_rng(0).normal(size=shape) * 30).round().astype(dtype)


@pytest.mark.parametrize("length", [1, 7, 64, 65, 5000])
@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float16", "float32", "float64"])
def test_sorting_is_stable_in_both_directions(length, dtype):
    array = drawn(length, 3, dtype=dtype)
    values, indices = torch.from_numpy(array).sort(0)
    assert_equal(indices.numpy(), array.argsort(0, kind="stable"))
    assert_equal(values.numpy() + 0.0, numpy.sort(array, 0) + 0.0)
    descending = torch.from_numpy(array).argsort(0, descending=True)
    assert_equal(descending.numpy(), (-array.astype("float64")).argsort(0, kind="stable"))


def test_nan_sorts_above_infinity_and_the_zeros_are_equal():
    x = tensor([nan, 0.0, inf, -0.0, -nan, -inf])
    assert x.argsort().tolist() == [5, 1, 3, 2, 0, 4]
    assert x.argsort(descending=True).tolist() == [0, 4, 2, 1, 3, 5]


@pytest.mark.parametrize("dim", range(4))
def test_ranks_are_found_along_any_dimension(dim):
    array = drawn(3, 5, 7, 200)
    x, ordered = torch.from_numpy(array), numpy.sort(array, dim)
    assert (x.median(dim).values.numpy() == ordered.take((array.shape[dim] - 1) // 2, dim)).all()
    assert (x.kthvalue(2, dim).values.numpy() == ordered.take(1, dim)).all()
    values, indices = x.topk(3, dim)
    assert (values.numpy() == ordered.take([-1, -2, -3], dim)).all()
    assert x.gather(dim, indices).equal(values)


def test_medians_and_modes_have_their_rules_for_nan_and_ties():
    x = tensor([3, nan, 1, 2])
    assert (x.median(0).indices.item(), x.nanmedian().item()) == (1, 2)
    assert [part.item() for part in tensor([5, 2, 5, 2, 9]).mode()] == [2, 3]
    assert tensor([1, nan, 1, nan, 2]).mode().values == 1


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("length", [0, 1, 2, 37])
def test_searchsorted_agrees_with_numpy(side, length):
    rows, values = numpy.sort(drawn(3, length)), drawn(3, 21)
    expected = [row.searchsorted(some, side) for row, some in zip(rows, values)]
    assert_equal(torch.searchsorted(tensor(rows), tensor(values), side=side).numpy(), expected)


@pytest.mark.parametrize("dim", [None, 0, 1])
def test_unique_agrees_with_numpy(dim):
    array = drawn(40, 3, dtype="int64") % 2
    found = torch.from_numpy(array).unique(return_inverse=True, return_counts=True, dim=dim)
    for ours, theirs in zip(found, numpy.unique(array, return_inverse=True, return_counts=True, axis=dim)):
        assert_equal(ours.numpy().ravel(), theirs.ravel())


def test_unique_consecutive_joins_only_neighbours():
    values, counts = tensor([1, 1, 2, 1]).unique_consecutive(return_counts=True)
    assert (values.tolist(), counts.tolist()) == ([1, 2, 1], [2, 1, 1])


@pytest.mark.parametrize("count", [3, 40])
def test_isin_never_finds_nan(count):
    values, known = numpy.append(drawn(99), [nan, inf]), numpy.append(drawn(count), [nan, inf])
    assert_equal(torch.isin(tensor(values), tensor(known)).numpy(), numpy.isin(values, known))


def test_histograms_agree_with_numpy():
    array, weights = drawn(500, 2), numpy.linspace(0, 1, 500)
    x, column = tensor(array), array[:, 0]
    hist, edges = x[:, 0].histogram(8, range=(-40, 40), weight=tensor(weights), density=True)
    assert_allclose(hist.numpy(), numpy.histogram(column, 8, (-40, 40), True, weights)[0])
    assert_equal(x[:, 0].histogram(edges).hist.numpy(), numpy.histogram(column, edges.numpy())[0])
    assert_equal(x.histc(8, -32, 32).numpy(), numpy.histogram(array, 8, (-32, 32))[0])
    assert_equal(torch.histogramdd(x, [2, 4]).hist.numpy(), numpy.histogramdd(array, [2, 4])[0])
    assert tensor([2, 0, 2]).bincount(minlength=4).tolist() == [1, 0, 2, 0]


def test_counts_do_not_stop_at_the_precision_of_bfloat16():
    assert torch.zeros(1024, dtype=torch.bfloat16).histc(1).item() == 1024
