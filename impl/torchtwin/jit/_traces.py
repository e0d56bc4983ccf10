"""One traced call: how it is made, and the Python function that repeats it."""

from __future__ import annotations

import functools
import inspect
import operator
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from torchtwin import Tensor
from torchtwin.fx import Graph, Node, map_arg
from torchtwin.fx.graph_module import _run_source
from torchtwin.fx.node import map_aggregate
from torchtwin.nn import Module

from ._eager import TracerWarning
from ._recording import Recorder, caller
from ._watching import reporting_to


@dataclass(frozen=True, eq=False)
class Trace:
    """Each placeholder's `meta` has the `nesting` of its argument, with `Tensor` in the place of each tensor."""

    name: str
    graph: Graph
    draws: bool = False

    @functools.cached_property
    def inputs(self) -> dict[str, Any]:
        return {node.target: node.meta["nesting"] for node in self.graph.find_nodes(op="placeholder")}

    @property
    def is_pure(self) -> bool:
        """Whether it calls nothing but ops, and so none of the user's Python."""
        return all("call" in node.meta for node in self.graph.nodes if "has_effect" in node.meta)

    def with_own_constants(self) -> Trace:
        """A trace on copies of the tensors that this one holds."""
        graph, copies = Graph(), dict[int, Any]()

        def copied(value: Any) -> Any:
            if isinstance(value, Tensor) and id(value) not in copies:
                copies[id(value)] = value.clone()
            return copies[id(value)] if isinstance(value, Tensor | Node) else value

        for node in self.graph.nodes:
            twin = copies[id(node)] = graph.node_copy(node, copied)
            twin.args, twin.kwargs = map_aggregate((node.args, node.kwargs), copied)
            if "call" in node.meta:
                call = node.meta["call"]
                twin.meta["call"] = replace(call, arguments=map_aggregate(call.arguments, copied))
        return replace(self, graph=graph)

    def function(self) -> Callable[..., Any]:
        """A function of the module, whose members it reads, and of the call's arguments."""
        code = self.graph.python_code("self")
        forward, inputs, name = _run_source(code.src, code.globals), self.inputs, self.name

        def run(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            named = dict(zip(inputs, args))
            if len(args) + len(kwargs) != len(inputs) or (named | kwargs).keys() != inputs.keys():
                raise RuntimeError(f"{name} was traced with the arguments {list(inputs)}, and takes just these")
            named |= kwargs
            for key in inputs:
                if not _is_nested_like(named[key], inputs[key]):
                    raise RuntimeError(f"{name}: {key!r} must be a {type_name(inputs[key])}, as it was in the trace")
            return forward(module, *[named[key] for key in inputs])

        return run


def _is_nested_like(value: Any, nesting: Any) -> bool:
    if nesting is Tensor:
        return isinstance(value, Tensor)
    if isinstance(nesting, dict):
        return isinstance(value, dict) and all(k in value and _is_nested_like(value[k], nesting[k]) for k in nesting)
    fits = isinstance(value, (tuple, list)) and len(value) == len(nesting)
    return fits and all(_is_nested_like(*pair) for pair in zip(value, nesting))


def type_name(nesting: Any) -> str:
    """The TorchScript type of tensors, or their nodes, in containers."""
    if isinstance(nesting, tuple):
        return f"Tuple[{', '.join(map(type_name, nesting)) or '()'}]"
    if isinstance(nesting, list):
        return f"List[{type_name(nesting[0] if nesting else Tensor)}]"
    if isinstance(nesting, dict):
        key, value = next(iter(nesting.items()), ("", Tensor))
        return f"Dict[{type(key).__name__}, {type_name(value)}]"
    return "Tensor"


def _nested(function: Callable[[Tensor], Any], value: Any, role: str) -> Any:
    """The value, in plain containers, with the function applied to its tensors."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, Mapping):
        return {key: _nested(function, item, role) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(_nested(function, item, role) for item in value)
    raise RuntimeError(
        f"jit.trace: {role} must be tensors, or tuples, lists and dicts of them, but one is a {type(value).__name__}"
    )


def map_inputs(function: Callable[[Tensor], Any], inputs: Any) -> Any:
    """Like `inputs`, with the function applied to the tensors. A named tuple stays one."""
    if isinstance(inputs, tuple) and hasattr(inputs, "_make"):
        return type(inputs)(*(map_inputs(function, item) for item in inputs))
    if type(inputs) in (tuple, list):
        return type(inputs)(map_inputs(function, item) for item in inputs)
    return _nested(function, inputs, "the inputs")


def _parameter_names(function: Any, count: int) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        parameters = {}.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) and p.name != "self"]
    return [*names, *(f"argument_{place + 1}" for place in range(len(names), count))][:count]


def _check_result(result: Any, strict: bool) -> None:
    if result is None:
        raise RuntimeError("jit.trace: the function returns nothing, and a trace does not keep side effects")
    if isinstance(result, Mapping | list) and strict:
        message = (
            f"Encountering a {'list' if isinstance(result, list) else 'dict'} at the output of the tracer might cause "
            "the trace to be incorrect. Return a tuple, or pass strict=False if its structure is always the same"
        )
        if isinstance(result, Mapping):
            raise RuntimeError(message)
        warnings.warn(message, TracerWarning, stacklevel=caller()[1])
    for item in result if isinstance(result, tuple) else ():
        if item is not None:
            _check_result(item, strict)


def _drop_unused(graph: Graph) -> None:
    graph.eliminate_dead_code(lambda node: node.op in ("placeholder", "output") or "has_effect" in node.meta)


def record(
    function: Callable[..., Any], root: Module | None, args: tuple[Any, ...], kwargs: dict[str, Any], strict: bool
) -> tuple[Trace, dict[str, Trace]]:
    """The trace of one call, and by path those of the submodules that it called."""
    recorder, seen = Recorder(root), set[int]()

    def own(tensor: Tensor) -> Tensor:
        # One tensor in two places is two inputs.
        is_taken = id(tensor) in seen or recorder.is_traced(tensor)
        seen.add(id(tensor))
        return tensor.view_as(tensor) if is_taken else tensor

    method = function.forward if isinstance(function, Module) else function
    args, kwargs = map_inputs(own, args), {key: map_inputs(own, value) for key, value in kwargs.items()}
    # Keywords can later be given by position, in the order of the signature.
    order = {name: place for place, name in enumerate(_parameter_names(method, 256))}
    kwargs = dict(sorted(kwargs.items(), key=lambda item: order.get(item[0], len(order))))
    named = dict(zip(_parameter_names(method, len(args)), args)) | kwargs
    for node, value in [(recorder.graph.placeholder(name), value) for name, value in named.items()]:
        node.meta["nesting"] = _nested(lambda _: Tensor, value, "the inputs")
        recorder.note(value, node)
    with reporting_to(recorder):
        result = function(*args, **kwargs)
    _check_result(result, strict)

    def output(tensor: Tensor) -> Node:
        node = recorder.abstract(tensor)
        if not isinstance(node, Node):
            raise RuntimeError("jit.trace: a result is a tensor that the traced code was neither given nor has made")
        return node

    recorder.graph.output(_nested(output, result, "the results"))
    inner = {path: _outline(path, *span) for path, span in recorder.spans.items()}
    _drop_unused(recorder.graph)
    name = "forward" if isinstance(function, Module) else getattr(function, "__name__", "function")
    return Trace(name, recorder.graph, recorder.draws), {path: trace for path, trace in inner.items() if trace}


def _outline(path: str, inputs: Any, outputs: Any, nodes: list[Node]) -> Trace | None:
    """The part of a graph that a submodule added, as a function of its tensor arguments, if it needs no others."""
    graph, copies = Graph(), dict[Node, Node]()
    for name, value in (*((f"argument_{n + 1}", value) for n, value in enumerate(inputs[0])), *inputs[1].items()):
        if isinstance(value, Node):
            copies[value] = graph.placeholder(name)
            copies[value].meta["nesting"] = Tensor

    def copy(node: Node) -> Node:
        if node not in copies:
            if node.op in ("get_attr", "call_module") and not node.target.startswith(f"{path}."):
                raise LookupError(node.target)
            # What is not the submodule's own work may be a size or a member that was first read before its call.
            if (
                node not in inside
                and node.op not in ("get_attr", "call_method")
                and node.target is not operator.getitem
            ):
                raise LookupError(node.name)
            twin = copies[node] = graph.node_copy(node, copy)
            twin.target = (
                twin.target.removeprefix(f"{path}.") if twin.op in ("get_attr", "call_module") else twin.target
            )
        return copies[node]

    inside = set(nodes)
    try:
        for node in nodes:
            copy(node)
        graph.output(map_arg(outputs, copy))
    except LookupError:
        return None
    _drop_unused(graph)
    return Trace("forward", graph)
