"""The top-level names that concern accelerators, of which there are none."""

from __future__ import annotations

import importlib
from types import ModuleType

import torchtwin as torch
from torchtwin._names.gaps import absent_class

Event, Stream = absent_class("Event"), absent_class("Stream")


class OutOfMemoryError(RuntimeError):
    """An accelerator's error, so never raised; scripts name it in `except` clauses."""


class AcceleratorError(RuntimeError):
    """Never raised; scripts name it in `except` clauses."""


def get_device_module(device: torch.device | str | None = None) -> ModuleType:
    """The module of a device's type, such as `torch.cuda`; by default `torch.cpu`."""
    kind = torch.device(device or "cpu").type
    if kind not in ("cpu", "cuda", "mps", "xpu"):
        raise RuntimeError(f"get_device_module: there is no module for {kind} devices")
    return importlib.import_module(f"torchtwin.{kind}")


def is_vulkan_available() -> bool:
    return False
