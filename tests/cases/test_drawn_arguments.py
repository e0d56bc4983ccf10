import numpy as np
import pytest

from torchtwin_cases import Data
from torchtwin_cases.suites.ops import geometry
from torchtwin_cases.suites.ops.entries import Sample
from torchtwin_cases.suites.ops.parameters import Parameter, bind

X = Data.of(np.arange(24.0).reshape(2, 3, 4))
SUM = [
    [Parameter("input", "tensor")],
    [Parameter("input", "tensor"), Parameter("dim", "ints", False, True), Parameter("keepdim", "bool", False)],
]


def test_an_argument_that_no_sample_gives_is_spelt_by_keyword_after_a_gap():
    call = bind(Sample((X,), {}), SUM).given(keepdim=True)
    assert call.sample == Sample((X,), {"keepdim": True})
    assert bind(Sample((X, 1, True), {}), SUM).without("dim").sample == call.sample


def test_a_sample_that_fits_no_overload_keeps_its_spelling():
    sample = Sample((X, "odd"), {"flag": True})
    assert bind(sample, SUM).sample == sample


@pytest.mark.parametrize("dim", [0, 1, 2, -1, -3])
def test_moving_to_another_dimension_takes_the_tensor_along(dim):
    x, moved = geometry.on_dim(bind(Sample((X, 1), {}), SUM), dim).sample.args
    assert moved == dim
    assert sorted(x.array().sum(dim).flat) == sorted(X.array().sum(1).flat)


@pytest.mark.parametrize(("rank", "dim"), [(2, 0), (5, 3)])
def test_another_rank_keeps_the_named_dimension(rank, dim):
    call = bind(Sample((X, 1), {}), SUM)
    x, moved = geometry.with_rank(call, rank, np.random.default_rng(0), False).sample.args
    assert (len(x.shape), moved, x.shape[moved]) == (rank, dim, 3)
    assert geometry.with_rank(call, 1, np.random.default_rng(0), False) is None


def test_a_scattered_tensor_keeps_its_elements_in_many_layouts():
    layouts = [geometry.scattered(X, np.random.default_rng(seed)) for seed in range(20)]
    assert all((data.array() == X.array()).all() for data in layouts)
    assert len({data.strides for data in layouts}) > 10
