"""Allowances for values that are outside the table's tolerance, and yet as good as rounding lets them be.

Each gives the error that it allows at each element, measured from the float64 result where there is one. Two of them
rerun the case on nearby inputs, one sample after another, for as long as an element is unexplained.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from torchtwin_cases.tensors import is_inexact, rounded

from .. import numerics
from ..neighbours import Neighbours, rounding_error
from ..spot import Spot
from ..tolerances import EPS, POINTWISE, SMALLEST, SUM_UNITS, unit
from .registry import allowance

_SAMPLES = 8


def unexplained(spot: Spot, actual: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, float]:
    """Those of the masked elements that no allowance for rounding excuses, and the least error allowed among them."""
    margin = np.zeros(mask.shape)
    for _, allowed, excused in excuses(spot, actual) if mask.any() else ():
        mask, margin = np.asarray(mask & ~excused), np.maximum(margin, allowed)
        if not mask.any():
            break
    return mask, float(margin[mask].min()) if mask.any() else 0.0


def excuses(spot: Spot, actual: np.ndarray) -> Iterator[tuple[str, np.ndarray | float, np.ndarray]]:
    """The name of an allowance, the error that it allows, and a mask of what it excuses; the cheapest first."""
    if spot.precision is None:
        return

    def beyond_table(standard: np.ndarray) -> np.ndarray:
        sizes = numerics.finite(np.abs(numerics.wide(standard)))
        return np.asarray(numerics.error(actual, standard) - spot.tolerance[0] * sizes - spot.tolerance[1])

    error = beyond_table(spot.expected)
    for rule in (small_beside_result, underflow):
        yield rule.__name__, (allowed := rule(spot)), error <= allowed
    error = np.minimum(error, beyond_table(_truth(spot)))
    for name, allowed in margins(spot):
        yield name, allowed, error <= allowed
        if np.isinf(error[error > allowed]).all():  # no margin reaches from a number to a NaN
            return


def margins(spot: Spot) -> Iterator[tuple[str, np.ndarray]]:
    """Errors that are allowed at each element, by the name of the allowance. Each takes more reruns than the last."""
    truth = _truth(spot)
    own = rounding_error(spot, spot.expected, truth)
    yield "as_accurate", as_accurate(spot, own)
    yield "exact_zero", exact_zero(spot)
    if spot.reruns.margins is not None:
        if (recorded := spot.values(spot.reruns.margins)) is not None:
            yield "the export's margin", recorded
        return
    if spot.reruns.narrowest is None:
        yield "unmeasured", unmeasured(spot)
        return
    neighbours = Neighbours(spot, truth, own)
    for sample in range(_SAMPLES):
        neighbours.visit(sample)
        yield "ill_conditioned", ill_conditioned(spot, neighbours.move)
        yield "as_accurate", as_accurate(spot, neighbours.own_error)
    if neighbours.visit_unrounded():
        yield "ill_conditioned", ill_conditioned(spot, neighbours.move)
    yield "unmeasured", np.where(neighbours.unmeasured, unmeasured(spot), 0.0)
    if neighbours.lost.any():
        yield "beyond_float32", beyond_float32(spot, neighbours.lost, neighbours.by_one_unit)


@allowance
def small_beside_result(spot: Spot) -> np.ndarray | float:
    """An element carries the rounding of the larger terms that went into it. This spares most reruns.

    Bound: a thousandth of the element itself. And for a `reduction` 32 units of the largest element; for a
    `trajectory`, its relative tolerance of the rule's `scale`; for a `solver`, that of the largest element too.
    """
    if spot.rule.kind == "reduction":
        most = SUM_UNITS * unit(str(spot.precision)) * spot.largest
    elif spot.rule.kind == "trajectory":
        most = spot.tolerance[0] * (spot.rule.scale or 0.0)
    elif spot.rule.kind == "solver":
        most = _of_whole_result(spot)
    else:
        return 0.0
    return np.asarray(np.minimum(most, 1e-3 * _sizes(spot)))


@allowance
def underflow(spot: Spot) -> float:
    """Near the least normal number, an exponential may underflow early.

    Bound: 1024 times that number in float32 or float64; outside pointwise ops, where it may then be multiplied, that
    number over eps. And 8 units of the inputs, for a pointwise op of the least, so that flushing a subnormal one fails.
    """
    row = "float64" if spot.precision == "float64" else "float32"
    factor, size = 1 / EPS[row], spot.reruns.input_size
    if spot.rule.kind in POINTWISE:
        magnitudes = (np.abs(data.array()) for data in spot.reruns.inputs if is_inexact(data.dtype))
        factor, size = 1024, min([size, *(float(each[each > 0].min(initial=np.inf)) for each in magnitudes)])
    return min(factor * SMALLEST[row] / EPS[row], 8 * unit(row) * size)


@allowance
def as_accurate(spot: Spot, own_error: np.ndarray) -> np.ndarray:
    """The target is about as close to the float64 result as PyTorch is, here or on nearby inputs. Outside pointwise
    ops it is chance which element gets the worst rounding. The last rounding of a 16-bit result is not counted, so
    where PyTorch accumulates in float32 the target must too.

    Bound: for pointwise ops, 8 times PyTorch's error at that element. For others, 128 times that, and 4 times its
    worst in the tensor.
    """
    if spot.rule.kind in POINTWISE:
        return 8 * own_error
    return np.asarray(np.minimum(128 * own_error, 4 * own_error.max(initial=0.0)))


@allowance
def ill_conditioned(spot: Spot, move: np.ndarray) -> np.ndarray:
    """A result that moves when each input moves by one unit is not defined more closely than that. This is how a sum
    that cancels keeps the rounding of its terms. The longer the sum, the more that adds up.

    Bound: 16 times the move at that element. For n terms, 4 √n times the move, up to a thousandth of the result.
    """
    if spot.rule.kind in POINTWISE:
        return 16 * move
    long_sum = np.minimum((16 + 4 * math.sqrt(spot.terms)) * move, 1e-3 * spot.largest)
    return np.asarray(np.maximum(16 * move, long_sum))


@allowance
def exact_zero(spot: Spot) -> np.ndarray:
    """Where PyTorch's formula gives exactly 0, another may leave the rounding of terms that cancel.

    Bound: those elements alone, and a few units of the result or of the inputs, which count as 16 at most.
    """
    return np.where(spot.expected == 0, _coarse(spot), 0.0)


@allowance
def unmeasured(spot: Spot) -> np.ndarray:
    """PyTorch's error cannot be measured for a program that draws random numbers or has no float inputs, nor from an
    export of version 1, nor at an element that is NaN for all nearby inputs. Those then share one tolerance.

    Bound: as for `exact_zero`, but integer inputs count in full, up to a thousandth of the result. For pointwise ops,
    1e-4 of the element. For a `solver`, its relative tolerance of the largest element.
    """
    allowed = np.full(
        spot.expected.shape, max(_coarse(spot), _of_whole_result(spot) if spot.rule.kind == "solver" else 0.0)
    )
    return np.minimum(allowed, 1e-4 * _sizes(spot)) if spot.rule.kind in POINTWISE else allowed


@allowance
def beyond_float32(spot: Spot, lost: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    """PyTorch's error in float64 is taken to be that in float32, scaled. Where float32 has lost all digits, that is
    too little. The error is then taken from how the result scatters when the inputs move by one unit.

    Bound: twice the scatter, up to a thousandth of the element. Or as for `exact_zero`, if float32 lost the digits
    by cancellation and not by underflow; in a gradient, it may be both.
    """
    sizes = _sizes(spot)
    is_gradient = spot.rule.kind not in POINTWISE and spot.rule.symptom in ("gradient", "second_gradient")
    cancelled = np.minimum(_coarse(spot), np.where((sizes > 1e-30) | is_gradient, np.inf, 1e-3 * sizes))
    return np.where(lost, np.maximum(cancelled, np.minimum(2 * scatter, 1e-3 * sizes)), 0.0)


def _sizes(spot: Spot) -> np.ndarray:
    return numerics.finite(np.abs(numerics.wide(spot.expected)))


def _of_whole_result(spot: Spot) -> float:
    return spot.tolerance[0] * max(spot.largest, spot.rule.scale or 0.0)


def _coarse(spot: Spot) -> float:
    one, inputs = unit(str(spot.precision)), spot.reruns.input_size
    if spot.rule.kind in POINTWISE:
        return 8 * one * min(inputs, 16.0)
    share = one * (8 + 2 * math.sqrt(spot.terms))
    of_terms = share * max(spot.largest, min(inputs, 16.0))
    if spot.reruns.narrowest is None:  # integers cannot be moved to measure their effect
        of_terms = max(of_terms, min(share * inputs, 1e-3 * spot.largest))
    return max(of_terms, spot.tolerance[0] * (spot.rule.scale or 0.0))


def _truth(spot: Spot) -> np.ndarray:
    if spot.precise is None:
        return spot.expected
    narrow = rounded(spot.precise, spot.tensor.dtype)
    return np.where(np.isfinite(narrow), spot.precise, narrow)  # where the dtype overflows, infinity is right
