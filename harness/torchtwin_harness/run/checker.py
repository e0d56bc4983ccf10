"""Checks one id: runs its cases, groups those that fail, and makes a finding of each group."""

from __future__ import annotations

import json
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any, NamedTuple

from torchtwin_cases import codec
from torchtwin_cases.outlines import by_outline
from torchtwin_cases.suite import Case
from torchtwin_cases.symptoms import Symptom
from torchtwin_reports import Accuracy, Excuse, Finding, Flakiness, Result
from torchtwin_reports.grouping import NAMES_OF_A_CAUSE
from torchtwin_reports.records import Status

from ..findings import causes, evidence, examples, expectations, overloads
from ..findings.arguable import UNREPEATED, why_arguable
from ..findings.conventions import convention
from ..findings.entries import Sighting, sighted
from ..findings.excuses import Excused, ExcusingSides, is_unexpected
from ..findings.expectations import Expectation
from ..findings.native import native_script, respelled
from ..findings.scripts import script
from ..findings.shrinking import shrink
from ..findings.ways import errors
from ..judging.tolerances import POINTWISE
from ..judging.trials import Sides, Trial
from ..judging.verdict import HARM
from ..settings import Settings
from ..sources.suites import open_source
from ..workers.worker import Worker
from . import repeats
from .names import checked_names
from .round_trips import STRIDED_ID, RoundTrips

_NAMED_AXES = 4
_WEIGHED = 6  # cases of a finding among which one that is not arguable is sought


class _Failure(NamedTuple):
    """What the trials of one finding have in common."""

    status: Status
    symptom: Symptom
    known: Expectation | None
    cause: str


@dataclass(frozen=True)
class Checked:
    """All that checking one id gave."""

    result: Result
    findings: tuple[Finding, ...]
    axes: dict[str, int]
    generated: int
    discarded: int = 0  # guesses of a generator that the reference refused, which are no cases
    skipped: int = 0  # cases for which the time budget had no room
    excused_by: tuple[int, ...] = ()  # positions in the list of expectations
    overloads: tuple[str, ...] = ()  # of ATen, that its cases go through
    sightings: tuple[Sighting, ...] = ()  # for `--update-expectations`
    names: tuple[str, ...] = ()  # the public ones that its cases checked


