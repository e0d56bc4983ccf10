"""Small gradients keep their digits."""

import math

import pytest

import torchtwin as torch
from torchtwin.nn import functional as F


@pytest.mark.parametrize("score", [-40.0, 40.0])
@pytest.mark.parametrize("loss", [lambda x: F.soft_margin_loss(x, torch.ones(1)), lambda x: -F.logsigmoid(x).sum()])
def test_the_curvature_of_a_logistic_loss(loss, score):
    x = torch.tensor([score], requires_grad=True)
    torch.autograd.grad(loss(x), x, create_graph=True)[0].sum().backward()
    assert x.grad.item() == pytest.approx(math.exp(-40), rel=1e-5, abs=0)


def test_the_slope_of_an_exponential_cdf():
    x = torch.tensor(20.0, requires_grad=True)
    torch.distributions.Exponential(1.0).cdf(x).backward()
    assert x.grad.item() == pytest.approx(math.exp(-20), rel=1e-5, abs=0)


def test_renorm_rounds_its_gradient_once():
    torch.manual_seed(0)
    half, upstream = torch.randn(4, 300).half(), torch.randn(4, 300).half()
    gradients = [
        torch.autograd.grad(x.requires_grad_().renorm(2, 0, 1), x, upstream.to(x.dtype))[0]
        for x in (half.float(), half)
    ]
    torch.testing.assert_close(gradients[1].float(), gradients[0], rtol=1.5e-3, atol=1e-5)


def test_the_slope_of_i1e_in_float32():
    x = torch.tensor([-2.4361672, 1.5, 300.0])
    narrow, wide = (torch.autograd.grad(torch.special.i1e(y.requires_grad_()).sum(), y)[0] for y in (x, x.double()))
    torch.testing.assert_close(narrow, wide.float(), rtol=2e-7, atol=0)
