"""There is no accelerator."""

from typing import Any, NoReturn

from torchtwin._names.lazy import namespace

__all__ = [
    "current_accelerator",
    "current_device_index",
    "current_stream",
    "device_count",
    "is_available",
    "set_device_index",
    "synchronize",
]
__getattr__, __dir__ = namespace(__name__)


def is_available() -> bool:
    return False


def device_count() -> int:
    return 0


def current_accelerator(check_available: bool = False) -> None:
    return None


def _needs_a_device(*args: Any, **kwargs: Any) -> NoReturn:
    raise RuntimeError("accelerator: torchtwin runs on the CPU alone; ask accelerator.is_available() first")


current_device_index = set_device_index = current_stream = synchronize = _needs_a_device
