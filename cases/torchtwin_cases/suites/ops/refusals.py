"""Generated calls that should be refused. Where the reference accepts one, the results are compared as usual."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from ... import Case, Context, Data
from ...layouts import applies, relaid
from ...program import Let, Observe, Program, Rule, Try, Var
from ...tensors import COMPLEXES, FLOATS, INTEGERS
from .. import spoiling
from . import traits, values
from .assembly import Assembler
from .calls import call, forms, is_rearranged
from .entries import Sample
from .parameters import is_ints

Bad = tuple[Sample, str, dict[str, Any]]  # a sample, its axis, and options for the case

_READ_BACK = 5000  # elements
_USUAL = {"int": 1, "float": 0.5, "str": ""}

# A gap in one dtype, such as float16, is a kernel that PyTorch lacks. A gap in a whole category is a rule.
_CATEGORIES = {"bool": ("bool",), "int64": INTEGERS, "float32": FLOATS, "complex64": COMPLEXES}


def aftermath(case: Case) -> Case | None:
    """For a call that may be refused, a case that attempts it and then looks at its inputs."""
    lets = list(takewhile(lambda step: type(step) is Let, case.program.steps))
    inputs = {
        step.name: Var(step.name)
        for step in lets
        if type(step) is Let and type(step.value) is Data and step.value.numel <= _READ_BACK
        if step.name and not step.name.startswith("out")
    }
    if case.expect != "refused" or not inputs:
        return None
    # A call that is accepted may write to its inputs, and has a case of its own. Fresh ones are then observed.
    fresh = {step.name: step.value for step in lets if type(step) is Let and step.name in inputs}
    attempt = Try("the call", (lets[-1], Let("inputs", fresh)))
    seen = Observe("inputs after the refusal", Var("inputs"), Rule("exact", "mutation", ignore=("strides",)))
    program = Program((*lets[:-1], Let("inputs", inputs), attempt, seen))
    axes = (*case.axes, "after_refusal")
    return Case(program, axes, generated=case.generated, misshapen=case.misshapen, after_refusal=True)


class Refusals:
    def __init__(self, make: Assembler, samples: list[Sample], effort: int) -> None:
        self.make, self.effort, self.entry = make, effort, make.entry
        self.samples = [s for s in samples if s.tensors and 1 < s.tensors[0].numel <= 5000 and s.outputs]
        self._factories = [s for s in samples if not s.tensors and s.outputs]
        # These ops take any shapes, or leave the check to the caller and read past the end.
        self._is_unchecked = traits.trusts_its_arguments(self.entry.path) or self.entry.path == "lu_unpack"

    def cases(self) -> Iterator[Case]:
        if self.samples:
            for bad, axis, options in (
                *self._dims(),
                *self._shapes(),
                *self._dtypes(),
                *self._indices(),
                *self._values(),
                *self._masks(),
                *self._writes(),
                *self._beyond_memory(),
            ):
                yield self.make.case(bad, axis, expect="refused", **options)
        for bad in self._made_beyond_memory():
            yield self.make.case(bad, "bad_size", expect="refused", kind="metadata")

    def spoilt(self, context: Context) -> Iterator[Case]:
        """Each argument that some sample gives, or that has a default, is spoilt in each way."""
        if self._is_unchecked or context.depth == "quick":
            return
        holders: dict[Any, list[tuple[Sample, Any]]] = {}
        overloads = context.oracle("torchtwin_oracle.signatures:signatures")[self.entry.path]
        # An optional parameter is spoilt as if it had been given a value of its kind.
        usual = {name: _USUAL.get(kind) for overload in overloads for name, kind, *_ in overload}
        defaults = {name: usual.get(name) if value is None else value for name, value in self.entry.defaults.items()}
        for sample in self.samples or self._factories:
            unset = {name: value for name, value in defaults.items() if name not in sample.named(self.entry)}
            for key, value in (*enumerate(sample.args), *(unset | sample.kwargs).items()):
                if spoiling.spoilt(value) or spoiling.of_other_type(value):
                    holders.setdefault(key, []).append((sample, value))
        for key, held in holders.items():
            sample, value = self.make.pick(held)
            sample = sample.mapped(lambda data: replace(data, requires_grad=False))
            ways = {"bad_option": spoiling.spoilt(value), "bad_type": spoiling.of_other_type(value)}
            ways |= {} if self.entry.is_pointwise else {"bad_rank": spoiling.of_other_rank(value)}
            for axis, others in ways.items():
                for other in others:
                    yield spoiling.if_refused(call(self.entry, sample.with_argument(key, other)), axis)
        for sample in self.make.some(self.samples or self._factories, int(not is_rearranged(self.entry))):
            yield spoiling.if_refused(call(self.entry, sample.with_argument("unknown", 1)), "bad_type")

    def _dims(self) -> Iterator[Bad]:
        with_dims = [
            (sample, key, value)
            for sample in self.samples
            for name, (key, value) in sample.named(self.entry).items()
            if name in ("dim", "dims", "dim0", "dim1", "dim2", "axis")
            and type(value) in (int, tuple, list)
            and value != ()
        ]
        for (sample, key, value), side in zip(self.make.some(with_dims, 2) * 2, (0, 1)):
            rank = len(sample.tensors[0].shape) + (self.entry.path in ("stack", "unsqueeze", "unsqueeze_copy"))
            beyond = (rank, -rank - 1)[side]
            yield sample.with_argument(key, beyond if type(value) is int else (*value[:-1], beyond)), "bad_dim", {}
            if type(value) is not int and value and side:
                yield sample.with_argument(key, (*value, value[0])), "bad_dim", {}

    def _shapes(self) -> Iterator[Bad]:
        make, path = self.make, self.entry.path
        if traits.overwrites(path) or traits.reads_storage(path) or self._is_unchecked:
            return
        # Each operand takes its turn, also one that few samples give.
        holders = [[s for s in self.samples if s.tensors[max(i, 1) :] and s.tensors[i].numel > 1] for i in range(5)]
        count = (self.effort + 1) // 2
        for place, sample in [
            (place, sample) for place, held in enumerate(holders) for sample in make.some(held, count)
        ]:
            data = sample.tensors[place]
            dim = make.pick([dim for dim, size in enumerate(data.shape) if size > 1])
            longer = np.concatenate([data.array(), data.array().take([-1], dim)], dim)
            # Should the reference accept it, the repeated slice may have made a matrix singular.
            options = {"kind": "metadata"} if self.entry.kind == "solver" else {}
            yield sample.with_tensors({place: values.like(data, longer)}), "bad_shape", options

    def _beyond_memory(self) -> Iterator[Bad]:
        """A result that no machine can hold, from operands that are one expanded row."""
        sample, path = self.make.pick(self.samples), self.entry.path
        first = sample.tensors[0].shape
        is_copy = (self.entry.is_pointwise or traits.moves_data(path)) and not traits.walks_before_allocating(path)
        if is_copy and math.prod(sample.outputs[0][2]) >= math.prod(first) and not traits.reads_storage(path):
            alike = [place for place, data in enumerate(sample.tensors) if data.shape == first]
            origins = dict.fromkeys(alike, lambda x: x[:1].expand(2**47, *first[1:]))
            yield sample, "bad_size", {"kind": "metadata", "origins": origins, "ignore": ("strides",)}

    def _made_beyond_memory(self) -> Iterator[Sample]:
        """The same from a factory, with each of its whole numbers in turn."""
        for sample in self.make.some([s for s in self._factories if math.prod(s.outputs[0][2]) > 1], self.effort):
            for place, old in enumerate(sample.args):
                if type(old) is int:
                    yield sample.with_argument(place, 2**47)
                elif is_ints(old) and old:
                    yield sample.with_argument(place, (2**47, *old[1:]))

    def _dtypes(self) -> Iterator[Bad]:
        for dtype, category in _CATEGORIES.items():
            sample = self.make.pick(self.samples)
            if (
                not any(member in self.entry.dtypes for member in category)
                and sample.tensors[0].dtype == self.make.dtype
            ):
                own = [i for i, data in enumerate(sample.tensors) if data.dtype == self.make.dtype]
                cast = {i: Data.of(np.real(sample.tensors[i].array()), dtype) for i in own}
                yield sample.with_tensors(cast), "bad_dtype", {"kind": "metadata"}

    def _indices(self) -> Iterator[Bad]:
        # Of their other arguments, such as a bag's offsets, PyTorch checks less.
        is_bag = self.entry.path.endswith(("embedding_bag", "max_unpool2d", "max_unpool3d"))
        if not (traits.checks_indices(self.entry.path) or is_bag):
            return
        indexed = [
            (s, i) for s in self.samples for i, data in enumerate(s.tensors) if data.dtype == "int64" and data.numel
        ]
        indexed = [(sample, place) for sample, place in indexed if place == 1 or not is_bag]
        for (sample, place), sign in zip(self.make.some(indexed, 2) * 2, (1, -1)):
            indices = sample.tensors[place].array().copy()
            indices.flat[-1] = sign * (max(sample.tensors[0].numel, math.prod(sample.outputs[0][2])) + 1)
            yield sample.with_tensors({place: Data.of(indices)}), "bad_index", {}
            if "inplace" in forms(self.entry):  # it may have written before it comes to the last index
                yield sample.with_tensors({place: Data.of(indices)}), "bad_index", {"form": "inplace"}

    def _values(self) -> Iterator[Bad]:
        """One element outside a range that all the samples keep to, as probabilities and variances do."""
        sample = self.make.pick(self.samples)
        alike = [each.tensors for each in self.samples if len(each.tensors) == len(sample.tensors)]
        for place, data in enumerate(sample.tensors[:3] if self.entry.kind != "solver" else ()):
            low, high = values.span(*(tensors[place] for tensors in alike))
            for outside in [-0.5] * (low >= 0) + [1.5] * (low >= 0 and high <= 1) if data.dtype in FLOATS else ():
                spoilt = data.array().copy()
                spoilt.flat[-1:] = outside
                yield sample.with_tensors({place: values.like(data, spoilt)}), "bad_value", {"kind": "metadata"}

    def _masks(self) -> Iterator[Bad]:
        """A mask of bytes, where one of booleans is due."""
        masked = [(s, i) for s in self.samples for i, data in enumerate(s.tensors) if i and data.dtype == "bool"]
        for sample, place in self.make.some(masked, int(not self.entry.path.startswith("masked."))):
            mask = Data.of(sample.tensors[place].array(), "uint8")
            yield sample.with_tensors({place: mask}), "bad_dtype", {"kind": "metadata"}

    def _writes(self) -> Iterator[Bad]:
        sample, available = self.make.pick(self.samples), forms(self.entry)
        first = sample.tensors[0]
        if "out" in available and len(sample.outputs) == 1 and sample.outputs[0][1] in FLOATS:
            yield sample, "bad_dtype", {"out": [Data.of(np.zeros(0), "int64")], "kind": "metadata"}
        if "inplace" in available and self.entry.is_pointwise and applies("expanded", first.shape):
            yield sample.with_tensors({0: relaid(first, "expanded")}), "bad_destination", {"form": "inplace"}
            if len(sample.tensors) > 1:
                wider = values.drawn(sample.tensors[-1], (2, *first.shape), (1, 2), self.make.rng)
                narrow = sample.with_tensors({len(sample.tensors) - 1: wider})
                yield narrow, "bad_destination", {"form": "inplace"}
