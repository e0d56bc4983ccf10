"""Samplers that are composed of others, and the gradients of samples."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._C import Generator
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import DType, Ints
from torchtwin._ops.underivable import refuse_derivative


def _noise(mean: Tensor | float, std: Tensor, generator: Generator | None) -> Tensor:
    if std.is_complex():
        raise RuntimeError(f"normal: std must be real, got {std.dtype}")
    if not std.is_meta and not (std >= 0).all():
        raise RuntimeError(f"normal: std must not be negative, got {std.min().item()}")
    model = mean if isinstance(mean, Tensor) else std
    shape = torch.broadcast_shapes(model.shape, std.shape)
    return model.new_empty(shape).normal_(generator=generator).mul_(std).add_(mean)


def _no_slope(grad: Tensor) -> Tensor:
    return torch.zeros_like(grad)


@op("normal", out=True)
def _around_tensors(mean: Tensor, std: Tensor, *, generator: Generator | None = None) -> Tensor:
    """Normal samples with the given means and standard deviations."""
    return _noise(mean, std, generator)


@derivative("normal", "mean", "std")
def _(grad: Tensor) -> tuple[Tensor, Tensor]:
    return _no_slope(grad), _no_slope(grad)


@op("normal", out=True)
def _around_means(mean: Tensor, std: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    return mean.new_empty(mean.shape).normal_(0, std, generator=generator).add_(mean)


derivative("normal")(_no_slope)


@op("normal", out=True)
def _with_deviations(mean: float, std: Tensor, *, generator: Generator | None = None) -> Tensor:
    return _noise(mean, std, generator)


derivative("normal", "std")(_no_slope)


@op("normal", out=True, factory=True)
def _of_size(
    mean: float, std: float, size: Ints, *, generator: Generator | None = None, dtype: DType | None = None
) -> Tensor:
    return torch.empty(size, dtype=dtype).normal_(mean, std, generator=generator)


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


derivative("poisson")(_no_slope)


@derivative("_standard_gamma")
def _(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    return grad * torch._standard_gamma_grad(input, result)


refuse_derivative("_sample_dirichlet", "input")
refuse_derivative("binomial", "count", "prob")
