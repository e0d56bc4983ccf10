"""Every op under `autocast`: each library has lists of those that it runs in lower precision, and in full."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ... import Builder, Case, Context, Data, Rule, torch
from ..ops import traits
from ..ops.calls import call
from ..ops.suite import entries, samples_of

#: An id has the ops of one namespace.
NAMESPACES = ("torch", "nn.functional", "linalg", "fft")
_SMALL = 2000  # elements


def cases(namespace: str, id: str, context: Context) -> Iterator[Case]:
    rng = context.rng(id)
    for entry in entries(context.oracle).values():
        is_own = (entry.path.rpartition(".")[0] or "torch") == namespace and "float32" in entry.dtypes
        if not is_own or traits.trusts_its_arguments(entry.path) or rng.random() > context.by_depth(0.2, 1, 1):
            continue
        usable = [s for s in samples_of(entry, "float32", context) if s.outputs and s.tensors]
        # For empty operands PyTorch skips its check of the dtype.
        usable = [s for s in usable if all(data.numel for data in s.tensors)]
        usable = [s for s in usable if s.tensors[0].numel > 1 and sum(data.numel for data in s.tensors) < _SMALL]
        # An op that is on no list promotes, or refuses, operands that are already lowered.
        for lowered in (0, 1, 99)[: len(usable)] if not entry.is_pointwise else (1,)[: len(usable)]:
            sample, dtype = usable[rng.integers(len(usable))], str(rng.choice(["bfloat16", "float16"]))
            floats = [place for place, data in enumerate(sample.tensors) if data.dtype == "float32"]
            sample = sample.with_tensors({i: Data.of(sample.tensors[i].array(), dtype) for i in floats[:lowered]})
            b = Builder()
            with b.within(torch.autocast("cpu", getattr(torch, dtype))):
                result = b.let("result", call(entry, sample.mapped(lambda data: replace(data, requires_grad=False))))
            b.observe("result", result)
            yield Case(b.program(), ("autocast",), Rule("metadata", ignore=("strides",)), "tentative")
