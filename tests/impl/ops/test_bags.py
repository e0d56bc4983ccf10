"""The kernels under `embedding_bag` and the sparse products, at every width of their strips."""

import pytest

import torchtwin as torch
from torchtwin.nn import functional as F
from torchtwin.testing import assert_close

WIDTHS = pytest.mark.parametrize("width", [0, 1, 3, 16, 17, 50, 128, 141, 300])
SIZES = torch.tensor([0, 1, 5, 0, 40, 1500, *[2] * 30, 0])
BOUNDS = F.pad(SIZES.cumsum(0), (1, 0))


def whole_numbers(*shape, dtype=torch.float64):
    """Their sums are exact in any order."""
    return torch.randint(-3, 4, shape).to(dtype)


@WIDTHS
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16], ids=str)
def test_bags_are_summed_wide_and_rounded_once(width, dtype):
    table, indices = whole_numbers(20, width + 2, dtype=dtype)[:, 1:-1], torch.randint(20, (int(BOUNDS[-1]),))
    scales = whole_numbers(len(indices), dtype=dtype)
    rows = table.double()[indices]
    sums = torch.stack([bag.sum(0) for bag in (rows * scales[:, None]).split(SIZES.tolist())])
    assert F.embedding_bag(indices, table, BOUNDS[:-1], mode="sum", per_sample_weights=scales).equal(sums.to(dtype))
    largest = torch.stack([bag.amax(0) if len(bag) else bag.sum(0) for bag in rows.split(SIZES.tolist())])
    assert F.embedding_bag(indices.int(), table, BOUNDS[:-1].int(), mode="max").equal(largest.to(dtype))


@WIDTHS
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64, torch.int64], ids=str)
def test_entries_in_any_order_give_the_dense_product(width, dtype):
    places = torch.stack([torch.repeat_interleave(SIZES), torch.randint(1800, (int(BOUNDS[-1]),))])
    shuffled = places[:, torch.randperm(places.size(1))]
    matrix = torch.sparse_coo_tensor(shuffled, whole_numbers(places.size(1), dtype=dtype), (len(SIZES), 1800))
    dense = whole_numbers(1800, width, dtype=dtype)
    for laid_out in (matrix, matrix.coalesce(), matrix.to_sparse_csr(), matrix.to_sparse_csc()):
        assert (laid_out @ dense).equal(matrix.to_dense() @ dense)


@pytest.mark.parametrize("width", [0, 1, 20])
@pytest.mark.parametrize("bad", [-1, 3, 2**62])
def test_an_index_outside_the_table_is_refused(bad, width):
    table, indices = torch.ones(3, width), torch.tensor([0, bad])
    for use in (
        lambda: F.embedding_bag(indices[None], table),
        lambda: F.embedding_bag(indices[None], table, mode="max"),
        lambda: torch.sparse_csr_tensor([0, 2], indices, [1.0, 1.0], (1, 3)) @ table,
        lambda: torch.sparse_coo_tensor(torch.stack([indices, indices * 0]), [1.0, 1.0], (3, 3)) @ table,
    ):
        with pytest.raises(RuntimeError, match=f"index {bad} is outside"):
            use()


@pytest.mark.parametrize("reduce", ["amax", "amin"])
def test_extreme_terms_pass_on_nan_and_have_derivatives(reduce):
    def function(values, dense):
        return torch.sparse.mm(torch.sparse_csr_tensor([0, 3, 3, 4], [0, 1, 2, 1], values, (3, 3)), dense, reduce)

    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in (4, (3, 2))]
    assert torch.autograd.gradcheck(function, inputs) and torch.autograd.gradgradcheck(function, inputs)
    expected = torch.tensor([[torch.nan], [0], [torch.nan]])
    assert_close(function(torch.ones(4), torch.tensor([[1], [torch.nan], [2]])), expected, equal_nan=True)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
def test_a_dense_factor_of_mul_gets_the_right_gradient(layout):
    stored = torch.tensor([[2.0, 0], [0, 3]])
    sparse, dense = (
        stored.to_sparse(layout=layout).requires_grad_(),
        torch.tensor([[5.0, 7], [11, 13]]).requires_grad_(),
    )
    (sparse * dense).to_dense().sum().backward()
    assert dense.grad.to_dense().equal(stored) and sparse.grad.to_dense().diagonal().tolist() == [5, 13]
