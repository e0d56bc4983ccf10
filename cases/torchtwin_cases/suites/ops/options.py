"""Generated cases that change a sample's options, since the database tries few of their combinations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ... import Case
from ...program import Lib
from . import traits
from .assembly import Assembler
from .entries import Sample

# They choose a device or a storage format, repeat another option, or promise something about the input.
FIXED_OPTIONS = frozenset(
    {"requires_grad", "pin_memory", "non_blocking", "sparse", "sparse_grad", "cudnn_enabled", "assume_unique", "sorted"}
    | {"return_indices", "return_inverse", "return_counts", "as_tuple", "need_weights", "stable", "accumulate"}
)
_DIMS = ("dim", "dims", "dim0", "dim1", "dim2", "axis")
_CHOICES = (("none", "mean", "sum"), ("forward", "backward", "ortho"), ("zeros", "border", "reflection"))


class Options:
    def __init__(self, make: Assembler, samples: list[Sample], effort: int) -> None:
        self.make, self.samples, self.effort, self.entry = make, samples, effort, make.entry

    def cases(self) -> Iterator[Case]:
        # A solver's options say which half of a matrix means anything.
        if self.entry.kind == "solver" or traits.trusts_its_arguments(self.entry.path):
            return
        yield from self._one_by_one()
        yield from self._each_flag_with_the_numbers()
        yield from self._result_dtypes()
        rich = [sample for sample in self.samples if self._options(sample)]
        breadth = max((len(self._options(sample)) for sample in rich), default=0)
        for _ in range(min(breadth**2, 16) * self.effort // 2 if not traits.overwrites(self.entry.path) else 0):
            sample = self.make.pick(rich)
            for _ in range(self.make.pick([1, 2, 3])):
                sample = self._mutated(sample)
            yield self.make.case(sample, "options", order=1)

    def _options(self, sample: Sample) -> list[tuple[int | str, str, Any]]:
        """The key, name and value of each argument that is a plain value, or a sequence of whole numbers."""
        names = dict(enumerate(self.entry.parameters))
        found: list[tuple[Any, str, Any]] = [
            (key, str(names.get(key, key)), value) for key, value in enumerate(sample.args)
        ]
        found += [(name, name, value) for name, value in sample.kwargs.items()]
        return [
            (key, name, value)
            for key, name, value in found
            if name not in FIXED_OPTIONS and (type(value) in (bool, int, float, str) or _is_sizes(value))
        ]

    def _mutated(self, sample: Sample) -> Sample:
        """The sample with one option left out, or moved a little."""
        make, options = self.make, self._options(sample)
        if not options:
            return sample
        if make.rng.random() < 0.3:
            key = make.pick(
                [key for key, _, _ in options if isinstance(key, str) or key == len(sample.args) - 1] or [""]
            )
            if isinstance(key, str):
                return replace(sample, kwargs={name: value for name, value in sample.kwargs.items() if name != key})
            return replace(sample, args=sample.args[:-1]) if key > 1 else sample
        key, name, value = make.pick(options)
        if _is_sizes(value):
            place = make.rng.integers(len(value))
            other = type(value)(size + make.pick([-1, 1]) * int(index == place) for index, size in enumerate(value))
        else:
            other = value + make.pick([-1, 1]) if type(value) is int else self._another(name, value, sample)
        return sample if other is None else sample.with_argument(key, other)

    def _one_by_one(self) -> Iterator[Case]:
        """Each option that the samples or the signature know of, at another value."""
        make, entry = self.make, self.entry
        known: dict[str, list[Sample]] = {name: [] for name in entry.defaults}
        for sample in self.samples:
            for name, (_, value) in sample.named(entry).items():
                if type(value) in (bool, int, float, str) or (name in _DIMS and _is_sizes(value)):
                    known.setdefault(name, []).append(sample)
        for name in sorted(set(known) - FIXED_OPTIONS):
            for sample in make.some(known[name], self.effort - 1) + make.some(self.samples, 1 + (not known[name])):
                key, value = sample.named(entry).get(name, (name, entry.defaults.get(name)))
                if (other := self._another(name, value, sample)) is not None:
                    yield make.case(sample.with_argument(key, other), "options", order=1)

    def _each_flag_with_the_numbers(self) -> Iterator[Case]:
        """A flag may choose a path on which another option is forgotten, so each is flipped with every float moved."""
        defaults = {name: value for name, value in self.entry.defaults.items() if name not in FIXED_OPTIONS}
        floats = [name for name, value in defaults.items() if type(value) is float]
        for flag in [name for name, value in defaults.items() if type(value) is bool and floats]:
            sample = self.make.pick(self.samples)
            for name in (flag, *floats):
                key = sample.named(self.entry).get(name, (name,))[0]
                value = defaults[name]
                sample = sample.with_argument(key, not value if name == flag else value * 0.75 or 0.25)
            yield self.make.case(sample, "options", order=1)

    def _result_dtypes(self) -> Iterator[Case]:
        """`dtype=` casts the input before the op, and not the result after it. No signature tells who takes it."""
        entry = self.entry
        if entry.kind not in ("sum", "reduction") or entry.path.startswith("nn.") or traits.draws(entry.path):
            return
        lone = [s for s in self.samples if len(s.tensors) == 1 and s.args and s.args[0] is s.tensors[0]]
        for sample, dtype in zip(self.make.some(lone, 2), ("int64", "float64")):
            yield self.make.case(sample.with_argument("dtype", Lib(dtype)), "options", "mixed_dtypes")

    def _another(self, name: str, value: Any, sample: Sample) -> Any:
        if type(value) is bool:
            return not value
        if name in _DIMS and (type(value) is int or _is_sizes(value)) and sample.tensors:
            rank = max(len(sample.tensors[0].shape), 1)
            from_the_other_end = [dim + rank if dim < 0 else dim - rank for dim in np.ravel(value).tolist()]
            return from_the_other_end[0] if type(value) is int else type(value)(from_the_other_end)
        if name == "ignore_index":
            labels = [data for data in sample.tensors if data.dtype == "int64" and data.numel]
            return int(self.make.pick(labels[0].array().reshape(-1))) if labels else None
        if name in ("alpha", "beta", "value", "correction") and type(value) in (int, float):
            return self.make.pick([0, 2, 0.5, 3])
        if type(value) is float:
            return self.make.pick([0.25, 0.375]) if abs(value) < 0.01 else value * self.make.pick([0.75, 1.5])
        return next((self.make.pick([c for c in group if c != value]) for group in _CHOICES if value in group), None)


def _is_sizes(value: Any) -> bool:
    return type(value) in (tuple, list) and len(value) > 0 and all(type(size) is int for size in value)
