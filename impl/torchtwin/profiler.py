"""There is no profiler. Scripts can still import its names, and label their code for one."""

from __future__ import annotations

import contextlib
import enum

from torchtwin._names.gaps import absent_class, refusing
from torchtwin._names.lazy import namespace

__all__ = [
    "ProfilerAction",
    "ProfilerActivity",
    "kineto_available",
    "profile",
    "record_function",
    "schedule",
    "tensorboard_trace_handler",
]
__getattr__, __dir__ = namespace(__name__)


ProfilerActivity = enum.Enum("ProfilerActivity", ["CPU", "CUDA", "XPU"])
ProfilerAction = enum.Enum("ProfilerAction", "NONE WARMUP RECORD RECORD_AND_SAVE", start=0)
profile = absent_class("profiler.profile", "Ops show up under cProfile or py-spy as the Python lines that call them.")
schedule = refusing("profiler.schedule")
tensorboard_trace_handler = refusing("profiler.tensorboard_trace_handler")


def kineto_available() -> bool:
    return False


class record_function(contextlib.ContextDecorator):
    """A label for a running profiler. As in PyTorch, it does nothing while none runs."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args

    def __enter__(self) -> record_function:
        return self

    def __exit__(self, *_: object) -> None:
        pass
