"""A recorded call: the ops that it made, in order, for one set of shapes."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torchtwin as torch
from torchtwin import _C, Tensor


class Look(NamedTuple):
    """All that Python code can learn of a tensor without an op, apart from its history."""

    type: type
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    flags: int  # as `flags_of` in replay/patterns.cpp sets them

    @staticmethod
    def of(tensor: Tensor) -> Look:
        return Look(*_C._look(tensor))

    @property
    def requires_grad(self) -> bool:
        return bool(self.flags & 1)

    @property
    def has_attributes(self) -> bool:
        return bool(self.flags & 4)

    @property
    def is_plain(self) -> bool:
        """Whether it is dense, on the CPU, and neither wrapped nor lazily conjugated."""
        return self.flags < 8


@dataclasses.dataclass(eq=False)
class Value:
    """A tensor at one point of a graph. An op that works in place gives a new value on the same memory."""

    look: Look
    memory: object  # one object for all the values on a storage
    version: int = 0  # the tensor's count of writes when it got this value


@dataclasses.dataclass(frozen=True)
class Built:
    """An object that is made anew by each replay, as `function(*args)`."""

    function: Callable[..., Any]
    args: tuple[Any, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    """The call `op(*args, **kwargs)`, with values in the place of tensors."""

    op: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any  # a value, a plain object that a replay must find again, or a tuple of these
    name: str  # the overload's, without namespace or the underscore of an in-place form: "add", "conv2d"
    named: dict[str, Any]  # the arguments by parameter, with the defaults
    grad_enabled: bool
    inference: bool
    writes: tuple[Value, ...] = ()
    draws: bool = False  # it may take numbers from the random stream
    is_checked: bool = False  # a replay compares its results' looks with the recorded ones

    def operands(self) -> list[Value]:
        return list(values_in((self.args, self.kwargs)))

    def results(self) -> list[Value]:
        return list(values_in(self.result))

    @property
    def is_differentiated(self) -> bool:
        return self.grad_enabled and not self.inference and any(value.look.requires_grad for value in self.operands())


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """Backward is not in it: a replayed op makes its autograd node as it does in eager code."""

    inputs: list[Value]  # the distinct tensors among the arguments, depth first
    captured: dict[Value, Tensor]  # tensors from elsewhere, such as weights; a replay reads their present values
    nodes: list[Node]
    output: Any  # values and plain objects in tuples, lists, dicts and `Built`s
    modes: int  # grad mode, inference mode and the default dtype at the call
    obstacle: str | None = None  # why the graph cannot stand for the call; it is then incomplete
    remarks: tuple[str, ...] = ()  # from the passes, for users
    rounds_differently: bool = False  # some sums are taken in another order than in eager code

    def outer_memory(self) -> set[object]:
        """The memory that was there before the call."""
        return {value.memory for value in (*self.inputs, *self.captured)}

    def first_effect(self) -> int:
        """The place of the first node whose work shows outside, even if no later one runs."""
        outer = self.outer_memory()
        effects = (node.draws or any(value.memory in outer for value in node.writes) for node in self.nodes)
        return next((place for place, is_effect in enumerate(effects) if is_effect), len(self.nodes))

    def outline(self) -> Graph:
        """The graph without the tensors and objects from outside. It can only be printed."""

        captured: Any = dict.fromkeys(self.captured)
        output = map_values(lambda kept: _Name(f"<{type(kept.target).__name__}>"), self.output, Kept)
        return dataclasses.replace(self, captured=captured, output=output)

    def __str__(self) -> str:
        names = {value: f"in{n}" for n, value in enumerate(self.inputs)}
        names |= {value: f"c{n}" for n, value in enumerate(self.captured)}
        lines = []

        def text(item: Any) -> str:
            return repr(map_values(lambda value: _Name(names.setdefault(value, f"t{len(names)}")), item))

        for node in self.nodes:
            arguments = [*map(text, node.args), *(f"{key}={text(item)}" for key, item in node.kwargs.items())]
            lines.append(f"{text(node.result)} = {node.op.__name__}({', '.join(arguments)})")
        return "\n".join([*lines, f"return {text(self.output)}"])


class _Name(str):
    __repr__ = str.__str__


def values_in(item: Any) -> Iterator[Value]:
    kind = type(item)
    if kind is Value:
        yield item
    elif kind in (tuple, list, dict, Built):
        for part in item.values() if kind is dict else item.args if kind is Built else item:
            if type(part) is Value:
                yield part
            elif type(part) in (tuple, list, dict, Built):
                yield from values_in(part)


def map_values(function: Callable[[Any], Any], item: Any, leaf: type = Value) -> Any:
    kind = type(item)
    if kind is leaf:
        return function(item)
    if kind is tuple or kind is list:
        return kind([map_values(function, part, leaf) for part in item])
    if kind is dict:
        return {key: map_values(function, part, leaf) for key, part in item.items()}
    return Built(item.function, map_values(function, item.args, leaf)) if kind is Built else item


def call_node(op: Callable[..., Any], args: Any, kwargs: Any, tensor_of: Callable[[Value], Tensor]) -> Any:
    """Calls an op on a node's arguments, with tensors for their values."""

    def real(item: Any) -> Any:
        if type(item) is Built:
            return item.function(*real(item.args))
        if type(item) in (tuple, list):
            return type(item)(map(real, item))
        return tensor_of(item) if type(item) is Value else item

    return op(*real(args), **{key: real(item) for key, item in kwargs.items()})


@dataclasses.dataclass(frozen=True, eq=False)
class Kept:
    """An object from outside the call, which each replay hands on as it is, even if it is a list."""

    target: Any


_PLAIN = {
    *(type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes, range),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format, torch.Size),
}


def is_plain(item: Any) -> bool:
    """Whether the object cannot change and holds no tensor."""
    kind = type(item)
    if kind in _PLAIN:
        return True
    return kind.__module__ == "numpy" and any(base.__name__ in ("number", "bool", "bool_") for base in kind.__mro__)
