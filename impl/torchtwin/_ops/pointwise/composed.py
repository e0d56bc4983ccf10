"""Pointwise ops that are composed of native ones, and the derivatives of the rarer native ones."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.promotion import common_dtype, require_in_range
from torchtwin._ops.registry import INT_TO_FLOAT, derivative, op
from torchtwin._ops.signatures import Operand


def _scaled_angle(name: str, input: Tensor, factor: float) -> Tensor:
    if input.is_complex():
        raise RuntimeError(f"{name}: not defined for complex numbers, got {input.dtype}")
    return input * factor


@op(method=True, inplace=True, inplace_function=True, out="cast")
def deg2rad(input: Tensor) -> Tensor:
    """Degrees as radians."""
    return _scaled_angle("deg2rad", input, math.pi / 180)


@op(method=True, inplace=True, inplace_function=True, out="cast")
def rad2deg(input: Tensor) -> Tensor:
    """Radians as degrees."""
    return _scaled_angle("rad2deg", input, 180 / math.pi)


@derivative("sinc")
def _(grad: Tensor, input: Tensor) -> Tensor:
    # The quotient is 0/0 at zero, where the slope is 0. Near zero its terms cancel, and its own slope's even more.
    if torch.is_grad_enabled():
        input = input.to(torch.promote_types(input.dtype, torch.float64))
    angle = input * math.pi
    divisor = angle * input
    slope = ((angle * angle.cos() - angle.sin()) / divisor).to(grad.dtype)
    return torch.where(divisor == 0, 0, grad * slope.conj())


def _widest(input: Operand, exponent: Operand) -> torch.dtype:
    return torch.complex128 if common_dtype(input, exponent).is_complex else torch.float64


@op(method=True, out=True)
def float_power(input: Operand, exponent: Operand) -> Tensor:
    """A power computed in float64, or in complex128."""
    if not isinstance(input, Tensor) and not isinstance(exponent, Tensor):
        raise TypeError("float_power: the base or the exponent must be a tensor")
    wide = _widest(input, exponent)
    return torch.pow(*(x.to(wide) if isinstance(x, Tensor) else x for x in (input, exponent)))


@op(function=False, method=True)
def float_power_(input: Tensor, exponent: Operand) -> Tensor:
    """The same in place, for a tensor that is already that wide."""
    wide = _widest(input, exponent)
    if input.dtype is not wide:
        raise RuntimeError(f"float_power_: a result of {wide} cannot be written into a tensor of {input.dtype}")
    return input.pow_(exponent.to(wide) if isinstance(exponent, Tensor) else exponent)


def _is_whole(x: Tensor) -> bool:
    return not (x.is_floating_point() or x.is_complex())


def _power_of_two(exponent: Tensor, input: Tensor) -> Tensor:
    if input.dtype is torch.float32 or _is_whole(input):
        return torch.pow(2.0, exponent)
    return torch.pow(input.new_full((), 2), exponent)


@op(method=True, inplace=True, inplace_function=True, out="cast", kind="pointwise")
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """input × 2^other, which for whole exponents does not overflow on the way."""
    if input.is_floating_point() and _is_whole(other):
        return torch._ldexp(input, other)
    return input * _power_of_two(other, input)


@derivative("ldexp", "input", "other")
def _(grad: Tensor, input: Tensor, other: Tensor, result: Tensor) -> tuple[Tensor, Tensor]:
    return grad * _power_of_two(other, input).conj(), grad * result.conj() * math.log(2)


@op(method=True, out=True, returns="mantissa exponent", kind="pointwise")
def frexp(input: Tensor) -> tuple[Tensor, Tensor]:
    """A mantissa of size from 0.5 up to 1, and the power of two that it is to be multiplied by."""
    if not input.is_floating_point():
        raise RuntimeError(f"frexp: needs a floating dtype, got {input.dtype}")
    exponent = torch._binary_exponent(input).to(torch.int32)
    return torch._ldexp(input, -exponent), exponent


@derivative("frexp")
def _(grad: tuple[Tensor, None], result: tuple[Tensor, Tensor]) -> Tensor:
    return grad[0] / result[1].to(grad[0].dtype).exp2()


@op(method=True, inplace=True, out="cast", kind="pointwise")
def nextafter(input: Tensor, other: Tensor) -> Tensor:
    """The float next to `input`, in the direction of `other`."""
    dtype = common_dtype(input, other)
    if dtype not in (torch.float16, torch.bfloat16):
        return torch._nextafter(input, other)
    # Floats of one sign are ordered as their bits. Zero first takes the sign of where it is going.
    start, goal = input.to(dtype), other.to(dtype)
    moving = torch.where(start == 0, start.copysign(goal), start)
    bits = moving.view(torch.int16)
    moved = torch.where((goal > moving) ^ moving.signbit(), bits + 1, bits - 1).view(dtype)
    return torch.where(start == goal, goal, torch.where(start.isnan() | goal.isnan(), math.nan, moved))


@derivative("nextafter", "input", "other")
def _(grad: Tensor, input: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    return torch.where(input != other, grad, 0), torch.zeros_like(grad)


@op(method=True, inplace=True, inplace_function=True, out=True)
def nan_to_num(
    input: Tensor, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replaces NaN and the infinities; by default with zero and the dtype's largest numbers."""
    if _is_whole(input):
        return input.clone()
    if input.is_complex():
        parts = torch.view_as_real(input.resolve_conj())
        return torch.view_as_complex(nan_to_num(parts, nan, posinf, neginf))
    most = torch.finfo(input.dtype).max
    return torch._nan_to_num(
        input, 0 if nan is None else nan, most if posinf is None else posinf, -most if neginf is None else neginf
    )


