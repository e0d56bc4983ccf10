"""What a report shows of a trial: the values side by side, their course over steps, and their accuracy."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from torchtwin_cases.observations import Fields, Outcome
from torchtwin_cases.program import Program
from torchtwin_cases.tensors import TensorValue
from torchtwin_reports import Accuracy, Comparison, Trajectory, compare_arrays

from ..judging import numerics
from ..judging.reruns import Reruns
from ..judging.snapshots import as_tensor, at
from ..judging.spot import Spot
from ..judging.trials import Trial
from ..judging.wording import describe, place
from .examples import operands

_SHORTEST_TRAJECTORY = 5


def comparisons(trial: Trial) -> tuple[Comparison, ...]:
    verdict = trial.verdict
    if verdict.expected is None and verdict.actual is None:
        return ()
    label = "exception"
    if verdict.observation is not None:
        seen = trial.expected.observations[verdict.observation]
        label = place(seen.label, verdict.path, seen.value)
    expected, actual = as_tensor(verdict.expected), as_tensor(verdict.actual)
    if expected and actual and verdict.differing is not None:
        table = compare_arrays(label, expected.array(), actual.array(), verdict.differing, expected.dtype)
        shown = table.indices or range(len(table.expected))
        inputs = {name: tuple(str(values.flat[i]) for i in shown) for name, values in operands(trial).items()}
        return (replace(table, inputs=inputs),)
    sides = [describe(verdict.expected), describe(verdict.actual)]
    if expected and actual and verdict.symptom in ("shape", "dtype", "strides", "requires_grad"):
        label, sides = f"{label}: {verdict.symptom}", [str(getattr(x, verdict.symptom)) for x in (expected, actual)]
    return (Comparison(label, (sides[0],), (sides[1],), (0,), total_differing=1),)


def trajectories(trial: Trial) -> tuple[Trajectory, ...]:
    """The course of the element that differs, if its label was observed step after step."""
    verdict = trial.verdict
    if verdict.observation is None or verdict.differing is None:
        return ()
    seen = trial.expected.observations[verdict.observation]
    before = Counter(earlier.label for earlier in trial.expected.observations[: verdict.observation])
    element = int(np.flatnonzero(verdict.differing)[0])
    expected, actual = (
        tuple(_element(at(each.value, verdict.path), element) for each in side.observations if each.label == seen.label)
        for side in (trial.expected, trial.actual)
    )
    if len(expected) < _SHORTEST_TRAJECTORY:
        return ()
    return (Trajectory(place(seen.label, verdict.path, seen.value), expected, actual, before[seen.label]),)


def accuracy(trial: Trial, ask: Callable[[Program], Outcome]) -> Accuracy | None:
    """Both sides' errors against higher precision: where they differ, or else in the first observation."""
    index, path = trial.verdict.observation or 0, trial.verdict.path
    sides = [
        at(side.observations[index].value, path) for side in (trial.actual, trial.expected) if side.observations[index:]
    ]
    if len(sides) < 2 or not all(isinstance(side, TensorValue) and side.data for side in sides):
        return None
    if sides[0].shape != sides[1].shape or sides[0].dtype != sides[1].dtype:
        return None
    precise = Spot(sides[1], index, "", path, trial.case.rule, Reruns(trial.case, ask)).precise
    if precise is None:
        return None
    with np.errstate(all="ignore"):
        return Accuracy(*(numerics.ulps(side.array(), precise, side.dtype) for side in sides))


def _element(value: Any, position: int) -> float | None:
    tensor = None if isinstance(value, Fields) else as_tensor(value)
    if tensor is None or tensor.data is None or position >= math.prod(tensor.shape):
        return None
    number = float(np.real(tensor.array().flat[position]))
    return number if math.isfinite(number) else None
