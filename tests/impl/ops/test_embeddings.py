import pytest

import torchtwin as torch
from torchtwin.nn import functional as F


def table():
    return torch.tensor([[1.0], [2.0], [4.0]], requires_grad=True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [1, 0, 2]), ({"padding_idx": -1}, [1, 0, 0]), ({"scale_grad_by_freq": True}, [1, 0, 1])],
)
def test_gradients_add_up_by_row(options, expected):
    weight = table()
    F.embedding(torch.tensor([2, 0, 2]), weight, **options).sum().backward()
    assert weight.grad.flatten().tolist() == expected


def test_a_sparse_gradient_holds_only_the_rows_used():
    weight = table()
    F.embedding(torch.tensor([2, 0, 2]), weight, padding_idx=0, sparse=True).sum().backward()
    assert weight.grad.is_sparse and weight.grad._indices().tolist() == [[2, 2]]


def test_max_norm_changes_only_the_rows_used():
    weight = table()
    F.embedding(torch.tensor([0, 2]), weight, max_norm=1.5)
    assert weight.flatten().tolist() == pytest.approx([1, 2, 1.5])


def test_max_norm_rounds_its_factor_to_the_dtype():
    weight = torch.tensor([[6.0, 8.0]], dtype=torch.float16)
    F.embedding(torch.tensor([0]), weight, max_norm=1.0)
    assert weight.tolist() == [[0.599609375, 0.7998046875]]


def test_a_table_without_dimensions_is_refused_beside_a_padding_row():
    with pytest.raises(IndexError):
        F.embedding(torch.tensor([0]), torch.tensor(1.0), padding_idx=2)


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_outside_the_table_is_named(index):
    with pytest.raises(IndexError, match=f"index {index} "):
        F.embedding(torch.tensor([index]), table())


@pytest.mark.parametrize(("mode", "expected"), [("sum", [5, 0, 4]), ("mean", [2.5, 0, 4]), ("max", [4, 0, 4])])
def test_bags_skip_padding_and_may_be_empty(mode, expected):
    bags = F.embedding_bag(torch.tensor([0, 1, 2, 2]), table(), torch.tensor([0, 3, 3]), mode=mode, padding_idx=1)
    assert bags.flatten().tolist() == expected
