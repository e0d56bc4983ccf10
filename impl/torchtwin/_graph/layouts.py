"""The pass that leaves images channels-last from one fused convolution to the next.

Whatever else reads such an image, and the caller, gets a copy with the strides that eager code would have given.
"""

from __future__ import annotations

import dataclasses
import math

from torchtwin import _C

from .graph import Graph, Node, Value, map_values, values_in
from .uses import Uses

FUSED_CONVOLUTION, FUSED_PRODUCT, LAID_OUT = "_fused_convolution", "_fused_product", "_laid_out"
# Their values do not depend on strides, but for the order of a sum, and they keep channels last.
_ANY_LAYOUT = frozenset(
    """add sub mul div neg relu _hardtanh clamp _leaky_relu _elu gelu silu sigmoid tanh hardswish hardsigmoid mish
    batch_norm _sliding_max _sliding_average _adaptive_average mean cat pad constant_pad_nd""".split()  # noqa: SIM905
)


def takes_any_layout(node: Node, uses: Uses) -> bool:
    # An integer tensor might stand for a size, and then the result's shape would have to be checked.
    is_known = node.name in _ANY_LAYOUT and all(value.look.dtype.is_floating_point for value in node.operands())
    return is_known and uses.is_functional(node)


def _is_row_major(value: Value) -> bool:
    shape = value.look.shape
    return value.look.strides == tuple(math.prod(shape[d + 1 :]) for d in range(len(shape)))


def keep_layouts(graph: Graph) -> Graph:
    uses = Uses(graph)
    nodes: list[Node] = []
    turned: dict[Value, Value] = {}  # for a recorded value, one with its elements and any strides
    missing: dict[Value, bool] = {}  # the values that exist only so, and whether they are made in inference mode

    def restore(value: Value) -> None:
        if value in missing:
            args = turned[value], value.look.strides
            nodes.append(Node(_C._laid_out, args, {}, value, LAID_OUT, {}, False, missing.pop(value)))

    for node in graph.nodes:
        is_fused = node.name in (FUSED_CONVOLUTION, FUSED_PRODUCT)
        operands = node.operands()
        if not is_fused and not (any(value in turned for value in operands) and takes_any_layout(node, uses)):
            for value in operands:
                restore(value)
            nodes.append(node)
            continue
        (result,), target = node.results(), uses.target_of(node)
        args, kwargs, writes = map_values(lambda value: turned.get(value, value), (node.args, node.kwargs, node.writes))
        node = dataclasses.replace(node, args=args, kwargs=kwargs, writes=writes, is_checked=False)
        if (node.name == FUSED_PRODUCT and _is_row_major(result)) or (target and target not in turned):
            nodes.append(node)
            continue
        turned[result], missing[result] = Value(result.look, result.memory), node.inference
        nodes.append(dataclasses.replace(node, result=map_values(turned.get, node.result)))
        # A write through another view would reach only one of two copies.
        if result.memory in uses.written and not uses.is_private(result):
            restore(result)
            del turned[result]
    for value in values_in(graph.output):
        restore(value)
    return dataclasses.replace(graph, nodes=nodes)
