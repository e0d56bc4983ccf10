"""Questions about a tensor's metadata that are too rare to be native."""

from __future__ import annotations

from typing import Any

from torchtwin._C import Tensor
from torchtwin._core.layouts import channels_last, channels_last_3d, memory_format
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
def dim_order(input: Tensor, *, ambiguity_check: Any = False) -> tuple[int, ...]:
    """The dimensions from the outermost in memory to the innermost.

    `ambiguity_check` refuses a tensor that several orders fit; a list of memory formats asks only about those.
    """
    strides, sizes = input.stride(), input.shape
    if isinstance(ambiguity_check, list) and all(isinstance(item, memory_format) for item in ambiguity_check):
        is_ambiguous = sum(input.is_contiguous(memory_format=item) for item in ambiguity_check) > 1
    elif isinstance(ambiguity_check, bool):
        is_ambiguous = ambiguity_check and (1 in sizes or len(set(strides)) < len(strides))
    else:
        raise TypeError(f"dim_order: ambiguity_check is a bool or a list of memory formats, not {ambiguity_check!r}")
    if is_ambiguous:
        raise RuntimeError(f"dim_order: several orders fit the shape {tuple(sizes)} with strides {strides}")
    last = {4: channels_last, 5: channels_last_3d}.get(input.ndim)
    if (
        last
        and input.is_contiguous(memory_format=last)
        and (not input.is_contiguous() or input._suggested_format() is last)
    ):
        return (0, *range(2, input.ndim), 1)
    if input.is_contiguous():
        return tuple(range(input.ndim))
    # A dimension that is expanded keeps its place.
    others = iter(sorted((d for d in range(input.ndim) if strides[d]), key=lambda d: (-strides[d], -sizes[d])))
    return tuple(next(others) if strides[d] else d for d in range(input.ndim))


@op(method=True)
def is_distributed(input: Tensor) -> bool:
    """False: a tensor is whole in one process."""
    return False


alias("Tensor.const_data_ptr", "Tensor.data_ptr")
