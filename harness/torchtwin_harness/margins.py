"""How far a target's values may be from the reference's: by the table, and by what the reference's reruns show."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from torchtwin_cases.observations import Outcome
from torchtwin_cases.program import Call, Let, Probe, Program, Rule, Var, walk
from torchtwin_cases.suite import Case
from torchtwin_cases.tensors import Data, TensorValue, is_inexact, rounded

from . import numerics
from .reruns import RERUNS
from .snapshots import Path, as_tensor, at, tensors
from .tolerances import EPS, POINTWISE, real_dtype, tolerance

_ALLOWED_ERROR_RATIO = 4
_JITTER_BOUNDS = {"float32": 1e-4, "float64": 1e-10}


@dataclass(frozen=True)
class Spot:
    """One of the reference's tensors, where it was observed, and the rule for it."""

    tensor: TensorValue
    index: int
    path: Path
    rule: Rule

    def within(self, outcome: Outcome) -> TensorValue | None:
        """What another run gave here."""
        seen = outcome.observations[self.index : self.index + 1]
        found = as_tensor(at(seen[0].value, self.path)) if seen else None
        return found if found and found.data is not None else None

    def values(self, outcome: Outcome) -> np.ndarray | None:
        """The same, as an array, if it has the same shape."""
        found = self.within(outcome)
        return found.array() if found and found.shape == self.tensor.shape else None


