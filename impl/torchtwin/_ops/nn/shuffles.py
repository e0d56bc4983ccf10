"""Ops that move elements between channels and positions."""

from __future__ import annotations

from collections.abc import Sequence

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import op


def _relaid(blocks: Tensor, shape: Sequence[int], model: Tensor) -> Tensor:
    """A copy of `blocks` with the given shape, in the memory format of `model`."""
    result = torch.empty(shape, dtype=model.dtype, device=model.device, memory_format=model._suggested_format())
    result.view(blocks.shape).copy_(blocks)
    return result


def _check_factor(name: str, input: Tensor, factor: int) -> None:
    if input.dim() < 3 or factor <= 0:
        raise RuntimeError(
            f"{name}: needs 3 or more dimensions and a positive factor, but got shape {tuple(input.shape)} and {factor}"
        )


@op(aliases=("nn.functional.pixel_shuffle",))
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Spreads each r² channels over an r × r block of pixels."""
    _check_factor("pixel_shuffle", input, r := upscale_factor)
    *batch, channels, height, width = input.shape
    if channels % (r * r):
        raise RuntimeError(f"pixel_shuffle: {channels} channels do not divide by {r}²")
    blocks = input.unflatten(-3, (channels // (r * r), r, r)).movedim((-4, -3), (-3, -1))
    return _relaid(blocks, (*batch, channels // (r * r), height * r, width * r), input)


@op(aliases=("nn.functional.pixel_unshuffle",))
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Gathers each r × r block of pixels into r² channels."""
    _check_factor("pixel_unshuffle", input, r := downscale_factor)
    *batch, channels, height, width = input.shape
    if height % r or width % r:
        raise RuntimeError(f"pixel_unshuffle: an image of {height} × {width} does not divide by {r}")
    if not input.numel():  # PyTorch leaves its shape as it is
        return input.clone()
    blocks = input.unflatten(-1, (width // r, r)).unflatten(-3, (height // r, r)).movedim((-3, -1), (-4, -3))
    return _relaid(blocks, (*batch, channels * r * r, height // r, width // r), input)


@op(aliases=("nn.functional.channel_shuffle", "native_channel_shuffle", "nn.functional.native_channel_shuffle"))
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Splits the channels into groups and interleaves them."""
    _check_factor("channel_shuffle", input, groups)
    if input.size(1) % groups:
        raise RuntimeError(f"channel_shuffle: {input.size(1)} channels do not divide into {groups} groups")
    return _relaid(input.unflatten(1, (groups, input.size(1) // groups)).transpose(1, 2), input.shape, input)
