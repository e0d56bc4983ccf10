"""Generated cases that are unusual in several ways at once.

A shipped fault mostly needs three or four things together, such as a dtype, a length, a layout and a value. The other
generators vary one or two. Here each of these is drawn on its own: an argument, a length, the values, each operand's
layout, the form of the call, which inputs have gradients, and how the backward pass is run.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ... import Case, Data, torch
from ...layouts import LAYOUTS, expansions, overlaps, relaid
from ...program import Let, Observe, Program, Var
from ...tensors import FLOATS
from . import geometry, traits, values
from .arguments import Arguments, fits_out, keeps_its_shape
from .calls import forms
from .contents import Contents
from .entries import Sample
from .parameters import Bound
from .properties import properties
from .sizes import Sizes
from .small_shapes import on_small_shapes

_LENGTHS = (8, 16, 17, 33, 64, 100, 129, 256, 300, 513, 1025, 2050, 4100, 9000)


class Mixtures:
    def __init__(self, drawn: Arguments, count: int) -> None:
        self.drawn, self.make, self.entry, self.path = drawn, drawn.make, drawn.entry, drawn.path
        self.calls = [call for call in drawn.calls if call.tensors and call.tensors[0].numel]
        if self.entry.name.endswith("circular"):  # PyTorch wraps around what it has cropped, and reads unwritten memory
            self.calls = [call for call in self.calls if min(call.arguments["pad"], default=0) >= 0]
        self.count = count if self.calls and not drawn.is_delicate and self.entry.kind != "metadata" else 0

    def cases(self) -> Iterator[Case]:
        for number in range(self.count):
            yield self._mixture(self._call(), "mixture")
            if number % 8 == 7:
                yield from self._after_another()

    def small(self, count: int) -> Iterator[Case]:
        """Mixtures on shapes that are drawn whole."""
        for _ in range(count * bool(self.count)):
            guesses = (on_small_shapes(self.make, self._call()) for _ in range(3))
            if call := next(filter(None, guesses), None):
                yield self._mixture(call, "small_shapes")

    def _call(self) -> Bound:
        call: Bound = self.make.pick(self.calls)
        return call.bare if self._chance(0.2) and call.bare.tensors else call

    def _chance(self, probability: float) -> bool:
        return bool(self.make.rng.random() < probability)

    def _mixture(self, call: Bound, axis: str) -> Case:
        make, axes, is_small = self.make, [axis], axis == "small_shapes"
        if self._chance(0.25 if is_small else 0.5):
            call, axes = self.drawn.varied(call, shapes_stay=is_small), [*axes, "argument"]
        sample, has_gradient = call.sample, self.drawn.has_gradient(call)
        length = not is_small and self._chance(0.6) and make.pick(_LENGTHS)
        if length and (longer := Sizes(make, [sample], 1).stretched(length)):
            sample, axes = longer, [*axes, "large"]
        if self._chance(0.25 if is_small else 0.5) and (spoilt := Contents(make, [sample], 1).with_hard_values()):
            sample, axes = spoilt[1], [*axes, spoilt[0]]
            has_gradient &= spoilt[0] in ("ties", "tiny") or (spoilt[0] == "negative" and not self.entry.is_pointwise)
        if self.entry.is_pointwise and len(sample.tensors) > 1 and self._chance(0.4):
            sample = self._broadcast(sample)
        if self._chance(0.7):
            sample, axes = self._relaid(sample), [*axes, "scattered"]
        options = self._form(call, sample)
        if options:
            axes.append(options.get("form", "out"))
        if has_gradient and "out" not in options and self._chance(0.7):
            sample, options = self._partly_frozen(sample), options | self._backward()
        if self._leaves_strides_open(sample) or (is_small and any(map(geometry.is_ambiguous, sample.tensors))):
            options["ignore"] = ("strides",)
        return make.case(sample, *axes, **options)

    def _leaves_strides_open(self, sample: Sample) -> bool:
        """Where strides are equal, the order of a Fourier transform's result is left to an unstable sort."""
        return self.path.startswith("fft.") and any(map(overlaps, sample.tensors))

    def _broadcast(self, sample: Sample) -> Sample:
        """One operand or two lose leading dimensions, and have a size of 1 in some of the others."""
        make, shrunk = self.make, {}
        for place in make.some(range(len(sample.tensors)), make.pick((1, 1, 2))):
            data = sample.tensors[place]
            lost = int(make.rng.integers(len(data.shape) + 1)) * self._chance(0.6)
            key = *[0] * lost, *(slice(make.pick((1, None))) for _ in data.shape[lost:])
            shrunk[place] = values.like(data, data.array()[key]) if data.numel else data
        return sample.with_tensors(shrunk)

    def _relaid(self, sample: Sample) -> Sample:
        # Repeated rows would make two writes collide.
        repeats = not (traits.overwrites(self.path) or "_norm" in self.path or sample.kwargs.get("max_norm"))
        layouts = [
            "",
            "scattered",
            "permuted",
            "permuted",
            *(layout for layout in LAYOUTS if repeats or layout != "expanded"),
        ]
        # PyTorch's `select_scatter` and its kin write to a copy that overlaps as their input does.
        writes = sample.kwargs.get("inplace") or traits.draws(self.path) or self.path.endswith("_scatter")
        layouts += ["windows"] * (repeats and not writes)
        moved = {}
        for place, data in enumerate(sample.tensors):
            layout = self.make.pick(layouts) if data.shape else "offset"
            if layout == "expanded":
                moved[place] = relaid(data, self.make.pick(expansions(data.shape) or [layout]))
            elif layout in LAYOUTS:
                moved[place] = relaid(data, layout)
            elif layout == "windows":
                moved[place] = geometry.windows(data)
            elif layout and data.numel:
                moved[place] = getattr(geometry, layout)(data, self.make.rng)
        return sample.with_tensors(moved)

    def _form(self, call: Bound, sample: Sample) -> dict[str, Any]:
        form, first = self.make.pick(["function", "function", "method", "inplace", "out"]), sample.tensors[0]
        if form not in forms(self.entry) or not sample.args or sample.args[0] is not first:
            return {}
        if form == "out":
            if not fits_out(call) or not first.numel:  # PyTorch's `min` and `max` forget to refuse nothing there
                return {}
            # The strides of a destination that was resized follow from which kernel PyTorch picks.
            return {"out": [Data.of([], output[1]) for output in call.outputs], "ignore": ("strides",)}
        return {"form": form} if form == "method" or (keeps_its_shape(call) and not overlaps(first)) else {}

    def _partly_frozen(self, sample: Sample) -> Sample:
        trained = [place for place, data in enumerate(sample.tensors) if data.requires_grad]
        frozen = self.make.some(trained, int(self.make.rng.integers(len(trained)))) if trained[1:] else []
        return sample.with_tensors({place: replace(sample.tensors[place], requires_grad=False) for place in frozen})

    def _backward(self) -> dict[str, Any]:
        ways: list[dict[str, Any]] = [{}, {"upstream": self.make.pick(LAYOUTS)}]
        # A leaf adopts a view of the upstream gradient where it gets one, and a second pass then writes to that.
        ways += [{"passes": 2}] * (not traits.moves_data(self.path))
        return {"order": 1, **self.make.pick(ways + [{"upstream": "constant"}] * (self.make.dtype in FLOATS))}

    def _after_another(self) -> Iterator[Case]:
        """Two calls on tensors of one shape. The second may find the first's plan in a cache, or take its buffer."""
        call = self.make.pick(self.calls)
        if traits.draws(self.path) or properties(self.entry, call.sample, torch, torch):
            return
        second = self.drawn.varied(call, shapes_stay=True).sample
        halved = second.mapped(lambda data: values.like(data, data.array() / 2) if data.dtype in FLOATS else data)
        first = self.make.case(call.sample).program.steps
        halved = self._relaid(halved) if self._chance(0.5) else halved
        ignore = ("strides",) * self._leaves_strides_open(halved)
        case = self.make.case(halved, "mixture", "argument", "second_call", ignore=ignore)
        before = (*(step for step in first if type(step) is not Observe), Let("earlier", Var("result")))
        yield replace(case, program=Program((*before, *case.program.steps, Observe("earlier", Var("earlier")))))
