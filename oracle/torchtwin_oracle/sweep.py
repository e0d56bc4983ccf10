"""Each entry of the op database as one call on about 100,000 elements, for timing."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch

from torchtwin_cases import Adapter, Data
from torchtwin_cases.builder import lift
from torchtwin_cases.printing import Printer
from torchtwin_cases.program import Var
from torchtwin_cases.suites.ops import traits
from torchtwin_cases.suites.ops.assembly import Assembler
from torchtwin_cases.suites.ops.calls import call
from torchtwin_cases.suites.ops.contents import repaired
from torchtwin_cases.suites.ops.entries import Entry, Sample
from torchtwin_cases.suites.ops.sizes import Sizes

from . import op_db

ELEMENTS = 100_000
_LONGEST_SECONDS = 0.1
_SAMPLES_TRIED = 6

# The size of these calls is an argument, and not a tensor.
_FACTORIES = {
    **{name: f"torch.{name}({ELEMENTS})" for name in ("zeros", "ones", "empty", "arange", "randn")},
    **{name: f"torch.{name}(0, 1, {ELEMENTS})" for name in ("linspace", "logspace")},
    **{f"new_{name}": f"torch.ones(1).new_{name}({ELEMENTS})" for name in ("zeros", "ones", "empty")},
    **{name: f"torch.{name}(450, 450)" for name in ("tril_indices", "triu_indices")},
    "eye": "torch.eye(316)",
    "full": f"torch.full(({ELEMENTS},), 2.5)",
    "new_full": f"torch.ones(1).new_full(({ELEMENTS},), 2.5)",
    "randint": f"torch.randint(100, ({ELEMENTS},))",
}

Shape = tuple[int, ...]
#: Given a factor, each tensor's new shape.
Growth = Callable[[float], list[Shape]]


def enlarged(name: str) -> tuple[str, dict[str, Data], int]:
    """The call's source, its inputs by name, and the number of elements in its largest input or result.

    Samples are grown in several ways, and the first way that PyTorch accepts up to the full size is taken.
    """
    entry = Entry(**_entries()[name])
    if name in _FACTORIES or name.startswith("signal.windows."):
        extra = {"gaussian": ", std=1e4", "general_cosine": ", a=[0.5, 0.5]"}.get(name.rpartition(".")[2], "")
        return _FACTORIES.get(name, f"torch.{name}({ELEMENTS}{extra})"), {}, ELEMENTS
    samples = [Sample(*fields) for fields in op_db.samples(name, entry.main_dtype, False)]
    sizes = Sizes(Assembler(entry, entry.main_dtype, np.random.default_rng(0)), samples, 1)
    # The suite does not grow these, as indices would repeat. A timing does not mind.
    usable = [s for s in samples if s.tensors[0].numel > 1] if traits.overwrites(entry.path) else sizes.samples
    growable = sorted(usable, key=_unusualness)
    best = max((_measured(entry, sample) for sample in samples), key=lambda found: found[2], default=("", {}, 0, 0.0))
    for sample in growable[:_SAMPLES_TRIED]:
        for growth in _growths(sample, indexed=traits.checks_indices(entry.path)):
            best = max(best, _largest(sizes, sample, growth), key=lambda found: found[2])
            if best[2] >= ELEMENTS * 0.7 or best[3] > _LONGEST_SECONDS:
                return best[:3]
    return best[:3]


@cache
def _entries() -> dict[str, dict[str, Any]]:
    return {fields["name"]: fields for fields in op_db.entries()}


def _unusualness(sample: Sample) -> tuple[bool, int, int]:
    """Plain calls on matrices come first, and a dropout that drops nothing or everything last."""
    idle = "training" in sample.kwargs and not (sample.kwargs["training"] and 0 < sample.kwargs.get("p", 0.5) < 1)
    return idle, -min(len(sample.tensors[0].shape), 2), len(sample.kwargs)


def _growths(sample: Sample, indexed: bool) -> Iterator[Growth]:
    """Sizes that only the first tensor has, as an image's; all sizes, as a product's; one dimension, as a batch's."""
    shapes = [data.shape for data in sample.tensors]
    first, every = shapes[0], {size for shape in shapes for size in shape if size > 1}
    own = every.intersection(first).difference(*(shape for shape in shapes if shape != first))
    for chosen in filter(None, (None if indexed else own, every, *({size} for size in sorted(every)))):
        rank = max(sum(size in chosen for size in shape) for shape in shapes)
        yield lambda factor, chosen=chosen, rank=rank: [  # type: ignore[misc]
            tuple(round(size * factor ** (1 / rank)) if size in chosen else size for size in shape) for shape in shapes
        ]
    yield lambda factor: [
        (round(shape[0] * factor), *shape[1:]) if shape[:1] == first[:1] else shape for shape in shapes
    ]


def _largest(sizes: Sizes, sample: Sample, growth: Growth) -> tuple[str, dict[str, Data], int, float]:
    """Grow in small steps, since a result or its cost may grow much faster than the input."""
    found: tuple[str, dict[str, Data], int, float] = "", {}, 0, 0.0
    factor = 2.0
    for _ in range(24):
        shapes = growth(factor)
        tensors = {i: sizes.grown(data, shapes[i]) for i, data in enumerate(sample.tensors) if shapes[i] != data.shape}
        grown = repaired(sizes.make.entry, sample.with_tensors(tensors))
        if grown is None:
            break
        # An argument that repeats the first tensor's sizes, as a normalized shape does, may have to follow them.
        following = _with_sizes(grown, dict(zip(sample.tensors[0].shape, shapes[0])))
        attempts = (_measured(sizes.make.entry, each) for each in (grown, following))
        if (measured := next((attempt for attempt in attempts if attempt[2]), None)) is None:
            break
        found = measured
        if found[2] >= ELEMENTS * 0.9 or found[3] > _LONGEST_SECONDS:
            break
        factor *= min(2.5, max(ELEMENTS / found[2], 1.1))
    return found


def _with_sizes(sample: Sample, sizes: dict[int, int]) -> Sample:
    def follow(value: Any) -> Any:
        is_shape = type(value) in (list, tuple) and all(type(item) is int for item in value)
        return type(value)(sizes.get(item, item) for item in value) if is_shape else value

    return replace(
        sample, args=tuple(map(follow, sample.args)), kwargs={k: follow(v) for k, v in sample.kwargs.items()}
    )


def _measured(entry: Entry, sample: Sample) -> tuple[str, dict[str, Data], int, float]:
    """The call, and its size and seconds on PyTorch. The size is 0 if PyTorch refuses it."""
    inputs: dict[str, Data] = {}

    def bind(data: Data) -> Var:
        inputs[f"x{len(inputs)}"] = replace(data, requires_grad=False)
        return Var(f"x{len(inputs) - 1}")

    source = Printer(lambda *_: []).expression(lift(call(entry, sample.mapped(bind))))
    scope = {"torch": torch, "math": math, "numpy": np} | {
        name: Adapter(torch).make(data) for name, data in inputs.items()
    }
    began = time.process_time()
    try:
        result = eval(source, scope)
    except Exception:
        return "", {}, 0, 0.0
    seconds = time.process_time() - began
    parts = result if isinstance(result, list | tuple) else [result]
    counts = itertools.chain(
        (data.numel for data in inputs.values()), (part.numel() for part in parts if torch.is_tensor(part))
    )
    return source, inputs, max(counts, default=1), seconds
