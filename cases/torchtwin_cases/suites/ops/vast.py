"""Calls on more elements than a float32 can count, which the program makes by repeating a short tensor."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ... import Builder, Case, Rule
from ...builder import lift
from . import traits, values
from .assembly import Assembler
from .calls import call
from .entries import Sample

_SHORT, _REPEATS = 4099, 4096
_SEEN, _STEP = 64, 65_521  # of a result, the last elements and every so many are read


def vast(make: Assembler, samples: list[Sample]) -> Iterator[Case]:
    """The last element is the greatest, so that an index or a count has to be exact past 2²⁴."""
    plain = [s for s in samples if s.tensors and s.outputs and len({data.shape for data in s.tensors}) == 1]
    if not traits.is_tried_vast(make.entry.path) or not (plain := [s for s in plain if len(s.tensors[0].shape) == 1]):
        return
    b, sample = Builder(), min(plain, key=lambda sample: (not sample.tensors[0].numel, len(sample.kwargs)))
    operands = {}
    for place, data in enumerate(sample.tensors):
        short = values.drawn(replace(data, requires_grad=False), (_SHORT,), (0.25, 0.75), make.rng)
        operands[place] = operand = b.let("xyzw"[place], b.let("short", short).repeat(_REPEATS))
        b.assign(operand[-1], 1)
    result = b.let("result", call(make.entry, sample.with_tensors(lift(operands))))
    for index, *_ in sample.outputs:
        part = result if index is None else result[index]
        b.observe("shape", part.shape, Rule("exact", "shape"))
        b.observe("the last elements", part.flatten()[-_SEEN:])
        b.observe("elements throughout", part.flatten()[::_STEP])
    yield Case(b.program(), ("vast", "large"), Rule(make.entry.kind, ignore=("strides",)), "tentative")
