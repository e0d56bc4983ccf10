import pytest

import torchtwin as torch


def repeated(values=(1.0, 2.0, 4.0)):
    return torch.sparse_coo_tensor([[1, 0, 1], [2, 0, 2]], values, (2, 3), check_invariants=True)


def test_coalesce_sorts_and_adds_up():
    with pytest.raises(RuntimeError):
        repeated().values()
    merged = repeated().coalesce()
    assert (merged.indices().tolist(), merged.values().tolist()) == ([[0, 1], [0, 2]], [2, 5])


@pytest.mark.parametrize(
    "op",
    [
        lambda t: t + t,
        lambda t: torch.ones(2, 3) - t,
        lambda t: t * 3 / 2,
        lambda t: t * torch.arange(6.0).view(2, 3),
        lambda t: t.clone().mul_(2).add_(t, alpha=-3),
        lambda t: t.pow(2).sqrt().neg(),
        lambda t: t.t().double(),
        lambda t: t @ torch.arange(6.0).view(3, 2),
        lambda t: t.sum(),
        lambda t: t.norm(),
    ],
)
def test_ops_agree_with_their_dense_forms(op):
    found, expected = op(repeated()).to_dense(), op(repeated().to_dense())
    assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())


def test_gradients_reach_the_values():
    values = torch.tensor([1.0, 2.0, 4.0], requires_grad=True)
    (repeated(values).to_dense() * torch.arange(6.0).view(2, 3)).sum().backward()
    assert values.grad.tolist() == [5, 0, 5]


def test_an_index_outside_the_size_is_refused():
    with pytest.raises(RuntimeError):
        torch.sparse_coo_tensor([[2]], [1.0], (2,), check_invariants=True)


def test_an_op_without_a_sparse_form_says_so():
    with pytest.raises(NotImplementedError):
        repeated().cumsum(0)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("dim", [0, -2, 2])
def test_softmax_counts_only_the_stored_entries(name, dim):
    values = torch.tensor([[1.0, 2.0], [300.0, -1.0], [0.0, 0.5]], requires_grad=True)
    rows, columns = indices = torch.tensor([[0, 0, 1], [0, 1, 1]])
    found = getattr(torch.sparse, name)(torch.sparse_coo_tensor(indices, values, (2, 2, 2)), dim).coalesce().values()
    dense = torch.full((2, 2, 2), -1e30).index_put((rows, columns), values)
    expected = getattr(dense, name)(dim)[rows, columns]
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(side[1:, 1].sum(), values) for side in (found, expected)))


def test_the_old_spellings_of_graph_networks_work():
    adjacency = torch.sparse.FloatTensor(torch.tensor([[0], [1]]), torch.tensor([2.0]), torch.Size([2, 2]))
    assert torch.spmm(adjacency, torch.tensor([[1.0], [3.0]])).tolist() == [[6], [0]]


def test_the_named_products_store_the_rows_that_have_entries():
    sparse, dense = torch.tensor([[0, 2.0, 0], [0, 0, 0], [1, 0, 3]]).to_sparse(), torch.arange(6.0).view(3, 2)
    hybrid, plain = torch.hspmm(sparse, dense), sparse.smm(dense)
    assert (hybrid._indices().tolist(), hybrid._values().tolist()) == ([[0, 2]], [[4, 6], [12, 16]])
    assert (plain._indices().tolist(), plain._values().tolist()) == ([[0, 0, 2, 2], [0, 1, 0, 1]], [4, 6, 12, 16])
    total = torch.sspaddmm(dense.to_sparse(), sparse, dense, beta=2, alpha=3)
    assert total.is_sparse and total.to_dense().tolist() == [[12, 20], [4, 6], [44, 58]]


def test_a_tensor_with_entries_can_only_grow():
    assert repeated().sparse_resize_((3, 3), 2, 0).to_dense().tolist() == [[2, 0, 0], [0, 0, 5], [0, 0, 0]]
    assert repeated().resize_as_sparse_(torch.zeros(4, 4).to_sparse()).shape == (4, 4)
    with pytest.raises(RuntimeError, match="only grow"):
        repeated().sparse_resize_((1, 3), 2, 0)
    cleared = repeated().sparse_resize_and_clear_((1, 5), 1, 1)
    assert (cleared.shape, cleared._indices().shape, cleared._values().shape) == ((1, 5), (1, 0), (0, 5))


def test_zeros_like_refuses_a_layout_that_is_missing():
    with pytest.raises(NotImplementedError, match="sparse_bsr"):
        torch.zeros_like(torch.eye(2).to_sparse(), layout=torch.sparse_bsr)


def _product_operands(library):
    a = library.tensor([[0.0, 2, 0], [3, 0, 0], [0, 4, 5]]).to_sparse()
    b = library.tensor([[1.0, 6, 0], [0, 0, 7], [0, 8, 0]]).to_sparse()
    return [operand.requires_grad_() for operand in (a, b, library.arange(9.0).view(3, 3))]


