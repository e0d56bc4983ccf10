"""`programs/FAMILY/history`: each op is called again and again on the same tensors, which change in between.

A library may put a call off until its result is read, keep a plan or a result for the next call, or hand one buffer out
twice. So no result is read before the end, and one is written to.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ... import Builder, Case, Context, Data, Rule, torch
from ...builder import lift
from ...tensors import is_inexact
from ..ops import traits, values
from ..ops.arguments import Arguments
from ..ops.assembly import Assembler
from ..ops.calls import call
from ..ops.entries import Entry, Sample
from ..ops.properties import properties
from ..ops.suite import samples_of
from .graphs import members

_OTHER_DTYPES = ("float16", "int64", "bool")
_VARIANTS = 3  # calls with another argument, between two with the same


def cases(family: str, id: str, context: Context) -> Iterator[Case]:
    for entry in members(family, context)[:: context.by_depth(6, 1, 1)]:
        is_common = traits.is_common(entry.path) or traits.casts(entry.path)
        dtypes = [entry.main_dtype] * (1 + 3 * is_common) + [
            d for d in _OTHER_DTYPES if is_common and d in entry.dtypes
        ]
        for number, dtype in enumerate(dtypes * context.by_depth(1, 1, 5)):
            make = Assembler(entry, dtype, context.rng(id, entry.name, number))
            drawn = Arguments(make, samples_of(entry, dtype, context), 1, context)
            if calls := [each for each in drawn.calls if each.tensors and not each.arguments.get("inplace")]:
                first = make.pick(calls)
                others = [drawn.varied(first, shapes_stay=True) for _ in range(_VARIANTS * (number % 2))]
                samples = [each.sample for each in (first, *others) if each.tensors == first.tensors]
                if entry.kind != "solver" and not any(properties(entry, each, torch, torch) for each in samples):
                    yield _history(make, entry, samples)


def _history(make: Assembler, entry: Entry, samples: list[Sample]) -> Case:
    b, first = Builder(), samples[0]
    tensors = [replace(data, requires_grad=False) for data in first.tensors]
    operands = {place: b.let(f"x{place}", data) for place, data in enumerate(tensors)}
    results: dict[str, Any] = {}

    def called(sample: Sample) -> Any:
        name = f"y{len(results)}"
        return results.setdefault(name, b.let(name, call(entry, sample.with_tensors(lift(operands)))))

    for sample in (first, *samples[1:], first):
        called(sample)
    for place, data in enumerate(tensors):
        if not place or is_inexact(data.dtype):
            b.do(operands[place].copy_(_shuffled(make, data)))
    latest, index = called(first), first.outputs[0][0]
    if not traits.moves_data(entry.path):
        b.do((latest if index is None else latest[index]).zero_())
    called(first)
    for name, result in results.items():
        b.observe(name, result)
    return Case(b.program(), ("second_call",), Rule(entry.kind, ignore=("strides",)), "tentative")


def _shuffled(make: Assembler, data: Data) -> Data:
    return values.like(data, data.array().reshape(-1)[make.rng.permutation(data.numel)].reshape(data.shape))
