"""Collecting the events of one thread, as the binder and the engine report them."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

from torchtwin import _C, Tensor
from torchtwin._transforms.stack import refresh, state
from torchtwin.profiler._events import EventList, FunctionEvent, Interval

_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm", "matmul", "linear")
_LIBRARY = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _title(name: str) -> str:
    if name.startswith("node "):
        return name.removeprefix("node ")
    if "#" in name:  # an op of torch.library
        return name.partition("#")[0].removeprefix("ops.").replace(".", "::")
    return "aten::" + name.removeprefix("nn.functional.").replace(".", "_")


def _flops(name: str, args: tuple[Any, ...]) -> int:
    """Of a product or a convolution. A sketch of the call gives the shape of its result."""
    short = name.removeprefix("nn.functional.")
    if short not in _PRODUCTS and not re.fullmatch(r"conv(_transpose)?\dd", short):
        return 0
    left, right = args[1:3] if "add" in short else args[:2]
    try:
        result = _C._sketch(_C._registry()[name], args, None)
    except (TypeError, RuntimeError):
        return 0  # the call itself will say what is wrong
    if short in _PRODUCTS:
        return int(2 * result.numel() * left.size(-1))
    return int(2 * (left if "transpose" in short else result).numel() * right.shape[1:].numel())


class Recorder:
    def __init__(self, record_shapes: bool, profile_memory: bool, with_stack: bool, with_flops: bool) -> None:
        self.record_shapes, self.profile_memory = record_shapes or with_flops, profile_memory
        self.with_stack, self.with_flops = with_stack, with_flops
        self.events = EventList()
        self._open: FunctionEvent | None = None
        self._origin = time.perf_counter_ns()

    def start(self) -> None:
        if state.observers:
            raise RuntimeError("profiler: another one is running on this thread")
        state.observers.append(self)
        refresh()

    def stop(self) -> None:
        state.observers.remove(self)
        refresh()

    def begin(self, name: str, args: tuple[Any, ...]) -> Callable[[], None]:
        event, end = self.open(_title(name))
        if self.record_shapes:
            event.input_shapes = [list(value.shape) if isinstance(value, Tensor) else [] for value in args]
        if self.with_flops:
            event.flops = _flops(name, args)
        return end

    def open(self, name: str) -> tuple[FunctionEvent, Callable[[], None]]:
        """A new event, and what ends it."""
        parent = self._open
        event = self._open = FunctionEvent(len(self.events), name, threading.get_native_id(), 0, 0)
        event.cpu_parent = parent
        self.events.append(event)
        if parent is not None:
            parent.cpu_children.append(event)
        if self.with_stack:
            frames = ((frame.f_code, line) for frame, line in traceback.walk_stack(sys._getframe()))
            event.stack = [
                f"{c.co_filename}({line}): {c.co_name}" for c, line in frames if not c.co_filename.startswith(_LIBRARY)
            ]
        held = _C._memory_counts()[1] if self.profile_memory else 0

        def end() -> None:
            event.time_range = Interval((start - self._origin) / 1e3, (time.perf_counter_ns() - self._origin) / 1e3)
            event.cpu_memory_usage = _C._memory_counts()[1] - held if self.profile_memory else 0
            self._open = parent

        start = time.perf_counter_ns()
        return event, end


class record_function(contextlib.ContextDecorator):
    """A label on a stretch of code, for a profiler that is running. `args` is kept, as in PyTorch, but not shown."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args
        self._ends: list[Callable[[], None] | None] = []

    def __enter__(self) -> record_function:
        end = None
        if state.observers:
            event, end = state.observers[-1].open(self.name)
            event.is_user_annotation = True
        self._ends.append(end)
        return self

    def __exit__(self, *_: object) -> None:
        if (end := self._ends.pop()) is not None:
            end()
