"""Checks one id: runs its cases, groups those that fail, and makes a finding of each group."""

from __future__ import annotations

import json
import pickle
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from torchtwin_cases import codec
from torchtwin_cases.outlines import by_outline
from torchtwin_cases.suite import Case
from torchtwin_cases.symptoms import Symptom
from torchtwin_reports import Accuracy, Excuse, Finding, Flakiness, Result
from torchtwin_reports.records import Status
from torchtwin_reports.text import one_line

from ..errors import CannotRun
from ..findings import evidence, examples, expectations
from ..findings.entries import Sighting, sighted
from ..findings.excuses import Excused, ExcusingSides
from ..findings.expectations import Expectation
from ..findings.scripts import script
from ..findings.shrinking import shrink
from ..judging.tolerances import POINTWISE
from ..judging.trials import Sides, Trial
from ..judging.verdict import HARM
from ..settings import Settings
from ..sources.suites import open_source
from ..workers.worker import Worker
from . import repeats
from .names import checked_names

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
    sightings: tuple[Sighting, ...] = ()  # for `--update-expectations`
    names: tuple[str, ...] = ()  # the public ones that its cases checked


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
        sides = ExcusingSides(self.sides, [known for known in self.expectations if known.covers(id)])
        with self.source.open(id) as listed:
            cases = listed if only is None else list(only)
            began = time.monotonic()
            ran = sides.run(cases) if seconds is None else self._sample(sides, id, cases, start + seconds)
            trials = [trial for trial in ran if trial.verdict.status != "discarded"]
            if len(ran) == len(cases):
                times, allowance = self._effort
                allowance = min(allowance, seconds or allowance)
                trials = repeats.searched(sides, trials, time.monotonic() - began, times, allowance)
            trials, confirmed = self._settled(sides, id, trials)
            findings = tuple(
                self._finding(sides, id, group, failure, confirmed.get(failure))
                for failure, group in _groups(trials).items()
            )
            accuracy = self._accuracy(trials)
            sightings = sighted(sides, id, trials, self.expectations) if self.settings.update else ()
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
            unobserved=tuple(sorted({name for trial in trials for name in trial.verdict.unobserved})),
        )
        return Checked(
            result,
            findings,
            axes=dict(Counter(axis for trial in trials for axis in trial.case.axes)),
            generated=sum(trial.case.generated for trial in trials),
            discarded=len(ran) - len(trials),
            skipped=len(cases) - len(ran),
            excused_by=tuple(map(self.expectations.index, sides.used)),
            sightings=sightings,
            names=checked_names(trials),
        )

    def _sample(self, sides: Sides, id: str, cases: list[Case], deadline: float) -> list[Trial]:
        shuffled = random.Random(f"{self.settings.seed} {id}").sample(cases, len(cases))
        compiles = self.target.info["timeout"] > 0
        pending = by_outline(shuffled) if compiles else [[case] for case in shuffled]
        trials: list[Trial] = []
        start, done, count = time.monotonic(), 0, 1
        while done < len(pending) and count:
            trials += sides.run([case for batch in pending[done : done + count] for case in batch])
            done += count
            now = time.monotonic()
            count = max(0, min(1 if compiles else done, int((deadline - now) * done / max(now - start, 1e-6))))
            # A discarded guess is no case, and an id without one would drop out of the denominator.
            count = count or int(all(trial.verdict.status == "discarded" for trial in trials))
        return trials

    @cached_property
    def _effort(self) -> tuple[int, float]:
        """How often a case is repeated at most, and each id's part of the seconds that the run has for that."""
        times, seconds = repeats.EFFORT[self.source.settings.depth]
        return times, min(seconds / max(len(self.source.selected()), 1), repeats.MOST_SECONDS)

    def _settled(self, sides: ExcusingSides, id: str, trials: list[Trial]) -> tuple[list[Trial], dict[_Failure, Trial]]:
        """The trials, with failures that do not repeat as `flaky`; and for the others, the one that was confirmed."""
        changed: dict[Trial, Trial] = {}
        confirmed = {}
        for failure, group in _groups(trials).items():
            # The report shows one finding for all variants of a name, so only the first is worked on.
            key = (id.rpartition("/")[0], failure.status, failure.symptom)
            if failure.known is None and failure.status in ("crash", "timeout", "diverge") and key not in self._shrunk:
                group.sort(key=_preference)
                tried = repeats.confirmed(sides, group)
                changed |= dict(zip(group, tried))
                if steady := next((new for old, new in zip(group, tried) if new is old), None):
                    confirmed[failure] = steady
                    self._shrunk.add(key)
        trials = repeats.acquitted(sides, [changed.get(trial, trial) for trial in trials])
        return [sides.excused(trial) if trial.verdict.status == "flaky" else trial for trial in trials], confirmed

    def _finding(self, sides: Sides, id: str, group: list[Trial], failure: _Failure, steady: Trial | None) -> Finding:
        found = trial = steady or min(group, key=_preference)
        (status, symptom, known), confirmed = failure, True if steady else None
        if steady and self.settings.shrink_time and self.source.can_shrink:
            trial = shrink(trial, sides, self.settings.shrink_time)
        flakiness = repeats.measured(sides, trial) if status == "flaky" else None
        axes = Counter(axis for each in group for axis in each.case.axes)
        verdict = examples.pointed(trial)
        info = self.target.info
        native = self._native_script(id, trial.case, verdict.message) if confirmed and status != "timeout" else ""
        return Finding(
            id,
            status,
            "reference" if status == "invalid" else HARM.get(symptom, "metadata"),
            symptom,
            _rate(flakiness) + verdict.message,
            cases=len(group),
            script=script(id, trial.case, verdict, trial.expected, info["script_import"], info["remote"]),
            native_script=native,
            native_suffix=info["native_suffix"] if native else ".py",
            comparisons=evidence.comparisons(trial),
            trajectories=evidence.trajectories(found),
            accuracy=evidence.accuracy(trial, self.sides.ask) if confirmed and any(trial.verdict.tolerance) else None,
            excuse=Excuse(known.kind, known.reason) if known else None,
            confirmed=confirmed,
            slight=trial.is_slight,
            program=None if known else json.loads(codec.dumps("case", id=id, case=trial.case)),
            axes=tuple(axis for axis, _ in axes.most_common(_NAMED_AXES)),
            examples=examples.examples(id, group) if status == "diverge" and not known else (),
            flakiness=flakiness,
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
        comment = "#" if self.target.info["native_suffix"] == ".py" else "//"
        return lines and f"{comment} {one_line(f'{id}: {message}', 300)}\n{lines}"

    def _accuracy(self, trials: list[Trial]) -> Accuracy | None:
        """From the case with the most values, among those that were made for measuring."""
        fit = [
            t
            for t in trials
            if t.case.measures_accuracy and t.case.rule.kind in POINTWISE and t.verdict.status == "pass"
        ]
        return evidence.accuracy(max(fit, key=lambda trial: len(trial.packed[0])), self.sides.ask) if fit else None


def _groups(trials: list[Trial]) -> dict[_Failure, list[Trial]]:
    groups: dict[_Failure, list[Trial]] = {}
    for trial in trials:
        status, symptom = trial.verdict.status, trial.verdict.symptom
        if symptom is not None and status != "discarded":
            known = trial.known if isinstance(trial, Excused) else None
            groups.setdefault(_Failure(status, symptom, known), []).append(trial)
    return groups


def _rate(flakiness: Flakiness | None) -> str:
    if flakiness is None:
        return ""
    start = f"first in run {flakiness.first:,} of" if flakiness.first else "never in"
    return f"flaky, in {flakiness.failures:,} of {flakiness.runs:,} runs ({start} a fresh process): "


def _preference(trial: Trial) -> tuple[Any, ...]:
    """The case to show is a severe one, and among those a small one."""
    slight, special, remoteness = examples.severity(trial)
    return slight, special, len(trial.case.program.steps) // 8, remoteness, len(trial.packed[0])


def _urgency(finding: Finding) -> tuple[bool, bool, int]:
    order = list(HARM)
    rank = order.index(finding.symptom) if finding.symptom in order else len(order)
    return finding.status == "invalid", finding.excuse is not None, rank
