"""Questions about a tensor's metadata that are too rare to be native."""

from __future__ import annotations

from typing import Any

from torchtwin._C import Tensor
from torchtwin._ops.registry import alias, op


@op()
def is_tensor(obj: Any) -> bool:
    """Whether the object is a tensor."""
    return isinstance(obj, Tensor)


@op(method=True)
def is_signed(input: Tensor) -> bool:
    """Whether the dtype has negative values."""
    return input.dtype.is_signed


@op(method=True)
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes are equal."""
    return input.shape == other.shape


@op(method=True)
def get_device(input: Tensor) -> int:
    """The device's index, which is -1 off an accelerator."""
    return -1


@op(function=False, method=True)
def dim_order(input: Tensor) -> tuple[int, ...]:
    """The dimensions from the outermost in memory to the innermost."""
    strides, sizes = input.stride(), input.shape
    is_plain = input.is_contiguous() or 0 in strides
    return tuple(sorted(range(input.ndim), key=lambda d: d if is_plain else (-strides[d], -sizes[d])))


@op(method=True)
def is_distributed(input: Tensor) -> bool:
    """False: a tensor is whole in one process."""
    return False


alias("Tensor.const_data_ptr", "Tensor.data_ptr")
