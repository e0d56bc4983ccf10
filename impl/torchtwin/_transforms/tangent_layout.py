"""How a tangent lies in memory, so that each view of a tensor can be taken of its tangent too.

Its order of strides, and whether it is lazily conjugated or negated, are always its tensor's. That serves every view
but `as_strided`, which counts in memory. That one is served by a *mirror*, a tangent whose whole storage is laid out as
its tensor's. A mirror of a small slice is as large as what was sliced, so `torch.func` makes none.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import _C, Tensor
from torchtwin._names.gaps import gap
from torchtwin._transforms.batched import unwrapped

# By their ids: the memory that `window` has copied a tangent into.
_copies: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


def _with_signs_of(primal: Tensor, tensor: Tensor) -> Tensor:
    tensor = tensor.conj() if primal.is_conj() else tensor
    return torch._neg_view(tensor) if primal.is_neg() else tensor


def _blank(source: Tensor, primal: Tensor) -> Tensor:
    """It is batched as `source` is, so that this can be written into it."""
    if primal.is_contiguous():
        return _with_signs_of(primal, source.new_empty(primal.shape, dtype=primal.dtype))
    strides = torch.empty_like(torch.empty_strided(primal.shape, primal.stride(), device="meta")).stride()
    return _with_signs_of(primal, source.new_empty_strided(primal.shape, strides, dtype=primal.dtype))


def _written(blank: Tensor, tangent: Tensor) -> Tensor:
    return blank.copy_(tangent.real if tangent.is_complex() and not blank.is_complex() else tangent)


def laid_out_like(tangent: Tensor, primal: Tensor) -> Tensor:
    """A copy with the primal's shape, dtype and order of strides."""
    return _written(_blank(tangent, primal), tangent)


def _has_same_elements(tangent: Tensor, primal: Tensor) -> bool:
    return (
        tangent.dtype is primal.dtype
        and tangent.shape == primal.shape
        and tangent.is_conj() == primal.is_conj()
        and tangent.is_neg() == primal.is_neg()
    )


def fitted(tangent: Tensor, primal: Tensor) -> Tensor:
    """The tangent itself if it is laid out like the primal, and otherwise such a copy."""
    is_alike = (tangent.is_contiguous() and primal.is_contiguous()) or tangent.stride() == primal.stride()
    return tangent if is_alike and _has_same_elements(tangent, primal) else laid_out_like(tangent, primal)


def _steps(tensor: Tensor) -> list[tuple[int, int]]:
    """The stride and the size of each dimension that addresses something."""
    return [(stride, size) for stride, size in zip(tensor.stride(), tensor.shape) if size > 1]


def _room(tensor: Tensor) -> int:
    return int(tensor.untyped_storage().nbytes() // tensor.element_size())


def _can_mirror(source: Tensor, primal: Tensor) -> bool:
    """Both need memory of their own, in which no two of the primal's elements meet."""
    if not primal.numel() or any(_C._is_hollow(x) or x.layout is not torch.strided for x in (source, primal)):
        return False
    reach = 0
    for stride, size in sorted(_steps(primal)):
        if stride <= reach:
            return False
        reach += stride * (size - 1)
    return True


def zeros_for(primal: Tensor, source: Tensor) -> Tensor:
    """A tangent of zeros that `source` can be written into, and a mirror where there can be one."""
    if not _can_mirror(source, primal) or _room(primal) == primal.numel():
        return _blank(source, primal).zero_()
    room = source.new_zeros(_room(primal), dtype=primal.dtype)
    return _with_signs_of(primal, room.as_strided(primal.shape, primal.stride(), primal.storage_offset()))


def mirrored(tangent: Tensor, primal: Tensor) -> Tensor:
    """The tangent as a mirror, where there can be one. It is copied unless it is one already."""
    if not _can_mirror(tangent, primal):
        return tangent
    ours, theirs = ((_steps(x), x.storage_offset(), _room(x)) for x in (tangent, primal))
    if ours == theirs and _has_same_elements(tangent, primal):
        return tangent
    return _written(zeros_for(primal, tangent), tangent)


def _memory(tensor: Tensor) -> Any:
    whole = unwrapped(tensor)[0]
    return whole if whole._base is None else whole._base


def is_copy(tangent: Tensor) -> bool:
    """Whether it stands apart from the tangents of its tensor's aliases, so that no write passes between them."""
    return bool(_copies) and id(_memory(tangent)) in _copies


def _end(sizes: Sequence[int], strides: Sequence[int], offset: int) -> int:
    return max(offset + sum((size - 1) * stride for size, stride in zip(sizes, strides)), 0) + 1


def window(parent: Tensor, is_whole: bool, size: Any, stride: Any, offset: int | None) -> Callable[[Tensor], Tensor]:
    """`as_strided` for the parent's tangent. `is_whole` tells that the memory around the parent has no tangent."""
    shape, strides, start, steps = parent.shape, parent.stride(), parent.storage_offset(), _steps(parent)
    offset = start if offset is None else offset
    first = min(start, offset)
    own, seen = (shape, strides, start - first), (size, stride, offset - first)
    length = max(_end(*own), _end(*seen))

    def stays_inside() -> bool:
        is_own = torch.zeros(length, dtype=torch.bool, device="cpu")
        is_own.as_strided(*own).fill_(True)
        return bool(is_own.as_strided(*seen).all())

    def take(whole: Tensor) -> Tensor:
        shift, is_alike = whole.storage_offset() - start, _steps(whole) == steps
        if is_alike and (shift == 0 or (offset + shift >= 0 and stays_inside())):
            return whole.as_strided(size, stride, offset + shift)
        if not (is_whole or stays_inside()):
            raise gap("forward mode through as_strided that reaches outside this view", "Take it of the view's base.")
        room = whole.new_zeros(length)
        _copies[id(_memory(room))] = _memory(room)
        room.as_strided(*own).copy_(whole)
        return room.as_strided(*seen)

    return take
