"""Instances of the tensor subclasses that stand for values which they hold elsewhere."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import _C, Tensor
from torchtwin._transforms.stack import unwatched


def wrapper(cls: Any, size: Any, strides: Any, offset: int, memory_format: Any, dtype: Any, device: Any) -> Tensor:
    """What `Tensor._make_wrapper_subclass` makes."""
    if getattr(cls.__torch_dispatch__, "__func__", None) is vars(Tensor)["__torch_dispatch__"].__func__:
        raise TypeError(f"_make_wrapper_subclass: {cls.__name__} must define __torch_dispatch__")

    def model() -> Tensor:
        shape = torch.empty(size, dtype=dtype, device="meta", memory_format=memory_format)
        return shape.set_(shape.untyped_storage(), offset, shape.shape, shape.stride() if strides is None else strides)

    with torch.DisableTorchFunction():
        made: Tensor = _C._hollow(cls, unwatched(model), False)
    _C._set_meta(made, device is not None and torch.device(device).type == "meta")
    return made
