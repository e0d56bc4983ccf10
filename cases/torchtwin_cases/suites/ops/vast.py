"""Calls on millions of elements, which the program makes by repeating a short tensor. Some of the result is read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ... import Builder, Case, Data, Rule, torch
from ...builder import lift
from . import traits, values
from .arguments import Arguments
from .assembly import Assembler
from .calls import call
from .entries import Sample

_SHORT, _REPEATS = 4099, 4096
_ORDER = 1030
_SEEN, _STEP = 64, 65_521  # of a result, the last elements and every so many are read


def vast(drawn: Arguments, samples: list[Sample]) -> Iterator[Case]:
    make = drawn.make
    plain = [s for s in samples if s.tensors and s.outputs and len({data.shape for data in s.tensors}) == 1]
    if traits.is_tried_vast(drawn.path) and (vectors := [s for s in plain if len(s.tensors[0].shape) == 1]):
        yield _vector(make, min(vectors, key=lambda sample: (not sample.tensors[0].numel, len(sample.kwargs))))
    if (
        traits.is_common(drawn.path)
        and not traits.is_superlinear(drawn.path)
        and not traits.is_slow_when_vast(drawn.path)
    ):
        yield from _matrices(drawn)
    if traits.factorizes_quickly(drawn.path):
        square = [s for s in samples if len(shape := s.tensors[0].shape) == 2 and shape[0] == shape[1] > 1]
        yield from (_system(make, sample) for sample in make.some(square, 1))


def _short(make: Assembler, data: Data, bounds: tuple[float, float] = (0.25, 0.75)) -> Data:
    return values.drawn(replace(data, requires_grad=False), (_SHORT,), bounds, make.rng)


def _vector(make: Assembler, sample: Sample) -> Case:
    """The last element is the greatest, so that an index or a count has to be exact past 2²⁴."""
    b, operands = Builder(), {}
    for place, data in enumerate(sample.tensors):
        operands[place] = operand = b.let("xyzw"[place], b.let("short", _short(make, data)).repeat(_REPEATS))
        b.assign(operand[-1], 1)
    return _case(make, b, sample, operands)


def _matrix(b: Builder, short: Data, rows: int, columns: int) -> Any:
    count = rows * columns
    return b.let("short", short).repeat(-(-count // _SHORT))[:count].view(rows, columns)


def _matrices(drawn: Arguments) -> Iterator[Case]:
    """An op that works along a dimension, on each of a matrix of four million elements."""
    make = drawn.make
    for bound in [each.bare for each in drawn.calls if len(each.tensors) == len(each.dims) == 1][:1]:
        for dim in (0, 1):
            b, sample = Builder(), bound.given(**dict.fromkeys(bound.dims, dim)).sample
            bounds = (0.98, 1.02) if "prod" in drawn.path else (0.25, 0.75)
            yield _case(
                make, b, sample, {0: b.let("x", _matrix(b, _short(make, sample.tensors[0], bounds), 2050, 2053))}
            )


def _system(make: Assembler, sample: Sample) -> Case:
    """A symmetric matrix near the identity, which every factorization takes."""
    b, order = Builder(), sample.tensors[0].shape[0]
    noise = b.let("noise", _matrix(b, _short(make, sample.tensors[0], (-2e-4, 2e-4)), _ORDER, _ORDER))
    operands = {0: b.let("x", noise + noise.t() + torch.eye(_ORDER))}
    for place, data in enumerate(sample.tensors[1:], 1):
        shape = tuple(_ORDER if size == order else size for size in data.shape)
        operands[place] = b.let(
            "xyzw"[place], values.drawn(replace(data, requires_grad=False), shape, (-1, 1), make.rng)
        )
    return _case(make, b, sample, operands)


def _case(make: Assembler, b: Builder, sample: Sample, operands: dict[int, Any]) -> Case:
    result = b.let("result", call(make.entry, sample.with_tensors(lift(operands))))
    for index, *_ in sample.outputs[:3]:
        part = result if index is None else result[index]
        b.observe("shape", part.shape, Rule("exact", "shape"))
        flat = b.let("flat", part.flatten())
        b.observe("the last elements", flat[-_SEEN:])
        b.observe("elements throughout", flat[::_STEP])
    return Case(b.program(), ("vast", "large"), Rule(make.entry.kind, ignore=("strides",)), "tentative")
