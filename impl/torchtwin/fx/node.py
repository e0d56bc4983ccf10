"""A node: one input, attribute, call or output of a graph."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import torchtwin
from torchtwin import _C

from ._naming import qualified_name, type_name
from .immutable_collections import immutable_dict, immutable_list

if TYPE_CHECKING:
    from .graph import Graph

__all__ = ["Argument", "Node", "Target", "has_side_effect", "map_aggregate", "map_arg"]

Target = Callable[..., Any] | str
Argument = Any
_OPS = ("placeholder", "get_attr", "call_function", "call_method", "call_module", "output")

_F = TypeVar("_F", bound=Callable[..., Any])
_side_effectful_functions: set[Any] = {torchtwin._assert, torchtwin._assert_async, operator.setitem}
_get_qualified_name = qualified_name


def has_side_effect(fn: _F) -> _F:
    """Marks a function whose calls are kept even if nothing uses their result."""
    _side_effectful_functions.add(fn)
    return fn


def map_aggregate(a: Any, fn: Callable[[Any], Any]) -> Any:
    """`a` with `fn` applied to everything inside its tuples, lists, dicts and slices."""
    if isinstance(a, tuple):
        items = [map_aggregate(item, fn) for item in a]
        return type(a)(*items) if hasattr(a, "_make") else tuple(items)
    if isinstance(a, list):
        return immutable_list(map_aggregate(item, fn) for item in a)
    if isinstance(a, dict):
        return immutable_dict((key, map_aggregate(item, fn)) for key, item in a.items())
    if isinstance(a, slice):
        return slice(*(map_aggregate(part, fn) for part in (a.start, a.stop, a.step)))
    return fn(a)


def map_arg(a: Any, fn: Callable[[Node], Any]) -> Any:
    """`a` with `fn` applied to each node in it."""
    return map_aggregate(a, lambda value: fn(value) if isinstance(value, Node) else value)


def _shown(value: Any) -> str:
    if isinstance(value, Node):
        return f"%{value.name}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_shown(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(_shown, value))}{',' if len(value) == 1 else ''})"
    return str(value)


class Node:
    """Made by a `Graph`. Assigning to `args` or `kwargs` keeps the `users` of every node right."""

    def __init__(
        self,
        graph: Graph,
        name: str,
        op: str,
        target: Target,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        return_type: Any = None,
    ) -> None:
        if op not in (*_OPS, "root"):
            raise AssertionError(f"a node's op is one of {', '.join(_OPS)}; got {op!r}")
        if not (callable(target) if op == "call_function" else isinstance(target, str)):
            needed = "a callable" if op == "call_function" else "a string"
            raise ValueError(f"the target of the {op} node {name!r} must be {needed}, got {type(target).__name__}")
        self.graph, self.name, self.op, self.type = graph, name, op, return_type
        self.target: Any = target
        self.users: dict[Node, None] = {}
        self.meta: dict[str, Any] = {}
        self._input_nodes: dict[Node, None] = {}
        self._prev = self._next = self
        self._erased = False
        self._set_arguments(args, kwargs)

    def _set_arguments(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        for source in self._input_nodes:
            del source.users[self]
        self._input_nodes = {}

        def use(source: Node) -> Node:
            self._input_nodes[source] = source.users[self] = None
            return source

        self._args: tuple[Any, ...] = map_arg(tuple(args), use)
        self._kwargs: dict[str, Any] = map_arg(dict(kwargs), use)

    @property
    def args(self) -> tuple[Any, ...]:
        return self._args

    @args.setter
    def args(self, args: tuple[Any, ...]) -> None:
        self._set_arguments(args, self._kwargs)

    @property
    def kwargs(self) -> dict[str, Any]:
        return self._kwargs

    @kwargs.setter
    def kwargs(self, kwargs: Mapping[str, Any]) -> None:
        self._set_arguments(self._args, kwargs)

    @property
    def all_input_nodes(self) -> list[Node]:
        """The nodes among the arguments, each once."""
        return list(self._input_nodes)

    @property
    def next(self) -> Node:
        return self._next

    @property
    def prev(self) -> Node:
        return self._prev

    @property
    def stack_trace(self) -> str | None:
        """Where the node was made, if its tracer had `record_stack_traces` set."""
        return self.meta.get("stack_trace")

    @stack_trace.setter
    def stack_trace(self, text: str | None) -> None:
        self.meta["stack_trace"] = text

    def prepend(self, x: Node) -> None:
        """Moves `x` to just before this node."""
        if x.graph is not self.graph:
            raise AssertionError(f"{x} belongs to another graph than {self}; copy it with node_copy")
        if x is not self:
            x._unlink()
            x._prev, x._next = self._prev, self
            self._prev._next = self._prev = x

    def append(self, x: Node) -> None:
        """Moves `x` to just after this node."""
        self._next.prepend(x)

    def _unlink(self) -> None:
        # The node keeps its own links, so that a loop that stands on it can go on.
        self._prev._next, self._next._prev = self._next, self._prev

    def update_arg(self, idx: int, arg: Any) -> None:
        args = list(self.args)
        args[idx] = arg
        self.args = tuple(args)

    def insert_arg(self, idx: int, arg: Any) -> None:
        if not 0 <= idx <= len(self.args):
            raise AssertionError(f"insert_arg: {self} has {len(self.args)} arguments, so {idx} is no place for one")
        self.args = (*self.args[:idx], arg, *self.args[idx:])

    def update_kwarg(self, key: str, arg: Any) -> None:
        self.kwargs = {**self.kwargs, key: arg}

    def replace_input_with(self, old_input: Node, new_input: Node) -> None:
        """Makes this node use `new_input` wherever it used `old_input`."""
        self._set_arguments(*map_arg((self.args, self.kwargs), lambda n: new_input if n is old_input else n))

    def replace_all_uses_with(
        self, replace_with: Node, delete_user_cb: Callable[[Node], bool] | None = None, *, propagate_meta: bool = False
    ) -> list[Node]:
        """Gives this node's users, or those that the callback accepts, another input. Returns those users."""
        if propagate_meta:
            if replace_with.meta:
                raise AssertionError(f"propagate_meta would overwrite the meta that {replace_with} already has")
            replace_with.meta.update(self.meta)
        changed = [user for user in self.users if delete_user_cb is None or delete_user_cb(user)]
        for user in changed:
            user.replace_input_with(self, replace_with)
        return changed

    def is_impure(self, impure_random: bool = True) -> bool:
        """Whether the node matters even if nothing uses it. Unlike in PyTorch, every write in place does."""
        if self.op == "call_module":
            module = self.graph.owning_module
            if module is None:
                raise AssertionError(f"is_impure: the graph of {self} has no module in which to find {self.target!r}")
            return bool(getattr(module.get_submodule(self.target), "_is_impure", False))
        if self.op in ("call_function", "call_method"):
            name = self.target if self.op == "call_method" else getattr(self.target, "__name__", "")
            writes = name.endswith("_") and not name.endswith("__") and not hasattr(operator, name)
            writes = writes or name == "__setitem__" or self.kwargs.get("out") is not None
            is_mutable = getattr(getattr(self.target, "_schema", None), "is_mutable", False)
            draws = impure_random and isinstance(self.target, _C.Function) and self.target.__qualname__ in _SAMPLERS
            return writes or is_mutable or draws or self.target in _side_effectful_functions
        return self.op in ("placeholder", "output")

    def format_node(self) -> str:
        """The node's line in the text of its graph."""
        if self.op == "output":
            return f"return {self.args[0]}"
        declared = "" if self.type is None else f"{type_name(self.type)} "
        target = self.target if isinstance(self.target, str) else qualified_name(self.target)
        head = f"%{self.name} : {declared}[num_users={len(self.users)}] = {self.op}[target={target}]"
        if self.op == "placeholder":
            return f"{head}(default={self.args[0]})" if self.args else head
        return head if self.op == "get_attr" else f"{head}(args = {_shown(self.args)}, kwargs = {_shown(self.kwargs)})"

    def __repr__(self) -> str:
        return self.name


_SAMPLERS = """
    rand randn randint randperm rand_like randn_like randint_like normal poisson bernoulli multinomial
""".split()  # noqa: SIM905
