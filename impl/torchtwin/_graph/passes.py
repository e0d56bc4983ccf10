"""Rewriting a graph so that it runs faster and gives the same."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from torchtwin import _C, Tensor

from .graph import Graph, Node, Value, call_node, values_in
from .layers import fuse_layers
from .layouts import FUSED_CONVOLUTION, FUSED_PRODUCT, LAID_OUT, keep_layouts
from .pairs import join_pairs
from .uses import Uses

# Unless the graph is frozen, a larger constant is made again by each call rather than kept.
_LARGEST_CONSTANT = 1 << 20
# Whether these raise depends on shapes alone, so one whose result is not used may be left out.
_VIEWS = frozenset(("transpose", "t", "permute", "view", "unsqueeze", "squeeze", "expand", "detach", "_data"))


def optimise(graph: Graph, *, frozen: bool = False) -> Graph:
    """A faster graph. With `frozen`, the caller promises that no captured tensor will be written from outside it, so
    that what depends on those alone is computed now, and weights are kept packed.

    Pointwise ops need no pass: the executor fuses them as it goes.
    """
    guarded = set() if frozen else set(graph.captured)  # the Python code may have read their shapes
    graph = fuse_layers(_fold_constants(_drop_unused_views(graph), frozen), frozen)
    if graph.rounds_differently:
        graph = _count_writes(keep_layouts(join_pairs(graph)))
    used = guarded.union(values_in(graph.output), *(node.operands() for node in graph.nodes))
    return dataclasses.replace(
        graph, captured={value: graph.captured[value] for value in graph.captured if value in used}
    )


def _raise_version(tensor: Tensor, version: int) -> None:
    for _ in range(version - tensor._version):
        _C._bump_version(tensor)


def _count_writes(graph: Graph) -> Graph:
    """A new tensor that stands for one that was written in place gets its `_version`, if the caller can see that."""
    exposed, nodes = {value.memory for value in values_in(graph.output)}, []
    for node in graph.nodes:
        nodes.append(node)
        if node.name in (FUSED_CONVOLUTION, FUSED_PRODUCT, LAID_OUT):
            value = node.result
            if value.version and value.memory in exposed and not node.inference:
                nodes.append(Node(_raise_version, (value, value.version), {}, None, "_raise_version", {}, False, False))
    return dataclasses.replace(graph, nodes=nodes)


def _drop_unused_views(graph: Graph) -> Graph:
    used, kept = set(values_in(graph.output)), []
    for node in reversed(graph.nodes):
        operands = node.operands()
        if node.name not in _VIEWS or node.writes or len(operands) > 1 or node.result in used:
            kept.append(node)
            used.update(operands)
    return dataclasses.replace(graph, nodes=kept[::-1])


def _fold_constants(graph: Graph, frozen: bool) -> Graph:
    uses = Uses(graph)
    exposed = uses.written | {value.memory for value in uses.outputs}
    known = {value: tensor for value, tensor in graph.captured.items() if frozen and value.memory not in uses.written}
    nodes = []
    for node in graph.nodes:
        results = node.results()
        # What `empty` and its kin give depends on whether algorithms must be deterministic.
        is_constant = not (node.writes or node.draws or node.is_differentiated or "empty" in node.name) and all(
            value in known for value in node.operands()
        )
        may_be_kept = is_constant and not any(
            value.memory in exposed
            or (value.look.requires_grad and value.memory not in uses.outer)
            or (not frozen and math.prod(value.look.shape) > _LARGEST_CONSTANT)
            for value in results
        )
        if may_be_kept:
            _bind(node.result, _compute(node, known), known)
        else:
            nodes.append(node)
    folded = len(graph.nodes) - len(nodes)
    remarks = (*graph.remarks, *["an op on constants computed once"] * folded)
    return dataclasses.replace(graph, nodes=nodes, captured=graph.captured | known, remarks=remarks)


def _compute(node: Node, known: dict[Value, Tensor]) -> Any:
    was_inference, was_enabled = _C._set_inference_mode(node.inference), _C._set_grad_enabled(node.grad_enabled)
    try:
        return call_node(node.op, node.args, node.kwargs, known.__getitem__)
    finally:
        _C._set_inference_mode(was_inference)
        _C._set_grad_enabled(was_enabled)


def _bind(outcome: Any, result: Any, known: dict[Value, Tensor]) -> None:
    if type(outcome) is Value:
        known[outcome] = result
    elif type(outcome) is tuple:
        for part, item in zip(outcome, result):
            _bind(part, item, known)
