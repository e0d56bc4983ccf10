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
from .tolerances import EPS, real_dtype, tolerance


@dataclass(frozen=True)
class Spot:
    """The tensor, the observation that holds it, the path to it in there, and the rule for it."""

    tensor: TensorValue
    index: int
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

    @property
    def is_double(self) -> bool:
        return real_dtype(self.tensor.dtype) == "float64" and self.tensor.layout != "number"

    @cached_property
    def tolerance(self) -> tuple[float, float]:
        """Relative and absolute, by the table alone."""
        value, rule, inputs = self.tensor, self.rule, self.reruns.inputs
        if real_dtype(value.dtype) is None or rule.kind == "exact":
            return 0.0, rule.bound or 0.0
        if value.layout == "number" and rule.precision is None:
            # A Python float is as precise as the tensors from which it came.
            rows = [row for data in inputs if (row := real_dtype(data.dtype))]
            rule = replace(rule, precision=max(rows, key=EPS.__getitem__, default=None))
        expected = value.array()
        terms = max([1, *(max([data.numel // max(expected.size, 1), *data.shape]) for data in inputs)])
        return tolerance(rule, value.dtype, numerics.largest(expected), self.reruns.input_size, terms)

    @cached_property
    def precise(self) -> np.ndarray | None:
        """The reference's answer in float64, where that is a higher precision than the case's."""
        case = self.reruns.case
        dtypes = [case.rule.precision or self.tensor.dtype, *(data.dtype for data in self.reruns.inputs)]
        wide = ("float64",) if case.mixed_dtypes else ("float64", None)
        if self.is_double and all(real_dtype(dtype) in wide for dtype in dtypes):
            return None
        found = next(map(self.within, self.reruns["widened"]), None)
        if found is None or found.shape != self.tensor.shape or real_dtype(found.dtype) != "float64":
            return None
        return found.array()
