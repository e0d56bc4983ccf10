"""The CPU, for code that treats every device alike."""

from typing import Any

from . import amp as amp


def is_available() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> str:
    return "cpu"


def synchronize(device: Any = None) -> None:
    """Returns at once: an op has finished by the time that it returns."""
