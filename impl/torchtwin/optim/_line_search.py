"""A strong Wolfe line search (Nocedal and Wright, Numerical Optimization, algorithms 3.5 and 3.6)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from torchtwin import Tensor

_DECREASE, _CURVATURE = 1e-4, 0.9
_NARROWEST = 1e-9


class Probe(NamedTuple):
    """The loss, its gradient and its slope along the line, at distance `t`."""

    t: float
    loss: float
    grad: Tensor
    slope: float


def _quotient(above: float, below: float) -> float:
    """Division that gives an infinity or NaN where Python would raise."""
    return above / below if below else above * math.copysign(math.inf, below)


def _cubic_minimum(a: Probe, b: Probe, low: float, high: float) -> float:
    """Where the cubic through two probes is least, kept within [low, high]; the middle if it has no minimum."""
    if a.t > b.t:
        a, b = b, a
    bend = a.slope + b.slope - 3 * _quotient(a.loss - b.loss, a.t - b.t)
    discriminant = bend * bend - a.slope * b.slope
    if not discriminant >= 0:
        return (low + high) / 2
    root = math.sqrt(discriminant)
    t = b.t - (b.t - a.t) * _quotient(b.slope + root - bend, b.slope - a.slope + 2 * root)
    return min(max(t, low), high)


class WolfeSearch:
    """Searches from `start` with one probe and at most `budget` more. `reach` is the direction's largest entry."""

    def __init__(self, probe: Callable[[float], Probe], start: Probe, reach: float, budget: int) -> None:
        self._probe, self._start, self._reach, self._budget = probe, start, reach, budget

    def _too_high(self, point: Probe) -> bool:
        return point.loss > self._start.loss + _DECREASE * point.t * self._start.slope

    def _flat(self, point: Probe) -> bool:
        return abs(point.slope) <= -_CURVATURE * self._start.slope

    def run(self, t: float) -> Probe:
        """Stride outward from `t` until a minimum is enclosed, then close in on it."""
        behind, point = self._start, self._probe(t)
        for spent in range(self._budget):
            rose = self._too_high(point) or (spent > 1 and point.loss >= behind.loss)
            if not rose and self._flat(point):
                return point
            if rose or point.slope >= 0:
                return self._zoom(behind, point, self._budget - spent)
            t = _cubic_minimum(behind, point, point.t + 0.01 * (point.t - behind.t), point.t * 10)
            behind, point = point, self._probe(t)
        return self._zoom(self._start, point, 0)

    def _zoom(self, first: Probe, second: Probe, budget: int) -> Probe:
        best, other = (first, second) if first.loss <= second.loss else (second, first)
        crept = False
        for _ in range(budget):
            low, high = sorted((best.t, other.t))
            if (high - low) * self._reach < _NARROWEST:
                break
            t = _cubic_minimum(best, other, low, high)
            # A trial may hug an end of the interval once; a second in a row is moved inward.
            margin = 0.1 * (high - low)
            hugs = min(high - t, t - low) < margin
            if hugs and (crept or not low < t < high):
                t, hugs = high - margin if high - t < t - low else low + margin, False
            crept = hugs
            point = self._probe(t)
            if self._too_high(point) or point.loss >= best.loss:
                best, other = (point, best) if point.loss < best.loss else (best, point)
            elif self._flat(point):
                return point
            else:
                best, other = point, best if point.slope * (other.t - best.t) >= 0 else other
        return best
