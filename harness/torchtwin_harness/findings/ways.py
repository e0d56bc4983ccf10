"""The way in which a case fails, and by how much: what an expectation has to cover."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchtwin_cases.observations import Raised
from torchtwin_cases.program import walk
from torchtwin_cases.tensors import Data, TensorValue

from ..judging.snapshots import as_tensor
from ..judging.trials import Trial
from .examples import INPUTS, operands, regions

SIZED = "finite for finite"
FLAKY = "flaky"

_NUMBERS = ("finite", "infinite", "NaN")


@dataclass(frozen=True)
class Way:
    """docs/formats.md lists the names."""

    symptom: str
    name: str
    input: str = ""  # where numbers differ, the sort of input that they come from
    absolute: float = 0.0  # the largest errors, if it is `SIZED`
    relative: float = 0.0


def ways(trial: Trial) -> list[Way]:
    """Of the difference that a failing trial's verdict is about."""
    verdict = trial.verdict
    symptom = str(verdict.symptom)
    if verdict.status == "flaky":
        return [Way(symptom, FLAKY)]
    expected, actual = _numbers(verdict.expected), _numbers(verdict.actual)
    has_values = verdict.differing is not None or type(verdict.expected) is int
    if has_values and symptom not in ("leak", "zero_sign") and expected is not None and actual is not None:
        differing = expected != actual if verdict.differing is None else verdict.differing
        with np.errstate(all="ignore"):
            return _of_numbers(symptom, expected[differing], actual[differing], _sorts_of_input(trial, differing))
    return [Way(symptom, _name(symptom, verdict.expected, verdict.actual))]


def _name(symptom: str, expected: Any, actual: Any) -> str:
    if isinstance(actual, Raised):
        return actual.types[0] + (f" for {expected.types[0]}" if isinstance(expected, Raised) else "")
    if symptom == "dtype" and type(expected) is type(actual) is TensorValue:
        return f"{actual.dtype} for {expected.dtype}"
    return "differs"


def _numbers(value: Any) -> np.ndarray | None:
    if type(value) is int:
        return np.array(value, object)
    return tensor.array() if (tensor := as_tensor(value)) and tensor.data is not None else None


def _sorts_of_input(trial: Trial, differing: np.ndarray) -> np.ndarray:
    """For each element that differs: by its own operands if the op is elementwise, and else by all the inputs."""
    if given := operands(trial):
        return regions(np.abs(np.array([values[differing] for values in given.values()], complex)))
    inputs = [node for node in walk(trial.case.program) if type(node) is Data and node.numel]
    largest = [np.abs(data.array().astype(complex)).max() for data in inputs] or [1.0]
    return np.repeat(regions(np.array(largest)[:, None]), np.sum(differing))


def _of_numbers(symptom: str, expected: np.ndarray, actual: np.ndarray, inputs: np.ndarray) -> list[Way]:
    # Integers are subtracted exactly, since two that differ may be one double.
    exact = complex if expected.dtype.kind in "fc" or actual.dtype.kind in "fc" else object
    error = np.abs(actual.astype(exact) - expected.astype(exact)).astype(float)
    expected, actual = expected.astype(complex), actual.astype(complex)
    relative = np.nan_to_num(error / np.abs(expected), nan=0.0, posinf=math.inf)
    sorts = np.stack([*(np.select([np.isnan(side), np.isinf(side)], [2, 1]) for side in (actual, expected)), inputs])
    found = []
    for sort in np.unique(sorts, axis=1).T:
        name, these = f"{_NUMBERS[sort[0]]} for {_NUMBERS[sort[1]]}", (sort == sorts.T).all(1)
        sizes = (float(error[these].max()), float(relative[these].max())) if name == SIZED else ()
        found.append(Way(symptom, name, INPUTS[sort[2]], *sizes))
    return found
