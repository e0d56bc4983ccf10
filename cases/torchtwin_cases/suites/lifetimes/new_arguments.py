"""Calls that differ at each step in a number or a size, for each of which a library may keep a kernel or a plan."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import Case, Context, Program, Sym
from ...builder import lift
from ...program import Observe, Var
from ..ops import traits, values
from ..ops.assembly import Assembler
from ..ops.entries import Sample
from ..ops.suite import entries, samples_of

#: The variable that counts the steps.
TURN = "turn"
_TURN: Any = Sym(Var(TURN))
# Blocks of this many elements change little in size from step to step, so a caching allocator seldom needs a new one.
_REPEATS = 300 + _TURN
# For float32, PyTorch itself keeps a plan for each of their shapes.
_PLANNED = re.compile("conv|gelu")
_SMALL = 200  # elements


def programs(id: str, context: Context) -> Iterator[Program]:
    for name, entry in entries(context.oracle).items():
        if traits.is_common(entry.path):
            make = Assembler(entry, "float64" if _PLANNED.search(name) else entry.main_dtype, context.rng(id, name))
            samples = [s for s in samples_of(entry, make.dtype, context) if s.tensors and s.tensors[0].numel > 1]
            if samples := [sample for sample in samples if sample.tensors[0].numel <= _SMALL]:
                fullest = max(make.some(samples, 4), key=lambda sample: len(sample.tensors))
                for case in (*_new_numbers(make, fullest), *_new_sizes(make, min(samples, key=_elements))):
                    yield Program(tuple(step for step in case.program.steps if type(step) is not Observe))


def _elements(sample: Sample) -> int:
    return sum(data.numel for data in sample.tensors)


def _new_numbers(make: Assembler, sample: Sample) -> Iterator[Case]:
    changed = sample
    given: list[tuple[Any, Any]] = [*enumerate(sample.args), *sample.kwargs.items()]
    for key, value in given:
        changed = changed.with_argument(key, lift(value + _TURN / 2**20)) if type(value) is float else changed
    later = range(1, len(sample.tensors) * make.entry.is_pointwise)
    if later or changed is not sample:
        yield make.case(changed.with_tensors({place: lift(place + _TURN / 2**20) for place in later}))


def _new_sizes(make: Assembler, sample: Sample) -> Iterator[Case]:
    """The first tensor grows along each of its last dimensions. Where the others then do not fit, it is refused."""
    rank = len(sample.tensors[0].shape)
    if make.entry.is_pointwise:
        sample = sample.with_tensors({i: values.like(data, np.ones(())) for i, data in enumerate(sample.tensors) if i})
    if "fft" in make.entry.path or (traits.is_superlinear(make.entry.path) and "attention" not in make.entry.path):
        return
    for dim in range(rank)[-1 if make.entry.is_pointwise else -3 :]:

        def grown(x: Any, dim: int = dim) -> Any:
            return x.repeat([_REPEATS if each == dim else 1 for each in range(rank)])

        yield make.case(sample, origins={0: grown})
