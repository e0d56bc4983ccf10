"""Fill a tensor in place with starting values, outside autograd and in PyTorch's draw order."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._names.lazy import namespace

__all__ = [
    "calculate_gain",
    "constant",
    "constant_",
    "dirac",
    "dirac_",
    "eye",
    "eye_",
    "kaiming_normal",
    "kaiming_normal_",
    "kaiming_uniform",
    "kaiming_uniform_",
    "normal",
    "normal_",
    "ones_",
    "orthogonal",
    "orthogonal_",
    "sparse",
    "sparse_",
    "trunc_normal_",
    "uniform",
    "uniform_",
    "xavier_normal",
    "xavier_normal_",
    "xavier_uniform",
    "xavier_uniform_",
    "zeros_",
]
__getattr__, __dir__ = namespace(__name__)


_GAINS: dict[str, float] = {
    **dict.fromkeys(("linear", "sigmoid"), 1),
    **{f"conv{kind}{rank}d": 1 for kind in ("", "_transpose") for rank in (1, 2, 3)},
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 0.75,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for what `nonlinearity` does to a signal's scale. `param` is leaky_relu's slope."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, int | float):
            raise ValueError(f"calculate_gain: the slope must be a number, but is {param!r}")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: {nonlinearity!r} is none of leaky_relu, {', '.join(_GAINS)}")
    return _GAINS[nonlinearity]


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: torch.Generator | None = None) -> Tensor:
    """Draw from the uniform distribution on [a, b)."""
    with torch.no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: torch.Generator | None = None) -> Tensor:
    """Draw from a normal distribution."""
    with torch.no_grad():
        return tensor.normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Draw from the part of a normal distribution that lies in [a, b], by rejection."""
    if tensor.is_meta:
        return tensor
    if not a - 2 * std <= mean <= b + 2 * std:
        warnings.warn(f"trunc_normal_: the mean {mean} lies over two deviations outside [{a}, {b}]", stacklevel=2)
    mass = (math.erf((b - mean) / std / math.sqrt(2)) - math.erf((a - mean) / std / math.sqrt(2))) / 2
    peak = -0.5 * ((min(max(mean, a), b) - mean) / std) ** 2

    def propose(values: Tensor) -> tuple[Tensor, Tensor]:
        """Draws into `values`, and tells which of them are rejected."""
        if mass > 0.3:
            values.normal_(mean, std, generator=generator)
            return values, (values < a) | (values > b)
        # Too few normal draws would land in so unlikely an interval.
        values.uniform_(a, b, generator=generator)
        log_chance = ((values - mean) / std).pow(2) * -0.5 - peak
        return values, torch.empty_like(tensor).uniform_(generator=generator).log() > log_chance

    with torch.no_grad():
        kept, pending = propose(tensor)  # its layout decides how normals are drawn
        while pending.any():
            fresh, rejected = propose(torch.empty_like(tensor))
            kept, pending = torch.where(pending, fresh, kept), pending & rejected
        return tensor.copy_(kept)


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with `val`."""
    with torch.no_grad():
        return tensor.fill_(val)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


def eye_(tensor: Tensor) -> Tensor:
    """Make a matrix the identity, so that a linear layer passes its input on."""
    if tensor.dim() != 2:
        raise ValueError(f"eye_: needs a matrix, but the shape is {tuple(tensor.shape)}")
    with torch.no_grad():
        tensor.zero_().diagonal().fill_(1)
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Make a convolution's weight pass on as many channels of each group as it can."""
    if tensor.dim() not in (3, 4, 5):
        raise ValueError(f"dirac_: needs 3, 4 or 5 dimensions, but the shape is {tuple(tensor.shape)}")
    if tensor.size(0) % groups:
        raise ValueError(f"dirac_: {tensor.size(0)} output channels do not divide into {groups} groups")
    with torch.no_grad():
        centres = tensor.zero_()[(..., *(size // 2 for size in tensor.shape[2:]))]
        centres.unflatten(0, (groups, tensor.size(0) // groups)).diagonal(0, 1, 2).fill_(1)
    return tensor


_no_grad_trunc_normal_ = trunc_normal_


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.dim() < 2:
        raise ValueError(f"a weight needs at least 2 dimensions to have fans, but the shape is {tuple(tensor.shape)}")
    outputs, inputs, *kernel = tensor.shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', but is {mode!r}")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_calculate_fan_in_and_fan_out(tensor)))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: torch.Generator | None = None) -> Tensor:
    """Draw uniformly with variance gain² · 2 / (fan_in + fan_out)."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: torch.Generator | None = None) -> Tensor:
    """Draw normally with variance gain² · 2 / (fan_in + fan_out)."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    if tensor.numel() == 0:
        warnings.warn(f"a tensor of shape {tuple(tensor.shape)} has nothing to initialise", stacklevel=3)
        return 0.0
    return calculate_gain(nonlinearity, slope) / math.sqrt(_calculate_correct_fan(tensor, mode))


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: torch.Generator | None = None,
) -> Tensor:
    """Draw uniformly with variance gain² / fan."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: torch.Generator | None = None,
) -> Tensor:
    """Draw normally with variance gain² / fan."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: torch.Generator | None = None) -> Tensor:
    """Draw a matrix with orthonormal rows or columns, times `gain`. Dimensions after the first count as one."""
    if tensor.dim() < 2:
        raise ValueError(f"orthogonal_: needs at least 2 dimensions, but the shape is {tuple(tensor.shape)}")
    if tensor.numel() == 0 or tensor.is_meta:
        return tensor
    noise = tensor.new_empty(tensor.size(0), tensor.numel() // tensor.size(0)).normal_(generator=generator)
    wide = noise.size(0) < noise.size(1)
    basis, triangle = torch.linalg.qr(noise.t() if wide else noise)
    # QR fixes the signs by convention; undoing that makes every orthogonal matrix equally likely.
    basis = basis * triangle.diagonal().sign()
    with torch.no_grad():
        return tensor.copy_((basis.t() if wide else basis).reshape(tensor.shape) * gain)


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: torch.Generator | None = None) -> Tensor:
    """Draw a matrix normally, then zero the share `sparsity` of each column."""
    if tensor.dim() != 2:
        raise ValueError(f"sparse_: needs a matrix, but the shape is {tuple(tensor.shape)}")
    height, width = tensor.shape
    with torch.no_grad():
        tensor.normal_(0, std, generator=generator)
        for column in range(width):
            # As in PyTorch, the positions come from the global generator.
            tensor[torch.randperm(height)[: math.ceil(sparsity * height)], column] = 0
    return tensor


def _reset_affine(weight: Tensor, bias: Tensor | None) -> None:
    """The default of linear and convolution layers: both uniform within ±1/√fan_in."""
    kaiming_uniform_(weight, math.sqrt(5))
    if bias is not None:
        fan_in = math.prod(weight.shape[1:])
        bound = 1 / math.sqrt(fan_in) if fan_in else 0
        uniform_(bias, -bound, bound)


def _reset_scale_and_shift(weight: Tensor | None, bias: Tensor | None) -> None:
    """The default of normalisation layers: the identity."""
    if weight is not None:
        ones_(weight)
    if bias is not None:
        zeros_(bias)


def _old_spelling(fill: Any) -> Callable[..., Tensor]:
    def forward(*args: Any, **kwargs: Any) -> Tensor:
        warnings.warn(f"nn.init.{fill.__name__[:-1]} is now spelled {fill.__name__}", FutureWarning, stacklevel=2)
        return fill(*args, **kwargs)

    return forward


uniform, normal, constant, eye, dirac = map(_old_spelling, (uniform_, normal_, constant_, eye_, dirac_))
xavier_uniform, xavier_normal, orthogonal = map(_old_spelling, (xavier_uniform_, xavier_normal_, orthogonal_))
kaiming_uniform, kaiming_normal, sparse = map(_old_spelling, (kaiming_uniform_, kaiming_normal_, sparse_))
