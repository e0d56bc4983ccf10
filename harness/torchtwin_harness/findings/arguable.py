"""Why a maintainer may rightly answer a finding with "that is no fault". It still fails the run, but ranks lower."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from torchtwin_cases.observations import Outcome
from torchtwin_cases.program import Program, map_tensors
from torchtwin_cases.tensors import Data, is_inexact

from ..judging import numerics
from ..judging.reruns import widened
from ..judging.snapshots import as_tensor, at
from ..judging.tolerances import EPS, POINTWISE
from ..judging.trials import Trial
from .causes import is_flushed
from .conventions import convention, inputs_of

UNREPEATED = "it never came back in a fresh process"

_ORDINARY = 10.0
_STEP = 2.0**-30  # of a float64 input, as a share of it; a zero moves by the square of this


def why_arguable(trial: Trial, ask: Callable[[Program], Outcome], has_own_conventions: bool = False) -> str:
    """A reason, which holds for every element that differs; or nothing. `ask` runs a program on PyTorch."""
    verdict, case = trial.verdict, trial.case
    if has_own_conventions and (reason := convention(trial)):
        return reason
    sides = as_tensor(verdict.expected), as_tensor(verdict.actual)
    if verdict.symptom == "accepted":
        return "PyTorch refuses this call, so no program that works there makes it"
    if verdict.symptom == "dtype" and all(side and "int" in side.dtype for side in sides):
        return "the result is an integer on both sides, of another width"
    if not (sides[0] and sides[1]) or verdict.differing is None or verdict.symptom == "zero_sign":
        return ""
    if is_flushed(trial):
        return "many libraries flush subnormal numbers on purpose"
    if not is_inexact(sides[0].dtype):
        return ""
    expected, actual = (side.array()[verdict.differing] for side in sides if side)
    if not (np.isfinite(expected) | np.isfinite(actual)).any():
        return "neither side has a finite answer"
    is_pointwise_value = verdict.symptom == "value" and case.rule.kind in POINTWISE
    is_invented = np.isnan(expected).all() and all(np.isfinite(data.array()).all() for data in inputs_of(trial))
    if is_invented and not is_pointwise_value:
        return "PyTorch gives NaN for finite inputs, as in a mean of nothing"
    if sides[0].dtype in ("float16", "bfloat16") and _is_rounding(trial, expected, actual, EPS[sides[0].dtype]):
        return "rounding to 16 bits between the steps of the op would explain it"
    wide = None if case.readback else widened(case.reference or case.program)
    if wide is None or (precise := _differing(trial, ask(wide))) is None:
        return ""
    with np.errstate(all="ignore"):
        imprecise = _is_imprecise(expected, actual, precise.astype(expected.dtype))
        imprecise |= np.isnan(expected) & np.isfinite(precise)
        if imprecise.all():
            return "PyTorch's own answer is far from its answer in float64"
        is_gradient = verdict.symptom in ("gradient", "second_gradient")
        # Among ordinary inputs, a jump in the value is the op's whole point, as for `round`.
        if not (is_gradient or any(numerics.largest(data.array()) > 1 / _STEP for data in _floats(trial))):
            return ""
        nearby = [_differing(trial, ask(_nudged(wide, sign))) for sign in (1, -1)]
        jumps = [_jumps(precise, other, np.abs(actual - expected)) for other in nearby if other is not None]
    reason = "the function has no derivative at this point" if is_gradient else "the input is too huge to settle it"
    return reason if np.any([imprecise, *jumps], 0).all() else ""


def _floats(trial: Trial) -> list[Data]:
    return [data for data in inputs_of(trial) if is_inexact(data.dtype)]


def _differing(trial: Trial, rerun: Outcome) -> np.ndarray | None:
    """A rerun's values at the elements in which the two sides differ."""
    verdict = trial.verdict
    if verdict.observation is None or verdict.observation >= len(rerun.observations):
        return None
    tensor = as_tensor(at(rerun.observations[verdict.observation].value, verdict.path))
    if tensor is None or tensor.data is None or tensor.shape != verdict.differing.shape:
        return None
    return np.asarray(tensor.array()[verdict.differing])


def _is_rounding(trial: Trial, expected: np.ndarray, actual: np.ndarray, eps: float) -> bool:
    """Whether each error is within a few roundings of the result, or of an input of ordinary size."""
    inputs = [data.array() for data in _floats(trial)]
    size = min(max(map(numerics.largest, inputs), default=0.0), _ORDINARY)
    with np.errstate(all="ignore"):
        return bool(np.all(np.abs(actual - expected) < 4 * eps * np.maximum(np.abs(expected), size)))


def _is_imprecise(expected: np.ndarray, actual: np.ndarray, precise: np.ndarray) -> np.ndarray:
    """PyTorch is off by over a hundredth and the target by not vastly more; or PyTorch has no digit right."""
    own, size = np.abs(expected - precise), np.abs(precise)
    is_alike = (own > size / 100) & (np.abs(actual - precise) < 64 * own)
    return np.asarray(np.isfinite(expected) & (own > 0) & (is_alike | ((own >= size / 2) & (size > 0))))


def _jumps(here: np.ndarray, nearby: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """Whether the gradient moves by far more than a smooth one would, and by enough to account for the gap."""
    move = np.abs(nearby - here)
    return np.asarray((move > np.abs(here) / 100) & (move > np.where(np.isfinite(gap), gap / 8, 1e-6)))


def _nudged(program: Program, sign: int) -> Program:
    """The program with no ties and no zeros among its floats. The two signs move each in opposite directions."""
    rng = np.random.default_rng(0)

    def nudge(data: Data) -> Any:
        if not is_inexact(data.dtype):
            return data
        flat = data.flat()
        steps = sign * _STEP * rng.uniform(0.1, 1, flat.size)
        return replace(
            data, storage=np.where(flat == 0, steps * _STEP, flat * (1 + steps)).astype(flat.dtype).tobytes()
        )

    changed: Program = map_tensors(program, nudge)
    return changed
