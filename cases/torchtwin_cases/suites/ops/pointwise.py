"""Generated cases of elementwise ops, whose operands may take any values and any shapes that broadcast."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ... import Case, Data, Sym
from ...builder import lift
from ...layouts import LAYOUTS, relaid
from ...program import Program, Var
from ...tensors import DTYPES, FLOATS, INTEGERS, is_inexact
from . import geometry, traits, values
from .assembly import Assembler
from .calls import forms
from .entries import Sample

_VECTOR_AND_TAIL = 37  # elements, so that each value meets both a vector loop and the loop for its remainder
_MOST_STEPS = 1000
_PARTNERS = (1.5, -2.0, 0.0, 1.0, -0.25, 0.5)  # the ordinary floats that stand beside hard ones
_SCALARS: tuple[Any, ...] = (2, -3, 0.5, -1.25, True, 0, 1, -1, -2, 3, 5, 7, -0.5, 2.0, 300, 1e-3, 1 + 2j)
_HARD_SCALARS = (-0.0, 0.0, math.inf, -math.inf, math.nan, 1e-30, 2**31)
_DESTINATIONS = (("inplace", "view"), *itertools.product(("inplace", "out"), ("stepped", "transposed")))


class Pointwise:
    def __init__(self, make: Assembler, samples: list[Sample], effort: int) -> None:
        self.make, self.effort, self.path = make, effort, make.entry.path
        usable = [sample for sample in samples if sample.tensors and sample.outputs and self._is_plain(sample)]
        by_options = {
            repr(sample.mapped(lambda data: data.dtype)).partition("outputs=")[0]: sample for sample in usable
        }
        self.templates = sorted(by_options.values(), key=lambda sample: -len(sample.tensors))
        # The range of each operand, by the number of operands.
        self._spans = {
            count: [values.span(*same) for same in zip(*(s.tensors for s in usable if len(s.tensors) == count))]
            for count in {len(sample.tensors) for sample in usable}
        }

    def _is_plain(self, sample: Sample) -> bool:
        return all(data.dtype in (self.make.dtype, "bool") for data in sample.tensors)

    def shaped(self, *shapes: tuple[int, ...], template: Sample | None = None) -> Sample:
        """A sample with ordinary values. The shapes go round if there are more operands."""
        template = template or self.make.pick(self.templates)
        operands = zip(template.tensors, itertools.cycle(shapes), self._spans[len(template.tensors)])
        return self._with(template, [values.drawn(*operand, self.make.rng) for operand in operands])

    def _with(self, template: Sample, operands: list[Data]) -> Sample:
        shape = np.broadcast_shapes(*(data.shape for data in operands))
        outputs = tuple((index, dtype, shape, trains) for index, dtype, _, trains in template.outputs)
        return replace(template.with_tensors(dict(enumerate(operands))), outputs=outputs)

    def samples(self) -> list[Sample]:
        """Ordinary samples, for the axes that all ops share."""
        return [self.shaped(*shapes) for shapes in (((3, 5),), ((2, 3, 2, 3),), ((2, 3, 4), (3, 1)), ((19,),))]

    def cases(self) -> Iterator[Case]:
        for template in [self.templates[0], *self.make.some(self.templates[1:], self.effort - 1)]:
            yield from self._hard(template)
            yield from self._ordinary(template)
        yield from self._sizes()
        yield from self._large_destinations()
        if not traits.draws(self.path) and (self.effort > 1 or traits.is_common(self.path)):
            yield self._one_number_after_another()
        if traits.decays(self.path) and self.make.dtype in ("bfloat16", "float32", "float64"):
            template = self.templates[0]
            tails = values.like(template.tensors[0], np.array(values.tails()))
            yield self.make.case(self._with(template, [tails]), "tail", kind="tail")
        if len(self.templates[0].tensors) > 1:
            yield from self._mixed(self.templates[0])
            yield from self._exacting_scalars(self.templates[0])
            yield from self._hard_scalars(self.templates[0])
            yield from self._layout_pairs(self.templates[0])
            yield from self._views_of_one(self.templates[0])
        yield from self._far_gradients(self.templates[0])

    def _crossed(self, template: Sample, own: list[Any], partners: list[Any]) -> Sample:
        """Each of `own` in each operand's place, beside each of `own` and `partners` in the others'."""
        tensors, rng = template.tensors, self.make.rng
        if len(own) > 40 and len(tensors) > 1:  # too many to cross in full
            own = self.make.some(own, 24 // len(tensors))
        rows = [row for row in itertools.product(own + partners, repeat=len(tensors)) if any(v in own for v in row)]
        rows = self.make.some(rows, 250)
        rows = (rows * _VECTOR_AND_TAIL)[: max(len(rows), _VECTOR_AND_TAIL)]
        operands = []
        for position, (data, column) in enumerate(zip(tensors, zip(*rows))):
            array = np.array(column, dtype=data.dtype if data.dtype in INTEGERS else None)
            if data.dtype == "bool":
                array = rng.random(len(rows)) < 0.5
            elif position and traits.is_polynomial(self.path):
                array = rng.integers(0, 7, len(rows))
            elif "complex" in data.dtype:
                array = array + 1j * rng.permutation(array)
            elif data.dtype in INTEGERS and traits.divides(self.path) and position != (self.path == "__rmod__"):
                array = np.where((array == 0) | (array == -1), 3, array)  # these two have cases of their own
            operands.append(values.like(data, array))
        return self._with(template, operands)

    def _hard(self, template: Sample) -> Iterator[Case]:
        make, dtype = self.make, self.make.dtype
        partners = [2, 0, 1, 7] + [-1, -3] * (dtype != "uint8") if dtype in INTEGERS else list(_PARTNERS)
        to_integers = traits.casts(self.path) and template.outputs[0][1] in INTEGERS
        kinds = values.hard_values(dtype)
        if dtype in FLOATS and not traits.is_polynomial(self.path):
            kinds += [("edges", values.edges(dtype)), ("magnitudes", values.magnitudes(dtype, make.rng))]
        strided = make.some([axis for axis, _ in kinds[:3]], 1 if self.effort == 1 else 3)
        for axis, hard in kinds:
            if to_integers and is_inexact(dtype) and axis in ("nan", "inf", "huge", "edges", "magnitudes"):
                continue  # C leaves such a conversion undefined
            if axis == "nan" and traits.is_polynomial(self.path):  # PyTorch returns a variable that it never set
                yield make.case(self._crossed(template, hard, partners), axis, kind="metadata")
                continue
            if traits.steps_up_to_zero(self.path):  # whole numbers are poles, which it knows at once
                hard = [value for value in hard if not value < -_MOST_STEPS or float(value).is_integer()] or hard
            beside = partners + [math.inf, -math.inf] * (axis == "nan")
            signed = traits.moves_data(self.path) or (axis == "signed_zero" and traits.keeps_zero_sign(self.path))
            sample = self._crossed(template, hard, beside)
            yield make.case(sample, axis, signed_zero=signed)
            if axis in strided:  # which takes the scalar loop
                stepped = {i: relaid(data, "stepped") for i, data in enumerate(sample.tensors)}
                yield make.case(sample.with_tensors(stepped), axis, "stepped", signed_zero=signed)
                if self.effort > 1 and not sample.kwargs.get("inplace"):
                    yield make.case(self._in_windows(sample), axis, "windows", signed_zero=signed)
        if dtype in INTEGERS and traits.divides(self.path) and len(template.tensors) == 2:
            for axis, pair in (("zeros", (5, 0)), ("limits", (np.iinfo(dtype).min, -1))):
                ordered = pair[::-1] if self.path == "__rmod__" else pair
                operands = [Data.of(np.array([value]).astype(dtype)) for value in ordered]
                yield make.case(self._with(template, operands), axis, expect="refused")

    def _in_windows(self, sample: Sample) -> Sample:
        """A sample of vectors, as three overlapping rows of each."""
        rows = [values.like(data, np.resize(data.array(), (3, data.numel - 2))) for data in sample.tensors]
        return self._with(sample, list(map(geometry.windows, rows)))

    def _ordinary(self, template: Sample) -> Iterator[Case]:
        make, dtype = self.make, self.make.dtype
        if dtype == "bool":
            return
        if not is_inexact(dtype):
            small = [value for value in (-9, -8, -4, -2, -1, 0, 1, 2, 3, 4, 8, 9) if value >= 0 or dtype != "uint8"]
            yield make.case(self._crossed(template, small, []), "negative", "ties")
            return
        options = [arg for arg in (*template.args, *template.kwargs.values()) if type(arg) in (int, float)]
        grid = [*values.GRID, *(float(sign * arg) for arg in options if math.isfinite(arg) for sign in (1, -1))]
        low, high = self._spans[len(template.tensors)][0]
        unsigned = template.outputs[0][1] == "uint8"
        # Outside an op's domain its result is NaN, and its derivative is whatever the formula gives.
        inside = [
            value for value in grid if math.floor(low) <= value <= math.ceil(high) and (value >= 0 or not unsigned)
        ]
        if "complex" in dtype:  # off the branch cuts, where the sign of a zero picks the side
            inside = [value for value in inside if value]
            if len(template.tensors) == 1:
                yield make.case(self._with(template, [values.like(template.tensors[0], np.zeros(3))]), "zeros")
        if inside:
            yield make.case(self._crossed(template, inside, []), "ties", "zeros", order=1)
        if not unsigned:
            yield make.case(self._crossed(template, [-7.3, -4.0, -1.7, -1.0, -0.6, -0.1], [0.3, 2.0, 5.1]), "negative")
        yield make.case(self.shaped((290,), template=template), "accuracy", order=1)
        if self.effort > 1 and "complex" not in dtype and high > 5 and not traits.casts(self.path):
            saturating = [12.0, 25.0, 60.0] + [-12.0, -25.0, -60.0, -110.0] * (low < -5)
            saturating += [110.0] * self.path.startswith("nn.functional.")
            yield make.case(self._crossed(template, saturating, [1.5]), "huge", order=int(len(template.tensors) == 1))

    def _far_gradients(self, template: Sample) -> Iterator[Case]:
        """Gradients with one operand in every doubling of its domain, which has no end if its samples reach past 5."""
        make = self.make
        if make.dtype not in FLOATS or not template.outputs[0][3] or traits.casts(self.path):
            return
        for place, (low, high) in enumerate(self._spans[len(template.tensors)]):
            least, most = -math.inf if low < -5 else math.floor(low), math.inf if high > 5 else math.ceil(high)
            least = max(least, -_MOST_STEPS) if traits.steps_up_to_zero(self.path) else least
            far = [value for value in values.magnitudes(make.dtype, make.rng) if least < value < most]
            if far and template.tensors[place].dtype == make.dtype:
                sample = self.shaped((len(far),), template=template)
                moved = sample.with_tensors({place: values.like(sample.tensors[place], np.array(far))})
                yield make.case(moved, "magnitudes", order=1)

    def _sizes(self) -> Iterator[Case]:
        make = self.make
        whole_vectors = make.pick([16, 32, 64, 128, 256])
        for length in (whole_vectors, *make.some(values.LENGTHS, 2 * self.effort - 1)):
            yield make.case(self.shaped((length,)), "length", order=int(self.effort > 1))
        yield make.case(self.shaped(make.pick([(0,), (2, 0, 3)])), "empty", order=1)
        yield make.case(self.shaped(()), "zero_dim", order=1)
        threaded = values.THREADED // (4 if "complex" in make.dtype else 1)
        yield make.case(
            self.shaped((threaded + int(make.rng.integers(32)) * 2 + 1,)), "large", order=int(self.effort > 1)
        )
        if self.effort > 1:
            yield make.case(self.shaped((int(make.rng.integers(1025, 5000)),)), "length")
            yield make.case(self.shaped((values.largest_size(self.effort) + int(make.rng.integers(1, 64)),)), "large")
            sample = self.shaped((2, 1, 2, 3, 2, 1, 2, 2), (3, 1, 2, 2, 1))
            yield make.case(sample.with_tensors({0: relaid(sample.tensors[0], "transposed")}), "high_rank", order=1)
        for layout in make.some(["transposed", "stepped"], 1 + (self.effort > 1)):
            rows = 131 if self.effort > 1 else 33
            sample = self.shaped((rows, 67), make.pick([(rows, 67), (67,), (rows, 1)]))
            yield make.case(sample.with_tensors({0: relaid(sample.tensors[0], layout)}), "large", layout, order=1)

    def _large_destinations(self) -> Iterator[Case]:
        """A write into a view that is long enough for a kernel to take it in blocks."""
        make = self.make
        ways = [(form, layout) for form, layout in _DESTINATIONS if form in forms(make.entry)]
        for form, layout in make.some(ways, len(ways) if self.effort > 1 else int(traits.is_common(self.path))):
            rows = make.pick((17, 40, 130))
            sample = self.shaped((rows, 67))
            first, axes = sample.tensors[0], (form, "large", layout)
            if layout == "view":
                base = sample.with_tensors({0: values.drawn(first, (rows, 70), values.span(first), make.rng)})
                yield make.case(base, *axes, form=form, origins={0: lambda x: x[:, 1:-2]})
            elif form == "inplace":
                yield make.case(sample.with_tensors({0: relaid(first, layout)}), *axes, form=form)
            else:
                used = [values.drawn(Data.of(0, output[1]), first.shape, (1, 9), make.rng) for output in sample.outputs]
                yield make.case(sample, *axes, out=[relaid(data, layout) for data in used])

    def _one_number_after_another(self) -> Case:
        """Tensors without dimensions, in another order and then all equal. A library may take one for a constant."""
        sample = self.shaped(())
        numbers = [data.array() for data in sample.tensors]
        others = [each.array() for each in self.shaped((), template=sample).tensors]
        calls = [
            self.make.case(self._with(sample, list(map(values.like, sample.tensors, each))), "zero_dim", "second_call")
            for each in (numbers, numbers[::-1], others[:1] * len(numbers), others)
        ]
        return replace(calls[0], program=Program(tuple(step for call in calls for step in call.program.steps)))

    def _exacting_scalars(self, template: Sample) -> Iterator[Case]:
        """A number that a narrower type would change, beside its neighbours."""
        make, first = self.make, template.tensors[0]
        scalars = {"int64": (2**53 + 1, -(2**31) - 5), "int32": (2**24 + 1,), "float64": (0.1,)}.get(make.dtype, ())
        if first.dtype != make.dtype or traits.is_polynomial(self.path):
            return
        for scalar in scalars:
            near = [scalar - 1, scalar, scalar + 1, 3] if type(scalar) is int else [scalar, np.float32(scalar), 3]
            sample = self.shaped((len(near),), template=template)
            changed = {0: values.like(first, np.array(near)), len(template.tensors) - 1: scalar}
            yield make.case(sample.with_tensors(changed), "python_scalar", "limits")

    def _mixed(self, template: Sample) -> Iterator[Case]:
        make = self.make
        place = len(template.tensors) - 1
        for shapes in make.some([((4, 1), (3,)), ((3,), (2, 1, 3)), ((), (5,)), ((2, 3), ())], self.effort):
            yield make.case(self.shaped(*shapes, template=template), "broadcast", order=1)
        others = [dtype for dtype in DTYPES if dtype != make.dtype]
        for shape, axis in (((5,), "mixed_dtypes"), ((), "zero_dim")):
            for dtype in make.some(others, 3 if self.effort == 1 and not shape else len(others)):
                sample = self.shaped((5,), template=template)
                other = values.drawn(replace(sample.tensors[place], dtype=dtype), shape, (1, 4), make.rng)
                yield make.case(sample.with_tensors({place: other}), axis, "promotion", precision=make.dtype)
        for scalar in make.some(_SCALARS, len(_SCALARS) if self.effort > 1 or self.path in traits.OPERATORS else 3):
            sample = self.shaped((_VECTOR_AND_TAIL,), template=template)
            order = int(type(scalar) is not complex)
            yield make.case(sample.with_tensors({place: scalar}), "python_scalar", order=order)
            if self.path in traits.OPERATORS and "rounding" not in sample.kwargs and len(sample.args) == 2:
                plain = replace(sample, kwargs={}).with_tensors({int(make.rng.integers(2)): scalar})
                if "_rounding" not in make.entry.name.replace("no_rounding", ""):
                    yield make.case(plain, "python_scalar", "operator", form="operator", order=order)

    def _hard_scalars(self, template: Sample) -> Iterator[Case]:
        """A number goes another way than a tensor, on which its sign, its range or its not being one may be lost."""
        if self.make.dtype not in FLOATS or traits.is_polynomial(self.path):
            return
        for scalar in self.make.some(_HARD_SCALARS, 1 if self.effort == 1 else len(_HARD_SCALARS)):
            sample = self._crossed(template, list(_PARTNERS), []).with_tensors({len(template.tensors) - 1: scalar})
            axis = "nan" if math.isnan(scalar) else "inf" if math.isinf(scalar) else "limits"
            yield self.make.case(
                sample, "python_scalar", axis, signed_zero=not scalar and traits.keeps_zero_sign(self.path)
            )

    def _views_of_one(self, template: Sample) -> Iterator[Case]:
        """Operands that start at one address, and are not one tensor."""
        if (
            self.effort == 1
            or traits.is_polynomial(self.path)
            or template.tensors[0].dtype != template.tensors[1].dtype
        ):
            return
        x = Sym(Var("x"))
        for side, view in itertools.product((3, 70), (x.t(), x[0], x[:, :1])):
            sample = self.shaped((side, side), template=template).with_tensors({1: lift(view)})
            if self.make.rng.random() < 0.5 and len(sample.args) > 1 and sample.args[0] is sample.tensors[0]:
                sample = replace(sample, args=(sample.args[1], sample.args[0], *sample.args[2:]))
            yield self.make.case(sample, "shared", "view", order=1)

    def _layout_pairs(self, template: Sample) -> Iterator[Case]:
        """Operands that disagree about their layout, which decides the result's."""
        make = self.make
        for first, second in make.some(list(itertools.permutations(LAYOUTS, 2)), self.effort):
            sample = self.shaped((2, 3, 2, 5), template=template)
            moved = {0: relaid(sample.tensors[0], first), 1: relaid(sample.tensors[1], second)}
            yield make.case(sample.with_tensors(moved), first, second, order=1)
