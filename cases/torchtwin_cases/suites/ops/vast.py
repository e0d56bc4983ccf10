"""Calls on millions of elements, which the program makes by repeating a short tensor. Some of the result is read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ... import Builder, Case, Data, Rule, probe, torch
from ...builder import lift
from ...program import Kind
from ...tensors import Recipe, is_inexact
from . import traits, values
from .arguments import Arguments
from .assembly import Assembler
from .calls import call
from .entries import Sample
from .networks import Networks
from .properties import properties
from .sizes import Sizes

_SHORT, _REPEATS = 4099, 4096
_MILLION = 2**20
_ORDER = 1030
_SEEN, _SAMPLED = 64, 256  # of a result, the last elements, and about so many throughout


def vast(drawn: Arguments, samples: list[Sample]) -> Iterator[Case]:
    make, is_main = drawn.make, drawn.make.dtype == drawn.entry.main_dtype
    if is_main or traits.is_common(drawn.path):
        yield from _a_million(drawn, is_main)
    networks = Networks(make, samples, 0)
    yield from (_tiled(make, sample, False) for sample in (networks.vast() if is_main else networks.long_context()))
    if not is_main:
        return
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


def _a_million(drawn: Arguments, is_main: bool) -> Iterator[Case]:
    """Any op, with its required arguments alone. In its main dtype, a common one also with options and a gradient."""
    make, path = drawn.make, drawn.path
    calls = [each for each in drawn.calls if each.tensors and each.tensors[0].numel > 1]
    is_unsettled = traits.draws(path) or drawn.is_delicate or drawn.entry.kind == "metadata"
    if not calls or is_unsettled or traits.is_slow_at_a_million(path):
        return
    for turn in range(1 + (is_main and traits.is_common(path))):
        for bound in make.some(calls, 4):
            required = {key: value for key, value in bound.arguments.items() if bound.parameters[key].required}
            sample = (bound if turn else replace(bound, arguments=required)).sample
            longer = Sizes(make, [sample], 1).lengthened(_MILLION) if sample.tensors else None
            if longer and not properties(drawn.entry, longer, torch, torch):
                yield _tiled(make, longer, bool(turn) and drawn.has_gradient(bound))
                break


def _short(make: Assembler, data: Data, bounds: tuple[float, float] = (0.25, 0.75)) -> Data:
    return values.drawn(replace(data, requires_grad=False), (_SHORT,), bounds, make.rng)


def _repeated(b: Builder, short: Data, *shape: int) -> Any:
    count = replace(short, shape=shape).numel
    return b.let("short", short).repeat(-(-count // _SHORT))[:count].view(shape)


def _tiled(make: Assembler, sample: Sample, trains: bool) -> Case:
    """A sample whose large tensors are recipes, each cut short and repeated."""
    b, operands, leaves = Builder(), {}, {}
    for place, data in enumerate(sample.tensors):
        name, plain = "xyzw"[place] if place < 4 else f"x{place}", replace(data, requires_grad=False)
        if isinstance(data.storage, Recipe) and data.numel > _SHORT and data.strides is None:
            short = replace(plain, shape=(_SHORT,), storage=replace(data.storage, count=_SHORT))
            operands[place] = b.let(name, _repeated(b, short, *data.shape))
        else:
            operands[place] = b.let(name, plain)
        if trains and data.requires_grad and is_inexact(data.dtype):
            b.do(operands[place].requires_grad_())
            leaves[name] = operands[place]
    return _case(make, b, sample, operands, leaves, max(data.numel for data in sample.tensors))


def _vector(make: Assembler, sample: Sample) -> Case:
    """The last element is the greatest, so that an index or a count has to be exact past 2²⁴."""
    b, operands, bounds = Builder(), {}, (0.99999, 1.00001) if "prod" in make.entry.path else (0.25, 0.75)
    for place, data in enumerate(sample.tensors):
        operands[place] = operand = b.let("xyzw"[place], b.let("short", _short(make, data, bounds)).repeat(_REPEATS))
        b.assign(operand[-1], 1)
    return _case(make, b, sample, operands, {}, _SHORT * _REPEATS)


def _matrices(drawn: Arguments) -> Iterator[Case]:
    """An op that works along a dimension, on each of a matrix of four million elements."""
    make = drawn.make
    for bound in [each.bare for each in drawn.calls if len(each.tensors) == len(each.dims) == 1][:1]:
        for dim in (0, 1):
            b, sample = Builder(), bound.given(**dict.fromkeys(bound.dims, dim)).sample
            bounds = (0.98, 1.02) if "prod" in drawn.path else (0.25, 0.75)
            matrix = b.let("x", _repeated(b, _short(make, sample.tensors[0], bounds), 2050, 2053))
            yield _case(make, b, sample, {0: matrix}, {}, 2050 * 2053)


def _system(make: Assembler, sample: Sample) -> Case:
    """A symmetric matrix near the identity, which every factorization takes."""
    b, order = Builder(), sample.tensors[0].shape[0]
    noise = b.let("noise", _repeated(b, _short(make, sample.tensors[0], (-2e-4, 2e-4)), _ORDER, _ORDER))
    operands = {0: b.let("x", noise + noise.t() + torch.eye(_ORDER))}
    for place, data in enumerate(sample.tensors[1:], 1):
        shape = tuple(_ORDER if size == order else size for size in data.shape)
        operands[place] = b.let(
            "xyzw"[place], values.drawn(replace(data, requires_grad=False), shape, (-1, 1), make.rng)
        )
    return _case(make, b, sample, operands, {}, _ORDER**2)


def _case(
    make: Assembler, b: Builder, sample: Sample, operands: dict[int, Any], leaves: dict[str, Any], elements: int
) -> Case:
    step = elements // _SAMPLED | 1

    def observe(label: str, tensor: Any, rule: Rule | None = None) -> None:
        b.observe(f"{label}shape", tensor.shape, Rule("exact", "shape"))
        flat = b.let("flat", tensor.flatten())
        b.observe(f"{label}the last elements", flat[-_SEEN:], rule)
        b.observe(f"{label}elements throughout", flat[::step], rule)

    result = b.let("result", call(make.entry, sample.with_tensors(lift(operands))))
    parts = [result if index is None else result[index] for index, *_ in sample.outputs[:3]]
    for part in parts:
        observe("", part)
    if trains := bool(leaves and sample.outputs[0][3]):
        b.do(parts[0].backward(probe("upstream", parts[0], 0)))
        kind: Kind = make.entry.kind if make.entry.kind in ("special", "sum") else "reduction"
        for name, leaf in leaves.items():
            observe(f"{name}.grad: ", leaf.grad, Rule(kind, "gradient", ignore=("strides",)))
    axes = "vast", "large", *["gradient"] * trains
    return Case(b.program(), axes, Rule(make.entry.kind, ignore=("strides",)), "tentative")
