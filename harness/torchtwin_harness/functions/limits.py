"""The sizes and values to which the user has limited the cases."""

from __future__ import annotations

import bisect
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from torchtwin_cases.program import Let, Program, walk
from torchtwin_cases.tensors import Data, rounded

from .example import Sample

Bounds = tuple[float, float]
Sizes = Collection[int] | Mapping[int, Collection[int]]
Values = Bounds | Mapping[str, Bounds]


class Limits:
    def __init__(self, example: Sample, sizes: Sizes | None, values: Values | None) -> None:
        self._example = example
        present = {size for data in example.tensors.values() for size in data.shape}
        by_size = sizes if isinstance(sizes, Mapping) else dict.fromkeys(present if sizes is not None else (), sizes)
        if unknown := by_size.keys() - present:
            raise ValueError(f"sizes has the key {unknown.pop()!r}, and the example's sizes are {sorted(present)}")
        self._sizes = {size: _ordered(permitted) for size, permitted in by_size.items()}
        floats = [name for name, data in example.tensors.items() if "float" in data.dtype] or example.tensors
        self._values = values if isinstance(values, Mapping) else dict.fromkeys(floats if values else (), values)
        for name, bounds in self._values.items():
            if name not in example.tensors and name not in example.numbers:
                names = ", ".join([*example.tensors, *example.numbers])
                raise ValueError(f"values has the key {name!r}, and the example's arguments are {names}")
            if not (isinstance(bounds, Sequence) and len(bounds) == 2 and bounds[0] <= bounds[1]):
                raise ValueError(f"values has {bounds!r} where (low, high) is due")
            if not self.holds(name, {**example.tensors, **example.numbers}[name]):
                raise ValueError(f"the example's {name} is itself outside the values {bounds!r}")

    def nearest(self, size: int, wanted: int) -> int:
        """The permitted size that is nearest to `wanted`, for a dimension that has `size` in the example."""
        if (permitted := self._sizes.get(size)) is None:
            return wanted
        place = bisect.bisect_left(permitted, wanted)
        return min(permitted[max(place - 1, 0) : place + 1], key=lambda each: abs(each - wanted))

    def bounds(self, name: str) -> Bounds | None:
        return self._values.get(name)

    def within(self, name: str, wanted: Bounds) -> Bounds:
        """The part of `wanted` that is permitted, or the nearest value that is."""
        low, high = self._values.get(name) or (-math.inf, math.inf)
        return min(max(wanted[0], low), high), max(min(wanted[1], high), low)

    def holds(self, name: str, value: Any) -> bool:
        if (bounds := self._values.get(name)) is None:
            return True
        if type(value) is not Data:
            return bool(bounds[0] <= value <= bounds[1])
        low, high = rounded(bounds, value.dtype) if "float" in value.dtype else bounds
        return bool(((value.array().real >= low) & (value.array().real <= high)).all())

    def admit(self, program: Program) -> bool:
        """Whether its inputs keep to the limits and to the example's ranks. The shrinker knows of neither."""
        for step in walk(program):
            if type(step) is Let and type(step.value) is Data and step.name and step.name in self._example.tensors:
                old, new = self._example.tensors[step.name].shape, step.value.shape
                if len(old) != len(new) or not self.holds(step.name, step.value):
                    return False
                if any(size not in (before, self.nearest(before, size)) for before, size in zip(old, new)):
                    return False
        return True


def _ordered(sizes: Any) -> Sequence[int]:
    is_range = type(sizes) is range and sizes.step > 0
    if not (isinstance(sizes, Collection) and len(sizes) and (is_range or all(type(size) is int for size in sizes))):
        raise ValueError(f"sizes has {sizes!r} where some whole numbers are due, such as range(1, 1025)")
    ordered: Sequence[int] = sizes if is_range else sorted(sizes)  # type: ignore[assignment]
    if ordered[0] < 0:
        raise ValueError(f"sizes has {ordered[0]}, and no size is negative")
    return ordered
