"""A tolerance of the user's, in place of the judge's."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from torchtwin_cases.observations import Fields, Outcome
from torchtwin_cases.program import Rule
from torchtwin_cases.suite import Case
from torchtwin_cases.tensors import TensorValue

from ..judging import numerics
from ..judging.trials import Answers, Sides, Trial
from ..workers import wire
from ..workers.worker import Worker

#: From the position of an observation and a tensor's values on both sides, a mask of the elements that count as equal.
Excuse = Callable[[int, np.ndarray, np.ndarray], Any]


def user_tolerance(rtol: float | None, atol: float | None) -> tuple[float, float] | None:
    if rtol is None and atol is None:
        return None
    if not (0 <= (rtol or 0) < math.inf and 0 <= (atol or 0) < math.inf):
        raise ValueError(f"rtol is {rtol} and atol is {atol}; neither may be negative or infinite")
    return rtol or 0.0, atol or 0.0


class TolerantSides(Sides):
    """With a relative and an absolute tolerance, floats that may round pass within it, and fail outside it."""

    def __init__(self, reference: Answers, target: Worker, tolerance: tuple[float, float] | None) -> None:
        super().__init__(reference, target)
        self.tolerance = tolerance

    def judged(self, case: Case, expected: bytes, actual: bytes) -> Trial:
        if (tolerance := self.tolerance) is None or expected == actual:
            return super().judged(case, expected, actual)
        ours = wire.unpack_outcome(expected)
        rules = [seen.rule or case.rule for seen in ours.observations]
        rounds = list(map(_may_round, rules))
        theirs = excused(
            ours,
            wire.unpack_outcome(actual),
            lambda i, one, other: ~numerics.outside(other, one, tolerance) & rounds[i],
        )
        exact = [replace(rule, kind="exact", bound=None) if may else rule for rule, may in zip(rules, rounds)]
        ours = replace(ours, observations=tuple(replace(s, rule=rule) for s, rule in zip(ours.observations, exact)))
        # Judged exactly, PyTorch's own rounding in another layout would count as its fault, and excuse the target.
        verdict = super().judged(replace(case, layout_free=False), *map(wire.pack_outcome, (ours, theirs))).verdict
        is_outside = verdict.differing is not None and verdict.observation is not None and rounds[verdict.observation]
        return Trial(case, replace(verdict, tolerance=tolerance) if is_outside else verdict, (expected, actual))


def _may_round(rule: Rule) -> bool:
    """A result may, though PyTorch's is exact. An input that is only to be read may not."""
    return rule.symptom == "value" if rule.kind == "exact" else rule.kind not in ("metadata", "growth")


def excused(ours: Outcome, theirs: Outcome, excuse: Excuse) -> Outcome:
    """The target's outcome, with the reference's elements in place of those that are excused."""

    def mended(index: int, expected: Any, actual: Any) -> Any:
        if type(expected) is not type(actual) or expected == actual:
            return actual
        if type(actual) is float:
            return expected if excuse(index, np.asarray(expected), np.asarray(actual)) else actual
        if type(actual) is Fields:
            return replace(actual, values=mended(index, expected.values, actual.values))
        if type(actual) is list and len(actual) == len(expected):
            return [mended(index, *pair) for pair in zip(expected, actual)]
        if type(actual) is dict:
            return {key: mended(index, expected.get(key), item) for key, item in actual.items()}
        is_read = type(actual) is TensorValue and expected.data and actual.data
        if not is_read or (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
            return actual
        with np.errstate(all="ignore"):
            mask = excuse(index, expected.array(), actual.array())
        return replace(actual, data=np.where(mask, expected.array(), actual.array()).tobytes())

    pairs = enumerate(zip(ours.observations, theirs.observations))
    seen = [replace(other, value=mended(index, one.value, other.value)) for index, (one, other) in pairs]
    return replace(theirs, observations=(*seen, *theirs.observations[len(seen) :]))
