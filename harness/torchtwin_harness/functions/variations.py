"""The cases that are grown from the example. They are guesses: the reference says which make sense."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from torchtwin_cases.layouts import LAYOUTS, applies, contiguous, relaid
from torchtwin_cases.suites.ops import values
from torchtwin_cases.tensors import FLOATS, Data, dense_strides, is_inexact

from ..judging.reruns import repeated
from .example import Sample
from .inputs import Dimension, Inputs
from .limits import Bounds
from .programs import HALVES, Assembler, CallCase

#: What a case varies. Each is a word that `ignore` takes.
AXES = (
    *("length", "large", "empty", "layout", "tiny", "huge", "shifted", "negative", "ties", "nan", "inf", "limits"),
    *("indices", "masks", "numbers", "shared", "frozen_input", "sequence", "repeats", "uninitialized"),
)

_BASE = 8192  # elements; most cases start from the example, cut down to this
_TILES = (17, 23, 33, 49, 67, 97)
# By effort, lengths past the usual blocks, the limits of 16-bit indices and the size at which threads come in.
_LADDERS = (
    (1025, 4099),
    (513, 1025, 2049, 4099, 8195, 16_387, 33_001, 66_001),
    (513, 1025, 2049, 4099, 8195, 16_387, 33_001, 66_001, 132_001, 264_001, 528_001, 1_050_001),
)
_MILD_LEAST = 8  # in 16 bits, fewer terms may cancel to less than their rounding
_MOST_ELEMENTS = 250_000  # of a case, times the square of the effort for a long one
_HUGE = 1e4  # past this, sound kernels overflow in different steps


class Variations:
    """In one dtype. They are mild, and keep to ordinary values, where nobody said that the kernel is meant for it."""

    def __init__(self, make: Assembler, inputs: Inputs, effort: int) -> None:
        self._make, self._inputs, self._effort, self._rng = make, inputs, effort, inputs.rng
        self._dtype, self._is_mild = make.dtype, make.dtype not in make.demands.dtypes
        self._order = int(bool(make.behaviour.smooth))
        self._sizes = self._cut_down()
        self._base = self._sized({})
        self._data = [name for name in inputs.named("data") if self._base.tensors[name].numel]
        make.measure(self._base)

    def example(self) -> list[CallCase]:
        sample = self._cast(self._inputs.example)
        return [self._make.case(sample, "example", order=order, aliases=True) for order in range(self._order + 1)]

    def cases(self) -> Iterator[CallCase]:
        yield from self._second_gradients()
        yield from self._lengths()
        if not self._is_mild:
            yield from self._over_time()
            yield from self._layouts()
            yield from self._arguments()
            yield from self._indices()
            yield from self._masks()
            for _ in range(max(self._effort - 1, 1)):
                yield from self._scales() if is_inexact(self._dtype) else self._integer_limits()
                yield from self._hard_values() if self._dtype in FLOATS else ()

    def ladders(self) -> Iterator[Iterator[tuple[int, CallCase]]]:
        """For each dimension, ever longer cases with their lengths. The other dimensions are thin.

        Among mild cases they only look for a sum that stalls, in bfloat16: float16 would overflow.
        """
        for dimension in self._inputs.dimensions if self._dtype == "bfloat16" or not self._is_mild else ():
            others = [other for other in self._inputs.dimensions if other.size > 1]
            thin = {other: self._fitting(other, _MILD_LEAST if self._is_mild else 2) for other in others}
            yield self._ladder(dimension, thin if self._inputs.accepts(self._sized(thin)) else {})

    def _ladder(self, dimension: Dimension, others: dict[Dimension, int]) -> Iterator[tuple[int, CallCase]]:
        rungs = _LADDERS[0 if self._is_mild else self._effort - 1]
        for length in dict.fromkeys(self._fitting(dimension, rung) for rung in rungs):
            if self._inputs.elements(self._sizes | others | {dimension: length}) > _MOST_ELEMENTS * self._effort**2:
                return
            sample = self._sized(others | {dimension: length})
            if not self._is_mild:
                yield length, self._make.case(sample, "large", order=self._order * (length < 5000))
            if self._dtype in HALVES:  # terms of one sign, on which a narrow running sum stalls
                yield length, self._make.case(self._between(sample, self._data, partial(_in_shares, 0, 0.5)), "large")

    def _cut_down(self) -> dict[Dimension, int]:
        sizes: dict[Dimension, int] = {}
        for most in (128, 64, 32, 16, 8, 4):
            if self._inputs.elements(sizes) <= _BASE:
                break
            fewer = {each: self._fitting(each, most) for each in self._inputs.dimensions if each.size > most}
            sizes = fewer if self._inputs.accepts(self._inputs.sized(fewer)) else sizes
        return sizes

    def _fitting(self, dimension: Dimension, wanted: int) -> int:
        """Near `wanted`, and a size that the limits permit and the reference is likely to take."""
        return self._inputs.limits.nearest(dimension.size, -(-wanted // dimension.step) * dimension.step)

    def _sized(self, sizes: dict[Dimension, int]) -> Sample:
        return self._cast(self._inputs.sized(self._sizes | sizes))

    def _cast(self, sample: Sample) -> Sample:
        return self._make.behaviour.example.cast(sample, self._dtype)

    def _both(self, sample: Sample, *axes: str, **options: Any) -> Iterator[CallCase]:
        """A kernel may take another path when no gradient is wanted."""
        for order in range(self._order + 1):
            yield self._make.case(sample, *axes, order=order, **options)

    def _second_gradients(self) -> Iterator[CallCase]:
        if self._order and self._dtype not in HALVES and "second_gradient" not in self._make.demands.ignored:
            for sample in (self._base, self._inputs.redrawn(self._base), self._tiled()):
                yield self._make.case(sample, "second_gradient", order=2, floor=1, optional="second gradients")

    def _tiled(self) -> Sample:
        """Every dimension past a tile, and a multiple of none, as far as that stays small."""
        sizes: dict[Dimension, int] = {}
        dimensions = [each for each in self._inputs.dimensions if each.size > 1]
        for position in self._rng.permutation(len(dimensions)):
            for size in (int(self._rng.choice(_TILES)), 5):
                more = sizes | {dimensions[position]: self._fitting(dimensions[position], size)}
                if self._inputs.elements(self._sizes | more) <= 8 * _BASE:
                    sizes = more
                    break
        return self._sized(sizes)

    def _lengths(self) -> Iterator[CallCase]:
        make, wanted = self._make, (1, 3, 17, 64, 129) if self._effort == 1 else values.LENGTHS
        for _ in range(self._effort):
            yield from self._both(self._inputs.redrawn(self._base), "length", aliases=True)
            yield from self._both(self._tiled(), "length")
        for dimension in self._inputs.dimensions:
            lengths = [self._fitting(dimension, each) for each in ((17, 64, 129) if self._is_mild else wanted)]
            for turn, length in enumerate(dict.fromkeys(lengths)):
                if self._inputs.elements(self._sizes | {dimension: length}) <= _MOST_ELEMENTS:
                    is_short = length < _MILD_LEAST
                    order = self._order * (turn % 3 != 1 and not (is_short and self._dtype in HALVES))
                    yield make.case(self._sized({dimension: length}), "length", order=order, floor=is_short)
            if not self._is_mild and self._may_be_empty(dimension):
                yield make.case(self._sized({dimension: 0}), "empty", floor=1, optional="empty tensors")

    def _may_be_empty(self, dimension: Dimension) -> bool:
        """Not if the results then change in a size that is none of this dimension's, as a convolution's do."""
        size = self._sizes.get(dimension, dimension.size)
        sizes = (self._make.behaviour.sizes(self._sized({dimension: n * size})) for n in (0, 1, 2))
        return all(none == one or one != two for none, one, two in zip(*sizes))

    def _over_time(self) -> Iterator[CallCase]:
        make = self._make
        for passes in range(2 * self._order + 1):
            yield make.sequence(self._base, self._inputs.redrawn(self._base), passes)
        yield from [make.case(self._base, "repeats", order=self._order)] * (8 * self._effort)
        if "leak" not in make.demands.ignored:
            yield make.growth(self._base)
        for sample in (self._base, self._tiled()):
            case = make.case(sample, "uninitialized", order=self._order)
            yield replace(case, program=repeated(case.program)[0])

    def _layouts(self) -> Iterator[CallCase]:
        make, base = self._make, self._base
        tensors = {name: contiguous(data) for name, data in base.tensors.items()}
        for layout in (*LAYOUTS, "sliced"):
            moved = {name: _relaid(data, layout) for name, data in tensors.items()}
            moved = {name: data for name, data in moved.items() if data.strides is not None}
            groups = [{name: moved[name]} for name in list(moved)[:6]] + [moved] * (len(moved) > 1)
            for group in groups:
                yield from self._both(base.with_tensors(tensors | group), "layout", layout)
            if self._order and layout in LAYOUTS:
                yield make.case(base, "layout", "upstream_layout", order=1, upstream=layout)

    def _arguments(self) -> Iterator[CallCase]:
        make, base = self._make, self._inputs.redrawn(self._base)
        for name in make.behaviour.trained[:6] if self._order and len(make.behaviour.trained) > 1 else ():
            yield make.case(base, "frozen_input", order=1, trained=[name])
        for first, second in itertools.islice(itertools.combinations(self._data, 2), 6):
            one, other = base.tensors[first], base.tensors[second]
            if (
                (one.shape, one.dtype) == (other.shape, other.dtype)
                and self._inputs.limits.holds(second, one)
                and not make.behaviour.written
            ):
                yield make.case(base, "shared", order=self._order, same={second: first}, floor=1)
        tied = {name for dimension in self._inputs.dimensions for name, _ in dimension.slots}
        for name, value in base.numbers.items():
            if type(value) is float:
                others = [value / 2, value * 3 or 0.5, *([value * 1000] if abs(value) < 1e-3 else [])]
            else:
                others = [not value] if type(value) is bool else [] if name in tied else [value - 1, value + 1, 0]
            for number in dict.fromkeys(others):
                if number != value and self._inputs.limits.holds(name, number):
                    yield make.case(
                        base.with_numbers({name: number}),
                        "numbers",
                        order=self._order,
                        optional=f"other values of {name}",
                    )

    def _changed(self, names: list[str], change: Callable[[np.ndarray], Any]) -> Sample:
        tensors = {name: self._base.tensors[name] for name in names}
        return self._base.with_tensors(
            {name: values.like(data, change(data.array().copy())) for name, data in tensors.items()}
        )

    def _sprinkled(self, names: list[str], specials: list[Any]) -> Sample:
        def change(array: np.ndarray) -> np.ndarray:
            places = self._rng.permutation(array.size)[
                : min(max(array.size // 16, len(specials)), max(array.size // 2, 1))
            ]
            array.flat[places] = np.resize(self._rng.permutation(specials), len(places))
            return array

        return self._changed(names, change)

    def _with_row(self, name: str, value: Any, part: slice = slice(None)) -> Sample:
        def change(array: np.ndarray) -> np.ndarray:
            row = tuple(int(self._rng.integers(size)) for size in array.shape[:-1])
            np.atleast_1d(array)[row][part] = value
            return array

        return self._changed([name], change)

    def _filled(self, names: list[str], levels: Sequence[Any]) -> Sample:
        return self._changed(names, lambda array: self._rng.choice(levels, array.shape))

    def _indices(self) -> Iterator[CallCase]:
        for name in self._inputs.named("index", "count", "integer"):
            if not (data := self._base.tensors[name]).numel:
                continue
            low, high = self._inputs.extent(self._base, name)
            for ends in ([low], [high], [low, high]):
                yield from self._both(self._filled([name], ends), "indices", floor=1)
            # Counted from the end, and the label that losses pass over.
            for special in (-1, -100) if self._inputs.roles[name].kind == "index" and data.dtype != "uint8" else ():
                optional = "" if special in self._inputs.example.tensors[name].array() else f"{special} in {name}"
                yield from self._both(self._sprinkled([name], [special]), "indices", optional=optional)

    def _masks(self) -> Iterator[CallCase]:
        for name in self._inputs.named("mask"):
            data = self._inputs.example.tensors[name]
            for level in ([False, True] if data.dtype == "bool" else np.unique(data.array())) if data.numel else ():
                yield from self._both(self._with_row(name, level), "masks", "masked_row", floor=1)
                yield from self._both(self._filled([name], [level]), "masks", floor=1)

    def _groups(self) -> list[list[str]]:
        """Each of the first tensors alone, and all together."""
        return [[name] for name in self._data[:4]] + [self._data] * (len(self._data) > 1)

    def _between(self, sample: Sample, names: list[str], move: Callable[[float, float], Bounds]) -> Sample:
        inputs = self._inputs
        return sample.with_tensors(
            {name: inputs.between(name, sample.tensors[name], move(*inputs.span(name))) for name in names}
        )

    def _scales(self) -> Iterator[CallCase]:
        make, base, is_half = self._make, self._base, self._dtype in HALVES
        shift = 8 if is_half else 256
        for names in self._groups():
            for high in (-1 / 8, 1):
                sample = self._between(base, names, partial(_in_shares, -1, high))
                yield make.case(sample, "negative", order=self._order, floor=1)
            for by in (shift, -shift):
                sample = self._between(base, names, partial(_shifted, by))
                yield make.case(sample, "shifted", order=self._order * (not is_half), floor=shift)
            for power in (-5, -10, 3, 7) if is_half else (-5, -10, -20, 2, 5, 11):
                sample = self._between(base, names, partial(_scaled, 2.0**power))
                axis, floor = ("tiny", 0) if power < 0 else ("huge", 2**power)
                yield make.case(sample, axis, order=self._order, floor=floor)
        for name in self._data:
            if (bounds := self._inputs.limits.bounds(name)) and math.isfinite(bounds[1] - bounds[0]):
                yield make.case(
                    base.with_tensors({name: self._inputs.between(name, base.tensors[name], bounds)}), "limits", floor=1
                )

    def _hard_values(self) -> Iterator[CallCase]:
        make = self._make
        for names in self._groups():
            for sample in (self._filled(names, levels) for levels in (values.GRID, [1.5], [0.0])):
                yield make.case(sample, "ties", order=self._order, floor=1, is_exact=True)
        for name in self._data[:4]:
            yield make.case(self._with_row(name, 0), "ties", order=self._order, floor=1, is_exact=True)
            for axis, specials in values.hard_values(self._dtype):
                if axis == "inf":
                    for sign in specials:
                        yield make.case(self._sprinkled([name], [sign]), axis, floor=1, is_poisoned=True)
                elif axis in ("nan", "tiny") or (axis == "huge" and max(specials) <= _HUGE):
                    yield make.case(self._sprinkled([name], specials), axis, floor=1)
            yield from self._masked_by_infinity(name)

    def _masked_by_infinity(self, name: str) -> Iterator[CallCase]:
        """Where the reference takes −∞ for a mask, whole rows and their leading blocks are masked too."""
        data = self._base.tensors[name]
        if (
            data.shape
            and data.shape[-1] > 1
            and self._make.behaviour.stays_finite(self._with_row(name, -math.inf, slice(1)))
        ):
            for part in (slice(None), slice(-1)):
                yield self._make.case(self._with_row(name, -math.inf, part), "inf", "masked_row", floor=1)

    def _integer_limits(self) -> Iterator[CallCase]:
        for names in self._groups() if self._dtype != "bool" else ():
            if self._dtype != "uint8":
                yield self._make.case(self._between(self._base, names, partial(_in_shares, -1, 1)), "negative")
            yield self._make.case(self._sprinkled(names, values.hard_values(self._dtype)[0][1][1:]), "limits")


def _in_shares(low: float, high: float, *span: float) -> Bounds:
    """Between two shares of the span's largest magnitude."""
    return low * max(map(abs, span)), high * max(map(abs, span))


def _shifted(widths: float, low: float, high: float) -> Bounds:
    return low + widths * (high - low), high + widths * (high - low)


def _scaled(factor: float, low: float, high: float) -> Bounds:
    return low * factor, high * factor


def _relaid(data: Data, layout: str) -> Data:
    """`sliced` is the start of each row of a wider tensor: the last dimension is dense, and the others are not."""
    if layout != "sliced":
        return relaid(data, layout)
    if not applies("transposed", data.shape):
        return data
    wider = np.concatenate([data.array(), data.array()[..., ::-1][..., :3]], -1)
    return replace(data, storage=wider.tobytes(), strides=dense_strides(wider.shape))
