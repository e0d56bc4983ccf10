"""The smallest case that shows the same fault."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from torchtwin_cases.program import Observe, Probe, Program, substitute, walk
from torchtwin_cases.tensors import Data, Recipe, TensorValue

from ..judging.snapshots import as_tensor
from ..judging.trials import Sides, Trial
from ..judging.verdict import Verdict
from . import edits
from .excuses import is_unexpected
from .focus import focused

# Loops come first, since every later try then costs less.
_PASSES = (
    edits.shorter_loops,
    edits.fewer_steps,
    edits.plain_upstreams,
    edits.smaller_tensors,
    edits.simpler_steps,
    edits.fewer_arguments,
)
_MOST_TRIES = 600
_UNTIMED_TRIES = 2
_LISTED = 300  # elements of an upstream gradient that a script spells out


def shrink(trial: Trial, sides: Sides, seconds: float, keep: Callable[[Trial], bool] = bool) -> Trial:
    """`trial` made as small as the time allows, with its fault and with what `keep` asks of it."""
    if trial.case.readback or trial.verdict.status in ("timeout", "invalid"):
        return trial
    # Without its warm-up and its repeats, a measure of growth would show noise.
    if any(seen.rule and seen.rule.kind == "growth" for seen in trial.expected.observations):
        return _bisected(trial, sides)
    search = _Search(trial, sides, time.monotonic() + seconds, keep)
    search.attempt(lambda program: focused(program, trial.verdict, trial.expected))
    while search.has_time() and any([search.exhaust(each) for each in _PASSES]):  # noqa: C419, every pass runs
        pass
    search.attempt(lambda program: _grounded(program, sides))
    # Round values make a matrix singular, and then the libraries may rightly differ.
    if trial.case.rule.kind != "solver":
        with np.errstate(all="ignore"):
            search.exhaust(edits.simpler_values)
    return search.best


def _bisected(trial: Trial, sides: Sides) -> Trial:
    """A leak among many calls, with only the half that leaks, and so on. Each try takes half as long as the last."""
    search = _Search(trial, sides, math.inf)
    search.exhaust(edits.half_of_the_calls)
    return search.best


class _Search:
    def __init__(self, trial: Trial, sides: Sides, deadline: float, keep: Callable[[Trial], bool] = bool) -> None:
        self.best, self._sides, self._deadline, self._keep = trial, sides, deadline, keep
        self._tried = {repr(trial.case.program.steps)}
        self._slowest: list[float] = []

    def has_time(self) -> bool:
        """The slowest tries do not count: one that has to start PyTorch would take all the time."""
        return time.monotonic() < self._deadline + sum(self._slowest) and len(self._tried) < _MOST_TRIES

    def exhaust(self, propose: Callable[[Program, Verdict], Iterator[edits.Edit]]) -> bool:
        """Apply one pass until none of its edits keeps the fault. Tell whether any did."""
        start = before = self.best
        while self.has_time():
            for edit in propose(self.best.case.program, self.best.verdict):
                if not self.has_time() or self.attempt(edit, no_sooner=propose is edits.fewer_arguments):
                    break
            if self.best is before:
                break
            before = self.best
        return self.best is not start

    def attempt(self, edit: edits.Edit, no_sooner: bool = False) -> bool:
        """A difference that comes sooner once an option is left out is another fault: that of the option's default."""
        case = self.best.case
        program = edit(case.program)
        if (key := repr(program.steps)) in self._tried:
            return False
        self._tried.add(key)
        start = time.monotonic()
        [trial] = self._sides.run([replace(case, program=program, reference=case.reference and edit(case.reference))])
        is_alike = _is_alike(trial, self.best) and self._keep(trial)
        self._slowest = sorted([*self._slowest, time.monotonic() - start])[-_UNTIMED_TRIES:]
        if not is_alike:
            return False
        if no_sooner and (trial.verdict.observation or 0) < (self.best.verdict.observation or 0):
            return False
        self.best = trial
        return True


def _is_alike(smaller: Trial, trial: Trial) -> bool:
    """It is no slighter, and has no NaN where all was finite: round values may bring out a 0/0, another fault."""
    is_as_grave = smaller.is_slight <= trial.is_slight and _is_finite(smaller) >= _is_finite(trial)
    return _fault(smaller) == _fault(trial) and is_as_grave


def _is_finite(trial: Trial) -> bool:
    actual, differing = as_tensor(trial.verdict.actual), trial.verdict.differing
    return actual is None or differing is None or bool(np.isfinite(actual.array()[differing]).all())


def _fault(trial: Trial) -> tuple[object, ...]:
    """What must stay the same, lest a smaller program fail for another reason."""
    verdict = trial.verdict
    errors = [getattr(side, "message", "")[:12] for side in (verdict.expected, verdict.actual, trial.expected.error)]
    grows = verdict.symptom == "leak" and type(verdict.actual) in (int, float) and verdict.actual > verdict.tolerance[1]
    lack = verdict.message if verdict.status == "unsupported" else ""
    return verdict.status, verdict.symptom, is_unexpected(trial), grows, errors, lack


def _grounded(program: Program, sides: Sides) -> Program:
    """The program with tensors in place of its `upstream` probes, which a script could not spell."""
    for index, step in enumerate(program.steps):
        for probe in [node for node in walk(step) if type(node) is Probe and node.name == "upstream"]:
            outcome = sides.ask(Program((*program.steps[:index], Observe("upstream", probe))))
            if outcome.end == "done":
                program = substitute(program, probe, _as_data(outcome.observations[-1].value))
    return program


def _as_data(value: TensorValue) -> Data:
    plain = Data.of(value.array(), value.dtype)
    strides = value.strides or ()
    count = 1 + sum((size - 1) * stride for size, stride in zip(value.shape, strides))
    if plain.numel > _LISTED:
        return replace(plain, storage=Recipe(0, count, -2, 2), strides=strides)
    if value.array().strides == tuple(stride * value.array().itemsize for stride in strides) or not plain.numel:
        return plain
    storage = np.zeros(count, value.array().dtype)
    places = np.lib.stride_tricks.as_strided(storage, value.shape, [stride * storage.itemsize for stride in strides])
    places[...] = value.array()
    return replace(plain, storage=storage.tobytes(), strides=strides)
