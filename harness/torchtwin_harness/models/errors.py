"""How far one array is from another, as a single number."""

from __future__ import annotations

import math

import numpy as np

from ..judging.numerics import wide

_FOLD = 65_521  # a prime, so that it lines up with no dimension
_MASKED = 1e30  # a mask's least number goes with its dtype, and counts as infinite


def folded(array: np.ndarray) -> np.ndarray:
    """A small copy in float64. A large array is cut into rows, which are added up: every element still counts."""
    if array.size <= _FOLD:
        return wide(array)
    flat = array.reshape(-1)
    whole = flat.size - flat.size % _FOLD
    total: np.ndarray = flat[:whole].reshape(-1, _FOLD).sum(0, dtype=wide(flat[:0]).dtype)
    total[: flat.size - whole] += flat[whole:]
    return total


def size(array: np.ndarray) -> float:
    """The root mean square of the finite elements."""
    values = np.abs(wide(array))
    values = values[values < _MASKED]
    return math.sqrt(np.mean(values**2)) if values.size else 0.0


def relative_error(actual: np.ndarray, truth: np.ndarray, unit: float | None = None) -> float:
    """The greater of two ratios of the error to the truth: in root mean square, and of the largest elements.

    `unit` stands for the truth's size where that is zero. For integers it is the share that differ. It is infinite
    unless the same elements are NaN, and the same are infinite.
    """
    if truth.dtype.kind not in "fc":
        return float(np.mean(actual != truth)) if truth.size else 0.0
    actual, truth = wide(actual), wide(truth)
    finite = np.abs(truth) < _MASKED
    if not finite.all():
        ours, theirs = truth[~finite], actual[~finite]
        if (np.abs(theirs) < 6e4).any() or not np.array_equal(np.sign(theirs.real), np.sign(ours.real), True):
            return math.inf
        actual, truth = actual[finite], truth[finite]
    distance = np.abs(actual - truth)
    if not (peak := float(distance.max(initial=0.0))):
        return 0.0
    spread = unit or size(truth)
    if not (spread and peak < _MASKED):
        return math.inf
    return max(size(distance) / spread, peak / max(float(np.abs(truth).max()), spread))
