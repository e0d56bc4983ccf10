"""What is written where, when the destination is unusual or overlaps an input."""

import pytest

import torchtwin as torch


@pytest.mark.parametrize(
    "make",
    [
        lambda **out: torch.arange(1.0, 7, **out),
        lambda **out: torch.linspace(1, 6, 6, **out),
        lambda **out: torch.logspace(0, 1, 6, **out),
    ],
)
def test_a_range_fills_a_strided_out_of_another_shape_and_nothing_beside_it(make):
    grid = torch.full((3, 4), -1.0)
    assert make(out=grid[:, :2]).shape == (3, 2)
    assert grid[:, :2].flatten().equal(make()) and (grid[:, 2:] == -1).all()
    assert make(out=torch.empty(0)).equal(make())


def test_a_result_is_rounded_to_its_own_dtype_before_a_wider_out():
    a, b = torch.tensor([2048.0, 60000.0]).half(), torch.tensor([1.0, 60000.0]).half()
    assert torch.add(a, b, out=torch.zeros(2)).tolist() == [2048, torch.inf]


def test_a_tensor_is_filled_from_one_of_its_own_elements():
    weights = torch.arange(6.0).view(2, 3).requires_grad_()
    grid = weights.clone()
    grid[1] = grid[1, 2]
    grid.sum().backward()
    assert (grid.tolist(), weights.grad.tolist()) == ([[0, 1, 2], [5, 5, 5]], [[1, 1, 1], [0, 0, 3]])
    grid[grid > 1] = grid[0, 1]
    assert grid.tolist() == [[0, 1, 1], [1, 1, 1]]


@pytest.mark.parametrize(
    "write",
    [lambda t: t.index_put_((t,), t.clone()), lambda t: t.index_fill_(0, t, 1), lambda t: t.put_(t, t.clone())],
)
def test_a_destination_is_not_its_own_index(write):
    with pytest.raises(RuntimeError, match="also the destination"):
        write(torch.tensor([1, 2, 0]))


def test_a_mask_clears_itself():
    mask = torch.tensor([True, False])
    mask[mask] = False
    assert not mask.any()


def test_each_unsafe_chunk_counts_its_own_writes():
    x = torch.tensor([0.0, 1.0, 2.0], requires_grad=True)
    whole = x * 1
    first, second, _ = whole.unsafe_chunk(3)
    (first.sigmoid_() * second.exp_()).backward()
    torch.testing.assert_close(x.grad, torch.tensor([torch.e / 4, torch.e / 2, 0]))
    assert whole[0] == 0.5
