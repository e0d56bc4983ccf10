"""Handing tensors to the LAPACK of NumPy and SciPy, and taking the results back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.signatures import DType


def blank_array(shape: Sequence[int], dtype: DType) -> Any:
    """Stands for the result of a routine that is skipped for meta tensors."""
    return torch.zeros((), dtype=dtype, device="cpu").expand(tuple(shape)).numpy()


def array_of(tensor: Tensor) -> Any:
    """The tensor's values, not to be written. A meta tensor gives zeros that take no memory."""
    if tensor.is_meta:
        return blank_array(tensor.shape, tensor.dtype)
    return tensor.numpy(force=True)


def tensor_of(array: Any, like: Tensor, dtype: DType | None = None, order: Sequence[int] | None = None) -> Tensor:
    """A copy that owns its memory, on the device of `like`. `order` lists its dimensions from the outermost."""
    strides, step = [0] * array.ndim, 1
    for dim in reversed(order or range(array.ndim)):
        strides[dim], step = step, step * max(array.shape[dim], 1)
    result = torch.empty_strided(array.shape, strides, dtype=dtype or like.dtype, device=like.device)
    return result.copy_(torch.from_numpy(array)) if array.size and not like.is_meta else result
