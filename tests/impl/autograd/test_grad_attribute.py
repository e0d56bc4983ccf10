import copy
import warnings

import pytest

import torchtwin as torch


def leaf(*shape, dtype=None):
    return torch.ones(*shape, dtype=dtype, requires_grad=True)


def test_an_assigned_gradient_keeps_its_identity_class_and_attributes():
    class Tagged(torch.Tensor):
        pass

    x, y = leaf(2), torch.zeros(2).as_subclass(Tagged)
    y.tag = "mine"
    x.grad = y
    assert x.grad is y
    del y
    (x * 3).sum().backward()
    assert (type(x.grad), x.grad.tag, x.grad.tolist()) == (Tagged, "mine", [3, 3])


def test_backward_adds_into_views_of_a_flat_buffer():
    flat, a, b = torch.ones(5), leaf(2), leaf(3)
    a.grad, b.grad = flat[:2], flat[2:]
    (a.sum() + 2 * b.sum()).backward()
    assert flat.tolist() == [2, 2, 3, 3, 3]


def test_two_leaves_can_share_one_gradient():
    a, b = leaf(2), leaf(2)
    a.grad = b.grad = shared = torch.zeros(2)
    (a + 2 * b).sum().backward()
    assert a.grad is b.grad is shared
    assert shared.tolist() == [3, 3]


@pytest.mark.filterwarnings("ignore")
def test_create_graph_replaces_the_gradient():
    x = leaf(2)
    x.grad = before = torch.ones(2)
    (x * x).sum().backward(create_graph=True)
    assert x.grad is not before
    assert (before.tolist(), x.grad.tolist(), x.grad.requires_grad) == ([1, 1], [3, 3], True)


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda x: x, RuntimeError),
        (lambda x: torch.zeros(3), RuntimeError),
        (lambda x: torch.zeros(2, dtype=torch.float64), RuntimeError),
        (lambda x: torch.zeros(2, device="meta"), RuntimeError),
        (lambda x: [0.0, 0.0], TypeError),
    ],
)
def test_a_refused_gradient_leaves_the_old_one(make, error):
    x = leaf(2)
    x.grad = old = torch.zeros(2)
    with pytest.raises(error):
        x.grad = make(x)
    assert x.grad is old


def test_none_and_del_both_clear():
    x = leaf(2)
    x.grad = torch.zeros(2)
    del x.grad
    assert x.grad is None
    x.grad = torch.zeros(2)
    x.grad = None
    assert x.grad is None


def test_grad_dtype_decides_what_is_accepted_and_accumulated():
    x = leaf(2)
    x.grad_dtype = torch.float64
    (x * 2).sum().backward()
    assert x.grad.dtype is torch.float64
    with pytest.raises(RuntimeError):
        x.grad_dtype = torch.float16
    x.grad_dtype = None
    x.grad = torch.zeros(2, dtype=torch.float16)
    assert x.grad.dtype is torch.float16


def test_reading_the_gradient_of_a_non_leaf_warns_unless_it_is_retained():
    y = leaf(2) * 2
    with pytest.warns(UserWarning, match="leaf"):
        assert y.grad is None
    y.retain_grad()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert y.grad is None


def test_a_gradient_takes_the_strides_of_a_dense_leaf_and_is_otherwise_contiguous():
    transposed, stepped = torch.ones(2, 3).t().requires_grad_(), torch.ones(3, 4)[:, ::2].requires_grad_()
    (transposed.sum() + stepped.sum()).backward()
    assert (transposed.grad.stride(), stepped.grad.stride()) == ((1, 3), (2, 1))


def test_the_callers_upstream_gradient_is_not_taken_over():
    x, upstream = leaf(2), torch.ones(2)
    for _ in range(2):
        (x + 1).backward(upstream)
    assert (upstream.tolist(), x.grad.tolist()) == ([1, 1], [2, 2])


def test_deepcopy_copies_the_gradient_and_keeps_sharing():
    a, b = leaf(2), leaf(2)
    a.grad = b.grad = torch.full((2,), 5.0)
    new_a, new_b = copy.deepcopy([a, b])
    assert new_a.grad is new_b.grad is not a.grad
    assert new_a.grad.tolist() == [5, 5]
    with pytest.raises(RuntimeError):
        copy.deepcopy(a * 2)


def test_data_writes_behind_autograds_back_and_detach_does_not():
    x = leaf(2)
    y = x * x
    x.data.mul_(2)
    y.sum().backward(retain_graph=True)
    assert x.grad.tolist() == [4, 4]
    x.detach().mul_(2)
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_sparse_gradients_stay_sparse_until_a_dense_one_arrives():
    weight = leaf(3, 2)
    for rows in ([0, 2], [2]):
        torch.nn.functional.embedding(torch.tensor(rows), weight, sparse=True).sum().backward()
    assert weight.grad.is_sparse
    assert weight.grad.to_dense().tolist() == [[1, 1], [0, 0], [2, 2]]
    held = weight.grad
    torch.optim.SGD([weight]).zero_grad(set_to_none=False)
    assert weight.grad is held
    assert held._nnz() == 0
    weight.sum().backward()
    assert not weight.grad.is_sparse
    torch.nn.functional.embedding(torch.tensor([1]), weight, sparse=True).sum().backward()
    assert weight.grad.tolist() == [[1, 1], [2, 2], [1, 1]]
