"""The pass that joins a fused 1 x 1 convolution to the depthwise one after it, so that no wide image lies between."""

from __future__ import annotations

import dataclasses

from torchtwin import _C

from .graph import Graph, Node
from .layouts import FUSED_CONVOLUTION
from .uses import Uses


def _joined(first: Node, second: Node, uses: Uses) -> Node | None:
    if not (first.op is second.op is _C._fused_convolution and uses.sole_reader(first.result) is second):
        return None
    (layer, input, weight, residual, ending), (next_layer, between, *rest) = first.args, second.args
    if residual or between is not first.result or not _C._suits_layer_pair(layer, next_layer):
        return None
    args = layer, input, weight, ending, next_layer, *rest
    return Node(_C._fused_pair, args, {}, second.result, FUSED_CONVOLUTION, {}, False, second.inference)


def join_pairs(graph: Graph) -> Graph:
    uses, remarks = Uses(graph), list(graph.remarks)
    nodes: list[Node] = []
    for node in graph.nodes:
        if nodes and (pair := _joined(nodes[-1], node, uses)):
            nodes[-1] = pair
            remarks.append("joined a 1 x 1 convolution to the depthwise one after it")
        else:
            nodes.append(node)
    return dataclasses.replace(graph, nodes=nodes, remarks=tuple(remarks))
