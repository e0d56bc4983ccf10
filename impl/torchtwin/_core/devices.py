"""Devices. Any of PyTorch's can be named, but tensors live only on `cpu` and `meta`."""

from __future__ import annotations

import threading
from typing import Any

from torchtwin import _C

_TYPES = ("cpu", "meta", "cuda", "mps", "xpu", "mtia", "hpu", "xla", "hip", "ipu", "lazy", "vulkan", "privateuseone")
_entered = threading.local()


class device:
    """A device's type and optional index. As a context, it is the default device of factories."""

    __module__ = "torchtwin"
    __slots__ = ("index", "type")
    type: str
    index: int | None

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        if isinstance(type, device):
            self.type, self.index = type.type, type.index
            return
        if isinstance(type, int):
            raise RuntimeError(f"device: {type} would name an accelerator, and torchtwin runs on the CPU")
        if not isinstance(type, str):
            raise TypeError(f"device: expected a string or a device, got {type.__class__.__name__}")
        self.type, colon, number = type.partition(":")
        if self.type not in _TYPES or (colon and not number.isdigit()):
            raise RuntimeError(f"device: {type!r} is not a device; expected a type such as 'cpu', with an optional :N")
        if index is not None and (colon or index < 0):
            raise RuntimeError(f"device: cannot give the index {index} to {type!r}")
        self.index = int(number) if colon else index

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (self.type,) if self.index is None else (self.type, self.index)

    def __enter__(self) -> device:
        vars(_entered).setdefault("before", []).append(_C._set_factories_on_meta(names_meta(self)))
        return self

    def __exit__(self, *_: object) -> None:
        _C._set_factories_on_meta(_entered.before.pop())


CPU = device("cpu")
META = device("meta")


def names_cpu(given: object) -> bool:
    """Whether the object is one of the usual spellings of the CPU."""
    return given.type == "cpu" if type(given) is device else type(given) is str and given == "cpu"


def names_meta(given: str | int | device) -> bool:
    """Whether the device is `meta` rather than the CPU. Raises for any other."""
    if names_cpu(given):
        return False
    kind = device(given).type
    if kind not in ("cpu", "meta"):
        # A CPU build of PyTorch raises this type, and scripts catch it.
        error = AssertionError if kind in ("cuda", "xpu") else RuntimeError
        raise error(f"torchtwin runs on the CPU; it has no {kind} device")
    return kind == "meta"


def get_default_device() -> device:
    """The device on which this thread's factories make tensors."""
    return META if _C._factories_on_meta() else CPU


def set_default_device(device: str | device | None) -> None:
    """Sets the device on which this thread's factories make tensors; None is the CPU."""
    _C._set_factories_on_meta(device is not None and names_meta(device))
