"""The way in which a case fails, and by how much: what an expectation has to cover."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from torchtwin_cases.observations import Raised
from torchtwin_cases.program import walk
from torchtwin_cases.tensors import Data, TensorValue

from ..judging.snapshots import as_tensor
from ..judging.trials import Trial
from ..judging.verdict import Verdict
from .examples import INPUTS, operands, regions

SIZED = "finite for finite"
FEW = 4  # distinct values of a tensor, which may be wrong whatever share of it they are

_NUMBERS = ("finite", "infinite", "NaN")


@dataclass(frozen=True)
class Way:
    """docs/formats.md lists the names."""

    symptom: str
    name: str
    input: str = ""  # where numbers differ, the sort of input that they come from
    absolute: float = 0.0  # the largest errors, if it is `SIZED`
    relative: float = 0.0
    scales: bool = True  # the errors are more alike relative to the values than as they are
    # Of the distinct values that PyTorch gave in the tensor: how many are wrong in this way, and how many there are.
    wrong: int = 0
    values: int = 1
    flaky: bool = False

    @property
    def share(self) -> float:
        return max(self.wrong - FEW, 0) / self.values


def ways(trial: Trial) -> list[Way]:
    """Of the difference that a failing trial's verdict is about."""
    verdict = trial.verdict
    symptom, flaky = str(verdict.symptom), verdict.status == "flaky"
    if (numbers := _compared(verdict)) is None:
        return [Way(symptom, _name(symptom, verdict.expected, verdict.actual), flaky=flaky)]
    expected, actual, differing = numbers
    with np.errstate(all="ignore"):
        found = _of_numbers(symptom, expected[differing], actual[differing], _sorts_of_input(trial, differing))
    values = len(np.unique(expected))
    return [replace(way, values=values, flaky=flaky) for way in found]


def errors(trials: Iterable[Trial]) -> dict[str, float]:
    """What `Result.errors` holds. A median is steady, where the largest error depends on the value nearest to zero."""
    found: dict[str, float] = {}
    for verdict in (trial.verdict for trial in trials if trial.verdict.status == "diverge"):
        if (numbers := _compared(verdict)) is None:
            continue
        with np.errstate(all="ignore"):
            expected, actual = (side[numbers[2]].astype(complex) for side in numbers[:2])
            relative = np.abs(actual - expected) / np.abs(expected)
        sizes, sorts = relative[np.isfinite(relative)], _sorts(actual) * len(_NUMBERS) + _sorts(expected)
        for sort in np.unique(sorts):
            name = _pair(*divmod(sort, len(_NUMBERS)))
            size = float(np.quantile(sizes, 0.5, method="higher")) if name == SIZED and len(sizes) else 0.0
            key = f"{verdict.symptom}: {name}"
            found[key] = max(found.get(key, 0.0), size)
    return found


def _compared(verdict: Verdict) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """If numbers differ: PyTorch's, the target's, and a mask of those that do."""
    has_values = verdict.differing is not None or type(verdict.expected) is type(verdict.actual) is int
    if not has_values or verdict.symptom in ("leak", "zero_sign"):
        return None
    expected, actual = _numbers(verdict.expected), _numbers(verdict.actual)
    if expected is None or actual is None:
        return None
    return expected, actual, expected != actual if verdict.differing is None else verdict.differing


def _sorts(numbers: np.ndarray) -> np.ndarray:
    """Each one's position in `_NUMBERS`."""
    return np.select([np.isnan(numbers), np.isinf(numbers)], [2, 1])


def _pair(actual: int, expected: int) -> str:
    return f"{_NUMBERS[actual]} for {_NUMBERS[expected]}"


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
    sorts = np.stack([_sorts(actual), _sorts(expected), inputs])
    found = []
    for sort in np.unique(sorts, axis=1).T:
        these = (sort == sorts.T).all(1)
        way = Way(symptom, _pair(sort[0], sort[1]), INPUTS[sort[2]], wrong=len(np.unique(expected[these])))
        if way.name == SIZED:
            scales = bool(np.log(relative[these]).std() <= np.log(error[these]).std())
            way = replace(way, absolute=float(error[these].max()), relative=float(relative[these].max()), scales=scales)
        found.append(way)
    return found
