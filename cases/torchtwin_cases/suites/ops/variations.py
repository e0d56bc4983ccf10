"""Generated cases that keep a sample's values: other layouts, forms, options and derivatives."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ... import Case, Data
from ...layouts import LAYOUTS, applies, contiguous, expansions, relaid
from ...program import Var
from ...suite import Expect
from ...tensors import DTYPES, FLOATS
from . import traits, values
from .assembly import Assembler
from .calls import forms
from .contents import repaired
from .entries import Sample
from .options import Options

_DESTINATIONS = ("transposed", "stepped", "offset", "channels_last")


class Variations:
    def __init__(self, make: Assembler, samples: list[Sample], effort: int) -> None:
        self.make, self.effort, self.entry = make, effort, make.entry
        self.all = [sample for sample in samples if sum(data.numel for data in sample.tensors) <= 5000] or samples
        self.filled = [sample for sample in self.all if sample.tensors and sample.tensors[0].numel > 1] or self.all

    def cases(self) -> Iterator[Case]:
        yield from self._layouts()
        yield from self._forms()
        yield from self._derivatives()
        yield from self._shared()
        yield from self._grown()
        yield from self._mixed_dtypes()
        if self.effort > 1:
            yield from Options(self.make, self.filled, self.effort).cases()
            yield from self._narrow_indices()
            yield from self._nothing_into_out()

    def _layouts(self) -> Iterator[Case]:
        make, path = self.make, self.entry.path
        for layout in LAYOUTS:
            # Repeated rows would make a matrix singular, or two writes collide.
            if layout == "expanded" and (self.entry.kind == "solver" or traits.overwrites(path) or "_norm" in path):
                continue
            suited = [s for s in self.filled if any(applies(layout, data.shape) for data in s.tensors)]
            if layout == "channels_last" and not suited and self.effort > 1 and self.entry.kind != "solver":
                suited = [self._in_four_dims(s) for s in make.some(self.filled, 4) if s.tensors and s.tensors[0].numel]
            if layout == "expanded":
                suited = [s for s in suited if s.kwargs.get("sorter") is None and not s.kwargs.get("max_norm")]
            for turn, sample in enumerate(make.some(suited, self.effort - 1 or 1)):
                places = [i for i, data in enumerate(sample.tensors) if applies(layout, data.shape)]
                alone = [[place] for place in places[:3]] * (self.effort > 1 and len(places) > 1 and not turn)
                for chosen in filter(None, (places, *alone)):
                    moved = sample.with_tensors({i: relaid(sample.tensors[i], layout) for i in chosen})
                    yield make.case(moved, layout, order=int(self.effort > 1 or make.dtype == "float64"))

    def _in_four_dims(self, sample: Sample) -> Sample:
        """The sample with trailing dimensions added, for an op whose own samples hold no image."""
        first = sample.tensors[0].shape
        shape = (*first, 2, 3, 2, 2)[:4]
        grown = {
            position: values.drawn(data, shape, values.span(data), self.make.rng)
            for position, data in enumerate(sample.tensors)
            if data.shape == first and len(first) < 4
        }
        return (not traits.overwrites(self.entry.path) and repaired(self.entry, sample.with_tensors(grown))) or sample

    def _forms(self) -> Iterator[Case]:
        make = self.make
        for form in forms(self.entry):
            if form in ("out", "inplace", "augmented"):
                layouts = _DESTINATIONS if self.effort > 1 and form != "augmented" else [make.pick(_DESTINATIONS[:3])]
                yield from self._out(layouts) if form == "out" else self._inplace(form, layouts)
                continue
            for sample in make.some(self.filled, self.effort if form in ("method", "operator") else self.effort // 3):
                sample = replace(sample, kwargs={}) if form == "operator" else sample
                yield make.case(sample, form.partition(":")[0], form=form, order=1)

    def _inplace(self, form: str, layouts: Sequence[str]) -> Iterator[Case]:
        make = self.make
        fitting = [s for s in self.filled if s.outputs and s.tensors and s.args[0] is s.tensors[0]]
        fitting = [s for s in fitting if s.outputs[0][2] == s.tensors[0].shape] or fitting
        fitting = [replace(sample, kwargs={}) for sample in fitting] if form == "augmented" else fitting
        for layout in layouts:
            for sample in make.some([s for s in fitting if applies(layout, s.tensors[0].shape)], 1):
                # Whether the result fits the destination's dtype is part of what is checked.
                moved = sample.with_tensors({0: relaid(sample.tensors[0], layout)})
                yield make.case(moved, "inplace", layout, form=form, expect="refused")
        for sample in make.some(fitting, self.effort - 1):
            yield make.case(sample, "inplace", form=form, order=1)

    def _out(self, layouts: Sequence[str]) -> Iterator[Case]:
        make = self.make
        usable = [s for s in self.filled if 0 < len(s.outputs) < 5 and all(output[1] in DTYPES for output in s.outputs)]

        def blanks(sample: Sample) -> list[Data]:
            return [Data.of(np.zeros(0), dtype) for _, dtype, _, _ in sample.outputs]

        # Into strided destinations, PyTorch's `lu_unpack` writes out of bounds.
        for layout in layouts if self.entry.path != "lu_unpack" else ():
            for sample in make.some([s for s in usable if applies(layout, s.outputs[0][2])], 1):
                used = [
                    values.drawn(*pair, (1, 9), make.rng)
                    for pair in zip(blanks(sample), (o[2] for o in sample.outputs))
                ]
                yield make.case(sample, "out", layout, out=[relaid(data, layout) for data in used])
        for sample in make.some(usable, int(self.effort > 1)):
            yield make.case(sample, "out", out=blanks(sample))
            # A library may resize a destination only if it has another number of elements.
            rows = [Data.of(np.ones((1, math.prod(shape), 1)), dtype) for _, dtype, shape, _ in sample.outputs]
            if self.entry.path != "linalg.eig":  # whose strides are compared whatever the rule says
                yield make.case(sample, "out", "spelling", out=rows, ignore=("strides",))
            if self.entry.is_pointwise and [output[1] for output in sample.outputs] == ["float32"]:
                yield make.case(sample, "out", "mixed_dtypes", out=[Data.of(np.zeros(0))], precision="float32")

    def _derivatives(self) -> Iterator[Case]:
        make = self.make
        trained = [sample for sample in self.filled if any(output[3] for output in sample.outputs)]
        if not trained:
            return
        for layout in make.some(LAYOUTS, 1 if self.effort == 1 else len(LAYOUTS)):
            for sample in make.some([s for s in trained if applies(layout, s.outputs[0][2])], 1):
                yield make.case(sample, "upstream_layout", order=1, upstream=layout)
        for sample in make.some([s for s in trained if applies("constant", s.outputs[0][2])], self.effort // 3 * 2):
            yield make.case(sample, "upstream_layout", order=1, upstream="constant")
        for sample in make.some([s for s in trained if expansions(s.outputs[0][2])[1:]], self.effort // 3 * 3):
            for layout in expansions(sample.outputs[0][2])[:4]:
                yield make.case(sample, "upstream_layout", order=1, upstream=layout)
        for sample in make.some(trained, self.effort // 3):
            yield make.case(sample, "reused_input", order=1, reused=True)
        if self.entry.twice_differentiable and "16" not in make.dtype:
            for sample in make.some(trained, 2 * self.effort):
                yield make.case(sample, order=2)
        # A library may skip, or misplace, the gradients of some inputs when others need none.
        several = [sample for sample in trained if sum(data.requires_grad for data in sample.tensors) > 1]
        for sample in make.some(several, self.effort // 3):
            for frozen in [i for i, data in enumerate(sample.tensors) if data.requires_grad][:4]:
                partly = sample.with_tensors({frozen: replace(sample.tensors[frozen], requires_grad=False)})
                yield make.case(partly, "frozen_input", order=1)

    def _grown(self) -> Iterator[Case]:
        """The database never resizes a tensor to more elements than it has."""
        for sample in self.make.some(self.filled, self.effort * self.entry.path.startswith("resize_")):
            shape = (sample.tensors[0].numel + self.make.pick((1, 300)), self.make.pick((1, 2)))
            size = Data.of(np.zeros(shape), self.make.dtype) if "_as" in self.entry.path else shape
            yield self.make.case(sample.with_argument(1, size), "length")

    def _shared(self) -> Iterator[Case]:
        """One tensor in two roles."""
        make, entry, first = self.make, self.entry, Var("x")
        filled = [sample for sample in self.filled if sample.tensors and sample.tensors[0].dtype == make.dtype]
        if self.effort == 1 or entry.kind == "solver" or traits.trusts_its_arguments(entry.path):
            return
        twins = [
            sample.with_tensors({place: first})
            for sample in filled
            for place, data in enumerate(sample.tensors)
            if place and (data.shape, data.dtype) == (sample.tensors[0].shape, make.dtype)
        ]
        if traits.needs_order(entry.path) or traits.is_polynomial(entry.path):
            return
        for sample in make.some(twins, 1):
            yield make.case(sample, "shared", order=1)
            if entry.is_pointwise and "inplace" in forms(entry):
                yield make.case(sample, "shared", "inplace", form="inplace")
        if entry.is_pointwise and entry.has_out:
            for sample in make.some([s for s in filled if s.outputs[0][1:3] == (make.dtype, s.tensors[0].shape)], 1):
                yield make.case(sample.with_argument("out", first), "shared", "out")

    def _mixed_dtypes(self) -> Iterator[Case]:
        """One operand of another dtype, which an op must promote or refuse."""
        make = self.make
        several = [s for s in self.filled if sum(data.dtype == make.dtype for data in s.tensors) > 1]
        if self.entry.is_pointwise or make.dtype not in FLOATS:
            return
        if "16" in make.dtype and self.entry.kind != "solver":
            yield from self._beside_float32(several)
        for sample, dtype in zip(make.some(several, 3 * (self.effort > 1)) * 3, ("float64", "float16", "int64")):
            first, *later = [i for i, data in enumerate(sample.tensors) if data.dtype == make.dtype]
            expect: Expect = "tentative" if dtype == "int64" else "refused"
            for place in (first, make.pick(later)) if dtype == "float64" or self.entry.kind != "solver" else ():
                mixed = sample.with_tensors({place: Data.of(contiguous(sample.tensors[place]).array(), dtype)})
                yield make.case(mixed, "mixed_dtypes", expect=expect, precision=dtype if "16" in dtype else make.dtype)

    def _beside_float32(self, samples: list[Sample]) -> Iterator[Case]:
        """Mixed precision leaves a weight, a target or a mask in float32: each alone, and all together."""
        make = self.make
        for sample in sorted(samples, key=lambda s: (len(s.tensors), min(len(t.shape) for t in s.tensors[:2])))[-1:]:
            later = [i for i, data in enumerate(sample.tensors) if i and data.dtype == make.dtype]
            for places in dict.fromkeys([*((place,) for place in later[:3]), tuple(later)]):
                wide = {place: contiguous(sample.tensors[place]).to("float32") for place in places}
                yield make.case(sample.with_tensors(wide), "mixed_dtypes", expect="refused", precision=make.dtype)

    def _narrow_indices(self) -> Iterator[Case]:
        """Indices in int32, for which a library has kernels of their own."""
        indexed = [s for s in self.filled if any(data.dtype == "int64" for data in s.tensors[1:])]
        for sample in self.make.some(indexed, 2 * self.effort * traits.checks_indices(self.entry.path)):
            wide = {i: data for i, data in enumerate(sample.tensors) if i and data.dtype == "int64"}
            narrow = {i: Data.of(data.array(), "int32") for i, data in wide.items()}
            yield self.make.case(sample.with_tensors(narrow), "int32_indices", order=1)

    def _nothing_into_out(self) -> Iterator[Case]:
        """A sum of no terms must still overwrite its destination."""
        make = self.make
        if (
            not self.entry.has_out
            or self.entry.kind not in ("sum", "reduction")
            or traits.trusts_its_arguments(self.entry.path)
        ):
            return
        summed = [
            (sample, size)
            for sample in self.filled
            if len(sample.outputs) == 1 and sample.outputs[0][1] == make.dtype and 0 not in sample.outputs[0][2]
            for size in sorted({size for data in sample.tensors for size in data.shape} - {1, *sample.outputs[0][2]})
        ]
        for sample, size in make.some(summed, 1):
            shapes = [tuple(0 if old == size else old for old in data.shape) for data in sample.tensors]
            emptied = {i: values.like(sample.tensors[i], np.zeros(new)) for i, new in enumerate(shapes) if 0 in new}
            used = Data.of(np.full(sample.outputs[0][2], 7), make.dtype)
            yield make.case(sample.with_tensors(emptied), "out", "empty", out=[used])
