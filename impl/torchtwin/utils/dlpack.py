"""DLPack capsules."""

from __future__ import annotations

from typing import Any

from torchtwin._C import Tensor
from torchtwin._ops.tensor.interop import from_dlpack

__all__ = ["from_dlpack", "to_dlpack"]


def to_dlpack(tensor: Tensor) -> Any:
    """A capsule on the tensor's memory, which can be consumed once."""
    return tensor.detach().__dlpack__()
