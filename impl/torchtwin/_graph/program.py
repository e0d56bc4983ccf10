"""Writing a graph out for the native executor, which csrc/replay reads."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from torchtwin import _C, Tensor

from .graph import Built, Graph, Kept, Look, Value, values_in
from .structures import ANYTHING, DICT, SEQUENCE, TENSOR, VALUE, Arguments

# In step with Recipe::Kind in replay/patterns.h, and Guards::Kind in replay/guards.h.
_CONSTANT, _SLOT, _TUPLE, _LIST, _CALL = range(5)
ITEMS, ENTRY, LACKS, LIST, CLASS, INSTANCE, FUNCTION, LOOK, PROBE = range(9)

Guard = tuple[int, Any, Any, Any]


def _dict(keys: tuple[Any, ...], *values: Any) -> dict[Any, Any]:
    return dict(zip(keys, values))


def _describe(graph: Graph) -> tuple[Any, ...]:
    slots = {value: slot for slot, value in enumerate(graph.inputs)}

    def recipe(item: Any) -> tuple[int, Any]:
        kind = type(item)
        if kind is Value:
            return (_CONSTANT, graph.captured[item]) if item in graph.captured else (_SLOT, slots[item])
        if kind is tuple or kind is list:
            parts = tuple(map(recipe, item))
            if kind is tuple and all(part[0] == _CONSTANT for part in parts):
                return _CONSTANT, tuple(part[1] for part in parts)
            return _TUPLE if kind is tuple else _LIST, parts
        if kind is dict:
            return recipe(Built(_dict, (tuple(item), *item.values())))
        if kind is Built:
            return _CALL, ((_CONSTANT, item.function), *map(recipe, item.args))
        return _CONSTANT, item.target if kind is Kept else item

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
    return len(slots), graph.first_effect(), tuple(steps), recipe(graph.output)


def make_replay(
    graph: Graph, arguments: Arguments | None = None, guards: Iterable[Guard] = (), seen: Iterable[Tensor] = ()
) -> _C.Replay:
    """The graph's program, for calls with arguments like these; by default, with the inputs alone.

    `seen` has the tensors that the function could have compared its inputs with, beside those that it captured.
    """
    if graph.obstacle is not None:
        raise ValueError(f"the graph cannot be replayed: {graph.obstacle}")
    inputs = tuple((TENSOR, slot, value.look) for slot, value in enumerate(graph.inputs))
    positional = arguments.positional if arguments else (SEQUENCE, None, inputs)
    keywords = arguments.keywords if arguments else (DICT, (), ())
    others = tuple({id(tensor): tensor for tensor in seen}.values())
    guarded = {id(guard[1]) for guard in guards if guard[0] == LOOK}
    looks = [(LOOK, tensor, value.look, None) for value, tensor in graph.captured.items() if id(tensor) not in guarded]
    return _C.Replay(_describe(graph), positional, keywords, len(inputs), graph.modes, (*guards, *looks), others)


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
        self._replay = make_replay(graph)

    def __call__(self, *inputs: Tensor) -> Any:
        result = self._replay.run(inputs, ())
        if result is NotImplemented:
            looks = [Look.of(tensor)[1:4] for tensor in inputs]
            raise Mismatch(f"the graph was recorded for another call than this one, with {looks}")
        return result
