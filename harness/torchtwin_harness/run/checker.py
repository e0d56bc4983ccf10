"""Checks one id: runs its cases, groups those that fail, and makes a finding of each group."""

from __future__ import annotations

import json
import pickle
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torchtwin_cases import codec
from torchtwin_cases.outlines import by_outline
from torchtwin_cases.suite import Case
from torchtwin_cases.symptoms import Symptom
from torchtwin_reports import Accuracy, Excuse, Finding, Result
from torchtwin_reports.records import Status
from torchtwin_reports.text import one_line

from ..errors import CannotRun
from ..findings import evidence, examples, expectations
from ..findings.expectations import Expectation
from ..findings.scripts import script
from ..findings.shrinking import shrink
from ..judging.tolerances import POINTWISE
from ..judging.trials import Sides, Trial
from ..judging.verdict import HARM
from ..settings import Settings
from ..sources.suites import open_source
from ..workers.worker import Worker

_NAMED_AXES = 4


class _Failure(NamedTuple):
    """What the trials of one finding have in common."""

    status: Status
    symptom: Symptom
    known: Expectation | None


@dataclass(frozen=True)
class Checked:
    """All that checking one id gave."""

    result: Result
    findings: tuple[Finding, ...]
    axes: dict[str, int]
    generated: int
    discarded: int  # guesses of a generator that the reference refused, which are no cases
    skipped: int  # cases for which the time budget had no room
    excused_by: tuple[int, ...]  # positions in the list of expectations


