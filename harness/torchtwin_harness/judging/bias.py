"""A 16-bit result that is rounded one way throughout. Each element is within tolerance, but the errors add up."""

from __future__ import annotations

import numpy as np

from torchtwin_cases.tensors import rounded

from . import numerics
from .spot import Spot

_FEWEST = 24  # so that errors of either sign are all of one by chance in fewer than one tensor in a million


def biased(spot: Spot, actual: np.ndarray) -> np.ndarray:
    """A mask of the elements that differ, if all err in one direction and PyTorch's are right; else an empty one."""
    expected, nothing = spot.expected, np.zeros(actual.shape, bool)
    if spot.precision not in ("float16", "bfloat16") or expected.dtype.kind != "f":
        return nothing
    mask = np.asarray(np.isfinite(expected) & np.isfinite(actual) & (expected != 0) & (actual != expected))
    # Equal inputs round alike, so only distinct results are evidence.
    if mask.sum() < np.count_nonzero(expected) / 5 or np.unique(expected[mask]).size < _FEWEST:
        return nothing
    if (rounded(expected, spot.precision) != expected)[mask].any():  # a wider tensor, which was never rounded so
        return nothing
    if numerics.outside(actual, expected, spot.tolerance)[mask].all():  # terms cancelled, and left one shared error
        return nothing
    above, outside = actual[mask] > expected[mask], np.abs(actual[mask]) > np.abs(expected[mask])
    if not any(side.all() or not side.any() for side in (above, outside)) or spot.precise is None:
        return nothing
    own_error = numerics.error(expected, spot.precise)[mask]
    return mask if (own_error <= numerics.spacing(expected[mask], spot.precision) * 0.51).all() else nothing
