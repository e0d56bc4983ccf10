"""`programs/layers/VARIANT`: convolutions or products, each followed by what compilers like to fuse with it.

What follows comes in any order, and between the steps a value may be read by another op or written, which must stop a
fusion. Most graphs need no gradient, as in inference.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from ... import Case, Context, Data, torch
from ...layouts import relaid
from .graphs import Graph, Shape, Value, vetted_cases

VARIANTS = ("images", "rows")
F = torch.nn.functional

_WIDTHS = (3, 8, 16, 16, 17, 32, 48)
_ACTIVATIONS: tuple[Callable[[Any], Any], ...] = (
    *(F.relu, F.relu, F.relu6, F.gelu, F.silu, F.hardswish, F.hardsigmoid, F.mish, torch.sigmoid, torch.tanh),
    lambda t: F.gelu(t, approximate="tanh"),
    lambda t: F.hardtanh(t, -0.5, 0.25),
    lambda t: F.leaky_relu(t, 0.2),
    lambda t: t.clamp(max=0.5),
)


class _Layers(Graph):
    def draw(self, has_images: bool) -> None:
        self.has_images, self.trains = has_images, self.chance(0.15)
        width, sides = self.one_of(*_WIDTHS), self.one_of((1, 1), (5, 7), (8, 8), (13, 12))
        rows = self.one_of((1,), (5,), (29,), (2, 15))
        v = self.given((self.one_of(1, 2), width, *sides) if has_images else (*rows, width), is_relaid=True)
        self.values = [v]
        for _ in range(self.one_of(1, 2, 2, 3)):
            is_overwritten = self.chance(0.2)
            source = self.bind(v.tensor.clone(), v.shape, v.dtype) if is_overwritten else v
            v = self.convolve(source) if has_images else self.multiply(source)
            if is_overwritten:
                self.b.do(source.tensor.mul_(-2))
            for step in self.some([self.norm, self.residual, self.activate, self.bias], self.one_of(1, 2, 3, 3)):
                if self.chance(0.1):
                    self.bind(v.tensor * 2, v.shape, v.dtype)
                v = step(v)
            self.values.append(v)
            v = self.between(v)

    def given(self, shape: Shape, spread: float = 1.0, centre: float = 0.0, is_relaid: bool = False) -> Value:
        """With a centre it is a statistic, which has no gradient."""
        values = self.rng.uniform(centre - spread, centre + spread, shape)
        data = Data.of(values, "float32", requires_grad=self.trains and not centre)
        if is_relaid and self.chance(0.3):
            data = relaid(data, self.one_of("channels_last", "transposed", "offset", "stepped"))
        return self.leaf(data)

    def weight(self, *shape: int) -> Any:
        return self.given(shape, 2 / math.sqrt(math.prod(shape[1:])), is_relaid=True).tensor

    def perhaps(self, width: int) -> Any:
        return self.given((width,)).tensor if self.chance(0.6) else None

    def after(self, v: Value, tensor: Any, shape: Shape | None = None) -> Value:
        return self.bind(tensor, shape or v.shape, v.dtype, rounds=True)

    def convolve(self, v: Value) -> Value:
        batch, inputs, *sides = v.shape
        groups = self.one_of(1, 1, 1, 1, inputs, inputs, 2 - inputs % 2)
        outputs = inputs if groups > 1 or self.chance(0.4) else self.one_of(*_WIDTHS)
        kernel = self.one_of((1, 1), (1, 1), (3, 3), (3, 3), (3, 3), (5, 5), (1, 3), (2, 3))
        stride, dilation = self.one_of(1, 1, 1, 2), self.one_of(1, 1, 1, 1, 2)
        spans = [dilation * (k - 1) + 1 for k in kernel]
        padding = [span // 2 if self.chance(0.8) or span > side else 0 for span, side in zip(spans, sides)]
        sides = [(side + 2 * pad - span) // stride + 1 for side, pad, span in zip(sides, padding, spans)]
        weight, bias = self.weight(outputs, inputs // groups, *kernel), self.perhaps(outputs)
        result = F.conv2d(v.tensor, weight, bias, stride, tuple(padding), dilation, groups)
        return self.after(v, result, (batch, outputs, *sides))

    def multiply(self, v: Value) -> Value:
        outputs = self.one_of(v.shape[-1], self.one_of(*_WIDTHS))
        weight, bias = self.weight(outputs, v.shape[-1]), self.perhaps(outputs)
        ways = [F.linear(v.tensor, weight, bias), v.tensor @ weight.t()]
        if len(v.shape) == 2 and bias is not None:
            ways.append(torch.addmm(bias, v.tensor, weight.t(), **self.one_of({}, {"alpha": 0.5}, {"beta": 2})))
        return self.after(v, self.one_of(*ways), (*v.shape[:-1], outputs))

    def norm(self, v: Value) -> Value:
        if not self.has_images and self.chance():
            return self.after(v, F.layer_norm(v.tensor, v.shape[-1:], self.perhaps(v.shape[-1])))
        width = v.shape[1]
        mean, variance = (self.given((width,), 0.5, centre).tensor for centre in (0.25, 1.0))
        learns, eps = math.prod(v.shape) > 8 * width and self.chance(0.15), self.one_of(1e-5, 1e-3, 0.1)
        weight = self.perhaps(width)
        bias = None if weight is None else self.perhaps(width)
        return self.after(v, F.batch_norm(v.tensor, mean, variance, weight, bias, learns, eps=eps))

    def residual(self, v: Value) -> Value:
        other = (self.take(lambda each: each.shape == v.shape) or self.given(v.shape, is_relaid=True)).tensor
        if not self.trains and self.chance(0.3):
            return self.bind(v.tensor.add_(other), v.shape, v.dtype)
        ways = v.tensor + other, other + v.tensor, torch.add(v.tensor, other, alpha=0.5), other - v.tensor
        return self.after(v, self.one_of(*ways))

    def bias(self, v: Value) -> Value:
        shape = self.one_of((v.shape[1], 1, 1), v.shape[-1:]) if self.has_images else v.shape[-1:]
        return self.after(v, v.tensor + self.given(shape).tensor)

    def activate(self, v: Value) -> Value:
        if not self.trains and self.chance(0.25):
            return self.bind(self.one_of(F.relu, F.relu6, F.silu)(v.tensor, inplace=True), v.shape, v.dtype)
        return self.after(v, self.one_of(*_ACTIVATIONS)(v.tensor))

    def between(self, v: Value) -> Value:
        """What decides whether a layout can be kept up to the next layer."""
        move = self.one_of("", "", "", "write", "pool", "join", "flatten")
        if move == "write" and not self.trains:
            self.b.do(v.tensor[:, ::2].mul_(0.5))
        elif move == "flatten":
            self.bind(v.tensor.flatten(1)[:, :9] / v.tensor.size(0), (), v.dtype, rounds=True)
        elif move == "pool" and self.has_images:
            pooled = self.one_of(F.max_pool2d, F.avg_pool2d)(v.tensor, 3, 2, 1)
            return self.after(v, pooled, (*v.shape[:2], *((side + 1) // 2 for side in v.shape[2:])))
        elif move == "join":
            return self.bind(torch.cat([v.tensor, -v.tensor], 1), (v.shape[0], 2 * v.shape[1], *v.shape[2:]), v.dtype)
        return v


def cases(variant: str, id: str, context: Context) -> Iterator[Case]:
    graphs = [_Layers(context.rng(id, number), context) for number in range(context.by_depth(15, 100, 1000))]
    for graph in graphs:
        graph.draw(variant == "images")
    return vetted_cases(graphs, context)
