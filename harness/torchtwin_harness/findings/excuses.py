"""Which failures the expectations excuse. A known difference hides no other, so the judge is asked past it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from torchtwin_cases.suite import Case
from torchtwin_cases.tensors import is_inexact
from torchtwin_reports.records import FAILURES

from ..judging import numerics
from ..judging.snapshots import as_tensor
from ..judging.trials import Sides, Trial
from ..judging.verdict import Verdict
from ..workers import wire
from .expectations import Expectation
from .ways import Way, ways


@dataclass(frozen=True, eq=False)
class Excused(Trial):
    """A failure of which every difference is known."""

    known: Expectation


def is_unexpected(trial: Trial) -> bool:
    return trial.verdict.status in FAILURES and not isinstance(trial, Excused)


class ExcusingSides(Sides):
    """The sides for one id. A trial is `Excused`, or its verdict is about the first difference that is not known."""

    def __init__(
        self,
        sides: Sides,
        expectations: Sequence[Expectation],
        tolerance: tuple[float, float] | None,
        blamed: Callable[[Trial], Trial],
    ) -> None:
        """`tolerance` is the target's own, and `blamed` may put another failure in a trial's place."""
        super().__init__(sides.reference, sides.target)
        self.used: set[Expectation] = set()  # those that have covered a difference
        self.exceeded: list[str] = []  # why each expectation that was set aside does not hold
        self._covered: dict[Expectation, set[int]] = {}  # the cases, by identity
        self._plain, self._expectations, self._tolerance, self._blamed = sides, expectations, tolerance, blamed

    def judged(self, case: Case, expected: bytes, actual: bytes) -> Trial:
        return self.excused(self._blamed(self._plain.judged(case, expected, actual)))

    def excused(self, trial: Trial) -> Trial:
        if not (self._expectations or self._tolerance) or not is_unexpected(trial):
            return trial
        first = None
        for difference in self.differences(trial):
            entries = [self.entry(way, trial.case) for way in ways(difference)]
            known = list(filter(None, entries))
            self.used.update(known)
            for entry in known:
                self._covered.setdefault(entry, set()).add(id(trial.case))
            if len(known) < len(entries):
                return difference
            first = first or Excused(trial.case, difference.verdict, trial.packed, known[0])
            if any(entry.is_loose for entry in known):  # it stands for the whole case
                break
        return first or Trial(trial.case, Verdict("pass", by_declaration=True), trial.packed)

    def bounded(self, trials: list[Trial], total: int) -> list[Trial]:
        """The trials of an id of `total` cases, once the entries that covered more than their share are set aside."""
        for entry in self._expectations:
            count, most = len(self._covered.get(entry, ())), math.ceil(entry.cases * total)
            if entry.cases < 1 and count > most:
                self._expectations = [other for other in self._expectations if other is not entry]
                again = [self.excused(Trial(t.case, t.verdict, t.packed)) if type(t) is Excused else t for t in trials]
                if sum(map(is_unexpected, again)) > sum(map(is_unexpected, trials)):  # else another entry holds
                    self.exceeded.append(f"{count} cases fail as entry {entry.entry + 1} says, and it allows {most}")
                return self.bounded(again, total)
        return trials

    def entry(self, way: Way, case: Case) -> Expectation | None:
        return next((known for known in self._expectations if known.excuses(way, case.axes)), None)

    def differences(self, trial: Trial) -> Iterator[Trial]:
        """Those of `_differences` that the target's own tolerance does not take."""
        return (each for each in self._differences(trial) if not self._is_tolerated(each.verdict))

    def _is_tolerated(self, verdict: Verdict) -> bool:
        expected, actual = as_tensor(verdict.expected), as_tensor(verdict.actual)
        if not (self._tolerance and expected and actual and is_inexact(expected.dtype)) or verdict.differing is None:
            return False
        with np.errstate(all="ignore"):
            beyond = numerics.outside(actual.array(), expected.array(), self._tolerance)
        return verdict.symptom != "zero_sign" and not np.any(beyond & verdict.differing)

    def _differences(self, trial: Trial) -> Iterator[Trial]:
        """A failing trial, and then the same with the verdict on each later observation that differs.

        Of a label that is observed step after step, they are the first step that differs and the last.
        """
        yield trial
        if trial.verdict.status not in ("diverge", "flaky"):
            return
        case, verdict = replace(trial.case, readback=None), trial.verdict
        expected, seen = trial.expected.observations, list(trial.actual.observations)
        while (index := verdict.observation) is not None and index < len(seen) and seen[index] is not expected[index]:
            steps = [
                i for i in range(index, min(len(seen), len(expected))) if expected[i].label == expected[index].label
            ]
            seen[:index] = expected[:index]
            for i in steps[:-1] or steps:
                seen[i] = expected[i]
            mended = wire.pack_outcome(replace(trial.actual, observations=tuple(seen)))
            verdict = self._plain.judged(case, trial.packed[0], mended).verdict
            if verdict.status not in FAILURES:
                return
            status = "flaky" if trial.verdict.status == "flaky" else verdict.status
            yield Trial(trial.case, replace(verdict, status=status), trial.packed)
