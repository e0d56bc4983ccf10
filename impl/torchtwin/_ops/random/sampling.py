"""Samplers that are composed of others, and the gradients of samples."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._C import Generator
from torchtwin._ops.framework.underivable import refuse_derivative
from torchtwin._ops.registry import derivative, op


def _check_weights(input: Tensor, num_samples: int, replacement: bool) -> None:
    if input.dim() not in (1, 2):
        raise RuntimeError(f"multinomial: the weights must have 1 or 2 dimensions, got shape {tuple(input.shape)}")
    if not input.is_floating_point():
        raise RuntimeError(f"multinomial: the weights must be of a floating dtype, got {input.dtype}")
    if num_samples <= 0:
        raise RuntimeError(f"multinomial: num_samples must be positive, got {num_samples}")
    categories = input.shape[-1]
    if not 0 < categories <= 1 << 24:
        raise RuntimeError(f"multinomial: there must be from 1 to 2**24 categories, got {categories}")
    if not replacement and num_samples > categories:
        raise RuntimeError(f"multinomial: cannot draw {num_samples} of {categories} categories without replacement")
    if input.is_meta or not input.numel():
        return
    least, most = input.amin().item(), input.amax().item()
    if not 0 <= least <= most < math.inf:
        raise RuntimeError(f"multinomial: the weights must be finite and not negative, got from {least} to {most}")
    if least == 0 and input.amax(-1).amin().item() == 0:
        raise RuntimeError("multinomial: a row's weights are all zero")


@op(method=True, out=True)
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Indices drawn from each row in proportion to its weights."""
    _check_weights(input, num_samples, replacement)
    if input.is_meta:
        return input.new_empty((*input.shape[:-1], num_samples), dtype=torch.int64)
    if replacement and num_samples > 1:
        return torch._multinomial_with_replacement(input, num_samples, generator)
    # A race: each category arrives after an exponential wait at its own rate, and the first to come are drawn.
    speed = input.detach() / torch.empty_like(input).exponential_(generator=generator)
    return speed.argmax(-1, keepdim=True) if num_samples == 1 else speed.topk(num_samples).indices


@derivative("poisson")
def _(grad: Tensor) -> Tensor:
    return torch.zeros_like(grad)


@derivative("_standard_gamma")
def _(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    return grad * torch._standard_gamma_grad(input, result)


refuse_derivative("_sample_dirichlet", "input")
refuse_derivative("binomial", "count", "prob")
