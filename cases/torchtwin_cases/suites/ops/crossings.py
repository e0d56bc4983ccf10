"""Generated cases that are large and unusual in a second way too, since kernels take other paths at size."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ... import Case, Data
from ...layouts import LAYOUTS, applies, relaid
from . import traits, values
from .contents import Contents
from .entries import Sample
from .sizes import Sizes

_ELEMENTS = 5000
#: Options that count elements or positions, and so may grow with the input or go past its end.
_COUNTS = ("k", "n", "offset", "diagonal", "chunks", "bins", "shifts", "kernel_size", "size", "pad", "output_size")


class Crossings:
    def __init__(self, sizes: Sizes) -> None:
        self.sizes, self.make, self.effort, self.path = sizes, sizes.make, sizes.effort, sizes.path

    def cases(self) -> Iterator[Case]:
        if self.make.entry.kind == "solver":
            return
        for _ in range(self.effort // 3 or 1):
            yield from self._layouts()
            yield from self._contents()
            yield from self._counts()
        if self.effort > 1:
            yield from self._far_indices()
            yield from self._many_indices()
            yield from self._many_tensors()

    def _layouts(self) -> Iterator[Case]:
        make = self.make
        layouts = [name for name in LAYOUTS if name != "offset" and (name != "expanded" or "_norm" not in self.path)]
        for layout in make.some(layouts, 1 if self.effort == 1 else len(layouts)):
            sample = self.sizes.large_sample(_ELEMENTS)
            if sample is None or sample.kwargs.get("max_norm") or traits.needs_order(self.path):
                continue
            places = [i for i, data in enumerate(sample.tensors) if applies(layout, data.shape)]
            for chosen in (places, places[-1:])[: min(len(places), 1 + (self.effort > 1))]:
                moved = sample.with_tensors({i: relaid(sample.tensors[i], layout) for i in chosen})
                yield make.case(moved, "large", layout, order=1)

    def _contents(self) -> Iterator[Case]:
        make, sizes = self.make, self.sizes
        if sample := sizes.large_sample(_ELEMENTS // 4):
            yield from Contents(make, [sample], 1).crossed("large", 1 if self.effort == 1 else 4)
        # A fault may need one combination of flags, too.
        by_flags: dict[str, list[Sample]] = {}
        for sample in sizes.samples if self.effort > 1 else ():
            arguments = (*enumerate(sample.args), *sample.kwargs.items())
            by_flags.setdefault(repr([pair for pair in arguments if type(pair[1]) in (bool, str)]), []).append(sample)
        for alike in make.some(list(by_flags.values()), 10 * (len(by_flags) > 1)):
            if sample := sizes.large_sample(_ELEMENTS // 4, alike):
                yield from Contents(make, [sample], 1).crossed("large", 1)

    def _counts(self) -> Iterator[Case]:
        make, sizes = self.make, self.sizes
        if traits.is_superlinear(self.path) or self.path.startswith("fft.") or "3d" in self.path:
            return
        counted = [sample for sample in sizes.samples if not sample.named(make.entry).keys().isdisjoint(_COUNTS)]
        wanted = (_ELEMENTS, None, None, None) if counted and self.effort > 1 else ()
        large = [sample for elements in wanted if (sample := sizes.large_sample(elements, counted))]
        for number, sample in enumerate(large + make.some(counted, 4)):
            for name, (key, value) in sample.named(make.entry).items():
                if name in _COUNTS and type(value) is int:
                    yield make.case(sample.with_argument(key, make.pick([17, 33, 65])), "options")
                elif name in _COUNTS and number < len(large) and type(value) in (tuple, list):
                    yield make.case(sample.with_argument(key, type(value)([11] * len(value))), "large", "options")
        # A factory's last whole number is mostly a length.
        plain = [
            s for s in sizes.all_samples if not s.tensors and s.args and type(s.args[-1]) is int and s.args[-1] > 1
        ]
        for sample in make.some(plain, 1):
            yield make.case(sample.with_argument(len(sample.args) - 1, int(make.rng.integers(257, 300))), "large")

    def _many_indices(self) -> Iterator[Case]:
        """A small first tensor, and long others: thousands of indices, and what they move."""
        make = self.make
        indexed = [
            s
            for s in self.sizes.samples
            if len(s.tensors) > 1 and s.tensors[1].dtype == "int64" and s.tensors[1].numel > 1
        ]
        for sample in make.some(indexed, 2 * traits.checks_indices(self.path)):
            (first, indices), own = sample.tensors[:2], self.sizes.own_dim(sample) or 0
            length = _ELEMENTS * indices.shape[own % len(indices.shape)] // indices.numel
            longer = {}
            for place, data in enumerate(sample.tensors):
                if place and data.shape and (data.shape == indices.shape or len(data.shape) == len(first.shape)):
                    shape = [length if axis == own % len(data.shape) else size for axis, size in enumerate(data.shape)]
                    longer[place] = self.sizes.grown(data, tuple(shape))
            yield make.case(sample.with_tensors(longer), "large", "repeated_indices", order=1)

    def _far_indices(self) -> Iterator[Case]:
        """Indices that need more than 16 bits."""
        make = self.make
        if not traits.checks_indices(self.path) or "nn.functional" in self.path.replace("nn.functional.embedding", ""):
            return
        indexed = [
            (sample, place)
            for sample in self.sizes.all_samples
            for place, data in enumerate(sample.tensors)
            if place and data.dtype == "int64" and data.numel > 1 and sample.tensors[0].numel > 1
        ]
        for sample, place in sorted(make.some(indexed, 6), key=lambda pair: pair[0].tensors[0].numel)[:1]:
            first, indices = sample.tensors[0], sample.tensors[place]
            dim = self.sizes.own_dim(sample) or 0
            shape = tuple(70_000 if axis == dim else size for axis, size in enumerate(first.shape))
            far = 70_000 - 1 - make.rng.permutation(4000)[: indices.numel]
            if len(far) == indices.numel and first.numel // first.shape[dim] <= 25:
                changed = {0: self.sizes.grown(first, shape), place: values.like(indices, far.reshape(indices.shape))}
                yield make.case(sample.with_tensors(changed), "large", "far_indices")

    def _many_tensors(self) -> Iterator[Case]:
        """An op that takes a list of tensors gets a long one."""
        make = self.make
        listed = [
            sample
            for sample in self.sizes.all_samples
            if sample.args and type(sample.args[0]) in (list, tuple) and len(sample.outputs) == 1
            if len(sample.args[0]) > 1 and all(type(item) is Data and item.numel for item in sample.args[0])
        ]
        for sample in make.some(listed, 0 if traits.is_superlinear(self.path) else 1):
            models = [make.pick(sample.args[0]) for _ in range(make.pick([17, 35, 70]))]
            many = [
                values.like(model, make.rng.permutation(np.ravel(model.array())).reshape(model.shape))
                for model in models
            ]
            yield make.case(sample.with_argument(0, many), "many_tensors", order=1)
