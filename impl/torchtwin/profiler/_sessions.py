"""Starting and stopping a profile, by hand or on a schedule."""

from __future__ import annotations

import enum
import json
import os
import socket
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from torchtwin.profiler._events import EventList
from torchtwin.profiler._recording import Recorder, record_function

ProfilerActivity = enum.Enum("ProfilerActivity", ["CPU", "CUDA", "XPU"])
ProfilerAction = enum.Enum("ProfilerAction", "NONE WARMUP RECORD RECORD_AND_SAVE", start=0)
_RECORDING = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)


def kineto_available() -> bool:
    """Whether `profile` works, which is what callers want to know."""
    return True


def supported_activities() -> set[ProfilerActivity]:
    return {ProfilerActivity.CPU}


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0, skip_first_wait: int = 0
) -> Callable[[int], ProfilerAction]:
    """Cycles of steps that are idle, warm up, and are recorded. A `repeat` of 0 goes on for ever."""
    if min(wait, warmup, repeat, skip_first) < 0 or active <= 0:
        raise AssertionError("schedule: active must be positive, and no count may be negative")

    def action(step: int) -> ProfilerAction:
        cycle, place = divmod(step - skip_first + (wait if skip_first_wait else 0), wait + warmup + active)
        if step < skip_first or place < wait or 0 < repeat <= cycle:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if place < wait + warmup + active - 1 else ProfilerAction.RECORD_AND_SAVE

    return action


def tensorboard_trace_handler(
    dir_name: str, worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each trace into the folder."""

    def write(session: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        name = f"{worker_name or f'{socket.gethostname()}_{os.getpid()}'}.{time.time_ns()}.pt.trace.json"
        session.export_chrome_trace(os.path.join(dir_name, f"{name}.gz" if use_gzip else name))

    return write


class profile:
    """Records what this thread does while it is entered, or during the steps that `schedule` picks.

    `with_modules` concerns only TorchScript's own interpreter, as in PyTorch, and so adds nothing.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[profile], Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        acc_events: bool = False,
    ) -> None:
        self.activities = supported_activities() if activities is None else set(activities)
        if self.activities != supported_activities():
            warnings.warn("profile: there is only a CPU, and that is what is recorded", stacklevel=2)
        self.schedule, self.on_trace_ready, self.acc_events = schedule, on_trace_ready, acc_events
        self.step_num, self.current_action = 0, ProfilerAction.NONE
        self._options = record_shapes, profile_memory, with_stack, with_flops
        self._recorder: Recorder | None = None
        self._label: record_function | None = None
        self._events: EventList | None = None
        self._metadata: dict[str, Any] = {}

    def start(self) -> None:
        self.current_action = ProfilerAction.RECORD if self.schedule is None else self.schedule(self.step_num)
        if self.current_action not in _RECORDING:
            self._finish()
            return
        if self._recorder is None:
            recorder = Recorder(*self._options)
            if self.acc_events and self._events is not None:
                recorder.events = self._events
            recorder.start()
            self._recorder = recorder
        if self.schedule is not None:
            self._label = record_function(f"ProfilerStep#{self.step_num}").__enter__()

    def step(self) -> None:
        """Tells the schedule that the next step begins."""
        self._end_step()
        if self.current_action is ProfilerAction.RECORD_AND_SAVE:
            self._finish()
        self.step_num += 1
        self.start()

    def stop(self) -> None:
        self._end_step()
        self._finish()

    def __enter__(self) -> profile:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _end_step(self) -> None:
        if self._label is not None:
            self._label.__exit__()
            self._label = None

    def _finish(self) -> None:
        if self._recorder is not None:
            self._recorder.stop()
            self._events, self._recorder = self._recorder.events, None
            if self.on_trace_ready is not None:
                self.on_trace_ready(self)

    def events(self) -> EventList:
        """Those of the latest cycle, or with `acc_events` of all."""
        if self._events is None:
            raise RuntimeError("profile: nothing has been recorded yet")
        return self._events

    def key_averages(self, group_by_input_shape: bool = False, group_by_stack_n: int = 0) -> EventList:
        return self.events().key_averages(group_by_input_shape, group_by_stack_n)

    def add_metadata(self, key: str, value: str) -> None:
        self._metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        self._metadata[key] = json.loads(value)

    def export_chrome_trace(self, path: Any) -> None:
        self.events().export_chrome_trace(path, self._metadata)
