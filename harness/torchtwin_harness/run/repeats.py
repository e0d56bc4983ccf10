"""Failures that do not repeat, as those of a data race: looking for them, telling them from others, counting them."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from torchtwin_cases.layouts import LAYOUTS
from torchtwin_cases.program import Let, Program
from torchtwin_cases.suite import Case
from torchtwin_reports import Flakiness
from torchtwin_reports.records import FAILURES

from ..findings.excuses import is_unexpected
from ..judging.reruns import repeated
from ..judging.trials import Sides, Trial
from ..judging.verdict import Verdict
from ..workers import wire

#: By depth: the most repeats of one case, and the seconds for repeats that a run shares out among its ids.
EFFORT = {"quick": (300, 4.0), "standard": (300, 20.0), "deep": (3000, 300.0)}
MOST_SECONDS = 2.0  # of those, for one id

_SHARE = 0.25  # of the time that an id's cases took, which their repeats may take if that is more
_MOST_SECONDS_OF_ONE = 0.7  # for the repeats of one case
_LARGE_KINDS = 3
_CONFIRMATIONS = 4  # runs in a row that a steady failure must fail
_CANDIDATES = 3  # cases of a group that get a process of their own
_MEASURED_RUNS, _MEASURED_SECONDS = 1000, 2.0
PERSISTENCE, _PERSISTENT_SECONDS = 50, 0.2  # the runs that a flaky case gets to fail in while it is shrunk
_REFERENCE_RUNS = 8
_ANSWERS_SHOWN = 5


def searched(sides: Sides, trials: list[Trial], took: float, times: int, allowance: float) -> list[Trial]:
    """`trials`, after a few that passed were run `times` more. `took` and `allowance` are in seconds."""
    seconds = max(took * _SHARE, allowance)
    total = sum(len(trial.packed[0]) for trial in trials)
    found = {}
    for trial in _worth_repeating(trials):
        # `took` may be mostly the start of a process, so a run of few ids does not go by it.
        if (allowance >= MOST_SECONDS and seconds > 0) or took * len(trial.packed[0]) / total < seconds:
            start = time.monotonic()
            outcomes = sides.target.repeat(
                wire.pack(trial.case.program), times, min(seconds, _MOST_SECONDS_OF_ONE), trial.case.timeout
            )
            others = (sides.judged(trial.case, trial.packed[0], each) for each in outcomes if each != trial.packed[1])
            if failed := next(filter(is_unexpected, others), None):
                found[trial] = _flaky(failed)
            seconds -= time.monotonic() - start
    return [found.get(trial, trial) for trial in trials]


def _worth_repeating(trials: list[Trial]) -> list[Trial]:
    """A small case, a strided one with a gradient, and the largest, which a library may split among threads. Then
    large ones with gradients, of as many kinds as there are, for which a run of few ids has the time.
    """
    fit = [
        trial
        for trial in trials
        if trial.verdict.status in ("pass", "unobserved")
        and wire.is_done(trial.packed[0])
        and not (trial.case.misshapen or trial.case.readback)
    ]
    fit.sort(key=lambda trial: len(trial.packed[0]))
    with_gradient = [trial for trial in fit if "gradient" in trial.case.axes]
    strided = [trial for trial in with_gradient if "transposed" in trial.case.axes] or with_gradient
    large = {trial.case.axes: trial for trial in with_gradient if "large" in trial.case.axes}
    kinds = [trial for axes, trial in large.items() if not {"mixture", "drawn", "vast", *LAYOUTS} & {*axes}]
    # The very smallest have no elements.
    chosen = [*(some[len(some) // 4] for some in (fit, strided) if some), *fit[-1:], *kinds[:_LARGE_KINDS]]
    return [trial for trial in dict.fromkeys(chosen) if not _observes_process(trial)]


def _observes_process(trial: Trial) -> bool:
    """Whether a case looks at what rightly depends on earlier ones: growth of memory, or a warning given once."""
    return any(
        seen.rule and (seen.rule.kind == "growth" or seen.rule.symptom == "warning")
        for seen in trial.expected.observations
    )


def confirmed(sides: Sides, group: Sequence[Trial]) -> list[Trial]:
    """The failing trials of one symptom, in their order, after they were tried in a fresh process.

    The first that still has its status fails alone, and every time. Those that were seen not to are `flaky`.
    """
    trials = list(group)
    pending = list(range(len(trials)))
    for _ in range(_CANDIDATES):
        if not pending:
            break
        first = trials[pending[0]]
        sides.target.refresh()
        once = first.verdict.status == "timeout" or _observes_process(first)
        runs = sides.run([first.case] * (1 if once else _CONFIRMATIONS))
        if all(_alike(first, again) for again in runs):
            return trials
        sides.target.refresh()
        again = [next(run for run in runs if not _alike(first, run)), *sides.run([trials[i].case for i in pending[1:]])]
        for index, rerun in zip(list(pending), again):
            if not _alike(trials[index], rerun):
                # Growth is measured, with noise. Memory that does not grow a second time is no leak.
                is_noise = trials[index].verdict.symptom == "leak" and _observes_process(trials[index])
                trials[index] = rerun if is_noise else _flaky(trials[index])
                pending.remove(index)
    return [_flaky(trial) if index in pending else trial for index, trial in enumerate(trials)]


def acquitted(sides: Sides, trials: list[Trial]) -> list[Trial]:
    """`trials`, without the flakiness for which PyTorch is to blame."""
    trials = list(trials)
    damaged = any(_is_unsound(trial) for trial in trials)
    for index, trial in enumerate(trials):
        if trial.verdict.status != "flaky":
            continue
        if _reference_varies(sides, trial):
            verdict = Verdict("invalid", "inconsistent", "the reference differs from run to run, as the target does")
            trials[index] = Trial(trial.case, verdict, trial.packed)
        elif damaged and measured(sides, trial).first is None and (again := _afresh(sides, trials)):
            return again
        else:
            break
    return trials


def _is_unsound(trial: Trial) -> bool:
    """Whether PyTorch may have written out of bounds here, and so may a library that is built on it."""
    return trial.verdict.status == "invalid" and trial.verdict.symptom == "crash"


def _afresh(sides: Sides, trials: list[Trial]) -> list[Trial] | None:
    """The trials, if those that were flaky pass in a process that runs the valid cases alone."""
    sides.target.refresh()
    valid = [trial for trial in trials if trial.verdict.status != "invalid"]
    again = dict(zip(valid, sides.run([trial.case for trial in valid])))
    flaky = {trial: again[trial] for trial in valid if trial.verdict.status == "flaky"}
    return None if any(map(is_unexpected, flaky.values())) else [flaky.get(trial, trial) for trial in trials]


def _reference_varies(sides: Sides, trial: Trial) -> bool:
    """Whether PyTorch, on several threads, fails against its own answer in the observation in which the target did."""
    case, index = trial.case, trial.verdict.observation
    if index is None or case.readback:
        return False
    steps = (case.reference or case.program).steps
    # Each program has a number of its own, or the cache would answer.
    programs = [each for number in range(_REFERENCE_RUNS) for each in repeated(Program((Let(None, number), *steps)))]
    for packed in set(sides.reference.run_packed(list(map(wire.pack, programs)))):
        other = sides.judged(case, trial.packed[0], packed)
        seen = other.actual.observations[index : index + 1]
        if seen and seen[0].value != trial.expected.observations[index].value and other.verdict.status != "pass":
            return True
    return False


def measured(sides: Sides, trial: Trial) -> Flakiness:
    """A flaky trial's case, run many times in a fresh process. The failure that was first seen counts too."""

    @cache
    def failure(actual: bytes) -> str | None:
        verdict = sides.judged(trial.case, trial.packed[0], actual).verdict
        return verdict.message if verdict.status in FAILURES else None

    sides.target.refresh()
    program, deadline = wire.pack(trial.case.program), time.monotonic() + _MEASURED_SECONDS
    answers: list[str | None] = []
    while len(answers) < _MEASURED_RUNS and (not answers or time.monotonic() < deadline):
        answers += map(failure, sides.target.run_packed([program], [trial.case.timeout]))
    sides.target.refresh()  # a fault that sets in after many calls would now strike the next id
    seen = Counter([trial.verdict.message, *(answer for answer in answers if answer is not None)])
    first = next((number for number, answer in enumerate(answers, 1) if answer is not None), None)
    return Flakiness(len(answers) + 1, seen.total(), dict(seen.most_common(_ANSWERS_SHOWN)), first)


class Persistent(Sides):
    """Sides on which a case fails if any of many runs in a fresh process does, so that a flaky one can be shrunk."""

    def __init__(self, sides: Sides) -> None:
        super().__init__(sides.reference, sides.target)
        self._sides = sides

    def run(self, cases: Sequence[Case]) -> list[Trial]:
        return list(map(self._first_failure, cases))

    def _first_failure(self, case: Case) -> Trial:
        self.target.refresh()
        [first] = self._sides.run([case])
        if first.verdict.status not in ("pass", "unobserved"):
            return first
        outcomes = self.target.repeat(wire.pack(case.program), PERSISTENCE, _PERSISTENT_SECONDS, case.timeout)
        others = (self._sides.judged(case, first.packed[0], each) for each in outcomes if each != first.packed[1])
        return next(filter(is_unexpected, others), first)


def _alike(first: Trial, second: Trial) -> bool:
    return (first.verdict.status, first.verdict.symptom) == (second.verdict.status, second.verdict.symptom)


def _flaky(trial: Trial) -> Trial:
    return Trial(trial.case, replace(trial.verdict, status="flaky"), trial.packed)
