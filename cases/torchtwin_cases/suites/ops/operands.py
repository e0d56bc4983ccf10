"""Generated cases in which one operand is unusual and the others are not, since a kernel has a path for each."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ... import Case, Data, Sym
from ...builder import lift
from ...layouts import relaid
from ...program import Let, Observe, Program, Var
from ...tensors import is_inexact
from . import geometry, traits, values
from .arguments import Arguments, keeps_its_shape
from .calls import forms
from .parameters import is_ints

# Their work grows faster than their input, but not faster than their batch.
_BATCHED = re.compile("conv_transpose|interpolate|upsample|unfold|one_hot|scaled_dot")
_WEIGHTED = re.compile(r"\.conv\dd|\.linear$")
#: By dtype, a number that it cannot hold.
_TOO_LARGE = {"uint8": 300, "int8": 200, "int16": 70_000, "int32": 2**32, "float16": 1e6}
_EXACTING = {"int64": 2**40 + 1, "int32": 2**24 + 1, "float64": 0.1}
_VALUES = ("value", "fill_value", "alpha", "beta", "min", "max", "min_val", "max_val", "threshold", "other", "weight")


class Operands:
    def __init__(self, drawn: Arguments) -> None:
        self.make, self.effort, self.entry, self.path = drawn.make, drawn.effort, drawn.entry, drawn.path
        self.calls, self.is_delicate = [call for call in drawn.calls if call.tensors], drawn.is_delicate

    def cases(self) -> Iterator[Case]:
        if not self.calls:
            return
        yield from self._number_first()
        yield from self._too_large()
        yield from self._exacting()
        if self.effort > 1 or traits.is_common(self.path):
            yield from self._bare_on_a_slice()
            yield from self._single_elements()
            yield from self._no_indices()
            yield from self._one_index()
            yield from self._whole_tensor()
        if self.effort > 1:
            yield from self._permuted()
            yield from self._overflowing()
            yield from self._through_a_view()
            yield from self._long_batches()
            yield from self._long_kernel()

    def _number_first(self) -> Iterator[Case]:
        """As in `2 ** x`, with a strided `x`."""
        sample = self.calls[0].sample
        if self.entry.is_pointwise and self.path in traits.OPERATORS and len(sample.tensors) == len(sample.args) == 2:
            other = relaid(values.drawn(sample.tensors[1], (7,), (1, 4), self.make.rng), "stepped")
            yield self.make.case(sample.with_tensors({0: 3, 1: other}), "drawn", "python_scalar", "stepped")

    def _too_large(self) -> Iterator[Case]:
        """A number that the tensor's dtype cannot hold is refused by some ops, and wraps or overflows in others."""
        call, number = self.calls[0], _TOO_LARGE.get(self.make.dtype)
        for name in ("value", "alpha", "fill_value", "eps") if number and not traits.draws(self.path) else ():
            if name in call.parameters and call.parameters[name].kind in ("scalar", "float"):
                sample = call.given(**{name: number}).sample
                yield self.make.case(sample, "drawn", "too_large", expect="refused", kind="metadata")

    def _exacting(self) -> Iterator[Case]:
        """A number that the tensor's dtype holds and a narrower one would change, for each option that is a value."""
        call, number = self.calls[0], _EXACTING.get(self.make.dtype)
        for name, parameter in call.parameters.items() if number and not traits.draws(self.path) else ():
            if name in _VALUES and parameter.kind in ("scalar", "float"):
                yield self.make.case(call.given(**{name: number}).sample, "drawn", "limits")

    def _overflowing(self) -> Iterator[Case]:
        """A size or a count that overflows when it is multiplied. Where PyTorch refuses it, none may crash."""
        call = self.calls[0]
        for name, parameter in call.parameters.items() if not traits.loops_by_an_option(self.path) else ():
            old: Any = call.arguments.get(name)
            # A library may set a limit on a stride, though PyTorch takes any.
            is_size = not parameter.is_dim and name not in ("stride", "dilation", "mode")
            if is_size and (parameter.kind == "int" or (parameter.kind == "ints" and old)):
                sample = call.given(**{name: (2**62, *old[1:]) if is_ints(old) else 2**62}).sample
                yield self.make.case(sample, "drawn", "too_large", kind="metadata", ignore=("strides",))

    def _permuted(self) -> Iterator[Case]:
        """Dense, but with its dimensions in another order, as `permute` and `einsum` leave a tensor."""
        make = self.make
        alike = [call for call in self.calls if len({data.shape for data in call.tensors}) == 1] or self.calls
        call, shape = alike[0].bare, (2, 3, 4)
        for place in range(min(len(call.tensors), 2) if self.entry.is_pointwise else 0):
            tensors = {i: values.drawn(data, shape, values.span(data), make.rng) for i, data in enumerate(call.tensors)}
            tensors[place] = geometry.permuted(tensors[place], make.rng)
            yield make.case(call.with_tensors(tensors).sample, "drawn", "permuted", order=1)

    def _bare_on_a_slice(self) -> Iterator[Case]:
        """Default options may have a path of their own, which forgets where a slice starts."""
        call = max(self.calls[:8], key=lambda call: len(call.dims)).bare
        if call.tensors and not self.is_delicate:
            yield self.make.case(call.with_tensors({0: relaid(call.tensors[0], "offset")}).sample, "drawn", "offset")

    def _single_elements(self) -> Iterator[Case]:
        """Every size of every operand is 1, in each combination of their ranks."""
        several = [call for call in self.calls if call.tensors[1:] and all(is_inexact(t.dtype) for t in call.tensors)]
        by_ranks = {tuple(len(data.shape) for data in call.tensors[:2]): call for call in several}
        for call in self.make.some([*by_ranks.values()], 0 if self.is_delicate or self.entry.is_pointwise else 4):
            yield self.make.case(geometry.thinned(call, 1).sample, "drawn", "unit_dim", order=1)

    def _no_indices(self) -> Iterator[Case]:
        """A tensor that is not empty, indices that are, and nothing for them to move."""
        indexed = [call for call in self.calls if any(t.dtype == "int64" and t.shape for t in call.tensors[1:])]
        for call in self.make.some(indexed, 3 * (traits.checks_indices(self.path) and "nn." not in self.path)):
            dim = next((value for value in call.dims.values() if type(value) is int), 0)
            emptied = {
                place: values.like(data, data.array().take(np.zeros(0, int), dim % len(data.shape)))
                for place, data in enumerate(call.tensors)
                if place and data.shape
            }
            yield self.make.case(call.with_tensors(emptied).sample, "drawn", "empty", order=1)

    def _one_index(self) -> Iterator[Case]:
        """An index without dimensions in place of a vector, and one slice for it to move."""
        indexed = [c for c in self.calls if c.dims and any(t.dtype == "int64" and t.shape[:1] for t in c.tensors[1:2])]
        for call in self.make.some([c for c in indexed if c.tensors[1].numel], 2 * self.path.startswith("index_")):
            (dim,), index = call.dims.values(), call.tensors[1]
            moved = {
                place: values.like(data, data.array().take([0], dim % len(data.shape)))
                for place, data in enumerate(call.tensors)
                if place > 1 and data.shape and data.numel
            }
            sample = call.with_tensors(moved | {1: values.like(index, index.array().flat[0])}).sample
            yield self.make.case(sample, "drawn", "zero_dim", order=1)

    def _whole_tensor(self) -> Iterator[Case]:
        """An op of one tensor, with only its required arguments: on no elements in each rank, and on a large volume."""
        lone = [call for call in self.calls if len(call.tensors) == 1 and not self.is_delicate]
        for call in sorted(lone, key=lambda call: len(call.tensors[0].shape) != 3)[:1]:
            call = replace(call, arguments={k: v for k, v in call.arguments.items() if call.parameters[k].required})
            is_large = traits.is_common(self.path) and not (traits.is_superlinear(self.path) or "prod" in self.path)
            shapes = (0,), (0, 3), (2, 0), (2, 0, 3), *[(31, 33, 35)] * (is_large and self.effort > 1)
            for shape in shapes if call.tensors else ():
                data = values.drawn(call.tensors[0], shape, values.span(call.tensors[0]), self.make.rng)
                yield self.make.case(call.with_tensors({0: data}).sample, "drawn", "large" if all(shape) else "empty")

    def _through_a_view(self) -> Iterator[Case]:
        """A write in place to a view, which its base must show."""
        fitting = [call for call in self.calls if keeps_its_shape(call)]
        for call in fitting[: "inplace" in forms(self.entry) and not traits.draws(self.path)]:
            case = self.make.case(call.sample, "drawn", "inplace", "view", form="inplace")
            first, *rest = case.program.steps
            assert type(first) is Let and type(first.value) is Data
            view = Let(first.name, lift(Sym(Var("base")).unsqueeze(0).squeeze(0)))
            seen = Observe("the view's base", Var("base"), replace(case.rule, symptom="mutation"))
            yield replace(case, program=Program((Let("base", first.value), view, *rest, seen)))

    def _long_batches(self) -> Iterator[Case]:
        """A batch, or a weight's channels, past 65,536. A layer gets one in each of its ranks."""
        path, is_layer = self.path, self.path.startswith("nn.")
        if self.entry.is_pointwise or self.is_delicate or traits.overwrites(path) or "prod" in path:
            return
        if traits.overruns_when_long(path) or (traits.is_superlinear(path) and not _BATCHED.search(path)):
            return
        calls = sorted(self.calls, key=lambda call: sum(data.numel for data in call.tensors))
        has_weight = bool(_WEIGHTED.search(path))
        for place in (0, 1) if has_weight else (0,):
            ranks: set[int] = set()
            for call in calls:
                rank = len(call.tensors[0].shape)
                if rank < 2 or rank in ranks or len(ranks) > (has_weight and not place):
                    continue
                call = geometry.thinned(call, 2) if path.endswith(".linear") else call
                if grown := geometry.with_long_dim(call, place, 30 if is_layer else 6, self.make.rng):
                    ranks.add(rank)
                    yield self.make.case(grown.sample, "drawn", "large", "long_batch", order=int(has_weight))

    def _long_kernel(self) -> Iterator[Case]:
        """A filter of hundreds of taps along the last dimension."""
        if rank := re.search(r"\.conv(?:_transpose)?(\d)d", self.path):
            sample, ones = self.calls[0].sample, (1,) * (1 + int(rank[1]))
            shapes = (*ones, 1100), (*ones, 513)
            operands = tuple(values.drawn(sample.tensors[0], shape, (-1, 1), self.make.rng) for shape in shapes)
            yield self.make.case(replace(sample, args=operands, kwargs={}), "drawn", "large", order=1)
