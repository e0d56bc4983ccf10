"""What PyTorch's results on nearby inputs show about each element of one tensor.

They show two things: how far the true result moves when the inputs move, and how large PyTorch's own rounding error
tends to be. Both vary by chance, so each is the largest over the samples so far.
"""

from __future__ import annotations

import numpy as np

from . import numerics
from .reruns import NEARBY_STEP, Nearby, is_long
from .spot import Spot
from .tolerances import EPS, POINTWISE, unit

_HALVES = ("float16", "bfloat16")


class Neighbours:
    """`truth` is the best answer known for the case's own inputs, and `own_error` PyTorch's distance from it."""

    def __init__(self, spot: Spot, truth: np.ndarray, own_error: np.ndarray) -> None:
        self._spot, self._truth = spot, truth
        self._row = "float64" if spot.precision == "float64" else "float32"
        self.own_error = own_error
        #: The elements at which no sample has shown PyTorch's error.
        self.unmeasured = np.ones(truth.shape, bool)
        #: For a float64 result: the elements of which float32 gets no digit right.
        self.lost = np.zeros(truth.shape, bool)
        #: The move for a step of one unit, and for the long step, scaled down to one unit.
        self.by_one_unit, self._by_long_step = np.zeros(truth.shape), np.zeros(truth.shape)
        self._has_short_step = False

    @property
    def move(self) -> np.ndarray:
        """How far the result moves when each input moves by one unit.

        A short step would take a jump, as at a tie, for a steep slope. A long one overrates a result that grows
        faster than the step, such as the variance of nearly equal numbers. So the lesser of the two counts.
        """
        return np.minimum(self.by_one_unit, 4 * self._by_long_step) if self._has_short_step else self._by_long_step

    def visit(self, sample: int) -> None:
        spot = self._spot
        if (own := self._rerun(sample, "own")) is None:
            return
        wide = self._rerun(sample, "wide") if spot.precise is not None else None
        if is_long(sample):
            self._note_long_step(own if wide is None else wide)
        if wide is not None:
            error = rounding_error(spot, own, wide)
            if spot.rule.kind in POINTWISE and spot.reruns.narrowest in _HALVES:
                # In 16 bits the step is so long that, next to a pole, it leads to far larger results and errors.
                error = error * numerics.finite(np.minimum(1.0, np.abs(self._truth) / np.abs(wide)))
            self._note_error(error, wide)
        elif spot.is_all_double and (narrow := self._rerun(sample, "narrow")) is not None:
            # No wider dtype can show the error of float64. It is taken to be that of float32, scaled.
            error = numerics.error(narrow, own)
            self.lost = self.lost | (error > np.abs(own) / 8)
            self._note_error(numerics.finite(error) * (8 * EPS["float64"] / EPS["float32"]), own)
        elif not is_long(sample) and spot.precision not in _HALVES:
            # With no other dtype to run in, the scatter over a short step stands for the error. More is a jump.
            scatter = self._distance(own)
            is_jump = scatter.max(initial=0.0) > spot.largest / 8
            self.own_error = self.own_error if is_jump else np.maximum(self.own_error, scatter)
        if wide is not None or spot.is_all_double:
            short = self._rerun(sample, "float64" if spot.is_all_double else "float32")
            if short is not None:
                scale = 1.0 if spot.is_all_double else unit(self._row) / unit("float32")
                self.by_one_unit = np.maximum(self.by_one_unit, self._distance(short) * scale)
                self._has_short_step = True

    def visit_unrounded(self) -> bool:
        """Large inputs have few neighbours in their own dtype, and those may all be poles. This goes between them."""
        found = self._rerun(0, "unrounded") if self._spot.precise is not None else None
        if found is not None:
            self._note_long_step(found)
        return found is not None

    def _rerun(self, sample: int, how: Nearby) -> np.ndarray | None:
        return self._spot.values(self._spot.reruns.nearby(sample, how))

    def _distance(self, result: np.ndarray) -> np.ndarray:
        return numerics.finite(numerics.error(result, self._truth))

    def _note_long_step(self, result: np.ndarray) -> None:
        scale = unit(self._row) / NEARBY_STEP[str(self._spot.reruns.narrowest)]
        self._by_long_step = np.maximum(self._by_long_step, self._distance(result) * scale)

    def _note_error(self, error: np.ndarray, result: np.ndarray) -> None:
        self.own_error = np.maximum(self.own_error, error)
        self.unmeasured = self.unmeasured & np.isnan(result)


def rounding_error(spot: Spot, result: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """How far a result is from the truth. In 16 bits, beyond the half unit that its last rounding costs."""
    error = numerics.finite(numerics.error(result, truth))
    if spot.precision in _HALVES:
        return np.asarray(np.maximum(error - numerics.spacing(truth, str(spot.precision)) / 2, 0.0))
    return error
