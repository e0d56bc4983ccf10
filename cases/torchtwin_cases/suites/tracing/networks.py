"""Drawn convolutional networks that are traced and frozen, which lets a library fold, fuse and pack their layers."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from ... import Data, Rule, probe, torch
from ...tensors import Recipe
from ..api.draw import Draw, Writer
from ..api.tours import Tour, Tours
from ..modules.sample import load_weights

nn = torch.nn
_DEPTHWISE = ((3, 1), (3, 2), (5, 1), (7, 1))  # kernel sizes and strides
_RULE = Rule("solver", scale=1.0, ignore=("strides",))


def _block(d: Draw, channels: int) -> tuple[list[Any], int]:
    """A convolution, perhaps with a norm and an activation, and its channels."""
    wider, stride = d.one_of(16, 24, 64, 96), d.one_of(1, 1, 2)
    depthwise = nn.Conv2d(wider, wider, d.one_of(3, 3, 5), stride, 1, groups=wider)
    kinds = (
        [nn.Conv2d(channels, wider, 3, 1, 1)],
        [nn.Conv2d(channels, wider, 1, bias=d.chance())],
        [nn.Conv2d(channels, wider, d.one_of(3, 7), stride, 3, d.one_of(1, 2))],
        [nn.Conv2d(channels, wider, 1), nn.ReLU6(), depthwise],
    )
    activation = d.one_of(nn.ReLU(), nn.ReLU(True), nn.SiLU(), nn.Hardswish(), nn.GELU(), nn.Sigmoid(), nn.Identity())
    return [*d.one_of(*kinds), *[nn.BatchNorm2d(wider)] * d.chance(), activation], wider


def _model_and_input(d: Draw, layers: list[Any], shape: tuple[int, ...]) -> tuple[Any, Any]:
    b = d.b
    model = b.let("model", nn.Sequential(*layers).eval())
    load_weights(b, model, d.rng, "float32")
    with b.loop("parameter", model.parameters()) as parameter:  # so that sums of many terms stay near 1
        b.do(parameter.data.div_((parameter.numel() / parameter.size(0)) ** 0.5))
    return model, b.let("x", Data("float32", shape, Recipe(int(d.rng.integers(1000)), math.prod(shape), -2, 2)))


def _frozen(d: Draw, layers: list[Any], shape: tuple[int, ...]) -> None:
    b, (model, x) = d.b, _model_and_input(d, layers, shape)
    with b.within(torch.no_grad()):
        freeze = d.one_of(torch.jit.freeze, torch.jit.freeze, torch.jit.optimize_for_inference)
        fixed = b.let("fixed", freeze(torch.jit.trace(model, x, check_trace=False)))
        # A library may profile its first calls, and run the optimized graph only then.
        b.do([fixed(x), fixed(x)])
        b.observe("output", fixed(x.flip(0, -1)), _RULE)


def images(d: Draw) -> None:
    first = channels = d.one_of(3, 16, 64)
    layers: list[Any] = []
    for _ in range(d.one_of(1, 2, 3)):
        block, channels = _block(d, channels)
        layers += block + [nn.MaxPool2d(2, ceil_mode=True)] * d.chance(0.2)
    _frozen(d, layers, (d.one_of(1, 2), first, *d.some((14, 14, 28, 33), 2)))


def rows(d: Draw) -> None:
    width, hidden = d.one_of(32, 64), d.one_of(48, 256)
    activations = d.some((nn.GELU(), nn.Tanh(), nn.SiLU(), nn.Softsign(), nn.LeakyReLU(), nn.Softplus(), nn.ReLU()), 3)
    encoder = nn.TransformerEncoderLayer(width, 4, hidden, batch_first=True, norm_first=d.chance())
    perceptron = [nn.Linear(width, hidden), *activations, nn.Linear(hidden, width), nn.LayerNorm(width)]
    _frozen(d, d.one_of([encoder], perceptron, perceptron), (2, d.one_of(5, 70, 200), width))


def chains(d: Draw) -> None:
    """Pointwise ops on tensors too large for a cache, which a library may run in one pass, forward and backward."""
    b, shape = d.b, d.one_of((520, 513), (3, 130, 700))
    x = b.let(
        "x", Data("float32", shape, Recipe(int(d.rng.integers(1000)), math.prod(shape), -2, 2), requires_grad=True)
    )
    row = b.let("row", d.dense(shape[-1:]))
    links = (
        *(lambda t, u: t * u + 1, lambda t, u: t.sigmoid() * t, lambda t, u: (t - u).tanh(), lambda t, u: t.relu() / 2),
        *(
            lambda t, u: t.clone().mul_(0.5).add_(u),
            lambda t, u: torch.where(u > 2, t, t.cos()),
            lambda t, u: t[1:] * t[:-1],
        ),
    )

    def body(t: Any, u: Any) -> Any:
        for number in range(d.one_of(2, 3, 5)):
            t = b.let(f"t{number}", d.one_of(*links)(t, u))
        return d.one_of(t, t, t.mean(), t.mean(-1), t.mean(0))

    traced = b.let("traced", torch.jit.trace(b.function("f", ("t", "u"), body), (x, row), check_trace=False))
    b.do(traced(x, row))
    y = b.let("y", traced(x, row))
    b.observe("some of the result", y.flatten()[::997], _RULE)
    b.do(y.sum().backward())
    b.observe("some of x.grad", x.grad.flatten()[::997], replace(_RULE, symptom="gradient", scale=None))


def wide(t: Tour) -> None:
    """The layers of full-sized networks, whose sums a kernel takes in several passes. Each is frozen, and trained."""
    side, channels = t.one_of(7, 14), t.one_of(264, 320)
    image, features = (1, channels, side, side), t.one_of(1100, 2100)
    kinds = [
        (nn.Conv2d(channels, 48, 3, 1, 1), (2, *image[1:])),
        *((nn.Conv2d(48, 48, size, stride, size // 2, groups=48), (1, 48, 14, 28)) for size, stride in _DEPTHWISE),
        (nn.Linear(features, 80), (t.one_of(30, 70), features)),
    ]
    for layer, shape in kinds:
        with t.stop("frozen"):
            _frozen(t, [layer, t.one_of(nn.ReLU(), nn.GELU(), nn.SiLU())], shape)
        with t.stop("gradient"):
            model, x = _model_and_input(t, [layer], shape)
            if len(shape) == 4:
                x = t.b.let("x", x.contiguous(memory_format=t.one_of(torch.channels_last, torch.contiguous_format)))
            t.see(y := t.b.let("y", model(x.requires_grad_())))
            t.b.do(y.backward(probe("upstream", y, 0) / 8))
            t.see_gradients(x, model[0].weight)


TOURS: Tours = {"jit.freeze/wide": wide}
WRITERS: dict[str, Writer] = {"jit.freeze/images": images, "jit.freeze/rows": rows, "jit.trace/chains": chains}
