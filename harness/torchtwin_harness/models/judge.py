"""Whether the candidate's answer to one question is as near to float64 as it should be."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from torchtwin_cases.symptoms import Symptom
from torchtwin_cases.tensors import FLOATS
from torchtwin_reports.layers import Measure

from .errors import relative_error, size
from .runner import Answer, Kind, Question, Runner
from .yardstick import PRECISIONS, Precision, coarsest

_RETRIES = 3
_MOST = 0.5  # so that zeros, whose error is 1, never pass
_SYMPTOMS: dict[Kind, Symptom] = {"output": "value", "gradient": "gradient", "buffer": "state", "step": "state"}

Key = tuple[Kind, str]


@dataclass(frozen=True)
class Ruling:
    """`symptom` is None if all is well. `skipped` says why the question could not be put to both sides."""

    symptom: Symptom | None = None
    message: str = ""
    measures: dict[Key, Measure] = field(default_factory=dict)
    skipped: str = ""

    def worst(self, kind: Kind) -> Measure | None:
        return max((each for key, each in self.measures.items() if key[0] == kind), key=_excess, default=None)


@dataclass(frozen=True)
class Judge:
    truth: Runner
    yardstick: Runner
    candidate: Runner
    precision: str
    checks_dtypes: bool

    def rule(self, question: Question, least: float = 0.0, retries: bool = True) -> Ruling:
        """An error below `least` passes too.

        What fails is tried on nudged inputs. The yardstick's worst error among them counts, since it may have been
        lucky. So does the candidate's least, but for outputs: by chance one side's ReLU may pass a number near zero
        that the other's stops, and a gradient then jumps.
        """
        ruling = self._once(question, least)
        for turn in range(1, _RETRIES + 1) if retries else ():
            if not (ruling.symptom and ruling.measures):
                break
            again = self._once(replace(question, inputs=question.inputs.nudged(turn)), least).measures
            ruling = _ruled({key: _merged(key, each, again.get(key, each)) for key, each in ruling.measures.items()})
        return ruling

    def _once(self, question: Question, least: float) -> Ruling:
        own = replace(question, compiled=False)
        if (expected := self.yardstick.run(own)).error:
            return Ruling(skipped=f"the reference raised {expected.error}")
        if (actual := self.candidate.run(question)).error:
            return Ruling("crash" if actual.crashed else "exception", actual.error)
        if len(actual.outputs) != len(expected.outputs):
            return Ruling("structure", f"it gives {_listed(actual)}, and the reference {_listed(expected)}")
        places = expected.outputs if expected.outputs.keys() == actual.outputs.keys() else actual.outputs
        paired = dict(zip(expected.outputs, places))
        given = dict(actual.values)
        for name, own_name in paired.items():
            given["output", name] = actual.values["output", own_name]
        for key, ours in expected.values.items():
            if key not in given and key[0] == "gradient" and ours.any():
                return Ruling("undefined", f"{_title(key)} is None")
            if key in given and given[key].shape != ours.shape:
                return Ruling("shape", f"{_title(key)} has shape {list(given[key].shape)}, expected {list(ours.shape)}")
        for name, dtype in expected.outputs.items() if self.checks_dtypes else ():
            if _is_narrower(theirs_dtype := actual.outputs[paired[name]], dtype):
                return Ruling("dtype", f"{name} is {theirs_dtype}, expected {dtype}; if that is meant, set `precision`")
        for key in given.keys() - expected.values.keys():
            if key[0] == "gradient" and given[key].any():
                return Ruling("undefined", f"{_title(key)} is not zero, and the reference has none")
        return _ruled(self._measures(expected, given, self.truth.run(own), least))

    def _measures(
        self, expected: Answer, given: dict[Key, np.ndarray], truth: Answer, least: float
    ) -> dict[Key, Measure]:
        precision = PRECISIONS[self.precision]
        if not self._is_sound(truth, expected):
            # With nothing to measure by, half of the digits must agree with the reference's.
            truth, least = expected, max(least, math.sqrt(precision.floor) / 8, precision.bits and _MOST)
        largest = max((size(array) for key, array in truth.values.items() if key[0] == "gradient"), default=0.0)
        measures = {}
        for key, ours in expected.values.items():
            if key in given:
                true = truth.values[key]
                # A gradient that is zero in exact arithmetic, such as a bias's before a norm, is noise on every side.
                is_noise = key[0] == "gradient" and size(true) < 1e-9 * largest
                measures[key] = self.measure(given[key], ours, true, least, largest if is_noise else None)
        return measures

    def measure(
        self, actual: np.ndarray, expected: np.ndarray, true: np.ndarray, least: float = 0.0, unit: float | None = None
    ) -> Measure:
        precision = PRECISIONS[self.precision]
        if (due := relative_error(expected, true, unit)) == math.inf:  # the narrow dtype overflows
            true, due = expected, 0.0
        error, allowed = relative_error(actual, true, unit), _allowed(precision, due, least)
        if error > allowed and relative_error(actual, expected, unit) <= max(precision.floor, least):
            allowed = error  # however far that is from float64, it is the reference's own answer
        return Measure(error, due, allowed)

    def _is_sound(self, truth: Answer, expected: Answer) -> bool:
        """Whether the float64 run computed the same thing. It may fail, or draw other numbers."""
        shapes = {key: values.shape for key, values in truth.values.items()}
        if truth.error or any(shapes.get(key) != ours.shape for key, ours in expected.values.items()):
            return False
        floats = [key for key, ours in expected.values.items() if key[0] == "output" and ours.dtype.kind in "fc"]
        most = 0.01 if self.precision in ("float32", "float64") else 1.0
        return not any(most < relative_error(expected.values[key], truth.values[key]) < math.inf for key in floats)


def _allowed(precision: Precision, due: float, least: float) -> float:
    # The layers of a quantized model that keep their floats are held to those.
    floor = precision.floor or PRECISIONS["float32"].floor
    return min(max(precision.ratio * due, floor, least), _MOST)


def _merged(key: Key, first: Measure, again: Measure) -> Measure:
    error = first.candidate if key[0] == "output" else min(first.candidate, again.candidate)
    is_measured = again.allowed != again.candidate
    return Measure(error, max(first.reference, again.reference), max(first.allowed, again.allowed * is_measured))


def _ruled(measures: dict[Key, Measure]) -> Ruling:
    failed = [key for key, measure in measures.items() if measure.candidate > measure.allowed]
    if not failed:
        return Ruling(measures=measures)
    # A wrong output explains wrong gradients, and those a wrong step.
    key = min(failed, key=lambda key: (list(_SYMPTOMS).index(key[0]), -_excess(measures[key])))
    found = measures[key]
    how = f"is off by {found.candidate:.2g} of its size"
    how = "has NaNs, infinities or non-zeros where the reference has none" if found.candidate == math.inf else how
    message = f"{_title(key)} {how}; the reference is off by {found.reference:.2g}, which allows {found.allowed:.2g}"
    return Ruling(_SYMPTOMS[key[0]], message, measures)


def _excess(measure: Measure) -> float:
    return measure.candidate / measure.allowed


def _title(key: Key) -> str:
    forms = {"output": "{}", "gradient": "the gradient of {}", "buffer": "the buffer {}", "step": "after the steps, {}"}
    return forms[key[0]].format(key[1])


def _listed(answer: Answer) -> str:
    return ", ".join(answer.outputs) or "no tensor"


def _is_narrower(actual: str, expected: str) -> bool:
    if actual in FLOATS and expected in FLOATS:
        return coarsest(actual, expected) != expected
    return (actual in FLOATS) != (expected in FLOATS)
