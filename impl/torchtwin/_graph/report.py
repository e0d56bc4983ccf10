"""What `compiler.explain` tells."""

from __future__ import annotations

import collections
import dataclasses
import textwrap
from typing import Any

from torchtwin import _C

from .cache import Recording
from .graph import Graph
from .guards import what_changed


@dataclasses.dataclass(frozen=True)
class GraphReport:
    """One kept graph."""

    inputs: tuple[str, ...]
    replays: int
    recorded_ops: int
    steps: int
    remarks: dict[str, int]  # what the passes did and left undone, and how often
    code: str
    changed: str | None  # something of Python's that is not as it was at the recording

    def __str__(self) -> str:
        heading = f"({', '.join(self.inputs)}): {self.recorded_ops} ops in {self.steps} steps, {self.replays} replays"
        lines = [heading, *(f"  {count} x {remark}" for remark, count in self.remarks.items())]
        if self.changed:
            lines.append(f"  not in use now, since {self.changed} has changed")
        return "\n".join(lines)


@dataclasses.dataclass(frozen=True)
class Report:
    """A compiled function's calls so far."""

    recordings: int
    python_calls: int  # beside the recordings
    obstacle: str | None  # why the latest recording or replay failed, if it did
    graphs: tuple[GraphReport, ...]
    parts: tuple[tuple[str, Report], ...]  # the modules that were compiled by themselves, with their classes' names

    def __str__(self) -> str:
        replays = sum(graph.replays for graph in self.graphs)
        lines = [f"calls recorded: {self.recordings}, replayed: {replays}, run in Python: {self.python_calls}"]
        if self.obstacle:
            lines.append(f"The Python must run, with its large pointwise ops fused, because {self.obstacle}.")
        elif self.python_calls:
            lines.append("Python ran where no graph fitted the call, or where a mode such as autocast was on.")
        lines += (f"graph for {graph}" for graph in self.graphs)
        lines += (f"{name}, compiled by itself:\n{textwrap.indent(str(part), '  ')}" for name, part in self.parts)
        return "\n".join(lines)


def _describe(recording: Recording) -> GraphReport:
    graph: Graph = recording.outline
    inputs = tuple(f"{str(value.look.dtype).removeprefix('torch.')}{list(value.look.shape)}" for value in graph.inputs)
    remarks = dict(sorted(collections.Counter(graph.remarks).items()))
    counts = recording.replay.calls, recording.recorded_ops, len(graph.nodes)
    return GraphReport(inputs, *counts, remarks, str(graph), what_changed(recording.replay, recording.guards))


def report_on(compiled: Any) -> Report:
    if not isinstance(compiled, _C.Compiled):
        raise TypeError(f"explain: expected what torch.compile gave, got {type(compiled).__name__}")
    cache = compiled._recorder
    found = list(compiled._python.compiled.values()) if compiled._python else ()
    parts = tuple((type(module()).__name__, report_on(part)) for module, part in found)
    return Report(
        cache.pacing.recordings, compiled._python_calls, cache.obstacle, tuple(map(_describe, cache.kept)), parts
    )
