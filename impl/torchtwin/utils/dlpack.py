"""DLPack capsules."""

from __future__ import annotations

from typing import Any

from torchtwin import _C
from torchtwin._C import Tensor
from torchtwin._tensor.dlpack import DLDeviceType

__all__ = ["DLDeviceType", "from_dlpack", "to_dlpack"]


def to_dlpack(tensor: Tensor) -> Any:
    """A capsule on the tensor's memory, which can be consumed once."""
    return tensor.detach().__dlpack__()


# Not an op: another library's tensor may have a `__torch_function__`, which must not be asked.
def from_dlpack(ext_tensor: Any, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of any CPU object with `__dlpack__`, or of a capsule."""
    capsule = ext_tensor
    if hasattr(ext_tensor, "__dlpack__"):
        try:
            capsule = ext_tensor.__dlpack__(max_version=(1, 1))
        except TypeError:  # from a producer that is older than versions
            capsule = ext_tensor.__dlpack__()
    shared = _C._from_capsule(capsule)
    result = shared.to(device, copy=bool(copy))
    if copy is False and result is not shared:
        raise ValueError(f"from_dlpack: copy=False, but moving to {device} needs a copy")
    return result
