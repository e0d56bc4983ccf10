"""The older profilers. Scripts enter them unconditionally, so they work while they are disabled."""

from typing import Any

from torchtwin._names.gaps import absent_class, gap
from torchtwin.profiler import record_function

__all__ = ["EventList", "emit_nvtx", "profile", "record_function"]

EventList = absent_class("autograd.profiler.EventList")


class _OnlyDisabled:
    def __init__(self, enabled: bool = True, **options: Any) -> None:
        if enabled:
            raise gap(f"autograd.profiler.{type(self).__name__}")

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


class profile(_OnlyDisabled):
    """Can be made only with `enabled=False`."""


class emit_nvtx(_OnlyDisabled):
    """Can be made only with `enabled=False`."""