@pytest.mark.parametrize(
    "code",
    [
        "a@d",
        "d@a",
        "a@b",
        "(-a.t()*2)@d",
        "(a+b)@d",
        "(a*b)@d",
        "a*d",
        "d-a",
        "a.sum()",
        "a.sparse_mask(b)",
        "t.mv(a,d[0])",
        "t.addmm(d,a,d)",
        "t.sparse.mm(a,d)",
        "t.sparse.mm(a,b)",
        "t.sparse.sum(a)",
        "t.sparse.sum(a,1)",
        "t.sparse.softmax(a,0)",
        "t.nn.functional.linear(d,a)",
        "d-a.detach().byte()",
    ],
)
def test_values_and_gradients_off_the_entries_are_pytorchs(code):
    def outcome(library):
        a, b, d = operands = _product_operands(library)
        result = eval(code, {"t": library, "a": a, "b": b, "d": d}).to_dense()
        (result * result).sum().backward()
        grads = [operand.grad.to_dense() for operand in operands if operand.grad is not None]
        return [value for tensor in (result, *grads) for value in tensor.flatten().tolist()]

    assert outcome(torch) == pytest.approx(outcome(pytest.importorskip("torch")), abs=1e-6)


@pytest.mark.parametrize(
    "code",
    [
        "a*a",
        "a*d[:,:1]",
        "a@d",
        "a@a",
        "a.sum(0)",
        "t.sparse.sum(a,1)",
        "t.sparse.softmax(a,1)",
        "(a.t()*2+a)@d",
        "a.sparse_mask(a)",
    ],
)
def test_the_cost_follows_the_entries(code):
    nodes = 300_000  # a dense matrix would have 360 GB
    weights, dense = torch.rand(500, requires_grad=True), torch.rand(nodes, 2, requires_grad=True)
    graph = torch.sparse_coo_tensor(torch.randint(99, (2, 500)) * 3000, weights, (nodes, nodes))
    result = eval(code, {"t": torch, "a": graph, "d": dense})
    (result.coalesce().values() if result.is_sparse else result).square().sum().backward()
    assert weights.grad.any()


def test_a_product_has_second_derivatives():
    places, options = torch.tensor([[0, 1, 1], [1, 0, 1]]), {"dtype": torch.complex128, "requires_grad": True}
    inputs = torch.randn(3, **options), torch.randn(2, 3, **options)
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda values, dense: torch.sparse_coo_tensor(places, values, (2, 2)) @ dense, inputs)


def test_to_sparse_takes_the_count_of_dense_dimensions():
    sparse = torch.ones(2, 3, 4).to_sparse(dense_dim=1)
    assert (sparse.sparse_dim(), sparse.dense_dim()) == (2, 1)
    with pytest.raises(RuntimeError, match="blocksize"):
        torch.ones(2, 2).to_sparse(blocksize=(1, 1))


@pytest.mark.parametrize("sparse_dims", [1, 2, 3])
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_entries_are_moved_as_dense_elements_are(sparse_dims, dim):
    dense = torch.arange(24.0).view(2, 3, 4) % 3
    moves = (
        lambda x: torch.cat([x, x * 2], dim),
        lambda x: torch.stack([x, x * 2], dim),
        lambda x: x.index_select(dim, torch.tensor([1, 0, 1])),
        lambda x: x.select(dim, -1),
    )
    for move in moves:
        assert move(dense.to_sparse(sparse_dims)).to_dense().equal(move(dense))
    with pytest.raises(IndexError):
        dense.to_sparse(sparse_dims).select(dim, 4)


@pytest.mark.parametrize("key", [1, (1, 2), (..., 0), (slice(None), slice(1, None, 2)), (None, -1), torch.tensor(1)])
def test_brackets_pick_what_they_would_of_a_dense_tensor(key):
    assert repeated()[key].to_dense().equal(repeated().to_dense()[key])


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_a_write_in_place_is_differentiated(layout):
    def gradient(convert):
        leaf = torch.tensor([[1.0, 0], [2, 3]], requires_grad=True)
        sparse = convert(leaf)
        total = sparse.clone().sin_().add_(sparse, alpha=2)
        (total.mul_(sparse).to_dense().sum() + sparse.clone().zero_().to_dense().sum()).backward()
        with pytest.raises(RuntimeError, match="leaf"):
            sparse.detach().requires_grad_().mul_(2)
        return leaf.grad

    torch.testing.assert_close(gradient(lambda leaf: leaf.to_sparse(layout=layout)), gradient(torch.clone))


def test_a_masked_reduction_stores_only_what_the_mask_keeps():
    sparse, mask = torch.tensor([[-1.0, 0, -2], [4, 5, 6]]).to_sparse(), torch.tensor([[1, 1, 0], [0, 0, 0]]).bool()
    largest = torch.masked.amax(sparse, 1, mask=mask)
    assert (largest.indices().tolist(), largest.values().tolist()) == ([[0]], [0])
    assert torch.masked.sum(sparse, 0).to_dense().tolist() == [3, 5, 4]


def test_diagonals_are_placed_as_scipy_places_them():
    diagonals, offsets = torch.arange(1.0, 13).view(3, 4), torch.tensor([0, -2, 1])
    expected = pytest.importorskip("scipy.sparse").spdiags(diagonals.numpy(), offsets.numpy(), 3, 5).toarray()
    assert torch.sparse.spdiags(diagonals, offsets, (3, 5), torch.sparse_csr).to_dense().tolist() == expected.tolist()


@pytest.mark.parametrize("name", ["sum", "prod", "amax", "amin", "mean"])
@pytest.mark.parametrize("dim", [0, 1, None])
def test_a_masked_reduction_of_whole_rows_is_the_dense_one(name, dim):
    dense, mask = torch.tensor([[2.0, 3], [0, 0], [4, 5]]), torch.tensor([[1, 1], [1, 0], [0, 1]]).bool()
    reduce = getattr(torch.masked, name)
    torch.testing.assert_close(reduce(dense.to_sparse(1), dim, mask=mask).to_dense(), reduce(dense, dim, mask=mask))