class Checker:
    """Owns the two sides' processes. Close it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.expectations = expectations.load(settings.expectations)
        self.source = open_source(settings)
        self.target = Worker(settings.target, settings.timeout)
        self.sides = Sides(self.source.answers, self.target)
        self._shrunk: set[tuple[str, ...]] = set()

    def close(self) -> None:
        self.target.close()
        self.source.close()

    def forget_findings(self) -> None:
        """Confirm and shrink the next finding of each name as if it were the first."""
        self._shrunk.clear()

    def check(self, id: str, seconds: float | None = None, only: Sequence[Case] | None = None) -> Checked:
        """With `seconds`, run a random sample of the id's cases: at least one, and as many as fit.

        With `only`, run just those of its cases.
        """
        start = time.monotonic()
        with self.source.open(id) as listed:
            cases = listed if only is None else list(only)
            ran = self.sides.run(cases) if seconds is None else self._sample(id, cases, start + seconds)
            trials = [trial for trial in ran if trial.verdict.status != "discarded"]
            found, fleeting = self._findings(id, trials), ""
            if doubtful := [key for key, finding in found.items() if finding.confirmed is False]:
                trials, earlier = self._afresh(trials), found
                groups = self._groups(id, trials)
                found = {key: earlier.get(key) or self._finding(id, groups[key], key) for key in groups}
                fleeting = next((earlier[key].message for key in doubtful if key not in found), "")
            accuracy = self._accuracy(trials)
        findings = tuple(found.values())
        if any(finding.status == "invalid" for finding in findings):
            self.target.refresh()  # what is unsound in PyTorch may have damaged a library that is built on it
        failures = [finding for finding in findings if finding.status != "invalid"]
        counts = dict(Counter(trial.verdict.status for trial in trials if trial.verdict.status != "discarded"))
        result = Result(
            id,
            counts,
            excused=bool(failures) and all(finding.excuse for finding in failures),
            message=min(findings, key=_urgency).message if findings else "",
            seconds=round(time.monotonic() - start, 4),
            close_enough=sum(trial.verdict.by_precision for trial in trials),
            accuracy=accuracy,
            fleeting=fleeting,
        )
        return Checked(
            result,
            findings,
            axes=dict(Counter(axis for trial in trials for axis in trial.case.axes)),
            generated=sum(trial.case.generated for trial in trials),
            discarded=len(ran) - len(trials),
            skipped=len(cases) - len(ran),
            excused_by=tuple(self.expectations.index(known) for _, _, known in found if known),
        )

    def _sample(self, id: str, cases: list[Case], deadline: float) -> list[Trial]:
        shuffled = random.Random(f"{self.settings.seed} {id}").sample(cases, len(cases))
        compiles = self.target.info["timeout"] > 0
        pending = by_outline(shuffled) if compiles else [[case] for case in shuffled]
        trials: list[Trial] = []
        start, done, count = time.monotonic(), 0, 1
        while done < len(pending) and count:
            trials += self.sides.run([case for batch in pending[done : done + count] for case in batch])
            done += count
            now = time.monotonic()
            count = max(0, min(1 if compiles else done, int((deadline - now) * done / max(now - start, 1e-6))))
            # A discarded guess is no case, and an id without one would drop out of the denominator.
            count = count or int(all(trial.verdict.status == "discarded" for trial in trials))
        return trials

    def _afresh(self, trials: list[Trial]) -> list[Trial]:
        """The valid cases again, in a new process. A failure that needs another id's leftovers is then gone."""
        self.target.refresh()
        again = iter(self.sides.run([trial.case for trial in trials if trial.verdict.status != "invalid"]))
        return [trial if trial.verdict.status == "invalid" else next(again) for trial in trials]

    def _findings(self, id: str, trials: list[Trial]) -> dict[_Failure, Finding]:
        return {failure: self._finding(id, group, failure) for failure, group in self._groups(id, trials).items()}

    def _groups(self, id: str, trials: list[Trial]) -> dict[_Failure, list[Trial]]:
        failed = [trial for trial in trials if trial.verdict.status != "pass"]
        covering = [known for known in self.expectations if known.covers(id)] if failed else []
        groups: dict[_Failure, list[Trial]] = {}
        for trial in failed:
            status, symptom = trial.verdict.status, trial.verdict.symptom
            assert status != "discarded" and symptom is not None
            known = next((k for k in covering if status != "invalid" and k.excuses(symptom, trial.case.axes)), None)
            groups.setdefault(_Failure(status, symptom, known), []).append(trial)
        return groups

    def _finding(self, id: str, group: list[Trial], failure: _Failure) -> Finding:
        found = trial = min(group, key=_preference)
        (status, symptom, known), confirmed = failure, None
        # The report shows one finding for all variants of a name, so only the first is worked on.
        key = (id.rpartition("/")[0], status, symptom)
        if known is None and status not in ("invalid", "unsupported") and key not in self._shrunk:
            self.target.refresh()
            [again] = self.sides.run([trial.case])
            confirmed = (again.verdict.status, again.verdict.symptom) == (status, symptom)
            if confirmed:
                self._shrunk.add(key)
                if self.settings.shrink_time and self.source.can_shrink:
                    trial = shrink(trial, self.sides, self.settings.shrink_time)
        axes = Counter(axis for each in group for axis in each.case.axes)
        verdict = examples.pointed(trial)
        native = self._native_script(id, trial.case, verdict.message) if confirmed and status == "diverge" else ""
        return Finding(
            id,
            status,
            "reference" if status == "invalid" else HARM.get(symptom, "metadata"),
            symptom,
            verdict.message,
            cases=len(group),
            script=script(id, trial.case, verdict, trial.expected, self.target.info["script_import"]),
            native_script=native,
            comparisons=evidence.comparisons(trial),
            trajectories=evidence.trajectories(found),
            accuracy=evidence.accuracy(trial, self.sides.ask) if confirmed and any(trial.verdict.tolerance) else None,
            excuse=Excuse(known.kind, known.reason) if known else None,
            confirmed=confirmed,
            slight=trial.is_slight,
            program=None if known else json.loads(codec.dumps("case", id=id, case=trial.case)),
            axes=tuple(axis for axis, _ in axes.most_common(_NAMED_AXES)),
            examples=examples.examples(id, group) if status == "diverge" and not known else (),
        )

    def _native_script(self, id: str, case: Case, message: str) -> str:
        """The case as a script in the target's own API, or nothing if the adapter cannot write one."""
        if not self.target.info["translates"]:
            return ""
        try:
            address = "torchtwin_harness.workers.targets:native_script"
            lines = pickle.loads(self.target.call(address, case.program, with_adapter=True))
        except CannotRun:  # it crashed this time
            return ""
        return lines and f"# {one_line(f'{id}: {message}', 300)}\n{lines}"

    def _accuracy(self, trials: list[Trial]) -> Accuracy | None:
        """From the case with the most values, among those that were made for measuring."""
        fit = [
            t
            for t in trials
            if t.case.measures_accuracy and t.case.rule.kind in POINTWISE and t.verdict.status == "pass"
        ]
        return evidence.accuracy(max(fit, key=lambda trial: len(trial.packed[0])), self.sides.ask) if fit else None


def _preference(trial: Trial) -> tuple[Any, ...]:
    """The case to show is a severe one, and among those a small one."""
    slight, special, remoteness = examples.severity(trial)
    return slight, special, len(trial.case.program.steps) // 8, remoteness, len(trial.packed[0])


def _urgency(finding: Finding) -> tuple[bool, bool, int]:
    order = list(HARM)
    rank = order.index(finding.symptom) if finding.symptom in order else len(order)
    return finding.status == "invalid", finding.excuse is not None, rank
