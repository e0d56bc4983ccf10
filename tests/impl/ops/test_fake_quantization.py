import math

import pytest

import torchtwin as torch
from torchtwin.testing import assert_close

ROWS = torch.arange(6.0).view(2, 3) / 4 - 0.4
SCALES, ZEROS = torch.tensor([0.1, 0.2]), torch.tensor([3, 1], dtype=torch.int32)


@pytest.mark.parametrize("wrap", [lambda number: number, torch.tensor])
def test_values_are_rounded_and_clamped_and_only_unclamped_ones_get_a_gradient(wrap):
    x = torch.tensor([-1.3, -0.25, 0.05, 0.15, 0.74, 2.0, math.nan, math.inf], requires_grad=True)
    y = torch.fake_quantize_per_tensor_affine(x, wrap(0.1), wrap(3), 0, 10)
    y.sum().backward()
    assert_close(y, torch.tensor([-0.3, -0.2, 0, 0.2, 0.7, 0.7, -0.3, 0.7]))
    assert x.grad.tolist() == [0, 1, 1, 1, 1, 0, 0, 0]


def test_each_channel_has_its_own_levels():
    x = ROWS.clone().requires_grad_()
    y = torch.fake_quantize_per_channel_affine(x, SCALES, ZEROS, 0, 0, 4)
    y.sum().backward()
    assert_close(y, torch.tensor([[-0.3, -0.2, 0.1], [0.4, 0.6, 0.6]]))
    assert x.grad.tolist() == [[0, 1, 1], [1, 1, 0]]


@pytest.mark.parametrize(("dtype", "expected"), [(torch.int32, [0, 1, 1]), (torch.float32, [0.5, 0.5, 1.5])])
def test_ties_depend_on_whether_the_zero_point_is_whole(dtype, expected):
    ties, zero = torch.tensor([[0.25, 0.75, 1.25]]), torch.ones(1, dtype=dtype)
    assert torch.fake_quantize_per_channel_affine(ties, torch.tensor([0.5]), zero, 0, 0, 10).tolist() == [expected]


@pytest.mark.parametrize(
    "arguments",
    [
        (SCALES, ZEROS, 1, 0, 4),
        (SCALES, ZEROS, -2, 0, 4),
        (SCALES, ZEROS, 0, 0, 2),
        (SCALES, ZEROS, 0, 4, 0),
        (SCALES, ZEROS.long(), 0, 0, 4),
        (SCALES.clone().requires_grad_(), ZEROS, 0, 0, 4),
    ],
)
def test_levels_that_do_not_fit_are_refused(arguments):
    with pytest.raises(RuntimeError, match="fake_quantize_per_channel_affine"):
        torch.fake_quantize_per_channel_affine(ROWS, *arguments)


def test_dequantize_gives_float32():
    assert_close(torch.tensor([1, 2]).dequantize(), torch.tensor([1.0, 2.0]))
