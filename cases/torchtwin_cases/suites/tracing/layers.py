"""Each layer traced, trained through the trace, frozen, saved and loaded."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ... import Builder, Case, Context, Data, torch
from ..modules.sample import COMPUTED, GRADIENT, backward_through, bound_inputs, load_weights
from ..modules.suite import filled, samples
from .ops import saved_and_loaded


def is_traced(name: str) -> bool:
    """The others draw even in eval mode, make their weights late, or have samples with more than tensors."""
    return not re.search(r"Fractional|Lazy|Sequential|CrossMap|Bag|LSTMCell|Unpool|Multihead|Transformer(?!Enc)", name)


def cases(name: str, id: str, context: Context) -> Iterator[Case]:
    rng = context.rng(id)
    usable = [
        sample
        for sample in samples(name, "float32", context, rng)
        if not sample.kwargs and all(type(arg) is Data for arg in sample.args)
    ]
    for index in rng.permutation(len(usable))[: context.by_depth(1, 2, 12)]:
        b, sample = Builder(), usable[index]
        layer = b.let("layer", sample.layer.eval())
        args = [b.let(f"a{place}", arg) for place, arg in enumerate(bound_inputs(b, sample)[0])]
        load_weights(b, layer, rng, "float32")
        traced = b.let("traced", torch.jit.trace(layer, tuple(args), check_trace=False))
        b.observe("traced", output := b.let("output", traced(*args)))
        backward_through(b, sample, output)
        with b.loop("parameter", layer.parameters()) as parameter:
            b.observe("parameter.grad", parameter.grad, GRADIENT)
        with b.within(torch.no_grad()):
            frozen = b.let("frozen", torch.jit.freeze(traced))
            b.observe("frozen", frozen(*args))
            b.observe("loaded", saved_and_loaded(b, frozen if rng.random() < 0.5 else traced)(*args))
        yield Case(filled(b.program(), "float32", rng), ("jit",), COMPUTED, "tentative")
