"""A layer with its arguments, and the programs that exercise it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from ...builder import Builder, Sym, host, lift, torch
from ...program import Rule, map_tensors
from ...tensors import Data, Recipe

EXACT = Rule("exact")
DRAWN = Rule("trajectory", "random")
#: A layer is a chain of sums whose terms are about 1. Strides are the `ops` suite's business.
COMPUTED = Rule("solver", scale=1.0, ignore=("strides",))
GRADIENT = replace(COMPUTED, symptom="gradient")

_WEIGHTS = 251  # a prime, so that their repeats line up with no dimension

Path = tuple[int, ...]


@dataclass(frozen=True)
class Sample:
    """`layer(*args, **kwargs)`. Each path in `outputs` leads to a result that has a gradient."""

    layer: Any
    args: Sequence[Any]
    kwargs: dict[str, Any] = field(default_factory=dict)
    outputs: Sequence[Path] = ((),)
    generated: bool = False


def values(*shape: int, low: float = -2, high: float = 2, grad: bool = True) -> Data:
    """A float tensor, to which the suite gives the case's dtype and fresh values."""
    return Data("float32", shape, Recipe(0, math.prod(shape), low, high), requires_grad=grad)


def indices(*shape: int, below: int) -> Data:
    return Data("int64", shape, Recipe(0, math.prod(shape), 0, below))


def pattern(like: Any, phase: Any) -> Any:
    """Irregular values in [−1, 1] for each element of `like`, made without a random generator."""
    return (torch.arange(like.numel(), dtype=torch.float64) * 1.7 + phase).sin().reshape(like.shape).to(like.dtype)


def load_weights(b: Builder, module: Any, rng: np.random.Generator, dtype: str) -> None:
    """Fill each parameter from a tensor of the program's own. The judge knows it by its name, `weights`."""
    weights = b.let("weights", Data(dtype, (_WEIGHTS,), Recipe(int(rng.integers(1000)), _WEIGHTS, -0.5, 0.5)))
    with b.within(torch.no_grad()), b.loop("entry", host.enumerate(module.parameters())) as entry:
        places = (torch.arange(entry[1].numel()) + entry[0] * 37) % _WEIGHTS
        b.do(entry[1].copy_(weights[places].reshape(entry[1].shape)))


def bound_inputs(b: Builder, sample: Sample) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
    """Arguments and keyword arguments, with each tensor as a variable, and those variables that need a gradient."""
    leaves: dict[str, Any] = {}

    def bound(name: str, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(bound(f"{name}_{place}", item) for place, item in enumerate(value))
        if type(value) is Data and value.requires_grad:
            return leaves.setdefault(name, b.let(name, value))
        return value

    args = [bound(f"x{place}", value) for place, value in enumerate(sample.args)]
    return args, {name: bound(name, value) for name, value in sample.kwargs.items()}, leaves


def backward_through(b: Builder, sample: Sample, output: Any) -> None:
    if results := [reduce(getitem, path, output) for path in sample.outputs]:
        b.do(torch.autograd.backward(results, [pattern(result, place + 1) for place, result in enumerate(results)]))


def seeded_start(b: Builder, sample: Sample, seed: int) -> None:
    """What a layer is like when it is new: its text, its weights under a seed, and how many draws they took."""
    b.do(torch.manual_seed(seed))
    layer = b.let("layer", sample.layer)
    b.observe("repr(layer)", host.repr(layer), EXACT)
    # A lazy layer draws its weights in its first call.
    b.do(layer.eval()(*sample.args, **sample.kwargs))
    b.observe("parameter names", host.list(host.dict(layer.named_parameters())), EXACT)
    b.observe("state dict keys", host.list(layer.state_dict()), EXACT)
    b.observe("state dict", layer.state_dict(), DRAWN)
    b.observe("next draw", torch.rand(2), DRAWN)


def after_conversion(b: Builder, sample: Sample, seed: int) -> None:
    """A layer that has run in float32 is converted to float64, and trained on."""
    layer = b.let("layer", sample.layer)
    with b.within(torch.no_grad()):
        b.do(layer.eval()(*sample.args, **sample.kwargs))
    load_weights(b, layer, np.random.default_rng(seed), "float32")
    b.do(layer.double() if seed % 2 else layer.to(torch.float64))

    def converted(data: Data) -> Any:
        return lift(Sym(data).double()) if "float" in data.dtype else data

    args, kwargs = map_tensors(lift((list(sample.args), sample.kwargs)), converted)
    b.do(torch.manual_seed(seed))
    b.observe(
        "output", output := b.let("output", layer.train()(*args, **kwargs)), replace(COMPUTED, precision="float32")
    )
    backward_through(b, sample, output)
    with b.loop("parameter", layer.parameters()) as parameter:
        b.observe("parameter.grad", parameter.grad, replace(GRADIENT, precision="float32"))


def several_calls(b: Builder, sample: Sample, seed: int, dtype: str) -> None:
    """Forward and backward in both modes. The weights are set here, so that they owe nothing to the generator."""
    layer = b.let("layer", sample.layer)
    args, kwargs, leaves = bound_inputs(b, sample)
    with b.within(torch.no_grad()):
        b.do(layer.eval()(*args, **kwargs))
    load_weights(b, layer, np.random.default_rng(seed), dtype)
    b.do(torch.manual_seed(seed))
    with b.loop("training", [True, True, False, True, False]) as training:
        output = b.let("output", layer.train(training)(*args, **kwargs))
        b.observe("output", output)
        b.observe("buffers", host.dict(layer.named_buffers()))
        backward_through(b, sample, output)
        if sample.outputs:
            # Gradients are left to add up over the calls.
            b.observe("input gradients", {name: leaf.grad for name, leaf in leaves.items()}, GRADIENT)
            with b.loop("parameter", layer.parameters()) as parameter:
                b.observe("parameter.grad", parameter.grad, GRADIENT)
    # A loss may use just one of several results.
    for path in sample.outputs[1:]:
        b.do(layer.zero_grad())
        backward_through(b, replace(sample, outputs=[path]), b.let("output", layer.train()(*args, **kwargs)))
        b.observe("input gradients", {name: leaf.grad for name, leaf in leaves.items()}, GRADIENT)
    twin = b.let("twin", sample.layer)
    b.observe("load_state_dict", twin.load_state_dict(layer.state_dict()), EXACT)
    with b.within(torch.no_grad()):
        for name, copy in (("loaded", twin.eval()), ("copied", host.copy.deepcopy(twin))):
            b.do(torch.manual_seed(seed))
            b.observe(f"{name} layer's output", copy(*args, **kwargs))
