import numpy as np
import pytest

import torchtwin as torch
import torchtwin.nn.functional as F

# batch, inputs, outputs, groups, size, kernel, stride, padding, dilation
CASES = [
    (2, 3, 5, 1, (9, 11), (3, 3), 1, 1, 1),
    (5, 70, 20, 1, (7, 7), (3, 3), 1, 1, 1),
    (1, 3, 40, 1, (70, 61), (7, 7), 2, 3, 1),
    (3, 6, 6, 6, (40, 37), (3, 3), 1, 1, 1),
    (9, 8, 24, 2, (10, 9), (2, 3), 3, 2, 2),
    (2, 300, 17, 1, (15, 15), (1, 1), 2, 0, 1),
    (2, 4, 9, 1, (3000,), (5,), 2, 4, 3),
    (1, 2, 2, 1, (4,), (3,), 1, 20, 20),
    (3, 45, 83, 1, (13, 70), (3, 3), 1, 1, 1),
    (70, 140, 150, 1, (6, 5), (3, 3), 1, 3, 1),
    (4, 40, 48, 1, (23, 20), (3, 3), 1, 0, 1),
    (2, 70, 96, 1, (31, 29), (3, 3), 2, 1, 1),
    (3, 32, 32, 1, (12, 150), (5, 2), 1, 2, 2),
    (3, 20, 35, 1, (6, 7), (1, 1), 1, 0, 1),
    (3, 20, 35, 1, (16, 17), (1, 1), 1, 0, 1),
    (9, 37, 37, 37, (7, 6), (3, 3), 1, 1, 1),
    (2, 20, 20, 20, (41, 270), (5, 3), 2, 2, 1),
    (2, 16, 16, 16, (17, 16), (3, 4), 3, 4, 2),
    (2, 35, 35, 35, (9, 31), (2, 4), 1, 5, 2),
    (3, 24, 24, 24, (1000,), (7,), 1, 3, 1),
    (2, 4, 18, 2, (9, 13, 14), (2, 3, 2), 2, 1, 1),
]


def by_definition(x, weight, grad, groups, stride, padding, dilation):
    """The output and both gradients, one tap at a time."""
    rank = x.ndim - 2
    padded = np.pad(x.astype(np.float64), [(0, 0)] * 2 + [(padding, padding)] * rank)
    split = lambda array: array.reshape(len(array), groups, -1, *array.shape[2:])  # noqa: E731
    source, grad = split(padded), split(grad)
    weights = weight.reshape(groups, -1, *weight.shape[1:])
    output, grad_source, grad_weights = np.zeros(grad.shape), np.zeros(source.shape), np.zeros(weights.shape)
    for tap in np.ndindex(weight.shape[2:]):
        at = (
            ...,
            *(slice(t * dilation, t * dilation + (n - 1) * stride + 1, stride) for t, n in zip(tap, grad.shape[3:])),
        )
        output += np.einsum("goi,ngi...->ngo...", weights[(..., *tap)], source[at], optimize=True)
        grad_source[at] += np.einsum("goi,ngo...->ngi...", weights[(..., *tap)], grad, optimize=True)
        flat = [array.reshape(*array.shape[:3], -1) for array in (grad, source[at])]
        grad_weights[(..., *tap)] = np.einsum("ngop,ngip->goi", *flat, optimize=True)
    interior = (..., *(slice(padding, padding + n) for n in x.shape[2:]))
    return output, grad_source[interior], grad_weights


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_convolution_and_its_gradients_follow_the_definition(case, channels_last, dtype, normal, on_any_threads):
    batch, inputs, outputs, groups, size, kernel, *options = case
    x = normal(batch, *size, inputs, dtype=dtype).movedim(-1, 1)
    x = (x if channels_last else x.contiguous()).requires_grad_()
    bias = normal(outputs, dtype=dtype)
    weight = normal(outputs, inputs // groups, *kernel, dtype=dtype).requires_grad_()
    convolve = getattr(F, f"conv{len(size)}d")
    grad = normal(*convolve(x, weight, None, *options, groups).shape, dtype=dtype)

    def run():
        output = convolve(x, weight, bias, *options, groups)
        return output - bias.view(-1, *[1] * len(size)), *torch.autograd.grad(output, (x, weight), grad)

    expected = by_definition(x.detach().numpy(), weight.detach().numpy(), grad.numpy(), groups, *options)
    for got, exact in zip(on_any_threads(run), expected):
        np.testing.assert_allclose(
            got, exact.reshape(got.shape), rtol=0, atol=40 * np.finfo(dtype).eps * abs(exact).max()
        )


def test_transpose_gives_the_bias_where_no_tap_reaches():
    result = F.conv_transpose1d(torch.tensor([[[1.0, 2.0]]]), torch.tensor([[[10.0]]]), torch.tensor([0.5]), stride=3)
    assert result.tolist() == [[[10.5, 0.5, 0.5, 20.5]]]


def test_equal_windows_give_equal_outputs(normal):
    """Pooling breaks ties by position, so a method that rounded by position would send gradients elsewhere."""
    x = normal(4, 64, 1, 1).repeat(1, 1, 24, 24)
    x[:, :, 11, 11] = normal(4, 64)
    output = F.conv2d(x, normal(64, 64, 3, 3), normal(64))
    alike = (output == output[:, :, :1, :1]).all(0).all(0)
    assert (~alike).nonzero().tolist() == [[i, j] for i in (9, 10, 11) for j in (9, 10, 11)]
