"""Generated cases that give a sample other sizes. They are guesses: the reference says which make sense."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ... import Case, Data
from ...tensors import is_inexact
from . import traits, values
from .assembly import Assembler
from .contents import repaired
from .entries import Sample

Shape = tuple[int, ...]

_MODERATE = 20_000  # elements in all, when several dimensions grow
_BLOCKS = (17, 23, 33, 49, 67, 97, 131)  # past the tiles of matrix kernels, and multiples of none


class Sizes:
    def __init__(self, make: Assembler, samples: list[Sample], effort: int) -> None:
        self.make, self.effort, self.path = make, effort, make.entry.path
        self.all_samples = samples
        self.samples = [s for s in samples if s.tensors and s.tensors[0].numel > 1 and self._may_grow(s)]

    def _may_grow(self, sample: Sample) -> bool:
        if self.path.endswith("embedding_bag") and sample.kwargs.get("offsets") is not None:
            return False  # offsets must rise
        # New pivots, edges or lengths would be nonsense that PyTorch does not check for.
        structured = self.make.entry.kind == "solver" or self.path.startswith("histogram") or "ctc" in self.path
        if structured and any(not is_inexact(data.dtype) or "histogram" in self.path for data in sample.tensors[1:]):
            return False
        return not (traits.overwrites(self.path) or traits.reads_storage(self.path) or self.path.endswith("lowrank"))

    def cases(self) -> Iterator[Case]:
        make = self.make
        if not self.samples:
            return
        for _ in range(self.effort):
            sample = make.pick(self.samples)
            yield from self._one_size(sample, 0, "empty", expect="refused")
            yield from self._one_size(make.pick(self.samples), make.pick(values.LENGTHS), "length", order=1)
            yield from self._one_size(make.pick(self.samples), make.pick(values.LENGTHS[8:]), "length", order=1)
        sample = make.pick(self.samples)
        first = sample.tensors[0].shape
        yield from self._resized(
            sample, [() if data.shape == first else data.shape for data in sample.tensors], "zero_dim"
        )
        if self.effort > 1 or make.dtype in ("float64", "int64"):
            for _ in range(self.effort):
                sample = make.pick(self.samples)
                yield from self._resized(sample, self._grown_alike(sample), "large", order=1)
        if make.entry.kind != "solver":
            yield from self._wide()
        elif self.effort > 1:
            yield from self._large_systems()
        if self._alone:
            yield from self._long()
        if self.effort > 1 and make.entry.kind != "solver":
            yield from self._other_parity()

    def _large_systems(self) -> Iterator[Case]:
        """Matrices past the blocks of a factorization, and a batch of more small ones than a launch may hold."""
        square = [s for s in self.samples if len(shape := s.tensors[0].shape) > 1 and shape[-1] == shape[-2] > 1]
        if not square:
            return
        sample = min(self.make.some(square, 4), key=lambda sample: len(sample.tensors[0].shape))
        shapes, (*batch, order, _) = [data.shape for data in sample.tensors], sample.tensors[0].shape
        if not batch:
            new = int(self.make.rng.integers(129, 140))
            yield from self._resized(
                sample, [tuple(new if n == order else n for n in each) for each in shapes], "large"
            )
        yield from self._resized(sample, [(1100 // math.prod(batch), *each) for each in shapes], "large")

    def _other_parity(self) -> Iterator[Case]:
        """Last sizes that are greater by one, under each named mode, since a mode may round or centre by them."""
        by_modes: dict[str, list[Sample]] = {}
        for sample in self.samples:
            if modes := [value for value in (*sample.args, *sample.kwargs.values()) if type(value) is str]:
                by_modes.setdefault(repr(modes), []).append(sample)
        for alike in self.make.some(list(by_modes.values()), 4):
            sample = self.make.pick(alike)
            rank = len(sample.tensors[0].shape)
            shapes = [data.shape for data in sample.tensors]
            longer = [(*shape[:-1], shape[-1] + 1) if len(shape) >= rank else shape for shape in shapes]
            yield from self._resized(sample, longer, "length", order=1)

    @cached_property
    def _alone(self) -> list[Sample]:
        """The samples whose first tensor, and those like it, can get one long dimension."""
        if self.make.entry.kind == "solver" or traits.is_superlinear(self.path) or traits.overruns_when_long(self.path):
            return []
        alone = [s for s in self.samples if all(t.shape == s.tensors[0].shape or t.numel < 30 for t in s.tensors)]
        return [sample for sample in alone if len(sample.tensors) < 5]

    def large_sample(self, elements: int | None, among: list[Sample] | None = None) -> Sample | None:
        """A sample of about so many elements, long along the op's own dimension. With None, all its sizes grow."""
        among = among or self.samples
        if not among:
            return None
        alone = set(map(id, self._alone))
        lone = [s for s in among if id(s) in alone and len({t.shape for t in s.tensors if t.numel > 1}) == 1]
        if lone and elements:
            return self._changed(*self._lengthened(lone, elements, True, 3))
        sample = self.make.pick(among)
        return self._changed(sample, self._grown_alike(sample, (17, 19, 23)))

    def lengthened(self, elements: int) -> Sample | None:
        """A sample of at least so many elements in a first tensor with one long dimension, if the op takes that."""
        return self._changed(*self._lengthened(self._alone, elements + 64, False)) if self._alone else None

    def stretched(self, length: int) -> Sample | None:
        """A sample with this length in one of its first tensor's dimensions, whose others may be thinned for it."""
        if not self.samples or (length > 300 and traits.overruns_when_long(self.path)):
            return None
        sample = self.make.pick(self.samples)
        shapes = self._with_one_size(sample, length)
        if not self._affordable(shapes) and len(set(shapes)) == 1:
            shapes = [tuple(size if size == length else min(size, 2) for size in shape) for shape in shapes]
        return self._changed(sample, shapes) if self._affordable(shapes) else None

    def own_dim(self, sample: Sample) -> int | None:
        """The first dimension along which the op works."""
        named = sample.named(self.make.entry)
        own = (named.get("dim") or named.get("dims") or (None, None))[1]
        own = own[0] if type(own) in (tuple, list) and own else own
        return own % len(sample.tensors[0].shape) if type(own) is int else None

    def _wide(self) -> Iterator[Case]:
        """Past the blocks of a kernel in one size that several operands share, or that an argument repeats."""
        make = self.make
        tied = [
            (sample, size)
            for sample in make.some(self.samples, 8)
            for size in sorted({size for data in sample.tensors for size in data.shape} - {0, 1})
            if any(size in data.shape and data.shape != sample.tensors[0].shape for data in sample.tensors)
            or any(size in value for _, value in self._shapes_given(sample))
        ]
        for sample, size in make.some(tied, 2 * self.effort - 1):
            for new in (int(make.rng.integers(257, 600)), int(make.rng.integers(65, 75))):
                shapes = [tuple(new if old == size else old for old in data.shape) for data in sample.tensors]
                if self._affordable(shapes):
                    for key, value in self._shapes_given(sample):
                        sample = sample.with_argument(key, type(value)(new if old == size else old for old in value))
                    yield from self._resized(sample, shapes, "large", order=1)
                    break

    def _shapes_given(self, sample: Sample) -> list[tuple[int | str, Any]]:
        named = sample.named(self.make.entry)
        return [
            named[name] for name in ("normalized_shape", "shape") if type(named.get(name, (0, 0))[1]) in (tuple, list)
        ]

    def _one_size(self, sample: Sample, new: int, axis: str, **options: Any) -> Iterator[Case]:
        if self._affordable(shapes := self._with_one_size(sample, new)):
            yield from self._resized(sample, shapes, axis, **options)

    def _with_one_size(self, sample: Sample, new: int) -> list[Shape]:
        """Change one dimension of the first tensor, or failing that every dimension of its size."""
        first = sample.tensors[0].shape
        dim = int(self.make.rng.integers(len(first)))
        shapes = [tuple(new if size == first[dim] else size for size in data.shape) for data in sample.tensors]
        shared = any(data.shape != first and first[dim] in data.shape for data in sample.tensors)
        return shapes if shared or self.make.entry.kind == "solver" else _along(sample, dim, new)

    def _grown_alike(self, sample: Sample, choices: tuple[int, ...] = _BLOCKS) -> list[Shape]:
        """Grow as many sizes as can be afforded, equal ones alike."""
        shapes = [data.shape for data in sample.tensors]
        for size in self.make.some(sorted({size for shape in shapes for size in shape if size > 1}), 4):
            new = self.make.pick(choices)
            grown = [
                tuple(new if old == size else now for old, now in zip(data.shape, shape))
                for data, shape in zip(sample.tensors, shapes)
            ]
            shapes = grown if self._affordable(grown) else shapes
        return shapes

    def _long(self) -> Iterator[Case]:
        """One long dimension: first the one along which the op works, in as thin a tensor as there is."""
        make, alone = self.make, self._alone
        moderate = [values.THREADED // 4] * max(
            self.effort - 2, 3 if "float16" in make.dtype and make.entry.kind != "exact" else 1
        )
        totals = [values.largest_size(self.effort), values.THREADED] * (self.effort > 1) + moderate
        # Half precision gets several, since a sum that is kept in it goes wrong only when long.
        for turn, elements in enumerate(totals):
            yield from self._resized(*self._lengthened(alone, elements, not turn), "large", order=int(turn > 0))
        lone = [sample for sample in alone if len(sample.tensors) == 1 and sample.tensors[0].dtype == "float32"]
        if lone and self.effort > 1 and make.entry.kind in ("sum", "reduction"):
            # Far from zero, the rounding of a long running sum swamps the spread of its terms.
            sample, [shape] = self._lengthened(lone, values.THREADED, True)
            shifted = values.drawn(sample.tensors[0], shape, (1e5, 1e5 + 10), make.rng)
            yield make.case(sample.with_tensors({0: shifted}), "shifted", "large")

    def _lengthened(
        self, samples: list[Sample], elements: int, along_own_dim: bool, thickest: int = 2
    ) -> tuple[Sample, list[Shape]]:
        make = self.make
        sample = min(make.some(samples, 4 if along_own_dim else 1), key=lambda sample: sample.tensors[0].numel)
        first, own = sample.tensors[0].shape, self.own_dim(sample) if along_own_dim else None
        dim = int(make.rng.integers(len(first))) if own is None else own
        # An op that names its dimension takes any others, so those can be thin.
        is_free = own is not None and all(data.shape == first for data in sample.tensors)
        shape = [min(size, thickest) if is_free else size for size in first]
        shape[dim] = elements * shape[dim] // math.prod(shape) + int(make.rng.integers(16))
        return sample, [tuple(shape) if data.shape == first else data.shape for data in sample.tensors]

    def _affordable(self, shapes: list[Shape]) -> bool:
        counts = [max(math.prod(shape), 1) for shape in shapes]
        if traits.is_superlinear(self.path) and "scaled_dot" not in self.path:
            return (
                sum(counts) <= 1500
                and math.prod(counts) * counts[0] ** (len(counts) == 1) <= 300_000
                and (self.path != "combinations" or counts[0] < 20)
            )
        slow = self.make.entry.kind == "solver" or "16" in self.make.dtype
        return sum(counts) <= (_MODERATE // 4 if slow else _MODERATE)

    def _changed(self, sample: Sample, shapes: list[Shape]) -> Sample | None:
        changed = {
            i: self.grown(data, shape)
            for i, (data, shape) in enumerate(zip(sample.tensors, shapes))
            if shape != data.shape
        }
        return repaired(self.make.entry, sample.with_tensors(changed)) if changed else None

    def _resized(self, sample: Sample, shapes: list[Shape], axis: str, **options: Any) -> Iterator[Case]:
        if changed := self._changed(sample, shapes):
            yield self.make.case(changed, axis, **options)

    def grown(self, data: Data, shape: Shape) -> Data:
        bounds = values.span(data)
        if "float16" in data.dtype and max(shape, default=0) > 300 and bounds[0] < 0 < bounds[1]:
            bounds = (0.0, bounds[1] / 2)  # terms of one sign, on which a half-precision sum stalls
        if is_inexact(data.dtype) and "prod" in self.path and "dot_" not in self.path:
            bounds = (0.98, 1.02) if "complex" not in data.dtype else (0.69, 0.72)  # a long product must stay finite
        if self.make.entry.kind != "solver" or len(shape) < 2 or not is_inexact(data.dtype):
            return values.drawn(data, shape, bounds, self.make.rng)
        # A heavy diagonal keeps the matrix well conditioned, and what was Hermitian or triangular stays so.
        old, matrix = data.array(), values.drawn(data, shape, (-1, 1), self.make.rng).array()
        matrix = matrix / max(*shape[-2:], 1) + np.eye(shape[-2], shape[-1]) * np.linspace(1, 3, shape[-1])
        if shape[-1] == shape[-2] and old.ndim > 1 and old.shape[-1] == old.shape[-2]:
            if np.allclose(old, old.conj().swapaxes(-1, -2), atol=1e-4):
                matrix = (matrix + matrix.conj().swapaxes(-1, -2)) / 2
            elif triangle := next((keep for keep in (np.triu, np.tril) if (keep(old) == old).all()), None):
                matrix = triangle(matrix)
                if not np.diagonal(old, 0, -2, -1).imag.any():  # as a Cholesky factor's must be
                    matrix = np.where(np.eye(shape[-1], dtype=bool), matrix.real, matrix)
        return values.like(data, matrix)


def _along(sample: Sample, dim: int, size: int) -> list[Shape]:
    first = sample.tensors[0].shape
    return [(*first[:dim], size, *first[dim + 1 :]) if data.shape == first else data.shape for data in sample.tensors]
