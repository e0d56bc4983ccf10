"""A compiled function: when a call is recorded, and which replays are kept."""

from __future__ import annotations

import dataclasses
import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

from torchtwin import _C

from .graph import Graph
from .heap import starting_heap
from .lines import Follower
from .passes import optimise
from .program import Guard, make_replay
from .recorder import Recorder
from .structures import Arguments, Obstacle

# The first few calls that no replay takes are recorded at once. After those, the number of calls that run in Python
# between two recordings doubles each time, so recording takes an ever smaller share.
_EAGER_RECORDINGS, _FIRST_PAUSE, _LONGEST_PAUSE = 4, 16, 1 << 18

everything_compiled: weakref.WeakSet[Any] = weakref.WeakSet()


@dataclasses.dataclass(frozen=True)
class Recording:
    """What is kept of one recorded call."""

    recorded_ops: int
    optimised: Graph
    replay: _C.Replay


class Cache:
    """The Python half of a `_C.Compiled`, which asks it when none of its replays takes a call."""

    def __init__(self, trusted: bool, frozen: bool, limit: int) -> None:
        self.trusted, self.frozen, self.limit = trusted, frozen, limit
        self.kept: list[Recording] = []  # the latest first
        self.obstacle: str | None = None  # the latest
        self.recordings = 0

    def clear(self, compiled: Any) -> None:
        self._keep(compiled, [])
        self.obstacle, self.recordings, compiled._patience = None, 0, 0

    def reject(self, compiled: Any, replay: Any) -> None:
        """A replay gave up part of the way."""
        self.obstacle = "a shape or a branch that depends on values came out otherwise, or an op raised an error"
        self._keep(compiled, [recording for recording in self.kept if recording.replay is not replay])

    def record(self, compiled: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function = compiled._function
        if not (self.trusted or Follower.lock.acquire(blocking=False)):
            return function(*args, **kwargs)
        try:
            self.recordings += 1
            if self.recordings >= _EAGER_RECORDINGS:
                compiled._patience = min(_FIRST_PAUSE << min(self.recordings - _EAGER_RECORDINGS, 20), _LONGEST_PAUSE)
            return self._record(compiled, args, kwargs)
        finally:
            if not self.trusted:
                Follower.lock.release()

    def _record(self, compiled: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function, heap = compiled._function, None
        try:
            arguments = Arguments(args, kwargs)
            if not self.trusted:
                heap = starting_heap()
                heap.reach((function, *arguments.objects, *map(type, arguments.tensors)))
        except Obstacle as obstacle:
            self.obstacle = f"it {obstacle}" if heap else str(obstacle)
            arguments = None
        if arguments is None:
            return function(*args, **kwargs)

        recorder = Recorder(arguments.tensors)
        if heap is None:
            with recorder:
                result = function(*args, **kwargs)
            graph, guards, seen = recorder.finish(result, arguments, lambda item: isinstance(item, type)), (), []
        else:
            follower = Follower(heap, recorder)
            with recorder:
                result = follower.call(function, args, kwargs)
            graph, guards, seen = recorder.finish(result, arguments, heap.has), heap.guards(), [*heap.tensors.values()]
            obstacle_text = graph.obstacle or _python_obstacle(graph, arguments, heap.tensors, guards, follower)
            if obstacle_text is None and not arguments.is_like(Arguments(args, kwargs)):
                obstacle_text = "it changes one of its arguments"
            graph = dataclasses.replace(graph, obstacle=obstacle_text)
        self.obstacle = graph.obstacle
        if graph.obstacle is not None:
            return result

        optimised = optimise(graph, frozen=self.frozen)
        replay = make_replay(optimised, arguments, guards, seen)
        # Of the replays that have been used least, the oldest goes.
        kept = self.kept[:]
        while kept and len(kept) >= self.limit:
            kept.remove(min(reversed(kept), key=lambda recording: recording.replay.calls))
        self._keep(compiled, [Recording(len(graph.nodes), optimised, replay), *kept][: self.limit])
        # Fused layers round in their own way, and the first call should agree with the next to the last bit.
        if optimised.rounds_differently and self.limit and graph.first_effect() == len(graph.nodes):
            again = replay.run((*args, *kwargs.values()), tuple(kwargs))
            return result if again is NotImplemented else again
        return result

    def _keep(self, compiled: Any, recordings: list[Recording]) -> None:
        self.kept = recordings
        compiled._replays = tuple(recording.replay for recording in recordings)


def _python_obstacle(
    graph: Graph, arguments: Arguments, reached: dict[int, Any], guards: tuple[Guard, ...], follower: Follower
) -> str | None:
    """Why the Python code of a call whose ops were all recorded must still run."""
    if (failing := _C._failing_guard(guards)) >= 0:
        return f"it changes {_subject(guards[failing])}"
    if any(id(tensor) not in reached for tensor in graph.captured.values()):
        return "it makes a tensor without an op"
    if any(id(tensor) in reached for tensor in arguments.tensors):
        return "an argument is a tensor that the function can reach in another way too"
    if any(value.look.has_attributes for value in graph.inputs):
        return "an argument is a tensor with attributes of its own"
    if follower.catches_errors and graph.first_effect() < len(graph.nodes):
        return "it writes or draws, and has a `try` that could catch an op's error afterwards"
    return None


def _subject(guard: Guard) -> str:
    _, subject, keys, values = guard
    if isinstance(keys, str):
        return f"the variable {keys!r}"
    if isinstance(subject, dict) and isinstance(keys, tuple):
        before = dict(zip(keys, values))
        changed = (key for key in subject if before.get(key) is not subject and before.get(key) is not subject[key])
        return next((f"the attribute or item {key!r}" for key in changed), "a dict")
    return f"a {type(subject).__name__}"


def compile_function(
    function: Callable[..., Any], *, trusted: bool = False, frozen: bool = False, limit: int = 8
) -> Callable[..., Any]:
    """A callable that gives what `function` gives. It keeps up to `limit` graphs, each for one kind of call.

    The arguments' structure, plain values and tensors' looks are guarded, and so are the modes and the looks of
    captured tensors. A call that cannot be replayed runs the Python, with its pointwise ops fused.

    With `trusted`, the caller promises that the Python code reads nothing else that changes, and does nothing but call
    ops; call `forget` when that has stopped being so. `frozen` is as in `optimise`.
    """
    compiled: Any = _C.Compiled(function, Cache(trusted, frozen, limit))
    # A callable object's attributes are not copied, since they would go stale.
    functools.update_wrapper(compiled, function, updated=("__dict__",) if hasattr(function, "__code__") else ())
    everything_compiled.add(compiled)
    return compiled  # type: ignore[no-any-return]


def forget(compiled: Any) -> None:
    """Drops a compiled function's graphs."""
    compiled._recorder.clear(compiled)


def reduce(compiled: Any) -> Any:
    """For pickle and copy: a decorated function goes by its name, and any other is compiled afresh."""
    name, cache = getattr(compiled, "__qualname__", ""), compiled._recorder
    module = sys.modules.get(getattr(compiled, "__module__", ""))
    if name and functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module) is compiled:
        return name
    make = functools.partial(compile_function, trusted=cache.trusted, frozen=cache.frozen, limit=cache.limit)
    return make, (compiled._function,)
