"""The exporting side of DLPack."""

from __future__ import annotations

import enum
from typing import Any

from torchtwin import _C
from torchtwin._C import Tensor
from torchtwin._core.layouts import strided


class DLDeviceType(enum.IntEnum):
    """The standard's numbers for kinds of device."""

    kDLCPU = 1
    kDLCUDA = 2
    kDLCUDAHost = 3
    kDLOpenCL = 4
    kDLVulkan = 7
    kDLMetal = 8
    kDLVPI = 9
    kDLROCM = 10
    kDLROCMHost = 11
    kDLExtDev = 12
    kDLCUDAManaged = 13
    kDLOneAPI = 14
    kDLWebGPU = 15
    kDLHexagon = 16
    kDLMAIA = 17


def device_of(tensor: Tensor) -> tuple[DLDeviceType, int]:
    if tensor.is_meta:
        raise ValueError("__dlpack_device__: DLPack has no meta device")
    return DLDeviceType.kDLCPU, 0


def export(tensor: Tensor, stream: Any, max_version: Any, dl_device: Any, copy: bool | None) -> Any:
    if tensor.requires_grad:
        raise BufferError("__dlpack__: the tensor requires grad; call detach() first")
    if tensor.layout is not strided or tensor.is_meta:
        raise BufferError("__dlpack__: only a dense tensor on the CPU can be exported")
    if tensor.is_conj() or tensor.is_neg():
        raise BufferError("__dlpack__: the tensor has a lazy sign; call resolve_conj().resolve_neg() first")
    if stream is not None and type(stream) is not int:
        raise TypeError(f"__dlpack__: the stream must be an int or None, got {type(stream).__name__}")
    if stream not in (None, -1):
        raise AssertionError(f"__dlpack__: a CPU has no streams, but got {stream}")
    if dl_device is not None and dl_device[0] != DLDeviceType.kDLCPU:
        raise BufferError(f"__dlpack__: there is only a CPU, but dl_device is {dl_device}")
    is_versioned = max_version is not None and max_version[0] >= 1
    return _C._to_capsule(tensor.clone() if copy else tensor, is_versioned, bool(copy))
