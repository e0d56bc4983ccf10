import copy
import io
import pickle

import pytest

import torchtwin as torch

LAYOUTS = pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_csc], ids=str)
DENSE = torch.tensor([[1.0, 0, 2], [0, 0, 3]])


def test_the_parts_share_memory_with_what_was_given():
    values = torch.tensor([1.0, 2, 3])
    matrix = torch.sparse_csr_tensor([0, 2, 3], [0, 2, 2], values)
    assert (matrix.shape, matrix.is_sparse, matrix.is_sparse_csr, matrix._nnz()) == ((2, 3), False, True, 3)
    matrix.t().mul_(2)
    assert values.tolist() == [2, 4, 6] and matrix.t().ccol_indices().tolist() == [0, 2, 3]


@LAYOUTS
@pytest.mark.parametrize("dense_dim", [0, 1])
def test_a_batch_converts_and_comes_back(layout, dense_dim):
    dense = torch.stack([DENSE, DENSE.flip(1)])
    dense = dense[..., None] * torch.tensor([1, 2]) if dense_dim else dense
    batch = dense.to_sparse(layout=layout, dense_dim=dense_dim)
    assert batch.values().shape[:2] == (2, 3) and batch.to_sparse().to_dense().equal(dense)
    assert batch[1].layout is layout and batch[1].to_dense().equal(dense[1])
    with pytest.raises(RuntimeError, match="as many entries"):
        torch.stack([DENSE, DENSE + 1]).to_sparse(layout=layout)


@LAYOUTS
def test_copies_keep_the_layout(layout):
    matrix, file = DENSE.to_sparse(layout=layout), io.BytesIO()
    torch.save(torch.nn.Parameter(matrix), file)
    for made in (copy.deepcopy(matrix), pickle.loads(pickle.dumps(matrix)), torch.load(io.BytesIO(file.getvalue()))):
        torch.testing.assert_close(made, matrix)


@pytest.mark.parametrize(
    "starts, columns", [([1, 2, 3], [0, 1, 2]), ([0, 4, 3], [0, 1, 2]), ([0, 1, 2], [0, 1, 2]), ([0, 2, 3], [0, 1, 3])]
)
def test_bad_indices_are_refused_when_checked_loaded_or_used(starts, columns):
    with torch.sparse.check_sparse_tensor_invariants(), pytest.raises(RuntimeError):
        torch.sparse_csr_tensor(starts, columns, [1.0, 2, 3], (2, 3))
    unchecked, file = torch.sparse_csr_tensor(starts, columns, [1.0, 2, 3], (2, 3)), io.BytesIO()
    torch.save(unchecked, file)
    for use in (
        unchecked.to_dense,
        lambda: unchecked @ torch.ones(3, 2),
        lambda: torch.load(io.BytesIO(file.getvalue())),
    ):
        with pytest.raises((RuntimeError, IndexError)):
            use()


def test_repeated_edges_each_get_their_own_gradient():
    weights = torch.tensor([1.0, 2, 3], requires_grad=True)
    graph = torch.sparse_csr_tensor([0, 3], [1, 0, 1], weights, (1, 2))
    product = graph @ torch.tensor([[10.0], [100.0]])
    (product + graph.to_dense().sum()).backward()
    assert product.item() == 420 and weights.grad.tolist() == [101, 11, 101]


@LAYOUTS
@pytest.mark.parametrize(
    "code", ["a@d", "d.t()@a", "a@a", "a*a", "(a.t()*2+a)@d", "a.sum(1,True)", "a[3000]", "a.sin()"]
)
def test_the_cost_follows_the_entries(layout, code):
    nodes = 300_000  # a dense matrix would have 360 GB
    weights, dense = torch.rand(5000, requires_grad=True), torch.rand(nodes, 2, requires_grad=True)
    graph = torch.sparse_coo_tensor(torch.randint(99, (2, 5000)) * 3000, weights, (nodes, nodes))
    result = eval(code, {"a": graph.to_sparse(layout=layout), "d": dense})
    (result if result.layout is torch.strided else result.to_sparse().coalesce().values()).square().sum().backward()
    assert weights.grad.any()


@LAYOUTS
@pytest.mark.parametrize("use", [torch.mm, lambda s, d: (s * s).to_dense() @ d, lambda s, d: s.to_sparse() @ d])
def test_second_derivatives_are_right(layout, use):
    def function(values, dense):
        return use(torch.sparse_compressed_tensor([0, 1, 3], [1, 0, 1], values, (2, 2), layout=layout), dense)

    inputs = [torch.randn(shape, dtype=torch.complex128, requires_grad=True) for shape in (3, (2, 3))]
    assert torch.autograd.gradcheck(function, inputs) and torch.autograd.gradgradcheck(function, inputs)