class Checker:
    """Owns the two sides' processes. Close it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        known = expectations.load(settings.expectations)
        self.source = open_source(settings)
        self.expectations = [each for each in known if not each.versions or each.holds_for(self.source.versions[0])]
        self.target = Worker(settings.target, settings.timeout)
        self.sides = Sides(self.source.answers, self.target)
        self._shrunk: dict[tuple[str, ...], set[str]] = {}  # the names, by status, symptom and cause

    def close(self) -> None:
        self.target.close()
        self.source.close()

    def forget_findings(self) -> None:
        """Confirm and shrink the next finding of each name as if it were the first."""
        self._shrunk.clear()

    @cached_property
    def ids(self) -> list[str]:
        """The selected ids; and first, in the first shard, that of a fault in the making of strided inputs."""
        has_own = self._round_trips.strided and (self.settings.shard or (1,))[0] == 1 and not self.settings.script_cases
        return [STRIDED_ID] * bool(has_own) + self.source.selected()

    @cached_property
    def _round_trips(self) -> RoundTrips:
        # The same code makes the reference's inputs, and a fault that is planted in PyTorch belongs to its op.
        spec = self.settings.target
        return RoundTrips(None if spec.name == "torch" and not spec.device else self.sides)

    def check(self, id: str, seconds: float | None = None, only: Sequence[Case] | None = None) -> Checked:
        """With `seconds`, run a random sample of the id's cases: at least one, and as many as fit.

        With `only`, run just those of its cases.
        """
        start = time.monotonic()
        covering = [known for known in self.expectations if known.covers(id)]
        sides = ExcusingSides(self.sides, covering, self._declared("tolerances", id), self._round_trips.blamed)
        if id == STRIDED_ID and self._round_trips.strided:
            return self._concluded(sides, id, [sides.excused(self._round_trips.strided)], {}, start)
        with self.source.open(id) as listed:
            cases = self._round_trips.runnable(listed if only is None else list(only))
            if cases and (reason := self._declared("not_offered", id)) is not None:
                return _not_offered(id, len(cases), reason)
            began = time.monotonic()
            ran = sides.run(cases) if seconds is None else self._sample(sides, id, cases, start + seconds)
            trials = [trial for trial in ran if trial.verdict.status != "discarded"]
            if len(ran) == len(cases):
                times, allowance = self._effort
                allowance = min(allowance, seconds or allowance)
                trials = repeats.searched(sides, trials, time.monotonic() - began, times, allowance)
            checked = self._concluded(sides, id, *self._settled(sides, id, trials), start)
        return replace(checked, discarded=len(ran) - len(trials), skipped=len(cases) - len(ran))

    def _declared(self, what: str, id: str) -> Any:
        return next((value for ids, value in self.target.info[what].items() if fnmatchcase(id, ids)), None)

    def _concluded(
        self, sides: ExcusingSides, id: str, trials: list[Trial], confirmed: dict[_Failure, Trial], start: float
    ) -> Checked:
        findings = tuple(
            self._finding(sides, id, group, failure, confirmed.get(failure))
            for failure, group in _groups(id, trials).items()
        )
        if any(finding.status == "invalid" for finding in findings):
            self.target.refresh()  # what is unsound in PyTorch may have damaged a library that is built on it
        total = self.source.unfiltered
        failures = [finding for finding in findings if finding.status != "invalid"]
        counts = dict(Counter(trial.verdict.status for trial in trials if trial.verdict.status != "discarded"))
        result = Result(
            id,
            counts,
            excused=bool(failures) and all(finding.excuse for finding in failures),
            message=min(findings, key=_urgency).message if findings else "",
            seconds=round(time.monotonic() - start, 4),
            close_enough=sum(trial.verdict.by_precision for trial in trials),
            accuracy=self._accuracy(trials),
            tolerated=sum(trial.verdict.by_declaration for trial in trials),
            unobserved=tuple(sorted({name for trial in trials for name in trial.verdict.unobserved})),
            errors=errors(trials),
            exceeded=tuple(sides.exceeded),
        )
        return Checked(
            result,
            findings,
            axes=dict(Counter(axis for trial in trials for axis in trial.case.axes)),
            generated=sum(trial.case.generated for trial in trials),
            excused_by=tuple(map(self.expectations.index, sides.used)),
            overloads=self._overloads(trials),
            sightings=sighted(sides, id, trials, self.expectations, total) if self.settings.update else (),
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
        trials = sides.bounded(trials, self.source.unfiltered)
        changed: dict[Trial, Trial] = {}
        confirmed, name = {}, id.rpartition("/")[0]
        for failure, group in _groups(id, trials).items():
            # One finding stands for all variants of a name, and all names of a cause, so only the first are worked on.
            names = self._shrunk.setdefault((failure.status, failure.symptom, failure.cause), set())
            is_shown = name not in names and not (failure.cause and len(names) >= NAMES_OF_A_CAUSE - 1)
            is_own = failure.known is None and not failure.cause.startswith(causes.BAD_INPUTS)
            if is_shown and is_own and failure.status in ("crash", "timeout", "diverge"):
                group.sort(key=_preference)
                plain = next((trial for trial in group[:_WEIGHED] if not self._why_arguable(trial)), None)
                group.sort(key=lambda trial: trial is not plain)
                tried = repeats.confirmed(sides, group)
                changed |= dict(zip(group, tried))
                if steady := next((new for old, new in zip(group, tried) if new is old), None):
                    confirmed[failure] = steady
                    # Else another variant may have a case that is not arguable.
                    if plain or failure.cause or steady.verdict.differing is None:
                        names.add(name)
        trials = repeats.acquitted(sides, [changed.get(trial, trial) for trial in trials])
        trials = [sides.excused(trial) if trial.verdict.status == "flaky" else trial for trial in trials]
        return sides.bounded(trials, self.source.unfiltered), confirmed

    def _finding(self, sides: Sides, id: str, group: list[Trial], failure: _Failure, steady: Trial | None) -> Finding:
        found = trial = steady or min(group, key=_preference)
        (status, symptom, known, cause), confirmed = failure, True if steady else None
        trial = self._smaller(sides, id, trial) if steady or self._is_new_lack(failure) else trial
        flakiness = repeats.measured(sides, trial) if status == "flaky" else None
        axes = Counter(axis for each in group for axis in each.case.axes)
        verdict = examples.with_options(trial, examples.pointed(trial)) if steady else examples.pointed(trial)
        info = self.target.info
        usual = self._usual_failure(sides, id, trial, flakiness) if flakiness and not known else None
        scripted, about = (usual, replace(examples.pointed(usual), status="flaky")) if usual else (trial, verdict)
        native = ""
        if (usual or confirmed) and about.symptom != "timeout":
            title, crashes = f"{id}: {about.message}", about.symptom == "crash"
            runs = repeats.PERSISTENCE if usual else 1
            native = native_script(self.target, scripted.case.program, title, crashes, runs)
        respell = partial(respelled, self.target) if not known else None
        arguable = self._why_arguable(trial) if steady else UNREPEATED if flakiness and not flakiness.first else ""
        if status == "diverge" and not steady and not known and info["has_own_conventions"]:
            arguable = convention(trial)
        return Finding(
            id,
            status,
            causes.harm(trial),
            symptom,
            _rate(flakiness) + verdict.message,
            cases=len(group),
            script=script(id, scripted.case, about, scripted.expected, info["script_import"], info["remote"], respell),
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
            cause=cause,
            overloads=self._overloads([trial]) if confirmed else (),
            arguable=arguable,
        )

    def _why_arguable(self, trial: Trial) -> str:
        return why_arguable(trial, self.sides.ask, self.target.info["has_own_conventions"])

    def _is_new_lack(self, failure: _Failure) -> bool:
        """A back end lacks kernels and not names, and it takes a whole call to reach one. Each is shrunk once."""
        if failure.status != "unsupported" or failure.known or not self.target.info["is_back_end"]:
            return False
        seen = self._shrunk.setdefault((failure.status,), set())
        is_new = failure.cause not in seen and not failure.cause.startswith(causes.BAD_INPUTS)
        seen.add(failure.cause)
        return is_new

    def _smaller(self, sides: Sides, id: str, trial: Trial) -> Trial:
        """The trial shrunk, to one that has the same cause and is no more arguable."""
        if not (self.settings.shrink_time and self.source.can_shrink):
            return trial
        cause, is_arguable = causes.cause(id, trial), bool(self._why_arguable(trial))

        def keep(other: Trial) -> bool:
            return causes.cause(id, other) == cause and (is_arguable or not self._why_arguable(other))

        return shrink(trial, sides, self.settings.shrink_time, keep)

    def _usual_failure(self, sides: Sides, id: str, trial: Trial, flakiness: Flakiness) -> Trial | None:
        """How a flaky case fails if it soon does in a fresh process. That may not be how it was first seen to."""
        if not flakiness.first or flakiness.first > repeats.PERSISTENCE:
            return None
        persistent = repeats.Persistent(sides)
        [again] = persistent.run([trial.case])
        usual = self._smaller(persistent, id, again) if is_unexpected(again) else None
        self.target.refresh()
        return usual

    def _overloads(self, trials: list[Trial]) -> tuple[str, ...]:
        programs = (trial.case.program for trial in trials if trial.verdict.status != "invalid")
        return overloads.reached(self.sides, programs) if self.target.info["is_back_end"] else ()

    def _accuracy(self, trials: list[Trial]) -> Accuracy | None:
        """From the case with the most values, among those that were made for measuring."""
        fit = [
            t
            for t in trials
            if t.case.measures_accuracy and t.case.rule.kind in POINTWISE and t.verdict.status == "pass"
        ]
        return evidence.accuracy(max(fit, key=lambda trial: len(trial.packed[0])), self.sides.ask) if fit else None


def _not_offered(id: str, count: int, reason: str) -> Checked:
    """It counts against the score, and fails no run."""
    message = f"not offered: {reason}"
    excuse = Excuse("intended", reason)
    finding = Finding(id, "unsupported", "missing", "missing", message, count, excuse=excuse, cause=message)
    return Checked(Result(id, {"unsupported": count}, excused=True, message=message), (finding,), {}, 0)


def _groups(id: str, trials: list[Trial]) -> dict[_Failure, list[Trial]]:
    groups: dict[_Failure, list[Trial]] = {}
    for trial in trials:
        status, symptom = trial.verdict.status, trial.verdict.symptom
        if symptom is not None and status != "discarded":
            known = trial.known if isinstance(trial, Excused) else None
            groups.setdefault(_Failure(status, symptom, known, causes.cause(id, trial)), []).append(trial)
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
