"""Replacing each occurrence of one small graph by another."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from torchtwin import Tensor

from ._symbolic_trace import symbolic_trace
from .graph import Graph
from .graph_module import GraphModule, _assign_attr
from .node import Node, map_arg

__all__ = ["Match", "replace_pattern"]


class Match(NamedTuple):
    """`anchor` is the pattern's first result, and `nodes_map` gives what each of its nodes stood for."""

    anchor: Node
    nodes_map: dict[Node, Any]


def _results(graph: Graph) -> list[Node]:
    return graph.output_node().all_input_nodes


def _unify(pattern: Any, value: Any, found: dict[Node, Any]) -> bool:
    """Whether `value` has the form of `pattern`. Adds to `found` what the pattern's nodes then stand for."""
    if isinstance(pattern, tuple | list):
        fits = isinstance(value, tuple | list) and len(value) == len(pattern)
        return fits and all(_unify(*pair, found) for pair in zip(pattern, value))
    if isinstance(pattern, dict):
        fits = isinstance(value, dict) and value.keys() == pattern.keys()
        return fits and all(_unify(pattern[key], value[key], found) for key in pattern)
    if not isinstance(pattern, Node):
        return type(pattern) is type(value) and bool(pattern == value)
    if pattern in found:
        return bool(found[pattern] == value)
    if isinstance(value, Node) and value in found.values():
        return False
    found[pattern] = value
    if pattern.op == "placeholder":
        return True
    if not isinstance(value, Node) or value.op != pattern.op:
        return False
    if pattern.op == "get_attr":
        return isinstance(attrgetter(value.target)(value.graph.owning_module), Tensor)
    return value.target == pattern.target and _unify((pattern.args, pattern.kwargs), (value.args, value.kwargs), found)


def _matches(results: list[Node], graph: Graph, found: dict[Node, Any]) -> list[dict[Node, Any]]:
    if not results:
        return [found]
    starts = [trial for node in graph.nodes if _unify(results[0], node, trial := dict(found))]
    return [match for trial in starts for match in _matches(results[1:], graph, trial)]


def replace_pattern(
    gm: GraphModule, pattern: Callable[..., Any] | GraphModule, replacement: Callable[..., Any] | GraphModule
) -> list[Match]:
    """Edits `gm`. Of matches that overlap the first is taken, and none whose inner values are used outside it."""
    old, new = (f if isinstance(f, GraphModule) else symbolic_trace(f) for f in (pattern, replacement))
    old_inputs, new_inputs = (module.graph.find_nodes(op="placeholder") for module in (old, new))
    results = _results(old.graph)
    if len(old_inputs) != len(new_inputs) or len(results) != len(_results(new.graph)):
        raise AssertionError("replace_pattern: the pattern and its replacement differ in their inputs or results")
    matches: list[Match] = []
    taken: set[Node] = set()
    replaced: dict[Node, Node] = {}
    for found in _matches(results, gm.graph, {}):
        inner = {node for key, node in found.items() if key.op != "placeholder"}
        hidden = inner - {found[result] for result in results}
        if inner & taken or any(node.users.keys() - inner for node in hidden if node.op != "get_attr"):
            continue
        taken |= inner
        matches.append(Match(results[0], found))
    for _, found in matches:
        outputs = [found[result] for result in results]
        inner = {node for key, node in found.items() if key.op != "placeholder"}
        users = {user for node in outputs for user in node.users} - inner
        values = {
            new: map_arg(found.get(old), lambda n: replaced.get(n, n)) for new, old in zip(new_inputs, old_inputs)
        }
        with gm.graph.inserting_before(next((n for n in gm.graph.nodes if n in users), gm.graph.output_node())):
            gm.graph.graph_copy(new.graph, values)
        _bring_members(gm, new, values)
        for node, result in zip(outputs, _results(new.graph)):
            replaced[node] = values[result]
            node.replace_all_uses_with(values[result])
        for node in reversed(gm.graph.nodes):
            if node in inner and not node.users:
                gm.graph.erase_node(node)
    gm.graph.lint()
    gm.delete_all_unused_submodules()
    gm.recompile()
    return matches


def _bring_members(gm: GraphModule, source: GraphModule, copies: dict[Node, Any]) -> None:
    """Gives `gm` the modules and tensors of the replacement that it lacks. A constant never takes another's name."""
    for node, copied in copies.items():
        if node.op in ("get_attr", "call_module"):
            member = attrgetter(node.target)(source)
            while copied.target.startswith("_tensor_constant") and getattr(gm, copied.target, member) is not member:
                copied.target += "_"
            try:
                attrgetter(copied.target)(gm)
            except AttributeError:
                _assign_attr(member, gm, copied.target)
