"""One tensor of the reference's, with all that the judge can learn about it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from torchtwin_cases.observations import Outcome
from torchtwin_cases.program import Rule
from torchtwin_cases.tensors import TensorValue

from . import numerics
from .reruns import Reruns
from .snapshots import Path, as_tensor, at
from .tolerances import precision, real_dtype, tolerance


@dataclass(frozen=True)
class Spot:
    """The tensor, the position and label of its observation, the path to it in there, and the rule for it."""

    tensor: TensorValue
    index: int
    label: str
    path: Path
    rule: Rule
    reruns: Reruns

    def within(self, outcome: Outcome) -> TensorValue | None:
        """What another run gave here."""
        seen = outcome.observations[self.index : self.index + 1]
        found = as_tensor(at(seen[0].value, self.path)) if seen else None
        return found if found and found.data is not None else None

    def values(self, outcome: Outcome) -> np.ndarray | None:
        """The same, as an array, if it has the same shape."""
        found = self.within(outcome)
        return found.array() if found and found.shape == self.tensor.shape else None

    @cached_property
    def expected(self) -> np.ndarray:
        return self.tensor.array()

    @cached_property
    def largest(self) -> float:
        return numerics.largest(self.expected)

    @cached_property
    def _precise_rule(self) -> Rule:
        if self.tensor.layout != "number" or self.rule.precision is not None:
            return self.rule
        # A Python float is as precise as the tensors from which it came.
        return replace(self.rule, precision=self.reruns.narrowest)

    @cached_property
    def precision(self) -> str | None:
        """The row of the table, or None for a tensor that is judged exactly."""
        return None if self.rule.kind == "exact" else precision(self._precise_rule, self.tensor.dtype)

    @cached_property
    def tolerance(self) -> tuple[float, float]:
        """Relative and absolute, by the table alone."""
        return tolerance(self._precise_rule, self.tensor.dtype, self.largest if self.precision else 0.0)

    @cached_property
    def terms(self) -> int:
        """The most terms that an element can be the sum of."""
        lengths = (max([data.numel // max(self.expected.size, 1), *data.shape]) for data in self.reruns.inputs)
        return self.rule.terms or max(lengths, default=1)

    @cached_property
    def is_all_double(self) -> bool:
        """Whether no step on the way to this tensor was narrower than float64."""
        case = self.reruns.case
        dtypes = [case.rule.precision or self.tensor.dtype, *(data.dtype for data in self.reruns.inputs)]
        wide = ("float64",) if case.mixed_dtypes else ("float64", None)
        return self.precision == "float64" and all(real_dtype(dtype) in wide for dtype in dtypes)

    @cached_property
    def precise(self) -> np.ndarray | None:
        """The reference's answer in float64, where that is a higher precision than the case's."""
        if self.is_all_double:
            return None
        found = next(map(self.within, self.reruns["widened"]), None)
        if found is None or found.shape != self.tensor.shape or real_dtype(found.dtype) != "float64":
            return None
        return found.array()
