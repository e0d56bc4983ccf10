"""A proxy stands in for a value while a function is traced. Whatever is done to it adds a node."""

from __future__ import annotations

import copy
import dataclasses
import dis
import enum
import operator
import os
import sys
import traceback
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import torchtwin

from .._transforms.operators import OpOverload, OpOverloadPacket
from ._calls import as_node
from ._codegen import BINARY_OPERATORS, COMPARISONS, UNARY_OPERATORS
from .graph import Graph
from .node import Node, Target, map_aggregate

__all__ = ["Attribute", "GraphAppendingTracer", "ParameterProxy", "Proxy", "TraceError", "TracerBase"]

_LITERALS = (
    *(type(None), type(...), int, float, complex, str, bytes, range, enum.Enum, OpOverload, OpOverloadPacket),
    *(torchtwin.Tensor, torchtwin.dtype, torchtwin.device, torchtwin.layout, torchtwin.memory_format),
)


class TraceError(ValueError):
    """The traced code needs the value of a proxy, which has none."""


class TracerBase:
    """Turns calls on proxies into nodes of `graph`. Subclasses decide what else can be an argument."""

    graph: Graph
    record_stack_traces = False
    proxy_buffer_attributes = False
    traced_func_name = "forward"
    #: The modules whose calls are under way: by path, that path and the class.
    module_stack: OrderedDict[str, tuple[str, type]]

    def create_node(
        self,
        kind: str,
        target: Target,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        name: str | None = None,
        type_expr: Any = None,
    ) -> Node:
        node = self.graph.create_node(kind, target, args, kwargs, name, type_expr)
        if stack := getattr(self, "module_stack", None):
            node.meta["nn_module_stack"] = copy.copy(stack)
        if self.record_stack_traces:
            ours = os.path.dirname(torchtwin.__file__) + os.sep
            frames = [frame for frame in traceback.extract_stack() if not frame.filename.startswith(ours)]
            node.stack_trace = "".join(traceback.format_list(frames))
        return node

    def proxy(self, node: Node) -> Proxy:
        return Proxy(node, self)

    def create_proxy(
        self,
        kind: str,
        target: Target,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        name: str | None = None,
        type_expr: Any = None,
        proxy_factory_fn: Callable[[Node], Proxy] | None = None,
    ) -> Proxy:
        """Adds a node whose arguments are given as proxies and plain values."""
        node = self.create_node(kind, target, self.create_arg(args), self.create_arg(kwargs), name, type_expr)
        return (proxy_factory_fn or self.proxy)(node)

    def create_arg(self, a: Any) -> Any:
        """A value as a node holds it."""
        if isinstance(a, Proxy):
            return a.node
        if hasattr(a, "__fx_create_arg__"):
            return a.__fx_create_arg__(self)
        if isinstance(a, tuple | list):
            items = [self.create_arg(item) for item in a]
            return items if isinstance(a, list) else type(a)(*items) if hasattr(a, "_make") else tuple(items)
        if isinstance(a, dict):
            if _find_proxy(tuple(a)) is not None:
                raise RuntimeError(f"the keys of a dict cannot depend on traced values, but they are {list(a)}")
            return {key: self.create_arg(item) for key, item in a.items()}
        if isinstance(a, slice):
            return slice(*map(self.create_arg, (a.start, a.stop, a.step)))
        if dataclasses.is_dataclass(a) and not isinstance(a, type):
            fields = {field.name: self.create_arg(getattr(a, field.name)) for field in dataclasses.fields(a)}
            return self.create_node("call_function", type(a), (), fields)
        if isinstance(a, (*_LITERALS, Node)):
            return a
        raise NotImplementedError(f"a graph cannot hold an argument of type {type(a).__name__}")

    def to_bool(self, obj: Proxy) -> bool:
        raise TraceError(f"control flow cannot depend on a traced value, such as {obj.node}")

    def iter(self, obj: Proxy) -> Iterator[Any]:
        raise TraceError(
            f"the traced value {obj.node} has no known length, so it cannot be looped over or passed with * or **; "
            "move that code to a function marked with fx.wrap"
        )

    def keys(self, obj: Proxy) -> Any:
        return Attribute(obj, "keys")()


