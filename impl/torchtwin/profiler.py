"""There is no profiler. Scripts can still import its names, and label their code for one."""

from __future__ import annotations

import contextlib
import enum

from torchtwin._gaps import refusing
from torchtwin._lazy import namespace

__all__ = ["ProfilerActivity", "profile", "record_function"]
__getattr__, __dir__ = namespace(__name__)


ProfilerActivity = enum.Enum("ProfilerActivity", ["CPU", "CUDA", "XPU"])
profile = refusing("profiler.profile", "Ops show up under cProfile or py-spy as the Python lines that call them.")


class record_function(contextlib.ContextDecorator):
    """A label for a running profiler. As in PyTorch, it does nothing while none runs."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args

    def __enter__(self) -> record_function:
        return self

    def __exit__(self, *_: object) -> None:
        pass
