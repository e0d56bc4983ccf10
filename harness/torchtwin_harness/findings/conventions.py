"""What a library that does not promise to be PyTorch may rightly do in its own way."""

from __future__ import annotations

import re

import numpy as np

from torchtwin_cases.program import Attr, Lib, walk
from torchtwin_cases.tensors import Data, is_inexact

from ..judging.snapshots import as_tensor
from ..judging.trials import Trial

_BOOKKEEPING = ("identity", "alias", "strides", "requires_grad", "structure", "undefined", "version", "exception_type")
_LACKING = re.compile(r"not (yet )?(implemented|supported)|\bNYI\b", re.IGNORECASE)
_HALVES = {"float16", "bfloat16"}
_GROSS = 0.25  # a relative error that no rounding to 16 bits is taken to explain


def convention(trial: Trial) -> str:
    """The reason for which the failure may be one, or nothing."""
    verdict = trial.verdict
    inputs = inputs_of(trial)
    dtypes = {data.dtype for data in inputs}
    if verdict.symptom in (*_BOOKKEEPING, "zero_sign"):
        return "the library need not keep PyTorch's books on tensors"
    if verdict.symptom == "dtype":
        is_promoted = len(dtypes) != 1 or not all(map(is_inexact, dtypes)) or "python_scalar" in trial.case.axes
        return "the library has its own rules for the dtype of a result" if is_promoted else ""
    if verdict.symptom == "exception" and _LACKING.search(verdict.message):
        return "the library says that it lacks this"
    if verdict.symptom == "exception":
        return "" if _differentiates(trial) else "the library refuses the call, as its manual may say"
    sides = as_tensor(verdict.expected), as_tensor(verdict.actual)
    if not (sides[0] and sides[1]) or verdict.differing is None:
        return ""
    expected, actual = (side.array()[verdict.differing].astype(complex) for side in sides if side)
    if has_nan(inputs) and not is_inexact(sides[0].dtype):
        return "libraries differ on where NaN stands in an order"
    if has_nan(inputs) and np.isnan(actual).all():
        return "the library passes on a NaN that PyTorch drops"
    with np.errstate(all="ignore"):
        is_near = not is_inexact(sides[0].dtype) or np.all(np.abs(actual - expected) < _GROSS * np.abs(expected))
    return "the library may compute in 16 bits, where PyTorch uses 32" if dtypes & _HALVES and is_near else ""


def inputs_of(trial: Trial) -> list[Data]:
    return [node for node in walk(trial.case.program) if type(node) is Data]


def has_nan(inputs: list[Data]) -> bool:
    return any(is_inexact(data.dtype) and np.isnan(data.array()).any() for data in inputs)


def _differentiates(trial: Trial) -> bool:
    """Whether the step that raised is a backward pass, so that the library had accepted the call."""
    step = trial.verdict.step
    return step is not None and any(
        (type(node) is Attr and node.name == "backward") or (type(node) is Lib and node.path.startswith("autograd."))
        for node in walk(trial.case.program.steps[step : step + 1])
    )
