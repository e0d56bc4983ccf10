"""`Tensor.to` and its kin."""

from __future__ import annotations

from typing import Any

from torchtwin._C import Tensor
from torchtwin._core.devices import names_cpu, names_meta
from torchtwin._core.dtypes import dtype
from torchtwin._core.layouts import memory_format
from torchtwin._ops.registry import op

_DTypeLike = dtype | type | None
_Target = tuple[Any, Any, bool, "memory_format | None"]


def parse_to(*args: Any, **kwargs: Any) -> _Target:
    """The device, dtype, `copy` flag and memory format that the arguments of `to` ask for; None where they do not."""
    first = args[0] if args else kwargs.get("other", kwargs.get("tensor"))
    if isinstance(first, Tensor):
        kwargs = {name: value for name, value in kwargs.items() if name not in ("other", "tensor")}
        args = (first.device, first.dtype, *args[1:])
    elif isinstance(first, (dtype, type)):
        args = (None, *args)
    return _named_target(*args, **kwargs)


def _named_target(
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    *,
    memory_format: memory_format | None = None,
) -> _Target:
    # On the CPU a copy is done when the call returns, which is all that `non_blocking` permits or requires.
    if not isinstance(non_blocking, bool):
        raise TypeError(f"to: 'non_blocking' must be a bool, got {type(non_blocking).__name__}")
    if not isinstance(dtype, _DTypeLike):
        raise TypeError(f"to: 'dtype' must be a dtype, got {type(dtype).__name__}")
    return device, dtype, copy, memory_format


@op(function=False, method=True)
def to(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """The tensor on a device, in a dtype, or like another; itself if that changes nothing and `copy` is false."""
    if not kwargs and len(args) == 1 and names_cpu(args[0]) and not input.is_meta:
        return input
    device, dtype, copy, layout = parse_to(*args, **kwargs)
    if device is not None and names_meta(device) != input.is_meta:
        if input.is_meta:
            raise NotImplementedError("to: a tensor on the meta device has no data to move; use Module.to_empty()")
        input = input._to_meta()
    return input._cast(dtype or input.dtype, copy, layout)


@op(function=False, method=True)
def type_as(input: Tensor, other: Tensor) -> Tensor:
    """The tensor in the dtype, and on the device, of `other`."""
    return input.to(other.dtype if input.is_meta == other.is_meta else other)


@op(function=False, method=True)
def module_load(input: Tensor, other: Tensor, assign: bool = False) -> Tensor:
    """What a state dict's `other` makes of this parameter: it is copied in, or with `assign` takes its place."""
    return (other if assign else input.copy_(other)).detach()


@op(function=False, method=True)
def cpu(input: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor on the CPU."""
    return input.to("cpu", memory_format=memory_format) if memory_format or input.is_meta else input


@op(function=False, method=True)
def cuda(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Raises, as it does in a CPU build of PyTorch."""
    return input.to("cuda")


@op(function=False, method=True)
def pin_memory(input: Tensor) -> Tensor:
    """Raises, as it does in a CPU build of PyTorch."""
    raise RuntimeError("pin_memory: pinned memory needs an accelerator, and torchtwin runs on the CPU")
