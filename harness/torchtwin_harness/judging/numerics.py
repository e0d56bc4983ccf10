"""Where arrays of numbers differ, and by how much."""

from __future__ import annotations

import numpy as np

from .allowances.spellings import complex_not_finite
from .tolerances import EPS, SMALLEST, real_dtype


def wide(array: np.ndarray) -> np.ndarray:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def largest(array: np.ndarray) -> float:
    """The largest finite magnitude, or 0."""
    sizes = np.abs(wide(array))
    return float(sizes.max(initial=0.0, where=np.isfinite(sizes)))


def error(actual: np.ndarray, expected: np.ndarray, exact: bool = False) -> np.ndarray:
    """Absolute errors: 0 where both are NaN or one infinity, and inf where they differ and one is not finite.

    With `exact`, the two parts of a complex number are compared one by one.
    """
    actual, expected = wide(actual), wide(expected)
    if expected.dtype.kind == "c" and exact:
        return np.asarray(np.maximum(error(actual.real, expected.real), error(actual.imag, expected.imag)))
    if expected.dtype.kind == "c":
        agree = complex_not_finite(expected, actual)
    else:
        agree = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    distance = np.abs(actual - expected)
    return np.where(agree, 0.0, np.where(np.isnan(distance), np.inf, distance))


def outside(actual: np.ndarray, expected: np.ndarray, tolerance: tuple[float, float]) -> np.ndarray:
    """A mask of the elements that are out of tolerance."""
    if expected.dtype.kind not in "fc":
        return np.asarray(actual != expected)
    sizes = np.abs(wide(expected))
    allowed = tolerance[1] + tolerance[0] * np.where(np.isfinite(sizes), sizes, 0.0)
    return np.asarray(error(actual, expected, exact=tolerance == (0.0, 0.0)) > allowed)


def finite(errors: np.ndarray) -> np.ndarray:
    """The errors, with 0 in place of those that are not finite."""
    return np.where(np.isfinite(errors), errors, 0.0)


def spacing(values: np.ndarray, row: str) -> np.ndarray:
    """One unit in the last place of each value."""
    sizes = np.maximum(np.nan_to_num(np.abs(wide(values)), nan=1.0, posinf=1.0), SMALLEST[row])
    return np.asarray(np.maximum(np.exp2(np.floor(np.log2(sizes))) * EPS[row], SMALLEST[row]))


def ulps(actual: np.ndarray, expected: np.ndarray, dtype: str) -> float | None:
    """The largest error in units in the last place of `dtype`, or None if it is not finite."""
    row = real_dtype(dtype)
    if row is None:
        return None
    worst = float((error(actual, expected) / spacing(expected, row)).max(initial=0.0))
    return float(f"{worst:.3g}") if np.isfinite(worst) else None
