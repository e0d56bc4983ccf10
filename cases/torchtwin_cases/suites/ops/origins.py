"""Generated cases whose operand comes straight from another call, which a library may have put off or only marked."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ... import Case, Data, torch
from ...program import Lib
from ...tensors import COMPLEXES
from . import traits, values
from .arguments import Arguments
from .parameters import Bound


class Origins:
    def __init__(self, drawn: Arguments) -> None:
        self.drawn, self.make, self.path = drawn, drawn.make, drawn.path
        self.calls = [call for call in drawn.calls if call.tensors and call.tensors[0].numel]

    def cases(self) -> Iterator[Case]:
        if not self.calls or self.make.entry.kind == "metadata" or traits.draws(self.path):
            return
        if self.make.dtype == "complex64":
            yield from self._conjugates()
        if (self.drawn.effort > 1 or traits.is_common(self.path)) and not self.drawn.is_delicate:
            yield from self._constants()
        if self.drawn.effort > 1 and not self.drawn.is_delicate:
            yield from self._negated()

    def _constants(self) -> Iterator[Case]:
        """The first operand is fresh from a factory, so a compiler may fold the call, and forget an option."""
        calls = [self.make.pick(self.calls).bare]
        if traits.is_common(self.path) and self.drawn.effort > 1:
            calls += [self.drawn.varied(call, shapes_stay=True) for call in self.make.some(self.calls, 2)]
        calls = [call for call in calls if call.tensors]
        if calls and "dtype" in calls[0].parameters and self.make.dtype == "float32":
            calls.append(calls[0].given(dtype=Lib("float64")))
        yield from (self._on_constant(call, *["argument"] * bool(number)) for number, call in enumerate(calls))

    def _on_constant(self, call: Bound, *axes: str) -> Case:
        first, number = call.tensors[0], self.make.pick((0, 1, 1, 2))
        dtype = getattr(torch, first.dtype)
        factory = (torch.zeros, torch.ones, torch.full)[number](first.shape, *[2] * (number == 2), dtype=dtype)
        same = replace(values.like(first, np.full(first.shape, number)), requires_grad=False)
        return self.make.case(
            call.with_tensors({0: same}).sample, "origin", "ties", *axes, origins={0: lambda _: factory}
        )

    def _negated(self) -> Iterator[Case]:
        """The imaginary part of a conjugate is a view whose negation is pending."""
        call = self.make.pick(self.calls)
        places = [place for place, data in enumerate(call.tensors) if data.dtype == "float32"]
        if places and traits.is_common(self.path) and "_norm" not in self.path:
            origins = {self.make.pick(places): lambda x: torch.complex(x, -x).conj().imag}
            yield self.make.case(call.sample, "origin", "negated", origins=origins)

    def _conjugates(self) -> Iterator[Case]:
        """All operands, and each alone as the adjoint of a matrix, which a kernel may take as a flag."""
        sample = self.make.pick([call for call in self.calls if call.tensors[1:]] or self.calls).sample
        places = [place for place, data in enumerate(sample.tensors) if data.dtype in COMPLEXES]
        yield self.make.case(sample, "origin", "conjugated", order=1, origins=dict.fromkeys(places, _conjugate))
        for place in places[:3] if places[1:] else ():
            data = sample.tensors[place]
            is_matrix = len(data.shape) > 1
            moved = sample.with_tensors({place: _adjoint(data)}) if is_matrix else sample
            origins = {place: (lambda x: x.mH) if is_matrix else _conjugate}
            yield self.make.case(moved, "origin", "conjugated", order=1, origins=origins)


def _conjugate(x: Any) -> Any:
    return x.conj()


def _adjoint(data: Data) -> Data:
    return values.like(data, data.array().conj().swapaxes(-1, -2))
