"""Rounding floats to the levels of an integer type, as quantization-aware training does."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import along
from torchtwin._ops.framework.promotion import compute_dtype
from torchtwin._ops.registry import derivative, op


def _check(name: str, input: Tensor, zero_point: Tensor | int | None, lowest: int, highest: int) -> None:
    if not input.is_floating_point():
        raise NotImplementedError(f"{name}: needs a floating tensor, got {input.dtype}")
    if lowest > highest:
        raise RuntimeError(f"{name}: quant_min {lowest} is above quant_max {highest}")
    if zero_point is not None and not input.is_meta:
        zeros = torch.as_tensor(zero_point)
        if ((zeros < lowest) | (zeros > highest)).any():
            raise RuntimeError(f"{name}: zero_point must be from {lowest} to {highest}, got {zero_point}")


@op()
def _fake_quantize(
    input: Tensor, scale: Tensor, zero_point: Tensor, lowest: int, highest: int
) -> tuple[Tensor, Tensor]:
    """The rounded values, computed in the dtype of `scale`, and where they were not clamped."""
    steps = input.to(compute_dtype(input.dtype)) * scale.float().reciprocal()
    # Ties go to the even step, so it matters that a whole zero point is added after the rounding.
    levels = (steps + zero_point).round() if zero_point.is_floating_point() else steps.round() + zero_point
    clamped = levels.nan_to_num(lowest).clamp(lowest, highest)
    return ((clamped - zero_point).to(scale.dtype) * scale).to(input.dtype), clamped == levels


@derivative("_fake_quantize")
def _(grad: tuple[Tensor, None], result: tuple[Tensor, Tensor]) -> Tensor:
    return grad[0] * result[1]


@op("fake_quantize_per_tensor_affine")
def _by_tensors(input: Tensor, scale: Tensor, zero_point: Tensor, quant_min: int, quant_max: int) -> Tensor:
    """Rounds to multiples of `scale`, within the levels' range. The gradient passes wherever nothing is clamped."""
    name = "fake_quantize_per_tensor_affine"
    _check(name, input, None, quant_min, quant_max)
    if scale.numel() != 1 or zero_point.numel() != 1:
        raise RuntimeError(f"{name}: needs one scale and one zero point, got {scale.numel()} and {zero_point.numel()}")
    step, zero = scale.detach().reshape(()).float(), zero_point.reshape(()).int()
    return _fake_quantize(input, step, zero, quant_min, quant_max)[0]


@op("fake_quantize_per_tensor_affine")
def _by_numbers(input: Tensor, scale: float, zero_point: int, quant_min: int, quant_max: int) -> Tensor:
    """The same, with numbers for the scale and the zero point."""
    _check("fake_quantize_per_tensor_affine", input, zero_point, quant_min, quant_max)
    return _by_tensors(input, torch.tensor(scale, dtype=torch.float32), torch.tensor(zero_point), quant_min, quant_max)


@op()
def fake_quantize_per_channel_affine(
    input: Tensor, scale: Tensor, zero_point: Tensor, axis: int, quant_min: int, quant_max: int
) -> Tensor:
    """As `fake_quantize_per_tensor_affine`, with a scale and a zero point for each index of `axis`."""
    name = "fake_quantize_per_channel_affine"
    if scale.dtype not in (torch.float32, torch.bfloat16):
        raise RuntimeError(f"{name}: scale must be of float32 or bfloat16, got {scale.dtype}")
    if zero_point.dtype not in (torch.int32, torch.float32, torch.float16):
        raise RuntimeError(f"{name}: zero_point must be of int32, float32 or float16, got {zero_point.dtype}")
    if not scale.shape == zero_point.shape == (input.size(axis),) or axis < 0:
        got = f"shapes {tuple(scale.shape)} and {tuple(zero_point.shape)} for axis {axis} of {tuple(input.shape)}"
        raise RuntimeError(f"{name}: needs an axis from 0, with a scale and a zero point for each index, got {got}")
    if torch.is_grad_enabled() and (scale.requires_grad or zero_point.requires_grad):
        raise RuntimeError(f"{name}: has no derivative by scale or zero_point, but one requires grad")
    _check(name, input, None if zero_point.is_floating_point() else zero_point, quant_min, quant_max)
    steps, zeros = (along(part, axis, input.dim()) for part in (scale.to(compute_dtype(input.dtype)), zero_point))
    return _fake_quantize(input, steps, zeros, quant_min, quant_max)[0]
