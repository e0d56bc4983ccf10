import numpy as np
import pytest

import torchtwin as torch
import torchtwin.nn.functional as F


def mean(x, dims):
    total = x.sum(dims, keepdim=True)
    return total * total.numel() / x.numel()


def standardized(x, dims):
    deviation = x - mean(x, dims)
    return deviation / (mean(deviation * deviation, dims) + 1e-5).sqrt()


def plain_softmax(x, dim):
    return x.exp() / x.exp().sum(dim, keepdim=True)


# The size of the parameters, the op, and the same from plain arithmetic. Inputs are (batch, channels, length).
LAYERS = {
    "layer": (2, lambda x, w, b: F.layer_norm(x, w.shape, w, b), lambda x, w, b: standardized(x, [2]) * w + b),
    "rms": (
        2,
        lambda x, w, b: F.rms_norm(x, w.shape, w, 1e-5) + b,
        lambda x, w, b: x / (mean(x * x, [2]) + 1e-5).sqrt() * w + b,
    ),
    "batch": (
        1,
        lambda x, w, b: F.batch_norm(x, None, None, w, b, True),
        lambda x, w, b: standardized(x, [0, 2]) * w[:, None] + b[:, None],
    ),
    "group": (
        1,
        lambda x, w, b: F.group_norm(x, 2, w, b),
        lambda x, w, b: standardized(x.view(len(x), 2, -1), [2]).view(x.shape) * w[:, None] + b[:, None],
    ),
    "softmax": (2, lambda x, w, b: (x * w).softmax(2) + b, lambda x, w, b: plain_softmax(x * w, 2) + b),
    "log_softmax": (2, lambda x, w, b: x.log_softmax(2) * w + b, lambda x, w, b: plain_softmax(x, 2).log() * w + b),
    "softmax_across": (2, lambda x, w, b: x.softmax(1) * w + b, lambda x, w, b: plain_softmax(x, 1) * w + b),
    "log_softmax_across": (
        2,
        lambda x, w, b: x.log_softmax(1) * w + b,
        lambda x, w, b: plain_softmax(x, 1).log() * w + b,
    ),
}


@pytest.mark.parametrize("shape", [(3, 4, 5), (700, 18, 3), (9, 22, 333), (2, 4, 5001)], ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_layer_and_its_gradients_agree_with_plain_arithmetic(name, shape, normal, on_any_threads):
    dim, layer, plain = LAYERS[name]
    inputs = [tensor.requires_grad_() for tensor in (normal(*shape) + 3, normal(shape[dim]), normal(shape[dim]))]
    grad = normal(*shape)

    def run():
        output = layer(*inputs)
        return output, *torch.autograd.grad(output, inputs, grad)

    exact = plain(*(tensor.double() for tensor in inputs))
    for got, wanted in zip(on_any_threads(run), (exact, *torch.autograd.grad(exact, inputs, grad.double()))):
        wanted = wanted.detach().numpy()
        np.testing.assert_allclose(got, wanted, rtol=0, atol=2e-5 * abs(wanted).max())


@pytest.mark.parametrize(("shape", "groups"), [((1, 16, 4, 4), 1), ((5, 42, 30, 19), 7), ((2, 24, 3, 4, 5), 24)])
def test_group_norm_of_channels_last_images_is_that_of_others(shape, groups, normal, on_any_threads):
    x, weight, bias = normal(*shape) + 3, normal(shape[1]), normal(shape[1])
    layout = torch.channels_last if len(shape) == 4 else torch.channels_last_3d

    def run(x):
        output = F.group_norm(x.requires_grad_(), groups, weight, bias)
        return output, *torch.autograd.grad(output.sin().sum(), x)

    turned = x.contiguous(memory_format=layout)
    assert F.group_norm(turned, groups).is_contiguous(memory_format=layout)
    for actual, expected in zip(on_any_threads(lambda: run(turned)), run(x.double().float())):
        np.testing.assert_allclose(actual, expected.detach(), atol=1e-5)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("normalize", [lambda x: F.group_norm(x, 1), lambda x: F.layer_norm(x, (2,))])
def test_the_gradient_for_two_close_values_does_not_show_their_means_rounding(normalize, create_graph):
    def gradient(dtype):
        x = torch.tensor([[4.933784, 4.684929], [-6.778, -6.942]]).to(dtype).requires_grad_()
        pull = torch.tensor([[-0.4375, -1.1875], [2.25, 2.0]], dtype=dtype)
        return torch.autograd.grad(normalize(x), x, pull, create_graph=create_graph)[0].detach().numpy()

    np.testing.assert_allclose(gradient(torch.float32), gradient(torch.float64), rtol=0, atol=3e-6)
