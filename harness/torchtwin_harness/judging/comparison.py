"""The differences between two outcomes, observation by observation; docs/judging.md states the rules."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from torchtwin_cases.observations import Fields, Observation, Opaque, Outcome, Raised, Unobserved
from torchtwin_cases.program import Rule
from torchtwin_cases.symptoms import Symptom
from torchtwin_cases.tensors import TensorValue

from . import numerics
from .allowances import reference_faults, rounding, spellings
from .bias import biased
from .reruns import Reruns
from .snapshots import Path, as_tensor
from .spot import Spot
from .verdict import Verdict
from .wording import describe, describe_elements, place

_FORM: dict[Symptom, str] = {"shape": "shape", "dtype": "dtype", "structure": "layout"}


class Comparer:
    """Compares outcomes with the reference's. `unobservable` is what the target has said that it cannot tell."""

    def __init__(self, reruns: Reruns, expected: Outcome, unobservable: frozenset[str]) -> None:
        self.case, self.reruns, self.expected, self.unobservable = reruns.case, reruns, expected, unobservable

    def differences(self, actual: Outcome) -> Iterator[Verdict]:
        """In the order of the observations. Those that an allowance excuses come as `pass` or `invalid`."""
        expected, self_checked = self.expected, reference_faults.needs_self_check(self.case)
        for index, (ours, theirs) in enumerate(zip(expected.observations, actual.observations)):
            if fault := reference_faults.internal_error(ours):
                yield fault
                return
            if fault := reference_faults.uncounted_write(self.case, ours, theirs):
                yield fault
            elif refusal := self._one_went_on(ours, theirs):
                yield replace(refusal, step=ours.step, observation=index)
                return
            elif ours.label != theirs.label:
                message = f"observed {theirs.label!r} where {ours.label!r} was due"
                yield Verdict("diverge", "structure", message, ours.step)
                return
            elif ours.label.endswith("'s storage") and "strides" in self.unobservable:
                continue  # a library without layouts has no memory around a tensor
            elif ours.value != theirs.value or (self_checked and index == 0) or type(ours.value) is not TensorValue:
                for verdict in self._compare(ours.value, theirs.value, ours.rule or self.case.rule, index, ()):
                    message = f"{place(ours.label, verdict.path, ours.value)}: {verdict.message}"
                    yield replace(verdict, message=message, step=ours.step, observation=index)
        if actual.end == "unsupported" and actual.error:
            yield Verdict("unsupported", "missing", actual.error.message, actual.step)
        elif verdict_of_end := self._refusals(expected.error, actual.error):
            steps = [step for step in (expected.step, actual.step) if step is not None]
            yield replace(verdict_of_end, step=min(steps))
        elif len(expected.observations) != len(actual.observations):
            counts = f"made {len(actual.observations)} observations, expected {len(expected.observations)}"
            stopped = f" before {actual.error}" if actual.error else ""
            yield Verdict("diverge", "structure", counts + stopped, actual.step)

    def _one_went_on(self, ours: Observation, theirs: Observation) -> Verdict | None:
        """One side was refused in an attempt, within which the other made an observation."""
        expected, actual = (seen.value if type(seen.value) is Raised else None for seen in (ours, theirs))
        refused, other = (ours, theirs) if expected else (theirs, ours)
        if (expected is None) == (actual is None) or (other.value is None and other.label == refused.label):
            return None
        verdict = self._refusals(expected, actual)
        return verdict and replace(verdict, message=f"{refused.label}: {verdict.message}")

    def _refusals(self, expected: Raised | None, actual: Raised | None) -> Verdict | None:
        found = Verdict("diverge", expected=expected, actual=actual)
        if expected is None and actual is not None:
            if "NotImplementedError" in actual.types or "Unsupported" in actual.types:
                return replace(found, status="unsupported", symptom="missing", message=str(actual))
            return replace(found, symptom="exception", message=f"raised {actual}")
        if expected is None or (actual is not None and "exception_type" in self.unobservable):
            return None
        if actual is None:
            return replace(found, symptom="accepted", message=f"no error, expected {expected}")
        if not spellings.same_kind_of_error(expected, actual):
            return replace(found, symptom="exception_type", message=f"raised {actual}; expected {expected}")
        return None

    def _compare(self, expected: Any, actual: Any, rule: Rule, index: int, path: Path) -> Iterator[Verdict]:
        def differs(symptom: Symptom) -> Verdict:
            message = f"got {describe(actual)}, expected {describe(expected)}"
            return Verdict("diverge", symptom, message, path=path, expected=expected, actual=actual)

        if type(actual) is Unobserved or type(expected) is Unobserved:
            return
        if isinstance(expected, Fields) and isinstance(actual, Fields) and expected.names == actual.names:
            expected, actual = expected.values, actual.values
        elif isinstance(expected, Fields) and type(actual) is list and "structure" in self.unobservable:
            expected = expected.values
        if "undefined" in rule.ignore or "undefined" in self.unobservable:
            expected, actual = spellings.none_for_zeros(expected, actual), spellings.none_for_zeros(actual, expected)
        if isinstance(expected, Raised) or isinstance(actual, Raised):
            if verdict := self._refusals(expected, actual):
                yield verdict
        elif rule.kind == "growth" and type(expected) in (int, float):
            if (expected > (rule.bound or 0)) != (actual > (rule.bound or 0)):
                yield replace(differs(rule.symptom), tolerance=(0.0, rule.bound or 0.0))
        elif type(expected) is not type(actual):
            if {type(expected), type(actual)} == {TensorValue, type(None)}:
                yield differs("undefined")
            else:
                yield differs("structure" if rule.symptom == "value" else rule.symptom)
        elif (ours := as_tensor(expected)) and (theirs := as_tensor(actual)):
            for verdict in self._tensors(
                Spot(ours, index, self.expected.observations[index].label, path, rule, self.reruns), theirs
            ):
                yield replace(verdict, path=path, expected=expected, actual=actual)
        elif type(expected) in (list, dict):
            keys, other_keys = (range(len(side)) if type(side) is list else side.keys() for side in (expected, actual))
            if keys != other_keys or (
                rule.symptom in ("alias", "identity") and _groups_of_names(expected) != _groups_of_names(actual)
            ):
                yield differs("structure" if rule.symptom == "value" else rule.symptom)
            else:
                for key in keys:
                    yield from self._compare(expected[key], actual[key], rule, index, (*path, key))
        elif expected != actual and (rule.kind != "metadata" or isinstance(expected, Fields | Opaque)):
            yield differs("structure" if isinstance(expected, Fields) else rule.symptom)

    def _tensors(self, spot: Spot, theirs: TensorValue) -> Iterator[Verdict]:
        ours, rule = spot.tensor, spot.rule

        def differs(symptom: Symptom, field: str) -> Verdict:
            message = f"{field} {getattr(theirs, field)}, expected {getattr(ours, field)} for {describe(ours, 0)}"
            return Verdict("diverge", symptom, message)

        for symptom, field in _FORM.items():
            if getattr(ours, field) != getattr(theirs, field):
                yield differs(symptom, field)
                return
        if ours.data is not None and theirs.data is not None and rule.kind != "metadata":
            if ours.data != theirs.data:
                yield from self._values(spot, theirs.array())
            is_checked = spot.index == 0 and reference_faults.needs_self_check(self.case)
            if is_checked and (fault := reference_faults.self_check(spot)):
                yield fault
        if "requires_grad" not in rule.ignore and {ours.requires_grad, theirs.requires_grad} == {False, True}:
            yield differs("requires_grad", "requires_grad")
        if "strides" not in rule.ignore and not spellings.unused_strides(ours, theirs):
            yield differs("strides", "strides")

    def _values(self, spot: Spot, actual: np.ndarray) -> Iterator[Verdict]:
        expected, symptom, (relative, absolute) = spot.expected, spot.rule.symptom, spot.tolerance
        outside = numerics.outside(actual, expected, spot.tolerance)
        if self.case.after_refusal:
            outside = outside & ~spellings.written_before_refusing(spot.path, actual, self.case.program)
        mask, margin = rounding.unexplained(spot, actual, np.asarray(outside))
        tolerance, remark = (relative, absolute + margin), ""
        if outside.any() and not mask.any():
            yield Verdict("pass", by_precision=True)
        if not mask.any() and (mask := biased(spot, actual)).any():
            tolerance, remark = (0.0, 0.0), "; all are rounded the same way"
        if not mask.any() and spot.rule.signed_zero and expected.dtype.kind == "f":
            mask, symptom = (expected == 0) & (actual == 0) & (np.signbit(expected) != np.signbit(actual)), "zero_sign"
        mask, fault = reference_faults.excuse_values(spot, actual, np.asarray(mask), symptom == "zero_sign")
        if mask.any():
            message = describe_elements(expected, actual, mask, spot.tensor.dtype) + remark
            yield Verdict("diverge", symptom, message, differing=mask, tolerance=tolerance)
        elif fault:
            yield fault


def _groups_of_names(groups: Any) -> Any:
    """The value if it is a list of groups of names, which a message shows whole; else None."""
    is_groups = type(groups) is list and all(type(group) is list and str in map(type, group) for group in groups)
    return groups if is_groups else None
