"""Generated cases whose arguments are drawn from what an op's signature accepts, and not from near its samples.

A *change* is one thing to try: a rank, a dimension, a value or form of one argument, a layout or a spelling. Each case
makes two or three to one sample. Every change leads a case in its turn, and the others in it are drawn, so pairs meet.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ... import Case, Context, Data
from ...program import Lib
from ...tensors import DTYPES, INTEGERS, is_inexact
from . import geometry, traits, values
from .assembly import Assembler
from .calls import forms, is_rearranged
from .entries import Sample
from .options import FIXED_OPTIONS
from .parameters import Bound, Parameter, bind, is_ints

_SMALL = 700  # elements, in all of a sample's tensors
# Their values decide how the other arguments are read, or what is returned.
_UNCHANGED = FIXED_OPTIONS - {"stable", "accumulate"} | {"inplace", "size_average", "reduce", "compute_uv"}
_FORMATS = ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d")
# The order in which a case's changes are made. It has at most one of each stage, but for `argument`.
_STAGES = ("rank", "each_dim", "unit_dim", "argument", "scattered", "spelling")


@dataclass(frozen=True)
class _Change:
    stage: str
    apply: Callable[[Bound], Bound | None] = lambda call: call
    is_safe: bool = True  # most ops accept it, so it seldom costs the case that it joins
    options: dict[str, Any] = field(default_factory=dict)
    suits: Callable[[Bound], bool] = lambda call: True  # asked of the sample before any change


class Arguments:
    def __init__(self, make: Assembler, samples: list[Sample], effort: int, context: Context) -> None:
        self.make, self.effort, self.entry, self.path = make, effort, make.entry, make.entry.path
        listed = context.oracle("torchtwin_oracle.signatures:signatures")[self.path]
        overloads = [] if is_rearranged(self.entry) else [[Parameter(*each) for each in one] for one in listed]
        small = [s for s in samples if s.outputs and sum(data.numel for data in s.tensors) <= _SMALL]
        filled = [sample for sample in small if not sample.tensors or sample.tensors[0].numel > 1]
        if "attention" in self.path:  # its samples saturate the softmax, which leaves most gradients mere noise
            filled = [sample.mapped(_quartered) for sample in filled]
        is_checked = not (traits.trusts_its_arguments(self.path) or traits.reads_storage(self.path))
        self.calls = [bind(sample, overloads) for sample in make.some(filled or small, 16 * effort * is_checked)]
        # A solver's options say which half of a matrix means anything, and its values are no ordinary ones.
        self.is_delicate = self.entry.kind == "solver" or traits.needs_order(self.path)

    def cases(self) -> Iterator[Case]:
        if not self.calls:
            return
        make, changes = self.make, [*self._changes, *self._of_spelling()]
        partners = [change for change in changes if change.is_safe]
        leaders = make.some(changes, len(changes)) * (1 + self.effort // 8 * 3)
        remaining = {1: 3, 3: 48}.get(self.effort, len(leaders))
        for leader in leaders:
            others = [
                c for c in make.some(partners, make.pick([1, 2])) if c.stage != leader.stage or not leader.is_safe
            ]
            if remaining and (case := self._case(leader, others)):
                remaining -= 1
                yield case
        yield from self._ranks_by_layouts()

    @cached_property
    def _changes(self) -> list[_Change]:
        return [*self._of_geometry(), *self._of_arguments()]

    def varied(self, call: Bound, shapes_stay: bool = False) -> Bound:
        """The call after one drawn change of an argument or of its dimensions."""
        stages = ("argument",) if shapes_stay else _STAGES[:4]
        changes = self.make.some([change for change in self._changes if change.stage in stages], 3)
        changed = filter(None, (change.apply(call) for change in changes))
        return next((each for each in changed if each.tensors), call)

    def _ranks_by_layouts(self) -> Iterator[Case]:
        """Each rank in two strided layouts, since a library may fold the leading dimensions of some ranks alone."""
        ranks = [change for change in self._changes if change.stage == "rank"][1:]
        for change in ranks if traits.is_common(self.path) and self.effort > 1 else ():
            for arrange in (geometry.permuted, geometry.scattered):
                call = self.make.pick(self.calls)
                if (call := change.apply(call) or call).tensors[0].numel:
                    sample = call.with_tensors({0: arrange(call.tensors[0], self.make.rng)}).sample
                    yield self.make.case(sample, "drawn", "rank", "scattered", order=int(self.has_gradient(call)))

    def _case(self, leader: _Change, others: list[_Change]) -> Case | None:
        changes = sorted([leader, *others], key=lambda change: _STAGES.index(change.stage))
        for call in self.make.some(self.calls, 4):
            made: list[_Change] = []
            for change in [change for change in changes if change.suits(call)]:
                is_repeat = change.stage != "argument" and any(done.stage == change.stage for done in made)
                if not is_repeat and (changed := change.apply(call)):
                    call = changed
                    made.append(change)
            if any(change is leader for change in made):
                sample = call.sample
                options = {key: value for change in made for key, value in change.options.items()}
                axes = dict.fromkeys(["drawn", *(change.stage for change in made), *options.pop("axes", ())])
                if "out" in axes:
                    # The strides of a destination that was resized follow from which kernel PyTorch picks.
                    options |= {
                        "out": [self._destination(output[1]) for output in sample.outputs],
                        "ignore": ("strides",),
                    }
                return self.make.case(
                    sample, *axes, order=int("out" not in axes and self.has_gradient(call)), **options
                )
        return None

    def has_gradient(self, call: Bound) -> bool:
        """PyTorch writes out of bounds for a window of padding alone, and miscounts a variance over no dimensions."""
        if "max_pool" in self.path:
            return not np.any(call.arguments.get("padding", 0))
        return self.path not in ("std", "var", "std_mean", "var_mean") or call.arguments.get("dim") != ()

    def _destination(self, dtype: str) -> Data:
        """A tensor whose shape no result has, for the op to resize."""
        shape = self.make.pick([(1, 1, 1, 1, 1, 1, 1, 2), (1, 1, 1, 1, 1, 7, 1, 41)])
        return values.drawn(Data.of(0, dtype), shape, (1, 9), self.make.rng)

    def _of_geometry(self) -> Iterator[_Change]:
        rng = self.make.rng
        if not all(call.tensors for call in self.calls):
            return
        # PyTorch does not check that pivots fit their matrix.
        for rank in range(0 if self.path == "lu_unpack" else 5 if traits.is_superlinear(self.path) else 7):
            change = partial(geometry.with_rank, rank=rank, rng=rng, keeps_values=self.is_delicate)
            yield _Change("rank", change, is_safe=rank > 2 and not self.path.startswith("nn."))
        for dim in range(-4, 5) if any(call.dims for call in self.calls) and not self.is_delicate else ():
            yield _Change("each_dim", partial(geometry.on_dim, dim=dim))
        if not self.is_delicate:
            yield _Change("unit_dim", partial(geometry.with_unit_dim, rng=rng))
        for place in range(min(max(len(call.tensors) for call in self.calls), 4)):
            yield _Change("scattered", partial(self._scattered, [place]))
        yield _Change("scattered", partial(self._scattered, range(8)))

    def _scattered(self, places: Any, call: Bound) -> Bound | None:
        chosen = {place: data for place, data in enumerate(call.tensors) if place in places}
        moved = {place: geometry.scattered(data, self.make.rng) for place, data in chosen.items()}
        return call.with_tensors(moved) if moved else None

    def _of_arguments(self) -> Iterator[_Change]:
        parameters = {p.name: p for call in self.calls for p in call.parameters.values() if p.name not in _UNCHANGED}
        for name, parameter in parameters.items() if not self.is_delicate else ():
            seen = {repr(value): value for call in self.calls if _is_plain(value := call.arguments.get(name, call))}
            # A flag or a mode suits any sample. Another sample's number may not.
            known = [False, True] if parameter.kind == "bool" else self.make.some([*seen.values()], 4)
            for value in () if parameter.is_dim else known:
                yield _Change("argument", partial(_set, name, lambda *_, v=value: v), parameter.kind in ("bool", "str"))
            for value in _BY_KIND.get("dims" if parameter.is_dim else parameter.kind, _none)(self, parameter):
                yield _Change("argument", partial(_set, name, value), is_safe=False)
            if parameter.takes_none:
                yield _Change("argument", partial(_set, name, lambda *_: None), is_safe=False)
            if not parameter.required and any(name in call.arguments for call in self.calls):
                yield _Change("argument", partial(Bound.without, name=name), is_safe=False)

    def _of_spelling(self) -> Iterator[_Change]:
        available = forms(self.entry)
        if self.entry.is_function and not traits.fills(self.path):
            yield _Change("spelling", lambda call: replace(call, positional=0) if call.named else None, is_safe=False)
        yield _Change("spelling", lambda call: replace(call, positional=1) if call.named else None, is_safe=False)
        if self.path != "unique_consecutive":  # PyTorch takes its two flags for one another if they come by position
            yield _Change("spelling", _by_position, is_safe=False)
        if "method" in available:
            yield _Change("spelling", options={"form": "method", "axes": ("method",)}, suits=_starts_with_a_tensor)
        if "inplace" in available:
            yield _Change("spelling", options={"form": "inplace", "axes": ("inplace",)}, suits=keeps_its_shape)
        # The strides of eigenvectors are compared whatever the rule says.
        if "out" in available and self.path != "linalg.eig":
            yield _Change("spelling", fits_out, options={"axes": ("out",)})


#: Gives an argument's new value from the call and its old value, or NotImplemented if it has none to give.
Value = Callable[[Bound, Any], Any]


def _set(name: str, value: Value, call: Bound) -> Bound | None:
    if name not in call.parameters or (new := value(call, call.arguments.get(name))) is NotImplemented:
        return None
    return call.given(**{name: new})


def _quartered(data: Data) -> Data:
    return values.like(data, data.array() / 4) if is_inexact(data.dtype) else data


def _is_plain(value: Any) -> bool:
    return type(value) in (bool, int, float, str) or is_ints(value)


def _by_position(call: Bound) -> Bound | None:
    count = sum(not parameter.keyword_only for parameter in call.parameters.values())
    return replace(call, positional=count) if call.named else None


def _starts_with_a_tensor(call: Bound) -> bool:
    return call.positional > 0 and type(call.sample.args[0]) is Data


def keeps_its_shape(call: Bound) -> bool:
    return _starts_with_a_tensor(call) and call.outputs[0][2] == _shape(call)


def fits_out(call: Bound) -> Bound | None:
    known = len(call.outputs) < 5 and all(output[1] in DTYPES for output in call.outputs)
    return call if known and "dtype" not in call.arguments else None


def _constants(*constants: Any) -> list[Value]:
    return [lambda *_, constant=constant: constant for constant in constants]


def _shape(call: Bound) -> tuple[int, ...]:
    return call.tensors[0].shape if call.tensors else ()


def _none(arguments: Arguments, parameter: Parameter) -> list[Value]:
    return []


def _dims(arguments: Arguments, parameter: Parameter) -> list[Value]:
    rng = arguments.make.rng

    def several(call: Bound, count: int) -> list[int]:
        rank = len(_shape(call))
        return [int(dim - rank * rng.integers(2)) for dim in rng.permutation(rank)[:count]]

    def one(dim: int) -> Value:
        return lambda call, _: dim if -len(_shape(call)) <= dim < len(_shape(call)) else NotImplemented

    lists: list[Value] = [lambda call, _: several(call, 2), lambda call, _: tuple(several(call, 9))]
    return [*map(one, (0, 1, -1, -2))] + (lists + _constants(()) if parameter.kind == "ints" else [])


def _int(arguments: Arguments, parameter: Parameter) -> list[Value]:
    def size(call: Bound) -> int:
        shape, dim = _shape(call) or (3,), next(iter(call.dims.values()), -1)
        return shape[dim % len(shape) if type(dim) is int else -1]

    edges: list[Value] = [lambda c, _: size(c), lambda c, _: size(c) + 1, lambda c, _: -size(c)]
    return _constants(0, 1, 2, -1) + edges


def _ints(arguments: Arguments, parameter: Parameter) -> list[Value]:
    rng = arguments.make.rng

    def each(change: Callable[[Any], Any]) -> Value:
        return lambda _, old: change(old) if is_ints(old) and old else NotImplemented

    found = [
        each(lambda old: old[0]),
        each(lambda old: old[:1]),
        each(lambda old: (list if type(old) is tuple else tuple)(old)),
        each(lambda old: old[::-1]),
        each(lambda old: tuple(size + index for index, size in enumerate(old))),
        each(lambda old: (1,) * len(old)),
        each(lambda old: (*old[:-1], 0)),
        lambda call, old: (
            tuple(range(old, old + len(_shape(call)) - 2))[::-1] or (old,) if type(old) is int else NotImplemented
        ),
    ]
    # A factory's shape may have any rank, and no negative size.
    found += [each(lambda old: (*old[:-1], -2))] * (parameter.name in ("size", "repeats", "shape"))
    ranks = (0, 1, 3, 4, 5, 6) if parameter.name in ("size", "repeats", "dims") else ()
    return found + _constants(*(tuple(rng.integers(1, 4, rank).tolist()) for rank in ranks))


def _float(arguments: Arguments, parameter: Parameter) -> list[Value]:
    if "eps" in parameter.name:
        return _constants(0.125)
    orders = (math.inf, 3.0) if parameter.name in ("p", "ord") and not traits.draws(arguments.path) else ()
    return _constants(0.0, 1, 0.375, -0.75, 2.5, *orders)


def _scalar(arguments: Arguments, parameter: Parameter) -> list[Value]:
    dtype = arguments.make.dtype
    # C leaves undefined what a negative float becomes as an unsigned integer.
    numbers = (0, 1, 3, True, *(-2,) * (dtype != "uint8"), *(0.375, -1.5) * is_inexact(dtype))
    orders = (math.inf, -math.inf) if parameter.name in ("p", "ord") else (100,)
    return _constants(*numbers, *orders, Data.of(2, dtype if dtype in INTEGERS or is_inexact(dtype) else "int64"))


def _dtype(arguments: Arguments, parameter: Parameter) -> list[Value]:
    own = arguments.make.dtype
    wider = ["complex128"] if "complex" in own else ["float64"] if is_inexact(own) else ["int64", "int32", "float32"]
    return _constants(*map(Lib, (own, *wider)))


_BY_KIND: dict[str, Callable[[Arguments, Parameter], list[Value]]] = {
    "dims": _dims,
    "int": _int,
    "ints": _ints,
    "float": _float,
    "scalar": _scalar,
    "dtype": _dtype,
    "memory_format": lambda *_: _constants(*map(Lib, _FORMATS)),
}
