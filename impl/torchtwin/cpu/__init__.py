"""The CPU, for code that treats every device alike."""

from typing import Any

from .._names.lazy import namespace
from . import amp

__all__ = ["amp", "current_device", "device_count", "is_available", "set_device", "synchronize"]
__getattr__, __dir__ = namespace(__name__)


def is_available() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> str:
    return "cpu"


def synchronize(device: Any = None) -> None:
    """Returns at once: an op has finished by the time that it returns."""


def set_device(device: Any) -> None:
    """Does nothing, since there is only one to choose."""
