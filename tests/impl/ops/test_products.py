import pytest

import torchtwin as torch
from torchtwin.nn.functional import grouped_mm

ROWS, STACK = torch.arange(32.0).view(4, 8) / 8, torch.arange(64.0).view(2, 8, 4) / 8


def ends(*places):
    return torch.tensor(places, dtype=torch.int32)


def test_each_group_of_rows_or_columns_meets_its_own_matrix():
    product = grouped_mm(ROWS, STACK, offs=ends(1, 4))
    assert product[:, 0].tolist() == [8.75, 68.75, 114.75, 160.75]
    assert grouped_mm(STACK.mT, ROWS.t(), offs=ends(1, 4)).equal(product.t())


def test_two_matrices_are_cut_along_the_dimension_that_they_share():
    assert grouped_mm(ROWS, ROWS.t(), offs=ends(4, 8))[:, 3, 3].tolist() == [40.71875, 54.46875]


def test_rows_past_the_last_group_give_zeros():
    assert grouped_mm(ROWS, STACK, offs=ends(1, 3))[2:, 0].tolist() == [114.75, 0]


def test_a_matrix_gets_the_gradient_of_its_own_group():
    stack = STACK.clone().requires_grad_()
    grouped_mm(ROWS, stack, offs=ends(1, 4)).sum().backward()
    assert stack.grad.sum(1).tolist() == [[3.5] * 4, [58.5] * 4]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"offs": ends(3, 1)},
        {"offs": ends(1, 2, 4)},
        {"offs": ends(1, 4).long()},
        {"offs": ends(1, 4), "bias": ROWS},
    ],
)
def test_groups_that_do_not_fit_are_refused(options):
    with pytest.raises(RuntimeError, match="grouped_mm"):
        grouped_mm(ROWS, STACK, **options)
