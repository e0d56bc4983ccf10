"""The judgement of one case."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

#: Every symptom and its harm, the worst first. A suite's rules may name others, which count as `metadata`.
HARM = {
    "crash": "crash",
    "timeout": "crash",
    "value": "value",
    "mutation": "value",  # an input, or memory around a destination, is left different
    "generator": "value",  # a random stream is left in another state
    "state": "value",  # of an optimizer or a module
    "gradient": "gradient",
    "second_gradient": "gradient",
    "undefined": "gradient",  # None on one side, a tensor on the other
    "identity": "gradient",
    "leak": "metadata",
    "shape": "metadata",
    "dtype": "metadata",
    "structure": "metadata",  # lengths, keys, field names, or which observations were made
    "alias": "metadata",
    "strides": "metadata",
    "requires_grad": "metadata",
    "version": "metadata",
    "zero_sign": "metadata",
    "accepted": "metadata",  # the reference refuses, the target does not
    "exception_type": "metadata",
    "warning": "metadata",
    "exception": "missing",  # the target refuses, the reference does not
    "missing": "missing",
}


@dataclass(frozen=True)
class Verdict:
    """`status` is `pass`, `diverge`, `unsupported`, `crash`, `timeout` or `invalid`.

    An invalid case has the symptom `refused`, `crash`, `timeout` or `inconsistent`, which tells of the reference.
    """

    status: str
    symptom: str = ""
    message: str = ""
    step: int | None = None
    observation: int | None = None  # the position of the observation that differs
    path: tuple[Any, ...] = ()  # the keys that lead to the difference inside it
    expected: Any = None  # the two snapshots at that place
    actual: Any = None
    differing: Any = field(default=None, compare=False)  # for values of tensors, a mask of those that differ
    tolerance: tuple[float, float] = (0.0, 0.0)  # relative and absolute, as applied there
    by_precision: bool = False  # it passed only against the reference's result in higher precision
