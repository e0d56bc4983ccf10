"""The two callables as the sides of a trial, and what a kernel is excused that an op of PyTorch's would not be."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from torchtwin_cases.observations import Outcome
from torchtwin_cases.suite import Case
from torchtwin_cases.tensors import TensorValue, rounded

from ..judging import numerics
from ..judging.reruns import moved
from ..judging.tolerances import EPS, real_dtype
from ..judging.trials import Trial
from ..judging.verdict import DISCARDED
from ..workers import wire
from ..workers.worker import Worker
from .limits import Limits
from .programs import CallCase, Demands
from .tolerance import Excuse, TolerantSides, excused

_NEARBY = 12  # reruns of the reference
_NEARBY_UNITS = 4  # by which they move each input at most


@dataclass(frozen=True)
class _Answers:
    worker: Worker

    def run_packed(self, programs: Sequence[bytes], timeouts: Sequence[float | None] | None = None) -> list[bytes]:
        return self.worker.run_packed(programs, timeouts)

    def on_other_cpus(self, case: Case) -> tuple[()]:
        """The reference is the user's function, on this processor alone."""
        return ()

    def margins(self, case: Case) -> None:
        """None are recorded: it can run every rerun."""

    def restart(self) -> None:
        """Its process runs nothing but the reference, so nothing else can have damaged it."""


class Callables(TolerantSides):
    def __init__(self, reference: Worker, candidate: Worker, limits: Limits, demands: Demands) -> None:
        super().__init__(_Answers(reference), candidate, demands.tolerance)
        self.workers, self._limits, self._casts = (reference, candidate), limits, "dtype" in demands.ignored

    def run(self, cases: Sequence[Case]) -> list[Trial]:
        admitted = [self._limits.admit(case.program) for case in cases]
        trials = iter(super().run([case for case, is_admitted in zip(cases, admitted) if is_admitted]))
        nothing = wire.pack_outcome(Outcome())
        return [next(trials) if ok else Trial(case, DISCARDED, (nothing, nothing)) for case, ok in zip(cases, admitted)]

    def judged(self, case: Case, expected: bytes, actual: bytes) -> Trial:
        assert isinstance(case, CallCase)
        if expected == actual or not wire.is_done(expected):
            return super().judged(case, expected, actual)
        ours, theirs = wire.unpack_outcome(expected), wire.unpack_outcome(actual)
        theirs = excused(ours, _cast(ours, theirs) if self._casts else theirs, _undefined(case))
        verdict = super().judged(case, expected, wire.pack_outcome(theirs)).verdict
        if verdict.status == "diverge" and verdict.differing is not None and not (self.tolerance or case.is_exact):
            theirs = excused(ours, theirs, self._unstable(case, ours))
            verdict = super().judged(case, expected, wire.pack_outcome(theirs)).verdict
        return Trial(case, verdict, (expected, actual))

    def _unstable(self, case: CallCase, ours: Outcome) -> Excuse:
        """An element is not defined more closely than the reference's own answers scatter when its inputs move by a few
        units in their last place. That is so where a ReLU's input is nearly 0, or two scores nearly tie.

        Bound: twice the scatter at that element. Not in an input that is only to be read.
        """
        step = _NEARBY_UNITS * EPS.get(real_dtype(case.rule.precision or "") or "", 0.0)
        others = [self.ask(moved(case.program, sample, step)) for sample in range(_NEARBY if step else 0)]

        def excuse(index: int, expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
            may_round = (ours.observations[index].rule or case.rule).kind != "exact"
            seen = [each.value for other in others if may_round for each in other.observations[index : index + 1]]
            arrays = [each.array() for each in seen if type(each) is TensorValue and each.shape == expected.shape]
            scatter = np.max([numerics.finite(numerics.error(each, expected)) for each in arrays], 0, initial=0.0)
            return np.asarray((numerics.error(actual, expected) <= 2 * scatter) & (scatter > 0))

        return excuse


def _undefined(case: CallCase) -> Excuse:
    """A NaN that the reference made itself, as of 0 / 0, is no answer to hold a kernel to.

    Bound: one that it was given must come through. Only after an infinite input does NaN do for an infinity.
    """

    def excuse(index: int, expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
        poisoned = np.isinf(expected) & np.isnan(actual) & case.is_poisoned
        return np.asarray(poisoned | (np.isnan(expected) & (not case.has_nan)))

    return excuse


def _cast(ours: Outcome, theirs: Outcome) -> Outcome:
    """The candidate's outcome in the reference's dtypes."""
    seen = list(theirs.observations)
    for index, (one, other) in enumerate(zip(ours.observations, seen)):
        if type(one.value) is TensorValue and type(other.value) is TensorValue:
            data = rounded(other.value.array(), one.value.dtype).tobytes()
            seen[index] = replace(other, value=replace(other.value, dtype=one.value.dtype, data=data))
    return replace(theirs, observations=tuple(seen))
