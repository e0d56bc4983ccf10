"""What a profile holds, and how it is shown. Times are in microseconds."""

from __future__ import annotations

import gzip
import json
import os
from dataclasses import KW_ONLY, InitVar, dataclass, field
from typing import Any, NamedTuple


class Interval(NamedTuple):
    start: float
    end: float

    def elapsed_us(self) -> float:
        return self.end - self.start


class _OnCpu:
    device_time = device_time_total = self_device_time_total = cuda_time_total = self_cuda_time_total = 0.0
    device_memory_usage = self_device_memory_usage = 0
    count: int
    cpu_time_total: float

    @property
    def cpu_time(self) -> float:
        return self.cpu_time_total / (self.count or 1)


@dataclass(eq=False)
class FunctionEvent(_OnCpu):
    """One call."""

    id: int
    name: str
    thread: int
    start_us: InitVar[float]
    end_us: InitVar[float]
    _: KW_ONLY
    node_id: int = -1
    time_range: Interval = field(init=False)
    cpu_parent: FunctionEvent | None = field(default=None, init=False, repr=False)
    input_shapes: list[list[int]] = field(default_factory=list)
    stack: list[str] = field(default_factory=list)
    flops: int = 0
    cpu_memory_usage: int = 0
    is_user_annotation: bool = False
    cpu_children: list[FunctionEvent] = field(default_factory=list, init=False, repr=False)
    count = 1

    def __post_init__(self, start_us: float, end_us: float) -> None:
        self.time_range = Interval(start_us, end_us)

    @property
    def key(self) -> str:
        return self.name

    @property
    def cpu_time_total(self) -> float:  # type: ignore[override]
        return self.time_range.elapsed_us()

    @property
    def self_cpu_time_total(self) -> float:
        return self.cpu_time_total - sum(child.cpu_time_total for child in self.cpu_children)

    @property
    def self_cpu_memory_usage(self) -> int:
        return self.cpu_memory_usage - sum(child.cpu_memory_usage for child in self.cpu_children)


@dataclass
class FunctionEventAvg(_OnCpu):
    """The sum of several calls."""

    key: Any = None
    input_shapes: Any = ""
    stack: list[str] = field(default_factory=list)
    count: int = 0
    cpu_time_total: float = 0.0
    self_cpu_time_total: float = 0.0
    cpu_memory_usage: int = 0
    self_cpu_memory_usage: int = 0
    flops: int = 0

    def add(self, other: Any) -> FunctionEventAvg:
        """Adds an event or another sum. The first gives its name to a sum that has none."""
        if self.key is None:
            self.key = other.key
        for name in (
            "count",
            "cpu_time_total",
            "self_cpu_time_total",
            "cpu_memory_usage",
            "self_cpu_memory_usage",
            "flops",
        ):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self


def _time(us: float) -> str:
    return f"{us / 1e6:.3f}s" if us >= 1e6 else f"{us / 1e3:.3f}ms" if us >= 1e3 else f"{us:.3f}us"


def _bytes(count: int) -> str:
    power = max(abs(count).bit_length() - 1, 0) // 10
    return f"{count / 1024**power:.2f} {'KMGTPE'[power - 1]}B" if power else f"{count} B"


def _cut(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else text[: width - 3] + "..."


class EventList(list[Any]):
    """Events in the order of their starts, or their sums."""

    @property
    def self_cpu_time_total(self) -> float:
        return float(sum(event.self_cpu_time_total for event in self))

    def key_averages(self, group_by_input_shapes: bool = False, group_by_stack_n: int = 0) -> EventList:
        """One sum for each name, and if asked for each list of shapes and each so many innermost frames."""
        sums: dict[Any, FunctionEventAvg] = {}
        for event in self:
            shapes, stack = event.input_shapes if group_by_input_shapes else "", event.stack[:group_by_stack_n]
            sums.setdefault((event.key, str(shapes), *stack), FunctionEventAvg(event.key, shapes, stack)).add(event)
        return EventList(sums.values())

    def total_average(self) -> FunctionEventAvg:
        total = FunctionEventAvg("Total")
        for event in self:
            total.add(event)
        return total

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int | None = 75,
        max_name_column_width: int | None = 55,
        max_shapes_column_width: int | None = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
    ) -> str:
        """`sort_by` names an attribute, such as "self_cpu_time_total". A negative `row_limit` shows every row."""
        if not self:
            return ""
        total = self.self_cpu_time_total or 1.0
        columns: dict[str, Any] = {
            "Name": lambda event: _cut(event.key, max_name_column_width),
            "Self CPU %": lambda event: f"{event.self_cpu_time_total / total:.2%}",
            "Self CPU": lambda event: _time(event.self_cpu_time_total),
            "CPU total %": lambda event: f"{event.cpu_time_total / total:.2%}",
            "CPU total": lambda event: _time(event.cpu_time_total),
            "CPU time avg": lambda event: _time(event.cpu_time),
        }
        if any(event.cpu_memory_usage for event in self):
            columns["CPU Mem"] = lambda event: _bytes(event.cpu_memory_usage)
            columns["Self CPU Mem"] = lambda event: _bytes(event.self_cpu_memory_usage)
        columns["# of Calls"] = lambda event: str(event.count)
        if any(event.input_shapes for event in self):
            columns["Input Shapes"] = lambda event: _cut(str(event.input_shapes), max_shapes_column_width)
        if any(event.flops for event in self):
            columns["Total FLOPs"] = lambda event: str(event.flops or "--")
        if any(event.stack for event in self):
            columns["Source Location"] = lambda event: _cut(" < ".join(event.stack), max_src_column_width)
        events = [event for event in self if not top_level_events_only or getattr(event, "cpu_parent", None) is None]
        if sort_by is not None:
            events.sort(key=lambda event: getattr(event, sort_by), reverse=True)
        rows = [
            [*columns],
            *([show(event) for show in columns.values()] for event in events[: None if row_limit < 0 else row_limit]),
        ]
        widths = [max(12, *map(len, column)) for column in zip(*rows)]
        title, *body = ("  ".join(map(str.rjust, row, widths)) for row in rows)
        rule = "  ".join("-" * width for width in widths)
        lines = [rule, title, rule, *body, rule, f"Self CPU time total: {_time(total)}", ""]
        return "\n".join(lines if header is None else [header, *lines])

    def export_chrome_trace(self, path: Any, metadata: dict[str, Any] | None = None) -> None:
        """Writes JSON for Perfetto or chrome://tracing, compressed if the name ends in .gz."""
        events = [
            {
                "ph": "X",
                "cat": "user_annotation" if event.is_user_annotation else "cpu_op",
                "name": event.name,
                "pid": os.getpid(),
                "tid": event.thread,
                "ts": event.time_range.start,
                "dur": event.cpu_time_total,
                "args": {"Input Dims": event.input_shapes} if event.input_shapes else {},
            }
            for event in self
        ]
        text = json.dumps({**(metadata or {}), "displayTimeUnit": "ms", "traceEvents": events})
        with (gzip.open if os.fspath(path).endswith(".gz") else open)(path, "wt", encoding="utf-8") as file:
            file.write(text)