@op(method=True, inplace=True, inplace_function=True, out="cast", aliases=("special.logit",), kind="pointwise")
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """log(p / (1 − p)), with p first kept `eps` away from 0 and 1."""
    if eps is None or eps < 0:
        return torch._logit(input, -math.inf, math.inf)
    dtype = common_dtype(input, promotion=INT_TO_FLOAT)
    require_in_range("logit", eps, dtype)
    margin = torch.tensor(eps, dtype=dtype)
    return torch._logit(input, margin, 1 - margin)


@derivative("logit")
def _(grad: Tensor, input: Tensor, eps: float | None) -> Tensor:
    low, outside = (0, math.nan) if eps is None or eps < 0 else (eps, 0)
    return torch.where((input < low) | (input > 1 - low), outside, grad / (input * (1 - input) + 0))  # −0 + 0 is 0


@derivative("xlogy", "input", "other")
def _(grad: Tensor, input: Operand, other: Operand) -> tuple[Tensor, Tensor]:
    return torch.xlogy(grad, other).masked_fill((input == 0) & (other <= 0), 0), grad * input / other


@derivative("special.xlog1py", "input", "other")
def _(grad: Tensor, input: Operand, other: Operand) -> tuple[Tensor, Tensor]:
    slope = torch.special.xlog1py(grad, other).masked_fill((input == 0) & (other <= -1), 0)
    return slope, grad * input / (other + 1)


@derivative("special.entr")
def _(grad: Tensor, input: Tensor) -> Tensor:
    return grad * -(1 + input.log())


@op(method=True)
def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether |input − other| ≤ atol + rtol |other|. An infinity is close only to itself."""
    if input.dtype is not other.dtype:
        raise RuntimeError(f"isclose: the dtypes must be the same, got {input.dtype} and {other.dtype}")
    if not (rtol >= 0 and atol >= 0):
        raise RuntimeError(f"isclose: rtol and atol must not be negative, got {rtol} and {atol}")
    input, other = input.detach(), other.detach()
    close = input == other
    if equal_nan:
        close |= input.isnan() & other.isnan()
    if rtol == 0 and atol == 0:
        return close
    if _is_whole(other):
        input, other = input.to(torch.get_default_dtype()), other.to(torch.get_default_dtype())
    error = (input - other).abs()
    return close | (error.isfinite() & (error <= atol + (rtol * other).abs()))


@op(method=True, kind="values")
def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere."""
    return not (~isclose(input, other, rtol, atol, equal_nan)).sum().item()
