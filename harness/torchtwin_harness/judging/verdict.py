"""The judgement of one case."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from torchtwin_cases.symptoms import Symptom
from torchtwin_reports.records import Harm, Status

#: The harm of each symptom of a target, the worst first.
HARM: dict[Symptom, Harm] = {
    "crash": "crash",
    "timeout": "crash",
    "value": "value",
    "mutation": "value",
    "generator": "value",
    "random": "value",
    "state": "value",
    "gradient": "gradient",
    "second_gradient": "gradient",
    "undefined": "gradient",
    "identity": "gradient",
    "leak": "metadata",
    "shape": "metadata",
    "dtype": "metadata",
    "structure": "metadata",
    "alias": "metadata",
    "strides": "metadata",
    "requires_grad": "metadata",
    "version": "metadata",
    "zero_sign": "metadata",
    "accepted": "metadata",
    "exception_type": "metadata",
    "warning": "metadata",
    "exception": "exception",
    "missing": "missing",
}


@dataclass(frozen=True)
class Verdict:
    """The symptom of an `invalid` case describes the reference. A `discarded` guess is no case, and is not reported."""

    status: Status | Literal["discarded"]
    symptom: Symptom | None = None
    message: str = ""
    step: int | None = None
    observation: int | None = None  # the position of the observation that differs
    path: tuple[Any, ...] = ()  # the keys that lead to the difference inside it
    expected: Any = None  # the two snapshots at that place
    actual: Any = None
    differing: Any = field(default=None, compare=False)  # for values of tensors, a mask of those that differ
    tolerance: tuple[float, float] = (0.0, 0.0)  # relative and absolute, as applied there
    by_precision: bool = False  # it passed only by an allowance for rounding
    by_declaration: bool = False  # it passed only by the target's own tolerance
    unobserved: tuple[str, ...] = ()  # what the reference told and the target did not, by symptom


PASS = Verdict("pass")
DISCARDED = Verdict("discarded")