class GraphAppendingTracer(TracerBase):
    """Lets proxies add nodes to a graph that exists."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph


def _find_proxy(values: Any) -> Proxy | None:
    """The first proxy in nested containers."""
    found: list[Proxy] = []
    map_aggregate(values, lambda value: found.append(value) if isinstance(value, Proxy) else None)
    return found[0] if found else None


class Proxy:
    """Wraps a node. Without a tracer, new nodes go to that node's graph."""

    def __init__(self, node: Node, tracer: TracerBase | None = None) -> None:
        self.tracer = GraphAppendingTracer(node.graph) if tracer is None else tracer
        self.node = node

    def __repr__(self) -> str:
        return f"Proxy({self.node.name})"

    def __getattr__(self, name: str) -> Attribute:
        if name in ("__setstate__", "__deepcopy__", "__array_interface__", "__array_struct__"):
            raise AttributeError(name)
        return Attribute(self, name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Proxy:
        return self.tracer.create_proxy("call_method", "__call__", (self, *args), kwargs)

    def __getitem__(self, index: Any) -> Proxy:
        return self.tracer.create_proxy("call_function", operator.getitem, (self, index), {})

    def __iter__(self) -> Iterator[Any]:
        # In `a, b = proxy` the code itself tells the length.
        frame = sys._getframe(1)
        instruction, count = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
        if dis.opname[instruction] == "UNPACK_SEQUENCE":
            return (self[place] for place in range(count))
        return self.tracer.iter(self)

    def __bool__(self) -> bool:
        return self.tracer.to_bool(self)

    def __len__(self) -> int:
        raise RuntimeError("len of a traced value is recorded only after fx.wrap('len') in the module that calls it")

    def keys(self) -> Any:
        return self.tracer.keys(self)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Proxy:
        proxy = _find_proxy((args, kwargs))
        assert proxy is not None
        return proxy.tracer.create_proxy(*as_node(func, tuple(args), kwargs or {}))


def _recording(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Proxy]:
    def record(self: Proxy, *others: Any) -> Proxy:
        return self.tracer.create_proxy(
            "call_function", function, (*others, self) if reflected else (self, *others), {}
        )

    return record


for _name in (*BINARY_OPERATORS, *COMPARISONS, *UNARY_OPERATORS, "abs"):
    setattr(Proxy, f"__{_name.rstrip('_')}__", _recording(getattr(operator, _name)))
    if _name in BINARY_OPERATORS:
        setattr(Proxy, f"__r{_name.rstrip('_')}__", _recording(getattr(operator, _name), reflected=True))


class Attribute(Proxy):
    """`proxy.name`, which gets a node only once it turns out not to be a method that is being called."""

    def __init__(self, root: Proxy, attr: str) -> None:
        self.root, self.attr, self.tracer = root, attr, root.tracer
        self._node: Node | None = None

    @property
    def node(self) -> Node:  # type: ignore[override]
        if self._node is None:
            self._node = self.tracer.create_proxy("call_function", getattr, (self.root, self.attr), {}).node
        return self._node

    def __call__(self, /, *args: Any, **kwargs: Any) -> Proxy:
        return self.tracer.create_proxy("call_method", self.attr, (self.root, *args), kwargs)


class ParameterProxy(Proxy):
    """A parameter whose shape is a constant, on which control flow may depend."""

    def __init__(self, tracer: TracerBase, node: Node, name: str, param: torchtwin.Tensor) -> None:
        super().__init__(node, tracer)
        self.name, self.param = name, param

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "size", "dim", "ndim", "numel", "nelement"):
            return getattr(self.param, name)
        return super().__getattr__(name)
