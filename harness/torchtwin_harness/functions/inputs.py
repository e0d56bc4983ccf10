"""What the reference's refusals tell of its inputs: which sizes are tied, and which tensors are indices or masks."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from torchtwin_cases.suites.ops import values
from torchtwin_cases.tensors import Data, is_inexact

from .example import Sample
from .limits import Bounds, Limits

#: A dimension of a tensor, or with None an integer argument.
Slot = tuple[str, int | None]

_MOST_PROBES = 200  # for the slots of one size
_LARGEST_STEP = 128
_MASKED = -1e4


@dataclass(frozen=True)
class Dimension:
    """Slots that change together. Each holds `size` in the example, or a multiple of it."""

    size: int
    slots: tuple[Slot, ...]
    step: int = 1  # the reference takes multiples of this, as when it splits a width in two or among heads


@dataclass(frozen=True)
class Role:
    """What a tensor's elements are.

    `data`: any number. `mask`: one of the example's few values. `index`: below the size of `bound`. `count`: up to it,
    as lengths are. `offsets`: rising from the example's first to it. `integer`: within the example's range.
    """

    kind: Literal["data", "mask", "index", "count", "offsets", "integer"]
    bound: tuple[Slot, ...] = ()


class Inputs:
    """Makes samples like the example. `accepts` tells whether the reference takes one."""

    def __init__(self, example: Sample, accepts: Callable[[Sample], bool], limits: Limits, seed: int) -> None:
        self.example, self.limits, self.accepts = example, limits, accepts
        self.rng = np.random.default_rng(seed % 2**64)
        self._slots = _slots_by_size(example)
        self.roles = {name: self._role(name, data) for name, data in example.tensors.items()}
        self.dimensions = [found for size in self._slots if size for found in self._dimensions(size)]

    def named(self, *kinds: str) -> list[str]:
        return [name for name, role in self.roles.items() if role.kind in kinds]

    def sized(self, sizes: Mapping[Dimension, int]) -> Sample:
        """The example with other sizes. A tensor that keeps its shape keeps its values, if those still fit."""
        old, new = self.example, self._outline(sizes)
        forms = [
            {name: (data.shape, self._bound(each, name)) for name, data in each.tensors.items()} for each in (old, new)
        ]
        return self.redrawn(new, [name for name in old.tensors if forms[0][name] != forms[1][name]])

    def elements(self, sizes: Mapping[Dimension, int]) -> int:
        return sum(data.numel for data in self._outline(sizes).tensors.values())

    def _outline(self, sizes: Mapping[Dimension, int]) -> Sample:
        shapes = {name: list(data.shape) for name, data in self.example.tensors.items()}
        numbers = dict(self.example.numbers)
        for dimension, size in sizes.items():
            for name, dim in dimension.slots:
                scaled = size * _size(self.example, (name, dim)) // dimension.size
                if dim is None:
                    numbers[name] = scaled
                else:
                    shapes[name][dim] = scaled
        tensors = {name: replace(data, shape=tuple(shapes[name])) for name, data in self.example.tensors.items()}
        return Sample(tensors, numbers)

    def redrawn(self, sample: Sample, names: list[str] | None = None) -> Sample:
        """The sample with new values in these tensors, or in all."""
        return sample.with_tensors(
            {name: self._drawn(sample, name) for name in (self.roles if names is None else names)}
        )

    def between(self, name: str, data: Data, bounds: Bounds) -> Data:
        return values.drawn(data, data.shape, self.limits.within(name, bounds), self.rng)

    def span(self, name: str) -> Bounds:
        low, high = values.span(self.example.tensors[name])
        return (-1.0, 1.0) if low == high == 0 and self.roles[name].kind == "data" else (low, high)

    def extent(self, sample: Sample, name: str) -> Bounds:
        """Where the tensor's elements lie, at the sample's sizes."""
        low, high = self.span(name)
        if (bound := self._bound(sample, name)) is None:
            return low, high
        low, high = (0, max(bound - 1, 0)) if self.roles[name].kind == "index" else (min(low, bound), bound)
        return low, min(high, np.iinfo(sample.tensors[name].dtype).max)

    def _bound(self, sample: Sample, name: str) -> int | None:
        return min((_size(sample, slot) for slot in self.roles[name].bound), default=None)

    def _drawn(self, sample: Sample, name: str) -> Data:
        data, kind = sample.tensors[name], self.roles[name].kind
        if kind == "mask":
            old = self.example.tensors[name].array().reshape(-1)
            return values.like(
                data, self.rng.choice(np.append(old, [False, True]) if data.dtype == "bool" else old, data.shape)
            )
        drawn = self.between(name, data, bounds := self.extent(sample, name))
        if kind != "offsets" or not data.numel:
            return drawn
        rising = np.sort(drawn.array())
        rising[[0, -1]] = bounds
        return values.like(data, rising)

    def _role(self, name: str, data: Data) -> Role:
        array = data.array()
        if data.dtype == "bool":
            return Role("mask")
        if is_inexact(data.dtype):
            levels = np.unique(array).tolist() if "float" in data.dtype else []
            is_mask = len(levels) == 2 and (levels == [0, 1] or (levels[0] <= _MASKED and levels[1] == 0))
            return Role("mask" if is_mask else "data")
        if not array.size:
            return Role("integer")
        return self._integer_role(name, array)

    def _integer_role(self, name: str, array: np.ndarray) -> Role:
        least, most, largest = int(array.min()), int(array.max()), np.iinfo(array.dtype).max
        by_size = {
            size: tuple(slot for slot in slots if slot[0] != name)
            for size, slots in self._slots.items()
            if most <= size < largest and any(slot[0] != name for slot in slots)
        }
        for size, slots in by_size.items():
            if self._takes(name, size - 1) and not self._takes(name, size):
                return Role("index", slots)
        if not any(is_inexact(data.dtype) for data in self.example.tensors.values()) and self._takes(name, largest):
            return Role("data")
        if most in by_size and array.ndim == 1 and array.size > 2 and not least and (array[1:] >= array[:-1]).all():
            return Role("offsets", by_size[most])
        size = next(iter(by_size), 0)
        return Role("count", by_size[size]) if least >= 0 and 1 < most <= size <= 2 * most else Role("integer")

    def _takes(self, name: str, value: int) -> bool:
        array = self.example.tensors[name].array().copy()
        array.flat[-1] = value
        return self.accepts(self.example.with_tensors({name: values.like(self.example.tensors[name], array)}))

    def _dimensions(self, size: int) -> Iterator[Dimension]:
        """The smallest sets of slots of this size that can grow by themselves."""
        left = self._slots[size]
        for chosen in self._of_ones(left) if size == 1 else _subsets(left):
            if set(left).issuperset(chosen) and (found := self._growing(size, chosen)):
                left = [slot for slot in left if slot not in chosen]
                yield found
        # What is left may be tied to a multiple, as half of a gated layer's width is.
        for other, slots in self._slots.items():
            if left and other > size > 1 and not other % size and (found := self._growing(size, (*left, *slots))):
                yield found
                return

    def _of_ones(self, slots: list[Slot]) -> list[tuple[Slot, ...]]:
        """A size of 1 can mostly grow alone, by broadcasting, which the example does not ask for. So these are a batch
        of one that the tensors of the highest rank share, and a size of 1 in all tensors of the first one's shape."""
        shapes = {name: data.shape for name, data in self.example.tensors.items()}
        rank, first = max(map(len, shapes.values())), next(iter(shapes.values()))
        batch = tuple((name, 0) for name, shape in shapes.items() if len(shape) == rank)
        alike = [tuple((name, dim) for name in shapes if shapes[name] == first) for dim in range(len(first))]
        return [chosen for chosen in (batch, *alike) if set(slots).issuperset(chosen)]

    def _growing(self, size: int, slots: tuple[Slot, ...]) -> Dimension | None:
        """The slots as a dimension, if the reference lets them grow. They never grow to a size that another has."""
        if all(dim is None for _, dim in slots):
            return None

        def grows(step: int) -> bool:
            # An odd multiple, so that a step of 1 is not taken for granted where sizes must be even.
            new = next(n for n in itertools.count(size + step, step) if n not in self._slots and n // step % 2)
            return self.accepts(self.sized({Dimension(size, slots): new}))

        if not (grows(size) or grows(1)):
            return None
        steps = (step for step in range(1, min(size, _LARGEST_STEP) + 1) if not size % step and grows(step))
        return Dimension(size, slots, next(steps, size))


def _slots_by_size(sample: Sample) -> dict[int, list[Slot]]:
    slots: list[Slot] = [(name, dim) for name, data in sample.tensors.items() for dim in range(len(data.shape))]
    slots += [(name, None) for name, value in sample.numbers.items() if type(value) is int and value > 1]
    found: dict[int, list[Slot]] = {}
    for slot in sorted(slots, key=lambda slot: _size(sample, slot)):
        found.setdefault(_size(sample, slot), []).append(slot)
    return found


def _subsets(slots: list[Slot]) -> Iterator[tuple[Slot, ...]]:
    smallest_first = (each for count in range(1, len(slots)) for each in itertools.combinations(slots, count))
    yield from itertools.islice(smallest_first, _MOST_PROBES)
    yield tuple(slot for slot in slots if slot[1] is not None)
    yield tuple(slots)


def _size(sample: Sample, slot: Slot) -> int:
    name, dim = slot
    return int(sample.numbers[name]) if dim is None else sample.tensors[name].shape[dim]
