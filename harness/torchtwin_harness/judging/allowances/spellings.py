"""Allowances for two answers that say the same thing in different ways."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from torchtwin_cases.observations import Raised
from torchtwin_cases.program import Let, Program
from torchtwin_cases.tensors import Data, TensorValue

from .registry import allowance


@allowance
def same_kind_of_error(expected: Raised, actual: Raised) -> bool:
    """A handler for PyTorch's exception catches a subclass too. PyTorch itself refuses a dtype now with
    NotImplementedError and now with its base class, RuntimeError.

    Bound: no other base class will do.
    """
    return ("RuntimeError" if expected.types[0] == "NotImplementedError" else expected.types[0]) in actual.types


@allowance
def unused_strides(expected: TensorValue, actual: TensorValue) -> bool:
    """The stride of a dimension of one element addresses nothing, and nor does any stride of an empty tensor.

    Bound: every other stride must be equal.
    """
    steps = zip(expected.shape, expected.strides or (), actual.strides or ())
    return 0 in expected.shape or all(size == 1 or ours == theirs for size, ours, theirs in steps)


@allowance
def none_for_zeros(value: Any, other: Any) -> Any:
    """Whether a second derivative that is zero throughout is None depends on how the first one was written. This
    gives zeros like `other` in place of None.

    Bound: only under a rule that ignores `undefined`, and the other side must hold zeros within its tolerance.
    """
    if value is None and isinstance(other, TensorValue) and other.data is not None:
        return replace(other, data=bytes(len(other.data)))
    return value


@allowance
def complex_not_finite(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """No standard that libraries follow settles which parts of a complex result are NaN and which are infinite.

    Bound: both elements must be other than finite, and no part may be the opposite infinity. Results that are judged
    exactly must match in each part.
    """
    parts = (expected.real, actual.real), (expected.imag, actual.imag)
    is_opposite = np.logical_or(*(np.isinf(ours) & (theirs == -ours) for ours, theirs in parts))
    return np.asarray(~np.isfinite(expected) & ~np.isfinite(actual) & ~is_opposite)


@allowance
def written_before_refusing(path: tuple[Any, ...], actual: np.ndarray, program: Program) -> np.ndarray:
    """PyTorch may write part of its result before it finds that it must refuse, as at a bad index. A target may check
    first. `path` holds the name of the input.

    Bound: the elements that the target has left as they were.
    """
    for step in program.steps:
        if type(step) is Let and (step.name,) == path and type(step.value) is Data and step.value.shape == actual.shape:
            before = step.value.array()
            return np.asarray((actual == before) | (np.isnan(actual) & np.isnan(before)))
    return np.zeros(actual.shape, bool)
