"""Which failures the expectations excuse. A known difference hides no other, so the judge is asked past it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from torchtwin_cases.suite import Case
from torchtwin_reports.records import FAILURES

from ..judging.trials import Sides, Trial
from ..workers import wire
from .expectations import Expectation
from .ways import Way, ways

_MOST_DIFFERENCES = 12  # that are looked for in one case


@dataclass(frozen=True, eq=False)
class Excused(Trial):
    """A failure of which every difference is known."""

    known: Expectation


def is_unexpected(trial: Trial) -> bool:
    return trial.verdict.status in FAILURES and not isinstance(trial, Excused)


class ExcusingSides(Sides):
    """The sides for one id. A trial is `Excused`, or its verdict is about the first difference that is not known."""

    def __init__(self, sides: Sides, expectations: Sequence[Expectation]) -> None:
        super().__init__(sides.reference, sides.target)
        self.expectations = expectations
        self.used: set[Expectation] = set()  # those that have covered a difference
        self._plain = sides

    def judged(self, case: Case, expected: bytes, actual: bytes) -> Trial:
        return self.excused(self._plain.judged(case, expected, actual))

    def excused(self, trial: Trial) -> Trial:
        if not self.expectations or not is_unexpected(trial):
            return trial
        first = None
        for difference in self.differences(trial):
            entries = [self.entry(way, trial.case) for way in ways(difference)]
            self.used.update(filter(None, entries))
            if not all(entries):
                return difference
            first = first or entries[0]
            if any(entry and entry.is_loose for entry in entries):  # it stands for the whole case
                break
        return Excused(trial.case, trial.verdict, trial.packed, first) if first else trial

    def entry(self, way: Way, case: Case) -> Expectation | None:
        return next((known for known in self.expectations if known.excuses(way, case.axes)), None)

    def differences(self, trial: Trial) -> Iterator[Trial]:
        """A failing trial, and then the same with the verdict on each later observation that differs.

        Of a label that is observed step after step, they are the first step that differs and the last.
        """
        yield trial
        if trial.verdict.status != "diverge":
            return
        case, verdict = replace(trial.case, readback=None), trial.verdict
        expected, seen = trial.expected.observations, list(trial.actual.observations)
        for _ in range(_MOST_DIFFERENCES):
            if (index := verdict.observation) is None:
                return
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
            yield Trial(trial.case, verdict, trial.packed)
