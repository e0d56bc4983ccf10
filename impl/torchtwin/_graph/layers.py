"""The pass that makes one step of a convolution or a product and the bias, norm, residual and activation after it."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import torchtwin as torch
from torchtwin import _C, Tensor

from .graph import Graph, Look, Node, Value, map_values, values_in
from .layouts import FUSED_CONVOLUTION, FUSED_PRODUCT, takes_any_layout
from .uses import Uses

# The activations that are one tuned loop of their own name.
_LOOPS = ("gelu", "silu", "sigmoid", "tanh", "hardswish", "hardsigmoid", "mish")
# The limits within which the fused kernels beat the eager ones. With fewer outputs most of a vector would idle.
_FEWEST_OUTPUTS, _NARROWEST, _SMALL_IMAGE = 12, 48, 64
# For a weight that is packed anew at each call, the only gain is the passes over the result that are saved.
_FEWEST_ROWS, _MOST_INPUTS = 256, 2048


class _Unfit(Exception):
    """Says why a convolution or a product stays as it is."""


@dataclasses.dataclass
class _Layer:
    """A fused step in the making. The fields from `bias` on are in the order in which the kernel applies them."""

    nodes: list[Node]
    is_convolution: bool
    numbers: tuple[int, ...]  # as `read_layer` in replay/layer_calls.cpp takes them
    input: Value
    weight: Value
    is_weight_turned: bool  # it is (inputs, outputs)
    bias: Value | None
    norm: tuple[Any, ...] | None = None
    residual: Value | None = None
    bounds: tuple[float, float] | None = None
    activation: str | None = None

    @property
    def result(self) -> Value:
        value: Value = self.nodes[-1].result
        return value

    def absorb(self, node: Node) -> bool:
        """Takes in the node that reads the result, if the kernel can do its work next."""
        named, look, outputs = node.named, self.result.look, self.numbers[2]
        if self.bounds or self.activation or type(node.result) is not Value:
            return False
        if node.result.look.shape != look.shape or not all(map(_is_float32, (*node.operands(), node.result))):
            return False
        if node.name == "add":
            other = named["other"] if named["input"] is self.result else named["input"]
            if self.residual or type(other) is not Value or type(named["alpha"]) is Value or named["alpha"] != 1:
                return False
            if other.look.shape == look.shape:
                self.residual = other
            elif other.look.shape == (outputs,) and not (self.is_convolution or self.bias or self.norm):
                self.bias = other
            else:
                return False
        elif named.get("input") is not self.result:
            return False
        elif node.name == "batch_norm":
            arrays = [named[name] for name in ("running_mean", "running_var", "weight", "bias")]
            has_channels = self.is_convolution or len(look.shape) == 2
            if self.norm or self.residual or named["training"] is not False or not has_channels:
                return False
            if not _is_number(named["eps"]) or any(array and array.look.shape != (outputs,) for array in arrays):
                return False
            self.norm = (*arrays, named["eps"])
        elif node.name == "relu":
            self.bounds = 0.0, math.inf
        elif node.name in ("_hardtanh", "clamp"):
            low, high = list(named.values())[1:]
            low, high = -math.inf if low is None else low, math.inf if high is None else high
            if not (_is_number(low) and _is_number(high) and low <= high):
                return False
            self.bounds = float(low), float(high)
        elif node.name in _LOOPS:
            self.activation = "gelu_tanh" if named.get("approximate") == "tanh" else node.name
        else:
            return False
        self.nodes.append(node)
        return True


def _is_float32(value: Value) -> bool:
    return value.look.dtype is torch.float32 and value.look.is_plain and 0 not in value.look.shape


def _is_number(item: Any) -> bool:
    return type(item) in (int, float)


def _pair(item: Any) -> tuple[int, ...]:
    numbers = tuple(item) if isinstance(item, (tuple, list)) else (item,)
    if any(type(number) is not int for number in numbers):
        raise _Unfit("its padding is a word, or its sizes are not plain ints")
    return numbers * (2 // len(numbers))


def _convolution(node: Node) -> _Layer:
    named = node.named
    input, weight = named["input"], named["weight"]
    if named.get("transposed") or len(input.look.shape) != 4 or len(weight.look.shape) != 4:
        raise _Unfit("it is not a plain one of a batch of images")
    batch, inputs, *size = input.look.shape
    outputs, _, *kernel = weight.look.shape
    stride, padding, dilation = (_pair(named[name]) for name in ("stride", "padding", "dilation"))
    is_depthwise = named["groups"] != 1
    if is_depthwise and not named["groups"] == inputs == outputs:
        raise _Unfit("it has groups")
    if is_depthwise and not (kernel[0] <= 7 and kernel[1] in (3, 5, 7) and stride[1] <= 2 and dilation == (1, 1)):
        raise _Unfit("it is depthwise, with an unusual kernel")
    axes = (number for axis in zip(size, kernel, stride, padding, dilation) for number in axis)
    return _Layer([node], True, (batch, inputs, outputs, int(is_depthwise), *axes), input, weight, False, named["bias"])


def _product(node: Node) -> _Layer:
    named = node.named
    if node.name == "linear":
        input, weight, bias = named["input"], named["weight"], named["bias"]
    elif node.name == "addmm":
        input, weight, bias = named["mat1"], named["mat2"], named["input"]
        if not all(_is_number(named[name]) and named[name] == 1 for name in ("alpha", "beta")):
            raise _Unfit("it is scaled")
    else:
        (input, weight), bias = named.values(), None
    if len(weight.look.shape) != 2 or not 2 <= len(input.look.shape) <= 4:
        raise _Unfit("it is not one of rows by a matrix")
    batch, rows, columns, inputs = (1, 1, *input.look.shape)[-4:]
    outputs = node.result.look.shape[-1]
    if bias and bias.look.shape != (outputs,):
        raise _Unfit("its addend is not a row")
    numbers = (batch, inputs, outputs, 0, rows, 1, 1, 0, 1, columns, 1, 1, 0, 1)
    return _Layer([node], False, numbers, input, weight, node.name != "linear", bias)


_STARTS = dict.fromkeys(("conv2d", "convolution"), _convolution) | dict.fromkeys(
    ("linear", "addmm", "mm", "matmul"), _product
)


class _Fusion:
    def __init__(self, graph: Graph, frozen: bool) -> None:
        self.graph, self.uses, self.frozen = graph, Uses(graph), frozen
        self.places = {node: place for place, node in enumerate(graph.nodes)}
        self.captured, self.remarks = dict(graph.captured), list(graph.remarks)
        self.packed: dict[tuple[Any, ...], Value] = {}
        self.has_floors = _C._fusion_threshold() > 1  # tests want every layer fused, however small

    def run(self) -> Graph:
        layers: list[_Layer] = []
        taken: set[Node] = set()
        for node in self.graph.nodes:
            if node.name in _STARTS and type(node.result) is Value and not node.writes:
                try:
                    layers.append(self._grow(self._start(node), taken))
                    taken.update(layers[-1].nodes)
                except _Unfit as unfit:
                    self.remarks.append(f"{node.name} left as it is: {unfit}")
        linked = self._linked([layer for layer in layers if layer.is_convolution])
        widest = max((layer.numbers[2] for layer in layers if layer.is_convolution), default=0)
        steps: dict[Node, list[Node]] = {}
        for layer in layers:
            if self.has_floors and (reason := self._why_slower(layer, linked, widest)):
                self.remarks.append(f"{layer.nodes[0].name} left as it is: {reason}")
            else:
                steps |= {node: [] for node in layer.nodes} | {layer.nodes[-1]: self._steps(layer)}
        nodes = [step for node in self.graph.nodes for step in steps.get(node, (node,))]
        return dataclasses.replace(
            self.graph, nodes=nodes, captured=self.captured, remarks=tuple(self.remarks), rounds_differently=bool(steps)
        )

    def _start(self, node: Node) -> _Layer:
        if node.is_differentiated:
            raise _Unfit("backward needs it; under no_grad it would not")
        if not all(map(_is_float32, (*node.operands(), node.result))):
            raise _Unfit("it is not in float32, or is empty")
        return _STARTS[node.name](node)

    def _grow(self, layer: _Layer, taken: set[Node]) -> _Layer:
        """The fused step runs in the place of its last node, so nothing before that may write what it reads."""
        while (node := self.uses.sole_reader(layer.result)) and node not in taken and self.uses.is_functional(node):
            last = layer.nodes[-1]
            read = {value.memory for part in layer.nodes for value in part.operands()} | self.uses.outer
            between = self.graph.nodes[self.places[last] + 1 : self.places[node]]
            is_disturbed = any(value.memory in read for other in between for value in other.writes)
            if is_disturbed or node.inference != last.inference or not layer.absorb(node):
                break
        return layer

    def _linked(self, layers: list[_Layer]) -> set[Node]:
        """The first nodes of the convolutions that can hand channels-last images to another, or take them from one."""
        sources: dict[Value, Node] = {}
        by_last = {layer.nodes[-1]: layer for layer in layers}
        linked = set()
        for node in self.graph.nodes:
            if layer := by_last.get(node):
                if layer.input in sources:
                    linked |= {sources[layer.input], layer.nodes[0]}
                sources[layer.result] = layer.nodes[0]
            elif sources and takes_any_layout(node, self.uses):
                sources |= {node.results()[0]: sources[value] for value in node.operands() if value in sources}
        return linked

    def _is_kept(self, weight: Value) -> bool:
        return self.frozen and weight in self.captured and weight.memory not in self.uses.written

    def _why_slower(self, layer: _Layer, linked: set[Node], widest: int) -> str | None:
        """`widest` is the most output channels that any convolution of the graph has."""
        inputs, outputs = layer.numbers[1:3]
        rows = math.prod(layer.result.look.shape) // outputs
        if layer.is_convolution:
            is_cheap_to_turn = layer.result.look.strides[1] == 1 or rows <= _SMALL_IMAGE
            if outputs < _FEWEST_OUTPUTS or (widest < _NARROWEST and not is_cheap_to_turn):
                return "it has few output channels"
            if not (layer.nodes[0] in linked or is_cheap_to_turn):
                return "alone, it would not repay turning its images channels-last"
        elif min(inputs, outputs) < _NARROWEST:
            return "it is narrow"
        elif not self._is_kept(layer.weight):
            if len(layer.nodes) == 1:
                return "nothing that can be fused follows it, and its weight may change"
            if rows < _FEWEST_ROWS or inputs > _MOST_INPUTS:
                return "its result is small beside its weight, which may change"
            if layer.input.look.strides[-1] != 1 or 1 not in layer.weight.look.strides:
                return "its operands would need copies"
        return None

    def _capture(self, tensor: Tensor) -> Value:
        value = Value(Look.of(tensor), object())
        self.captured[value] = tensor
        return value

    def _steps(self, layer: _Layer) -> list[Node]:
        weight, inference, steps = layer.weight, layer.nodes[0].inference, []
        is_kept = self._is_kept(weight)
        if is_kept:
            key = (weight, layer.is_weight_turned, layer.numbers)
            if key not in self.packed:
                tensor = self.captured[weight].detach()
                packed = _C._pack_weight(layer.numbers, tensor.t() if layer.is_weight_turned else tensor)
                self.packed[key] = self._capture(packed)
            weight = self.packed[key]
        elif layer.is_weight_turned:
            look = weight.look._replace(shape=weight.look.shape[::-1], strides=weight.look.strides[::-1])
            weight = Value(look, weight.memory)
            steps.append(Node(Tensor.t, (layer.weight,), {}, weight, "t", {}, False, inference))
        affine: tuple[Any, Any] = layer.bias, layer.norm
        if layer.norm and all(map(self._is_kept, values_in(affine))):
            arrays = map_values(self.captured.__getitem__, affine)
            affine = self._capture(_C._fold_norm(layer.numbers[2], *arrays)), None
        ending = *affine, layer.bounds, layer.activation
        op, name = (
            (_C._fused_convolution, FUSED_CONVOLUTION) if layer.is_convolution else (_C._fused_product, FUSED_PRODUCT)
        )
        args = layer.numbers, layer.input, weight, layer.residual, ending
        parts = " + ".join(node.name.lstrip("_") for node in layer.nodes)
        self.remarks.append(f"fused {parts}{', with its weight kept packed' if is_kept else ''}")
        return [*steps, Node(op, args, {}, layer.result, name, {}, False, inference)]


def fuse_layers(graph: Graph, frozen: bool) -> Graph:
    """The fused steps give their results in a layout of their own, so `keep_layouts` must follow."""
    return _Fusion(graph, frozen).run()