def test_a_batch_of_products_is_sampled():
    pattern, left, right = DENSE.to_sparse_csr(), torch.randn(4, 2, 5), torch.randn(4, 5, 3)
    found = torch.sparse.sampled_addmm(pattern, left, right, beta=2)
    torch.testing.assert_close(found.to_dense(), 2 * DENSE + (left @ right) * (DENSE != 0))


@LAYOUTS
@pytest.mark.parametrize("dim", [0, 3])
def test_a_write_through_a_selected_batch_or_dense_dimension_reaches_the_tensor(layout, dim):
    dense = torch.stack([DENSE, DENSE.flip(1)])[..., None] * torch.tensor([1, 2])
    batch = dense.to_sparse(layout=layout, dense_dim=1)
    batch.select(dim, -1).mul_(3).values().add_(1)
    part = dense.select(dim, -1)
    part.mul_(3).add_(part != 0)
    assert batch.to_dense().equal(dense)
    values = batch.values().clone().requires_grad_()
    parts = torch._compressed_indices(batch)
    torch.sparse_compressed_tensor(*parts, values, dense.shape, layout=layout).select(
        dim, 0
    ).to_dense().sum().backward()
    assert values.grad.movedim(min(dim, 2), 0).flatten(1).tolist() == [[1] * 6, [0] * 6]


@LAYOUTS
def test_a_compressed_line_shares_its_values_and_has_a_gradient(layout):
    matrix, dense, dim = DENSE.to_sparse(layout=layout), DENSE.clone(), int(layout is torch.sparse_csc)
    matrix.select(dim, -1)._values().mul_(2)
    dense.select(dim, -1).mul_(2)
    assert matrix.to_dense().equal(dense)
    matrix.requires_grad_().select(dim, 0).to_dense().sum().backward()
    assert matrix.grad.to_dense().tolist() == [[1, 0, 1 - dim], [0, 0, 0]]
    with pytest.raises(IndexError):
        matrix.select(dim, 3)


@pytest.mark.parametrize(
    ("view", "total"),
    [
        (lambda x: x.select(2, 0), 0),
        (lambda x: x.unsqueeze(0), -8),
        (lambda x: x.permute(1, 0, 2), -8),
        (lambda x: x.transpose(0, 1), 8),
        (lambda x: x[0], 8),
    ],
)
def test_a_coo_tensor_shares_its_values_where_pytorch_does(view, total):
    x = torch.ones(2, 2, 2).to_sparse(2)
    view(x).neg_()
    assert x.to_dense().sum() == total


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc], ids=str)
@pytest.mark.parametrize("masked", [False, True])
def test_gradcheck_moves_every_element_or_only_the_stored_ones(layout, masked):
    x, right = DENSE.double().to_sparse(layout=layout).requires_grad_(), DENSE.double().T + 1

    def passes(product, **options):
        return torch.autograd.gradcheck(lambda x: product(x, right), x, masked=masked, raise_exception=False, **options)

    assert [passes(torch.mm), passes(torch.sparse.mm)] == [not masked, masked]
    assert passes(torch.sparse.mm, fast_mode=True) == masked
    assert x.detach().to_dense().equal(DENSE.double()) and x._nnz() == 3


def test_gradcheck_refuses_a_sparse_gradient_of_a_dense_input():
    weight = DENSE.double().requires_grad_()
    with pytest.raises(RuntimeError, match="its input is dense"):
        torch.autograd.gradcheck(lambda w: torch.nn.functional.embedding(torch.tensor([1]), w, sparse=True), weight)


@pytest.mark.parametrize(("dense", "values"), [(DENSE, [6]), (torch.tensor([[1.0, -1]]), [0]), (DENSE * 0, [])])
def test_the_sum_of_a_matrix_that_keeps_its_dimensions_keeps_its_layout(dense, values):
    total = dense.to_sparse_csr().sum((0, 1), keepdim=True)
    assert (total.layout, total.shape, total.values().tolist()) == (torch.sparse_csr, (1, 1), values)


def test_a_reduced_product_without_entries_takes_integers():
    zeros = torch.zeros(2, 2, dtype=torch.int64)
    assert torch.sparse.mm(zeros.to_sparse_csr(), zeros + 1, "mean").equal(zeros)


@pytest.mark.parametrize(("mask", "dtype"), [(None, torch.int32), (DENSE > 0, torch.int64)])
def test_a_mask_widens_the_indices_of_a_sum(mask, dtype):
    matrix = torch.sparse_csr_tensor(torch.tensor([0, 1, 1]).int(), torch.tensor([2]).int(), [1.0])
    assert torch.masked.sum(matrix, 1, keepdim=True, mask=mask).crow_indices().dtype is dtype
