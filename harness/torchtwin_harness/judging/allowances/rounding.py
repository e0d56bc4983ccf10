"""Allowances for values that are outside the table's tolerance, and yet as good as the reference's own.

Each gives a mask of the elements that it excuses.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from torchtwin_cases.observations import Outcome
from torchtwin_cases.tensors import rounded

from .. import numerics
from ..reruns import Reruns
from ..snapshots import tensors
from ..spot import Spot
from ..tolerances import POINTWISE, real_dtype
from .registry import allowance

_ERROR_RATIO = 4
_JITTER_BOUNDS = {"float32": 1e-4, "float64": 1e-10}


def unexplained(spot: Spot, actual: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Those of the masked elements that no allowance for rounding excuses."""
    for rule in (as_accurate, lucky_reference, ill_conditioned):
        if mask.any():
            mask = np.asarray(mask & ~rule(spot, actual))
    return mask


@allowance
def as_accurate(spot: Spot, actual: np.ndarray) -> np.ndarray:
    """The target is about as close to the float64 result as PyTorch is. Outside pointwise ops it is chance which
    element gets the worst rounding, so PyTorch's worst error stands for all.

    Bound: 4 times PyTorch's error. An error of over an eighth of a result that does not cancel is not rounding, and
    counts as none.
    """
    if not spot.tolerance[0] or spot.precise is None:
        return np.zeros(actual.shape, bool)
    narrowed = rounded(spot.precise, spot.tensor.dtype)
    precise = np.where(np.isfinite(narrowed), spot.precise, narrowed)  # where the dtype overflows, infinity is right
    own_error = numerics.error(spot.tensor.array(), precise)
    finite = np.isfinite(own_error)
    if spot.rule.kind not in POINTWISE:
        worst, size = own_error.max(initial=0.0, where=finite), numerics.largest(precise)
        is_rounding = worst <= size / 8 + spot.tolerance[1] or size < worst * 1e-6
        own_error = np.full(actual.shape, worst if is_rounding else 0.0)
    near = finite & (numerics.error(actual, precise) <= _ERROR_RATIO * own_error)
    return np.asarray(near | ~numerics.outside(actual, precise, spot.tolerance))


@allowance
def lucky_reference(spot: Spot, actual: np.ndarray) -> np.ndarray:
    """Where terms cancel, or a float64 result has a narrower operand, PyTorch's error may be small by luck. It is
    measured again on nearby inputs.

    Bound: 4 times the worst of those errors, and an eighth of the inputs or the result.
    """
    if not spot.tolerance[0] or spot.precise is None or not _may_be_lucky(spot, numerics.largest(actual)):
        return np.zeros(actual.shape, bool)
    return np.asarray(numerics.error(actual, spot.precise) <= _error_nearby(spot))


@allowance
def ill_conditioned(spot: Spot, actual: np.ndarray) -> np.ndarray:
    """A result that moves when the inputs move in their last bits is not defined more closely than that.

    Bound: 4 times the move, for the kind `reduction`. A move of over 1e-4 of the result (1e-10 in float64) is a jump,
    as at a tie, and counts as none.
    """
    return np.asarray(numerics.error(actual, spot.tensor.array()) < _jitter(spot))


def reruns_that_matter(reruns: Reruns, expected: Outcome) -> Iterator[str]:
    """The names of the reruns that may let a result pass which the table alone would not."""
    for index, seen in enumerate(expected.observations):
        for path, tensor in tensors(seen.value):
            spot = Spot(tensor, index, path, seen.rule or reruns.case.rule, reruns)
            if spot.rule.kind in ("exact", "metadata") or real_dtype(tensor.dtype) is None:
                continue
            if spot.precise is not None:
                yield "widened"
                if _may_be_lucky(spot, reruns.input_size / 8) and _error_nearby(spot) > spot.tolerance[1]:
                    yield "nudged"
            if _jitter(spot) > spot.tolerance[1]:
                yield f"jittered_{real_dtype(tensor.dtype)}"


def _may_be_lucky(spot: Spot, target_size: float) -> bool:
    assert spot.precise is not None
    cancels = numerics.largest(spot.precise) * 1e6 < target_size <= spot.reruns.input_size / 8
    return spot.rule.kind in ("reduction", "solver") and (spot.is_double or cancels)


def _error_nearby(spot: Spot) -> float:
    results = list(map(spot.values, spot.reruns["nudged"]))
    errors = [
        numerics.largest(numerics.error(narrow, wide))
        for narrow, wide in zip(results[::2], results[1::2])
        if narrow is not None and wide is not None
    ]
    most = max(numerics.largest(spot.tensor.array()), spot.reruns.input_size) / 8 if spot.is_double else math.inf
    return _ERROR_RATIO * max((error for error in errors if error <= most), default=0.0)


def _jitter(spot: Spot) -> float:
    dtype, expected = str(real_dtype(spot.tensor.dtype)), spot.tensor.array()
    if spot.rule.kind != "reduction" or dtype not in _JITTER_BOUNDS:
        return 0.0
    others = [other for other in map(spot.values, spot.reruns[f"jittered_{dtype}"]) if other is not None]
    moves = [numerics.largest(numerics.error(other, expected)) for other in others]
    most = _JITTER_BOUNDS[dtype] * numerics.largest(expected)
    return _ERROR_RATIO * max((move for move in moves if move <= most), default=0.0)
