import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import torchtwin as torch
import torchtwin.nn.functional as F

SHAPES = [(1, 1, 3, 3), (3, 7, 12, 9), (2, 17, 70, 61)]


def windows(array, padding_value):
    """The 3 × 3 windows at stride 2 and padding 1, each flattened."""
    padded = np.pad(array, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=padding_value)
    view = sliding_window_view(padded, (3, 3), axis=(2, 3))[:, :, ::2, ::2]
    return view.reshape(*view.shape[:4], 9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_max_pool_finds_the_first_largest(shape, dtype, normal, on_any_threads):
    x = normal(*shape, dtype=dtype)
    values, indices = on_any_threads(lambda: F.max_pool2d(x, 3, 2, 1, return_indices=True))
    candidates = windows(x.numpy(), -99)
    places = windows(np.broadcast_to(np.arange(shape[2] * shape[3]).reshape(shape[2:]), shape), -1)
    np.testing.assert_array_equal(values, candidates.max(-1))
    np.testing.assert_array_equal(indices, np.take_along_axis(places, candidates.argmax(-1)[..., None], -1)[..., 0])


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_average_pool_has_its_adjoint_as_gradient(shape, normal, on_any_threads):
    x, direction = normal(*shape, dtype=np.float64).requires_grad_(), normal(*shape, dtype=np.float64).numpy()
    grad = normal(*F.avg_pool2d(x, 3, 2, 1).shape, dtype=np.float64)

    def run():
        output = F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)
        return output, *torch.autograd.grad(output, x, grad)

    output, slope = on_any_threads(run)
    np.testing.assert_allclose(output, np.nanmean(windows(x.detach().numpy(), np.nan), -1), atol=1e-14)
    assert (slope * direction).sum() == pytest.approx((np.nanmean(windows(direction, np.nan), -1) * grad.numpy()).sum())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(2, 4, 5, 6), (1, 8, 9, 7), (3, 77, 40, 31), (2, 19, 5, 6, 7)], ids=str)
@pytest.mark.parametrize(
    "pool",
    [
        lambda x, n: getattr(F, f"max_pool{n}d")(x, 3, 2, 1, return_indices=True),
        lambda x, n: (getattr(F, f"max_pool{n}d")(x.round(), 2, 1, dilation=2),),
        lambda x, n: (getattr(F, f"avg_pool{n}d")(x, 3, 2, 1, ceil_mode=True),),
        lambda x, n: (getattr(F, f"adaptive_avg_pool{n}d")(x, 1),),
        lambda x, n: (
            getattr(F, f"max_unpool{n}d")(
                *getattr(F, f"max_pool{n}d")(x, 2, return_indices=True), 2, output_size=x.shape
            ),
        ),
    ],
)
def test_channels_last_images_pool_like_others(pool, shape, dtype, normal, on_any_threads):
    def run(x):
        results = pool(x.requires_grad_(), len(shape) - 2)
        return *results, *torch.autograd.grad(results[0].square().sum(), x)

    x = normal(*shape, dtype=dtype)
    turned = x.contiguous(memory_format=torch.channels_last if len(shape) == 4 else torch.channels_last_3d)
    for actual, expected in zip(on_any_threads(lambda: run(turned)), run(x)):
        torch.testing.assert_close(torch.as_tensor(actual), expected.detach())
