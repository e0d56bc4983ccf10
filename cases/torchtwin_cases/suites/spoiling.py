"""Calls with one argument moved to the edge of what makes sense, or just past it. Only what PyTorch refuses counts.

What it accepts there is often an accident, such as a padding that it never reads, and is no case.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .. import Builder, Case, Data, Rule, host
from ..builder import lift
from ..program import Call, Let, Program

_USUAL = host.RuntimeError, host.ValueError, host.IndexError, host.AssertionError
#: By axis, the classes of error of which any will do. Such a call trips whichever line of PyTorch comes first.
_REFUSALS = {"bad_rank": _USUAL, "bad_type": (*_USUAL, host.TypeError, host.AttributeError)}


def spoilt(value: Any) -> list[Any]:
    """Values of the same type as a flag, a number, a string or a sequence of whole numbers."""
    kind = type(value)
    if kind in (tuple, list) and value and all(type(item) is int for item in value):
        others = [kind(items) for items in ([*value, value[-1]], value[:-1], [*value[:-1], 0], [*value[:-1], -1])]
    elif kind is bool:
        others = [not value]
    elif kind is int:
        others = [0, -1, value + 1]
    else:
        others = [0.0, -0.01, 1.01] if kind is float else ["other"] if kind is str else []
    return [other for other in others if other != value]


def of_other_rank(value: Any) -> list[Data]:
    """A tensor with one dimension more, with one or two less, and with none."""
    if type(value) is not Data or not 0 < value.numel <= 5000:
        return []
    array = value.array()
    lower = [array[(0,) * lost] for lost in range(1, array.ndim + 1) if lost in (1, 2, array.ndim)]
    return [Data.of(other, value.dtype) for other in (array[None], *lower)]


def of_other_type(value: Any) -> list[Any]:
    """A fraction for a whole number, several numbers for one, and a word or a number for a tensor."""
    kind = type(value)
    if kind in (tuple, list) and value and type(value[-1]) in (int, Data):
        return [kind([*value[:-1], 1.5])]
    if kind in (int, float):
        return [lift(host.numpy.ones(2)), *[value + 0.5] * (kind is int)]
    return ["other"] if kind is Data else []


def variants(call: Call) -> Iterator[tuple[int | str, Call]]:
    """The call with each of its arguments spoilt in each way, and that argument's position or keyword."""
    for place, value in enumerate(call.args):
        for other in spoilt(value):
            yield place, replace(call, args=(*call.args[:place], other, *call.args[place + 1 :]))
    for name, value in call.kwargs.items():
        for other in spoilt(value):
            yield name, replace(call, kwargs=call.kwargs | {name: other})


def if_refused(call: Any, axis: str) -> Case:
    """A case that is discarded unless PyTorch refuses the call: if it does not, its last step raises."""
    b = Builder()
    refusals = b.let("refusals", [1])
    with b.within(host.contextlib.suppress(*_REFUSALS[axis])) if axis in _REFUSALS else b.attempt("the call"):
        b.do(call)
        b.do(refusals.clear())
    if axis in _REFUSALS:
        b.observe("is refused", host.bool(refusals), Rule("exact", "accepted"))
    steps = b.program().steps
    program, reference = (Program((*steps, Let(None, lift(last)))) for last in (refusals.clear(), refusals.pop()))
    return Case(program, (axis,), expect="tentative", reference=reference)
