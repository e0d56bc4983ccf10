"""Handing tensors to NumPy's FFT and LAPACK, and taking the results back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.signatures import DType


def array_of(tensor: Tensor) -> Any:
    """The tensor's values, not to be written. Zeros stand in for a meta tensor's."""
    if tensor.is_meta:
        tensor = torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    return tensor.numpy(force=True)


def tensor_of(array: Any, like: Tensor, dtype: DType | None = None, order: Sequence[int] | None = None) -> Tensor:
    """A copy that owns its memory, on the device of `like`. `order` lists its dimensions from the outermost."""
    strides, step = [0] * array.ndim, 1
    for dim in reversed(order or range(array.ndim)):
        strides[dim], step = step, step * max(array.shape[dim], 1)
    result = torch.empty_strided(array.shape, strides, dtype=dtype or like.dtype, device=like.device)
    return result.copy_(torch.from_numpy(array)) if array.size else result
