"""A compiled function: when a call is recorded, and which replays are kept."""

from __future__ import annotations

import dataclasses
import functools
import sys
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import _C

from .graph import Graph
from .guards import Check, Guard, Holder
from .heap import starting_heap
from .interim import Interim
from .lines import Follower
from .pacing import Pacing
from .parts import Parts, finding_parts
from .passes import optimise
from .program import make_replay
from .recorder import Recorder
from .structures import Arguments, Obstacle

everything_compiled: weakref.WeakSet[Any] = weakref.WeakSet()


@dataclasses.dataclass(frozen=True)
class Recording:
    """What is kept of one recorded call."""

    recorded_ops: int
    outline: Graph
    replay: _C.Replay
    guards: tuple[Any, ...]  # as the replay has them
    on_death: Callable[[Any], None]  # it drops this recording


@dataclasses.dataclass(frozen=True)
class Options:
    """`compile_function` explains them."""

    trusted: bool = False
    frozen: bool = False
    limit: int = 8
    dynamic: bool = False
    warns: bool = False


class Cache:
    """The Python half of a `_C.Compiled`, which asks it when none of its replays takes a call."""

    def __init__(self, options: Options) -> None:
        self.options, self.pacing = options, Pacing(options.dynamic)
        self.kept: list[Recording] = []  # the latest first
        self.obstacle: str | None = None  # the latest

    def clear(self, compiled: Any) -> None:
        self._keep(compiled, [])
        self.obstacle, self.pacing = None, Pacing(self.options.dynamic)
        compiled._patience, compiled._python = 0, None

    def reject(self, compiled: Any, replay: Any) -> None:
        """A replay gave up part of the way."""
        self.obstacle = "a shape or a branch that depends on values came out otherwise, or an op raised an error"
        self._keep(compiled, [recording for recording in self.kept if recording.replay is not replay])

    def drop(self, compiled: Any, on_death: Callable[[Any], None]) -> None:
        """An object that a replay needs has been freed."""
        self._keep(compiled, [recording for recording in self.kept if recording.on_death is not on_death])

    def wants(self, compiled: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Whether to record this call."""
        try:
            kind = Arguments(args, kwargs).kind()
        except Obstacle:
            kind = 0
        is_wanted = self.pacing.wants((kind, _C._replay_modes()))
        compiled._patience = self.pacing.pause
        return is_wanted

    def record(self, compiled: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        is_trusted, ops = self.options.trusted, 0
        if not (is_trusted or Follower.lock.acquire(blocking=False)):
            return compiled._function(*args, **kwargs)
        try:
            self.obstacle = "the call that was being recorded raised an error"
            result, ops = finding_parts(None, self._record, compiled, args, kwargs)
        finally:
            if not is_trusted:
                Follower.lock.release()
            self.pacing.note(ops, self.obstacle is not None)
            compiled._patience = self.pacing.pause
        if self.pacing.failures > 1 and compiled._python is None and not is_trusted:
            compiled._python = Parts(compiled, functools.partial(compile_function, limit=self.options.limit))
        if self.pacing.failures == 2 and self.options.warns:
            warnings.warn(f"compile: despite fullgraph=True the Python must run, because {self.obstacle}", stacklevel=2)
        return result

    def _record(self, compiled: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, int]:
        """The call's result, and how many ops were recorded."""
        function, heap, limit = compiled._function, None, self.options.limit
        try:
            arguments = Arguments(args, kwargs)
            if not self.options.trusted:
                heap = starting_heap()
                heap.reach((function, *arguments.objects, *map(type, arguments.tensors)))
        except Obstacle as obstacle:
            self.obstacle = f"it {obstacle}" if heap else str(obstacle)
            arguments = None
        if arguments is None:
            return function(*args, **kwargs), 0

        interim = Interim(heap, arguments, functools.partial(Arguments, args, kwargs)).change if heap else None
        recorder = Recorder(arguments.tensors, interim=interim)
        on_death, holder = _Dropper(compiled), None
        if heap is None:
            with recorder:
                result = function(*args, **kwargs)
            graph = recorder.finish(result, arguments, lambda item: isinstance(item, type))
        else:
            follower = Follower(heap, recorder)
            with recorder:
                result = follower.call(function, args, kwargs)
            graph, guards = recorder.finish(result, arguments, heap.has), heap.guards()
            holder = Holder(guards, heap.reached, on_death)
            obstacle_text = graph.obstacle or _python_obstacle(graph, arguments, heap.tensors, guards, follower)
            if obstacle_text is None and not arguments.is_like(Arguments(args, kwargs)):
                obstacle_text = "it changes one of its arguments"
            graph = dataclasses.replace(graph, obstacle=obstacle_text)
        self.obstacle = graph.obstacle
        if graph.obstacle is not None:
            return result, len(graph.nodes)

        optimised = optimise(graph, frozen=self.options.frozen)
        replay, written = make_replay(optimised, arguments, holder, heap.tensors if heap else ())
        # Of the replays that have been used least, the oldest goes.
        kept = self.kept[:]
        while kept and len(kept) >= limit:
            kept.remove(min(reversed(kept), key=lambda recording: recording.replay.calls))
        self._keep(
            compiled, [Recording(len(graph.nodes), optimised.outline(), replay, written, on_death), *kept][:limit]
        )
        # Fused layers round in their own way, and the first call should agree with the next to the last bit.
        if optimised.rounds_differently and limit and graph.first_effect() == len(graph.nodes):
            again = replay.run((*args, *kwargs.values()), tuple(kwargs))
            result = result if again is NotImplemented else again
        return result, len(graph.nodes)

    def _keep(self, compiled: Any, recordings: list[Recording]) -> None:
        self.kept = recordings
        compiled._replays = tuple(recording.replay for recording in recordings)


class _Dropper:
    """The callback of one recording's weak references."""

    def __init__(self, compiled: Any) -> None:
        self._compiled = weakref.ref(compiled)

    def __call__(self, _: Any) -> None:
        if (compiled := self._compiled()) is not None:
            compiled._recorder.drop(compiled, self)


def _python_obstacle(
    graph: Graph, arguments: Arguments, reached: dict[int, Any], guards: tuple[Guard, ...], follower: Follower
) -> str | None:
    """Why the Python code of a call whose ops were all recorded must still run."""
    if subject := Check(guards).what_changed():
        return f"it changes {subject}"
    if any(id(tensor) not in reached for tensor in graph.captured.values()):
        return "it makes a tensor without an op"
    if any(id(tensor) in reached for tensor in arguments.tensors):
        return "an argument is a tensor that the function can reach in another way too"
    if any(value.look.has_attributes for value in graph.inputs):
        return "an argument is a tensor with attributes of its own"
    if follower.catches_errors and graph.first_effect() < len(graph.nodes):
        return "it writes or draws, and has a `try` that could catch an op's error afterwards"
    return None


def compile_function(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """A callable that gives what `function` gives. It keeps up to `limit` graphs, each for one kind of call.

    The arguments' structure, plain values and tensors' looks are guarded, and so are the modes and the looks of
    captured tensors. A call that cannot be replayed runs the Python, with its pointwise ops fused.

    With `trusted`, the caller promises that the Python code reads nothing else that changes, and does nothing but call
    ops; call `forget` when that has stopped being so. `frozen` is as in `optimise`. With `dynamic`, only the first
    kind of call is recorded at first sight. With `warns`, an obstacle that lasts gives a warning.
    """
    compiled: Any = _C.Compiled(function, Cache(Options(**options)))
    # A callable object's attributes are not copied, since they would go stale.
    functools.update_wrapper(compiled, function, updated=("__dict__",) if hasattr(function, "__code__") else ())
    everything_compiled.add(compiled)
    return compiled


def forget(compiled: Any) -> None:
    """Drops a compiled function's graphs."""
    compiled._recorder.clear(compiled)


def reduce(compiled: Any) -> Any:
    """For pickle and copy: a decorated function goes by its name, and any other is compiled afresh."""
    name, cache = getattr(compiled, "__qualname__", ""), compiled._recorder
    module = sys.modules.get(getattr(compiled, "__module__", ""))
    if name and functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module) is compiled:
        return name
    options = cache.options
    if options.trusted or options.frozen:
        return functools.partial(compile_function, **vars(options)), (compiled._function,)
    # A stored pickle names only what is public.
    public = {"recompile_limit": options.limit, "dynamic": options.dynamic, "fullgraph": options.warns}
    return functools.partial(torch.compile, **public), (compiled._function,)
