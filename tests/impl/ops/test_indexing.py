"""Gathering and scattering, by indices and by masks."""

import math

import numpy
import pytest
from numpy.testing import assert_allclose, assert_equal

import torchtwin as torch
from torchtwin import tensor
from torchtwin.autograd import gradcheck, gradgradcheck


@pytest.mark.parametrize("dim", range(3))
@pytest.mark.parametrize("shape", [(3, 4, 5), (40, 50, 60)])
def test_gather_and_scatter_agree_with_numpy(shape, dim):
    rng = numpy.random.default_rng(0)
    array = rng.normal(size=shape).transpose(1, 0, 2)
    index, source = rng.integers(array.shape[dim], size=array.shape), rng.normal(size=array.shape)
    x, slices = torch.from_numpy(array), index[0, 0]
    assert_equal(x.gather(dim, tensor(index)).numpy(), numpy.take_along_axis(array, index, dim))
    assert_equal(x.index_select(dim, tensor(slices)).numpy(), array.take(slices, dim))
    places = list(numpy.indices(array.shape))
    places[dim] = index
    for name, ufunc in {"sum": numpy.add, "prod": numpy.multiply, "amax": numpy.maximum}.items():
        expected = array.copy()
        ufunc.at(expected, tuple(places), source)
        assert_allclose(x.scatter_reduce(dim, tensor(index), tensor(source), name).numpy(), expected)


@pytest.mark.parametrize(
    ("write", "error"),
    [
        (lambda x, index: x.scatter_(0, index, 5.0), RuntimeError),
        (lambda x, index: x.scatter_add_(0, index, torch.ones(2)), RuntimeError),
        (lambda x, index: x.index_add_(0, index, torch.ones(2)), IndexError),
        (lambda x, index: x.index_copy_(0, index, torch.ones(2)), IndexError),
        (lambda x, index: x.index_fill_(0, index, 5), IndexError),
        (lambda x, index: x.put_(index, torch.ones(2)), IndexError),
        (lambda x, index: x.gather(0, index), RuntimeError),
        (lambda x, index: x.index_select(0, index), IndexError),
    ],
)
def test_an_index_out_of_range_is_named_and_nothing_is_written(write, error):
    x = torch.zeros(3)
    with pytest.raises(error, match="index 7"):
        write(x, tensor([0, 7]))
    assert x.tolist() == [0, 0, 0]


def test_repeated_indices_accumulate_on_request():
    index = tensor([3, -1, 0, 3, -4])
    values = tensor([1.0, 2, 4, 8, 16])
    assert torch.ones(4).index_put_((index,), values, accumulate=True).tolist() == [21, 1, 1, 12]
    assert torch.ones(2, 2).t().put_(index, values, accumulate=True).tolist() == [[21, 1], [1, 12]]
    assert torch.ones(4).index_add_(0, index % 4, values, alpha=2).tolist() == [41, 1, 1, 23]


def test_a_reduction_may_leave_out_what_was_there():
    x, index, source = tensor([10, 10, 10]), tensor([0, 0, 1]), tensor([-1, -2, 4])
    assert x.scatter_reduce(0, index, source, "amax", include_self=False).tolist() == [-1, 4, 10]
    assert x.index_reduce(0, index, source, "mean", include_self=False).tolist() == [-2, 4, 10]


def test_empty_segments_get_the_identity_or_the_initial_value():
    data, lengths = tensor([1.0, 2, 3]), tensor([2, 0, 1])
    assert torch.segment_reduce(data, "max", lengths=lengths).tolist() == [2, -math.inf, 3]
    assert torch.segment_reduce(data, "mean", lengths=lengths, initial=5).tolist() == [4, 5, 8]
    assert torch.segment_reduce(data, "sum", offsets=tensor([1, 2, 2])).tolist() == [2, 0]


def test_take_along_dim_wraps_its_indices():
    assert tensor([5, 6, 7]).take_along_dim(tensor([-4, -1, 3]), 0).tolist() == [7, 7, 5]


def test_masks_broadcast():
    x, mask = torch.arange(6).view(2, 3), tensor([True, False, True])
    assert x.masked_select(mask).tolist() == [0, 2, 3, 5]
    assert x.masked_scatter(mask, torch.arange(10, 20)).tolist() == [[10, 1, 11], [12, 4, 13]]
    assert mask.nonzero_static(size=3).tolist() == [[0], [2], [-1]]


def test_gather_gives_a_sparse_gradient_on_request():
    x = torch.zeros(2, 3, requires_grad=True)
    x.gather(1, tensor([[2, 2], [0, 1]]), sparse_grad=True).sum().backward()
    assert x.grad.is_sparse
    assert x.grad.to_dense().tolist() == [[0, 0, 2], [1, 1, 0]]


REPEATED, DISTINCT = [[0, 2, 0], [1, 2, 0], [0, 1, 1]], [2, 0, 1]
WRITES = {
    "scatter": lambda x, y: x.scatter(1, tensor([DISTINCT] * 3), y),
    "scatter_add": lambda x, y: x.scatter_add(0, tensor(REPEATED), y),
    "index_add": lambda x, y: x.index_add(1, tensor(REPEATED[0]), y, alpha=3),
    "index_copy": lambda x, y: x.index_copy(0, tensor(DISTINCT[:2]), y[:2]),
    "index_fill": lambda x, y: x.index_fill(1, tensor(REPEATED[0]), y[0, 0]),
    "masked_scatter": lambda x, y: x.masked_scatter(tensor(REPEATED) > 0, y),
    "as_strided_scatter": lambda x, y: x.as_strided_scatter(y[:2, :2], (2, 2), (1, 2)),
    "diagonal_scatter": lambda x, y: x.diagonal_scatter(y[0, :2], 1),
} | {
    name: lambda x, y, name=name: x.scatter_reduce(0, tensor(REPEATED), y, name)
    for name in ("sum", "prod", "mean", "amin")
}


@pytest.mark.parametrize("name", WRITES)
def test_writes_have_first_and_second_derivatives(name):
    torch.manual_seed(0)
    inputs = tuple(torch.randn(3, 3, dtype=torch.float64, requires_grad=True) for _ in range(2))
    assert gradcheck(WRITES[name], inputs)
    assert gradgradcheck(WRITES[name], inputs)


def test_gradients_of_many_repeats_do_not_stall_in_bfloat16():
    x = torch.ones(2, 16, dtype=torch.bfloat16, requires_grad=True)
    [selected] = torch.autograd.grad(x.index_select(1, torch.zeros(1024, dtype=torch.int64)).sum(), x)
    [combined] = torch.autograd.grad(torch.combinations(x[0], 4).sum(), x)
    assert (selected[0, 0].item(), combined[0, 0].item()) == (1024, 456)  # 455, rounded


@pytest.mark.parametrize("write", [lambda x, i: x.index_fill_(0, i, 2), lambda x, i: x.index_put_((i,), x[0] * 2)])
def test_a_write_into_an_expanded_tensor_warns(write):
    with pytest.warns(UserWarning, match="expanded"):
        assert write(torch.ones(1).expand(3), torch.tensor([0])).tolist() == [2, 2, 2]


def test_index_put_refuses_its_destination_as_values_and_a_lack_of_indices():
    x, order = torch.arange(3), tensor([2, 1, 0])
    for values in (x, x[:]):
        with pytest.raises(RuntimeError, match="also the destination"):
            x[order] = values
    assert x.index_put((order,), x).tolist() == [2, 1, 0]
    with pytest.raises(RuntimeError, match="at least one index"):
        x.index_put([], tensor(1))