class Margins:
    """Those of one case. `ask` gives the reference's outcome for another program."""

    def __init__(self, case: Case, ask: Callable[[Program], Outcome]) -> None:
        self.case, self.ask = case, ask
        self._outcomes: dict[str, list[Outcome]] = {}

    def rerun(self, name: str) -> list[Outcome]:
        if name not in self._outcomes:
            self._outcomes[name] = list(map(self.ask, RERUNS[name](self.case)))
        return self._outcomes[name]

    def tolerance(self, spot: Spot) -> tuple[float, float]:
        value, rule = spot.tensor, spot.rule
        if real_dtype(value.dtype) is None or rule.kind == "exact":
            return 0.0, rule.bound or 0.0
        inputs = self._inputs
        if value.layout == "number" and rule.precision is None:
            # A Python float is as precise as the tensors from which it came.
            rows = [row for data in inputs if (row := real_dtype(data.dtype))]
            rule = replace(rule, precision=max(rows, key=EPS.__getitem__, default=None))
        expected = value.array()
        terms = max([1, *(max([data.numel // max(expected.size, 1), *data.shape]) for data in inputs)])
        return tolerance(rule, value.dtype, numerics.largest(expected), self._input_size, terms)

    def beyond_rounding(
        self, spot: Spot, actual: np.ndarray, mask: np.ndarray, allowed: tuple[float, float]
    ) -> np.ndarray:
        """Those of the masked elements whose difference the reference's own rounding does not explain."""
        expected = spot.tensor.array()
        if allowed[0] and (precise := self.precise(spot)) is not None:
            mask = mask & ~_as_close(actual, expected, precise, spot.tensor.dtype, allowed, spot.rule.kind in POINTWISE)
            if mask.any() and self._may_be_lucky(spot, precise, numerics.largest(actual)):
                mask &= numerics.error(actual, precise) > self._noise(spot)
        if mask.any():
            mask = mask & ~(numerics.error(actual, expected) < self._jitter(spot))
        return np.asarray(mask)

    def unstable(self, spot: Spot, allowed: tuple[float, float], signs: bool = False) -> np.ndarray:
        """A mask of the elements for which the reference has another answer in another length or layout."""
        expected = spot.tensor.array().reshape(-1)
        mask = np.zeros(expected.shape, bool)
        for found in filter(None, map(spot.within, self.rerun("rearranged"))):
            if found.dtype == spot.tensor.dtype and (other := found.array().reshape(-1)).size >= expected.size:
                other = other[: expected.size]
                mask |= (
                    np.signbit(other) != np.signbit(expected) if signs else numerics.outside(other, expected, allowed)
                )
        return mask.reshape(spot.tensor.shape)

    def precise(self, spot: Spot) -> np.ndarray | None:
        """The reference's answer in higher precision, if there is one."""
        dtypes = [self.case.rule.precision or spot.tensor.dtype, *(data.dtype for data in self._inputs)]
        # An integer among mixed operands may pass through the default dtype, which is narrower too.
        wide = ("float64",) if "mixed_dtypes" in self.case.axes else ("float64", None)
        if _is_double(spot.tensor) and all(real_dtype(dtype) in wide for dtype in dtypes):
            return None
        found = next(map(spot.within, self.rerun("widened")), None)
        if found is None or found.shape != spot.tensor.shape or real_dtype(found.dtype) != "float64":
            return None
        return found.array()

    def widening_reruns(self, expected: Outcome) -> Iterator[str]:
        """The names of the reruns that may let a result pass which the table alone would not."""
        for index, seen in enumerate(expected.observations):
            for path, tensor in tensors(seen.value):
                spot = Spot(tensor, index, path, seen.rule or self.case.rule)
                if spot.rule.kind in ("exact", "metadata") or real_dtype(tensor.dtype) is None:
                    continue
                absolute = self.tolerance(spot)[1]
                if (precise := self.precise(spot)) is not None:
                    yield "widened"
                    if self._may_be_lucky(spot, precise, self._input_size / 8) and self._noise(spot) > absolute:
                        yield "nudged"
                if self._jitter(spot) > absolute:
                    yield f"jittered_{real_dtype(tensor.dtype)}"

    def _may_be_lucky(self, spot: Spot, precise: np.ndarray, size: float) -> bool:
        """Whether the reference's error is one draw of a chance, where the target's result has this size.

        It is where a narrower operand was rounded, and where the terms cancel and the target's result is small too.
        """
        cancels = numerics.largest(precise) * 1e6 < size <= self._input_size / 8
        return spot.rule.kind in ("reduction", "solver") and (_is_double(spot.tensor) or cancels)

    def _noise(self, spot: Spot) -> float:
        """The allowance for the reference's worst rounding error on inputs that are next to the case's."""
        results = list(map(spot.values, self.rerun("nudged")))
        errors = [
            numerics.largest(numerics.error(narrow, wide))
            for narrow, wide in zip(results[::2], results[1::2])
            if narrow is not None and wide is not None
        ]
        # More than this is a jump, as where the two precisions break a tie differently, and no rounding.
        # Where the terms cancel, the target's result is held to that bound already.
        most = max(numerics.largest(spot.tensor.array()), self._input_size) / 8 if _is_double(spot.tensor) else math.inf
        return _ALLOWED_ERROR_RATIO * max((error for error in errors if error <= most), default=0.0)

    def _jitter(self, spot: Spot) -> float:
        """The allowance for how far the reference's result moves when the inputs move in their last bits."""
        dtype, expected = str(real_dtype(spot.tensor.dtype)), spot.tensor.array()
        if spot.rule.kind != "reduction" or dtype not in _JITTER_BOUNDS:
            return 0.0
        others = [other for other in map(spot.values, self.rerun(f"jittered_{dtype}")) if other is not None]
        moves = [numerics.largest(numerics.error(other, expected)) for other in others]
        # More than this is a jump, as at a tie, and no rounding.
        most = _JITTER_BOUNDS[dtype] * numerics.largest(expected)
        return _ALLOWED_ERROR_RATIO * max((move for move in moves if move <= most), default=0.0)

    @cached_property
    def _inputs(self) -> list[Data]:
        """The tensors that the program makes, but for destinations, whose contents bear on no result."""
        nodes = list(walk(self.case.program))
        outs = [node.kwargs["out"] for node in nodes if type(node) is Call and "out" in node.kwargs]
        names = {node.name for node in walk(outs) if type(node) is Var} if "out" in self.case.axes else set()
        destinations = {id(node.value) for node in nodes if type(node) is Let and node.name in names}
        return [node for node in nodes if type(node) is Data and id(node) not in destinations]

    @cached_property
    def _input_size(self) -> float:
        inputs = [data for data in self._inputs if is_inexact(data.dtype) and data.numel] or self._inputs
        size = max((numerics.largest(data.array()) for data in inputs), default=1.0)
        # The terms of a gradient are products with the upstream one, whose elements reach 2.
        pulled = any(type(node) is Probe and node.name == "upstream" for node in walk(self.case.program))
        return size * (2 if pulled else 1)


def _as_close(
    actual: np.ndarray, expected: np.ndarray, precise: np.ndarray, dtype: str, allowed: tuple[float, float], alone: bool
) -> np.ndarray:
    """A mask of the elements at which the target is about as close to the precise result as the reference is."""
    narrowed = rounded(precise, dtype)
    precise = np.where(np.isfinite(narrowed), precise, narrowed)  # where the dtype overflows, infinity is right
    reference_error = numerics.error(expected, precise)
    finite = np.isfinite(reference_error)
    if not alone:
        # Which element of a sum gets the worst rounding is chance, so the worst stands for all.
        worst = reference_error.max(initial=0.0, where=finite)
        # An error as large as the result itself is no rounding: the wider program computed something else.
        # But where the terms cancel altogether, rounding is all that there is.
        size = numerics.largest(precise)
        is_rounding = worst <= size / 8 + allowed[1] or size < worst * 1e-6
        reference_error = np.full(expected.shape, worst if is_rounding else 0.0)
    near = finite & (numerics.error(actual, precise) <= _ALLOWED_ERROR_RATIO * reference_error)
    return np.asarray(near | ~numerics.outside(actual, precise, allowed))


def _is_double(value: TensorValue) -> bool:
    return real_dtype(value.dtype) == "float64" and value.layout != "number"
