"""Making complex numbers and looking at their parts."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import derivative, op


def _check_parts(name: str, first: Tensor, second: Tensor) -> None:
    if first.dtype is not second.dtype or first.dtype not in (torch.float16, torch.float32, torch.float64):
        raise RuntimeError(
            f"{name}: both arguments must be of float16, of float32 or of float64, got {first.dtype} and {second.dtype}"
        )


@op("complex", out=True)
def from_parts(real: Tensor, imag: Tensor) -> Tensor:
    """Complex numbers from their real and imaginary parts."""
    _check_parts("complex", real, imag)
    return torch._pair(real, imag)


@derivative("complex", "real", "imag")
def _(grad: Tensor) -> tuple[Tensor, Tensor]:
    return grad.real, grad.imag


@op(out=True, kind="pointwise")
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """Complex numbers from their sizes and angles."""
    _check_parts("polar", abs, angle)
    if abs.dtype is torch.float16:
        raise NotImplementedError("polar: not defined for torch.float16")
    return from_parts(abs * angle.cos(), abs * angle.sin())


@derivative("polar", "abs", "angle")
def _(grad: Tensor, result: Tensor) -> tuple[Tensor, Tensor]:
    return (grad.conj() * result.sgn()).real, (grad.conj() * result * 1j).real


@op(method=True, out="cast", kind="pointwise")
def angle(input: Tensor) -> Tensor:
    """The angle from the positive real axis, from −π to π."""
    return torch.atan2(input.imag, input.real).contiguous() if input.is_complex() else torch._real_angle(input)


@derivative("angle")
def _(grad: Tensor, input: Tensor) -> Tensor:
    if not input.is_complex():
        return torch.zeros_like(grad)
    return torch.where(input == 0, 0, grad * input / input.abs().square() * 1j)


@op(method=True)
def isreal(input: Tensor) -> Tensor:
    """Whether the imaginary part is zero."""
    return input.imag == 0 if input.is_complex() else torch.ones_like(input, dtype=torch.bool)
