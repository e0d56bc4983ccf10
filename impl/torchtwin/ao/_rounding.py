"""Rounding a matrix of weights to the forms that PyTorch's packed products take."""

from __future__ import annotations

from collections.abc import Iterator

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._quantized.huge_pages import settled

# The rows of a block of 4-bit weights, as in kernels/weight_only.h.
_BLOCK = 64
# How many weights are in float32 at a time. They stay in the cache, and add little to the peak of memory.
_PIECE = 1 << 17
_REFITS = 3


def _pieces(weight: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Whole blocks of rows in float32, with where they lie. A meta tensor has nothing to round."""
    step = max(_PIECE // (_BLOCK * weight.size(1)), 1) * _BLOCK
    for start in range(0, 0 if weight.is_meta else len(weight), step):
        yield slice(start, start + step), weight[start : start + step].float().contiguous()


def _nearest(values: Tensor, scales: Tensor, lowest: int, highest: int) -> Tensor:
    return (values / torch.where(scales == 0, 1, scales)).round_().clamp_(lowest, highest)


def to_int8(weight: Tensor) -> tuple[Tensor, Tensor]:
    """The levels, and for each row a scale of the weight's dtype."""
    levels, scales = weight.new_empty(weight.shape, dtype=torch.int8), weight.new_empty(len(weight))
    for rows, piece in _pieces(weight):
        scales[rows] = piece.abs().amax(1) / 127
        levels[rows] = _nearest(piece, scales[rows, None].float(), -128, 127)
    return settled(levels), scales


def to_int4(weight: Tensor, group_size: int) -> tuple[Tensor, Tensor]:
    """The packed levels, and a scale and an offset in bfloat16 for each group. Zeros fill up the last block of rows."""
    stored, columns = len(weight) + -len(weight) % _BLOCK, weight.size(1)
    packed = weight.new_empty(stored, columns // 2, dtype=torch.uint8)
    pairs = weight.new_empty(columns // group_size, stored, 2, dtype=torch.bfloat16)
    for rows, piece in _pieces(weight):
        groups = torch.nn.functional.pad(piece, (0, 0, 0, -len(piece) % _BLOCK)).unflatten(1, (-1, group_size))
        levels, *pair = _fit(groups)
        packed[rows] = torch._convert_weight_to_int4pack_for_cpu((levels + 8).int().flatten(1), 1)
        pairs[:, rows] = torch.cat(pair, 2).transpose(0, 1)
    return settled(packed), settled(pairs)


def _fit(groups: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Levels from −8 to 7, scales and offsets. They start at each group's range, and are refitted by least squares."""
    low, high = groups.aminmax(dim=2, keepdim=True)
    scales, mean = (high - low) / 15, groups.mean(2, keepdim=True)
    offsets = low + 8 * scales
    for _ in range(_REFITS):
        levels = _nearest(groups - offsets, scales, -8, 7)
        middle = levels.mean(2, keepdim=True)
        spread = levels.sub_(middle).square().sum(2, keepdim=True)
        scales = (levels * groups).sum(2, keepdim=True) / torch.where(spread == 0, 1, spread)
        offsets = mean - scales * middle
    scales, offsets = scales.bfloat16().float(), offsets.bfloat16().float()
    return _nearest(groups - offsets, scales, -8, 7), scales, offsets


def from_int4(packed: Tensor, pairs: Tensor) -> Tensor:
    """The float32 matrix that `to_int4`'s results stand for, with the rows that fill it up."""
    stored, columns = len(packed), 2 * packed.size(1)
    blocks = packed.view(-1, columns, _BLOCK // 2)
    levels = torch.cat((blocks & 15, blocks >> 4), 2).mT.reshape(stored, len(pairs), -1)
    scales, offsets = pairs.float().transpose(0, 1).split(1, 2)
    return ((levels.float() - 8) * scales + offsets).flatten(1)
