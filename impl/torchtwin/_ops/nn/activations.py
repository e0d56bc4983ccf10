"""The activations that are composed of other ops, and the `inplace` flag of the native ones."""

from __future__ import annotations

import warnings
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._C import Generator
from torchtwin._ops.registry import alias, op
from torchtwin._ops.signatures import Number

_F = "nn.functional."


@op(_F)
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: Any = False) -> Tensor:
    """x above zero, and `negative_slope` x below."""
    return (torch._leaky_relu_ if inplace else torch._leaky_relu)(input, negative_slope)


@op(_F)
def elu(input: Tensor, alpha: float = 1.0, inplace: Any = False) -> Tensor:
    """x above zero, and alpha (exp(x) − 1) below."""
    return (torch._elu_ if inplace else torch._elu)(input, alpha)


@op(_F)
def celu(input: Tensor, alpha: float = 1.0, inplace: Any = False) -> Tensor:
    """x above zero, and alpha (exp(x / alpha) − 1) below."""
    return (torch.celu_ if inplace else torch.celu)(input, alpha)


@op(_F)
def selu(input: Tensor, inplace: Any = False) -> Tensor:
    """The `elu` that is scaled to keep a mean of 0 and a variance of 1."""
    return (torch.selu_ if inplace else torch.selu)(input)


@op(_F)
def hardtanh(input: Tensor, min_val: Number = -1.0, max_val: Number = 1.0, inplace: Any = False) -> Tensor:
    """Clamps to a range. Unlike with `clamp`, the gradient is zero on the bounds."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is above max_val {max_val}")
    return (torch._hardtanh_ if inplace else torch._hardtanh)(input, min_val, max_val)


@op(_F)
def relu6(input: Tensor, inplace: Any = False) -> Tensor:
    """Clamps to the range from 0 to 6."""
    return (torch._hardtanh_ if inplace else torch._hardtanh)(input, 0, 6)


@op(_F)
def threshold(input: Tensor, threshold: Number, value: Number, inplace: Any = False) -> Tensor:
    """`value` wherever the input does not exceed `threshold`."""
    return (torch.threshold_ if inplace else torch.threshold)(input, threshold, value)


@op(method=True, aliases=(_F + "prelu",))
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """A leaky ReLU whose slope is learned: one for all, or one for each channel."""
    if weight.dtype is not input.dtype:
        raise RuntimeError(f"prelu: weight must be of the input's {input.dtype}, got {weight.dtype}")
    channels = input.shape[1] if input.dim() > 1 else 1
    if weight.dim() > 1 or weight.numel() not in (1, channels):
        raise RuntimeError(f"prelu: weight must list 1 or {channels} slopes, got shape {tuple(weight.shape)}")
    return torch._leaky_relu(input, weight.reshape([weight.numel() if d == 1 else 1 for d in range(input.dim())]))


@op(inplace_function=True)
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: Generator | None = None,
) -> Tensor:
    """A leaky ReLU whose slopes are drawn from a range in training, and are its middle otherwise."""
    if lower > upper:
        raise RuntimeError(f"rrelu: lower {lower} is above upper {upper}")
    if training:
        return input.contiguous() * torch._rrelu_slopes(input, lower, upper, generator)
    return torch._leaky_relu(input.contiguous(), (lower + upper) / 2)


@op(_F + "rrelu")
def _rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: Any = False
) -> Tensor:
    """A leaky ReLU whose slopes are drawn from a range in training, and are its middle otherwise."""
    return (torch.rrelu_ if inplace else torch.rrelu)(input, lower, upper, training)


for _name in ("relu_", "celu_", "selu_", "rrelu_", "threshold_"):
    alias(_F + _name, _name)
for _name in ("leaky_relu_", "elu_", "hardtanh_"):
    alias(_F + _name, "_" + _name)


@op(_F)
def softsign(input: Tensor) -> Tensor:
    """x / (1 + |x|)"""
    return input / (input.abs() + 1)


@op(_F)
def tanhshrink(input: Tensor) -> Tensor:
    """x − tanh(x)"""
    return input - input.tanh()


@op(_F)
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half along `dim`, gated by the sigmoid of the second."""
    if not input.dim() or input.size(dim) % 2:
        raise RuntimeError(f"glu: dimension {dim} of shape {tuple(input.shape)} cannot be halved")
    if not input.is_floating_point():
        raise NotImplementedError(f"glu: not defined for {input.dtype}")
    half = input.size(dim) // 2
    wide = input.float() if input.itemsize == 2 else input
    return (wide.narrow(dim, 0, half) * wide.narrow(dim, half, half).sigmoid()).to(input.dtype)


@op(_F)
def gumbel_softmax(logits: Tensor, tau: Any = 1, hard: Any = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """A differentiable sample of a category. With `hard` it is one-hot, but keeps the soft sample's gradient."""
    if eps != 1e-10:
        warnings.warn("gumbel_softmax: eps is deprecated and has no effect", stacklevel=2)
    waits = logits.new_empty(logits.shape).exponential_()
    soft = ((logits - waits.log()) / tau).softmax(dim)
    if not hard:
        return soft
    chosen = logits.new_zeros(logits.shape).scatter_(dim, soft.argmax(dim, keepdim=True), 1.0)
    return chosen - soft.detach() + soft
