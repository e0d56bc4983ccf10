"""Writing a graph out for the native executor, which csrc/replay reads."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from torchtwin import _C, Tensor

from .graph import Built, Graph, Kept, Look, Value, values_in
from .guards import LOOK, Holder, owning
from .structures import ANYTHING, DICT, SEQUENCE, TENSOR, VALUE, Arguments

# In step with Recipe::Kind in replay/patterns.h.
_CONSTANT, _SLOT, _TUPLE, _LIST, _CALL = range(5)


def _dict(keys: tuple[Any, ...], *values: Any) -> dict[Any, Any]:
    return dict(zip(keys, values))


def _describe(graph: Graph, held: dict[int, int]) -> tuple[Any, ...]:
    """`held` has the slots that the guards fill, by the ids of their objects."""
    slots: dict[Any, int] = {value: slot for slot, value in enumerate(graph.inputs)} | held

    def outer(item: Any) -> tuple[int, Any]:
        return (_SLOT, held[id(item)]) if id(item) in held else (_CONSTANT, item)

    def recipe(item: Any) -> tuple[int, Any]:
        kind = type(item)
        if kind is Value:
            return outer(graph.captured[item]) if item in graph.captured else (_SLOT, slots[item])
        if kind is tuple or kind is list:
            parts = tuple(map(recipe, item))
            if kind is tuple and all(part[0] == _CONSTANT for part in parts):
                return _CONSTANT, tuple(part[1] for part in parts)
            return _TUPLE if kind is tuple else _LIST, parts
        if kind is dict:
            return recipe(Built(_dict, (tuple(item), *item.values())))
        if kind is Built:
            return _CALL, ((_CONSTANT, item.function), *map(recipe, item.args))
        return outer(item.target) if kind is Kept else (_CONSTANT, item)

    def pattern(item: Any, is_checked: bool) -> tuple[Any, ...]:
        if type(item) is Value:
            return TENSOR, slots.setdefault(item, len(slots)), item.look if is_checked else None
        if type(item) is tuple:
            return SEQUENCE, None, tuple(pattern(part, is_checked) for part in item)
        if type(item).__name__ == "Size":
            return SEQUENCE, None, tuple((VALUE, size, None) for size in item)
        return VALUE if is_checked else ANYTHING, item, None

    last_use = {value: place for place, node in enumerate(graph.nodes) for value in node.results() + node.operands()}
    dead: list[list[Value]] = [[] for _ in graph.nodes]
    for value in last_use.keys() - graph.captured.keys() - set(values_in(graph.output)):
        dead[last_use[value]].append(value)
    steps = []
    for node, finished in zip(graph.nodes, dead):
        arguments = tuple(map(recipe, (*node.args, *node.kwargs.values())))
        result, freed = pattern(node.result, node.is_checked), tuple(sorted(slots[value] for value in finished))
        steps.append((node.op, arguments, tuple(node.kwargs), result, freed, node.grad_enabled, node.inference))
    description = len(slots), graph.first_effect(), tuple(steps), recipe(graph.output)
    # These refer to themselves, and would keep the graph's tensors alive until the next collection.
    recipe = pattern = None  # type: ignore[assignment]
    return description


def make_replay(
    graph: Graph, arguments: Arguments | None = None, holder: Holder | None = None, seen: Iterable[int] = ()
) -> tuple[_C.Replay, tuple[Any, ...]]:
    """The graph's program and its guards, for calls with arguments like these; by default, with the inputs alone.

    `holder` has the guards, which cover the tensors that the call captured. Without one, the program keeps those alive
    and guards their looks. `seen` has the ids of the tensors that the function could have compared its inputs with.
    """
    if graph.obstacle is not None:
        raise ValueError(f"the graph cannot be replayed: {graph.obstacle}")
    inputs = tuple((TENSOR, slot, value.look) for slot, value in enumerate(graph.inputs))
    patterns: Iterable[tuple[Any, ...]] = (
        (arguments.positional, arguments.keywords) if arguments else ((SEQUENCE, None, inputs), (DICT, (), ()))
    )
    if holder is None:
        guards = owning((LOOK, tensor, value.look, None) for value, tensor in graph.captured.items())
    else:
        patterns, guards = holder.write(len(inputs), patterns)
    program = _describe(graph, holder.slots if holder else {})
    return _C.Replay(program, *patterns, len(inputs), graph.modes, guards, tuple(seen)), guards


class Mismatch(RuntimeError):
    """A call is not the recorded one. Nothing has been written or drawn, so the caller may run it in another way."""


class Executable:
    """Runs a graph without Python. It takes the graph's inputs, and gives what the function gave.

    It raises `Mismatch` if the inputs or the captured tensors have other looks than the recorded ones, if the modes
    differ, if a shape or a truth value that depends on values comes out otherwise, or if an op raises before any
    effect.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._replay = make_replay(graph)[0]

    def __call__(self, *inputs: Tensor) -> Any:
        result = self._replay.run(inputs, ())
        if result is NotImplemented:
            looks = [Look.of(tensor)[1:4] for tensor in inputs]
            raise Mismatch(f"the graph was recorded for another call than this one, with {looks}")
        return result
