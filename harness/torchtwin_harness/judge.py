"""Verdicts from outcomes; docs/judging.md states the rules."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from torchtwin_cases.observations import Fields, Opaque, Outcome, Raised, Unobserved
from torchtwin_cases.program import Program, Rule
from torchtwin_cases.suite import Case
from torchtwin_cases.tensors import TensorValue
from torchtwin_cases.verdict import Verdict

from . import numerics
from .margins import Margins, Spot
from .snapshots import Path, as_tensor
from .tolerances import POINTWISE
from .wording import describe, describe_elements, place

PASS = Verdict("pass")
#: Not a status: a tentative case that the reference refused is no case.
DISCARDED = Verdict("discarded")

# The axes on which PyTorch is known to disagree with itself, where that is looked for even if the target agrees.
_TREACHEROUS = frozenset({"nan", "inf", "huge"})


def is_audited(case: Case) -> bool:
    """Whether the reference is checked against itself whatever the target says."""
    return case.layout_free and case.rule.kind in POINTWISE and not _TREACHEROUS.isdisjoint(case.axes)


def is_discarded(case: Case, expected: Outcome) -> bool:
    return case.expect == "tentative" and expected.end in ("raised", "unsupported")


class Judge:
    """Judges outcomes of one case. `ask` gives the reference's outcome for another program."""

    def __init__(
        self, case: Case, expected: Outcome, ask: Callable[[Program], Outcome], blind: frozenset[str] = frozenset()
    ) -> None:
        self.case, self.expected, self.blind = case, expected, blind
        self.margins = Margins(case, ask)

    def verdict(self, actual: Outcome) -> Verdict:
        expected = self.expected
        if is_discarded(self.case, expected):
            return DISCARDED
        if expected.end in ("crash", "timeout"):
            also = ", and so did the target" if actual.end in ("crash", "timeout") else ""
            return Verdict("invalid", expected.end, f"the reference failed{also} ({expected.error})")
        if actual.end in ("crash", "timeout"):
            return Verdict(actual.end, actual.end, actual.error.message if actual.error else "")
        if expected.end == "unsupported" or (expected.end == "raised" and self.case.expect != "refused"):
            return Verdict("invalid", "refused", f"the reference raised {expected.error}", expected.step)
        mildest = PASS
        with np.errstate(all="ignore"):
            for verdict in self._differences(actual):
                # Later observations mostly follow from an unsound one. An audit's remark leaves the rest sound.
                if verdict.status != "pass" and (verdict.status != "invalid" or verdict.differing is not None):
                    return verdict
                mildest = mildest if mildest.status == "invalid" else verdict
        return mildest

    def _differences(self, actual: Outcome) -> Iterator[Verdict]:
        expected, audited = self.expected, is_audited(self.case)
        for index, (ours, theirs) in enumerate(zip(expected.observations, actual.observations)):
            if type(ours.value) is Raised and _is_own_failure(ours.value):
                # What follows a fault of the reference's own says nothing about the target.
                yield Verdict("invalid", "crash", f"the reference failed ({ours.value})", ours.step)
                return
            if ours.rule and ours.rule.symptom == "version" and "out" in self.case.axes and ours.value is False:
                if theirs.value is True:
                    yield Verdict("invalid", "inconsistent", "the reference does not count its write to out", ours.step)
            elif ours.label != theirs.label:
                message = f"observed {theirs.label!r} where {ours.label!r} was due"
                yield Verdict("diverge", "structure", message, ours.step)
            elif ours.value != theirs.value or (audited and index == 0) or type(ours.value) is not TensorValue:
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

    def _refusals(self, expected: Raised | None, actual: Raised | None) -> Verdict | None:
        found = Verdict("diverge", expected=expected, actual=actual)
        if expected is None and actual is not None:
            if "NotImplementedError" in actual.types or "Unsupported" in actual.types:
                return replace(found, status="unsupported", symptom="missing", message=str(actual))
            return replace(found, symptom="exception", message=f"raised {actual}")
        if expected is None or (actual is not None and "exception_type" in self.blind):
            return None
        if actual is None:
            return replace(found, symptom="accepted", message=f"no error, expected {expected}")
        # PyTorch words some refusals of a dtype as NotImplementedError and others as its base class.
        wanted = "RuntimeError" if expected.types[0] == "NotImplementedError" else expected.types[0]
        if wanted not in actual.types:
            return replace(found, symptom="exception_type", message=f"raised {actual}; expected {expected}")
        return None

    def _compare(self, expected: Any, actual: Any, rule: Rule, index: int, path: Path) -> Iterator[Verdict]:
        def differs(symptom: str) -> Verdict:
            message = f"got {describe(actual)}, expected {describe(expected)}"
            return Verdict("diverge", symptom, message, path=path, expected=expected, actual=actual)

        if type(actual) is Unobserved or type(expected) is Unobserved:
            return
        if isinstance(expected, Fields) and isinstance(actual, Fields) and expected.names == actual.names:
            expected, actual = expected.values, actual.values
        elif isinstance(expected, Fields) and type(actual) is list and "structure" in self.blind:
            expected = expected.values
        if "undefined" in rule.ignore or "undefined" in self.blind:
            expected, actual = _zeros_for_none(expected, actual), _zeros_for_none(actual, expected)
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
            for verdict in self._tensors(Spot(ours, index, path, rule), theirs):
                yield replace(verdict, path=path, expected=expected, actual=actual)
        elif type(expected) in (list, dict):
            keys, other_keys = (range(len(side)) if type(side) is list else side.keys() for side in (expected, actual))
            if keys != other_keys or (
                rule.symptom in ("alias", "identity") and _has_names(expected) != _has_names(actual)
            ):
                yield differs("structure" if rule.symptom == "value" else rule.symptom)
            else:
                for key in keys:
                    yield from self._compare(expected[key], actual[key], rule, index, (*path, key))
        elif expected != actual and (rule.kind != "metadata" or isinstance(expected, Fields | Opaque)):
            yield differs("structure" if isinstance(expected, Fields) else rule.symptom)

    def _tensors(self, spot: Spot, theirs: TensorValue) -> Iterator[Verdict]:
        ours, rule = spot.tensor, spot.rule

        def differs(symptom: str, field: str) -> Verdict:
            message = f"{field} {getattr(theirs, field)}, expected {getattr(ours, field)} for {describe(ours, 0)}"
            return Verdict("diverge", symptom, message)

        for symptom, field in (("shape", "shape"), ("dtype", "dtype"), ("structure", "layout")):
            if getattr(ours, field) != getattr(theirs, field):
                yield differs(symptom, field)
        if ours.data is not None and theirs.data is not None and rule.kind != "metadata":
            if ours.data != theirs.data:
                yield from self._values(spot, theirs.array())
            if spot.index == 0 and is_audited(self.case):
                yield from self._audit(spot)
        if "requires_grad" not in rule.ignore and {ours.requires_grad, theirs.requires_grad} == {False, True}:
            yield differs("requires_grad", "requires_grad")
        # The stride of a dimension of one element, and any stride of an empty tensor, addresses nothing.
        both = ours.strides is not None and theirs.strides is not None
        if both and "strides" not in rule.ignore and 0 not in ours.shape and _steps(ours) != _steps(theirs):
            yield differs("strides", "strides")

    def _values(self, spot: Spot, actual: np.ndarray) -> Iterator[Verdict]:
        expected, rule, allowed = spot.tensor.array(), spot.rule, self.margins.tolerance(spot)
        mask, symptom = numerics.outside(actual, expected, allowed), rule.symptom
        if mask.any() and not (mask := self.margins.beyond_rounding(spot, actual, mask, allowed)).any():
            yield Verdict("pass", by_precision=True)
        if not mask.any() and rule.signed_zero and expected.dtype.kind == "f":
            mask, symptom = (expected == 0) & (actual == 0) & (np.signbit(expected) != np.signbit(actual)), "zero_sign"
        if not mask.any():
            return
        stable = mask
        if symptom != "mutation":  # the memory around a destination does depend on its layout
            stable = np.asarray(mask & ~self.margins.unstable(spot, allowed, symptom == "zero_sign"))
        if stable.any():
            message = describe_elements(expected, actual, stable, spot.tensor.dtype)
            yield Verdict("diverge", symptom, message, differing=stable, tolerance=allowed)
        else:
            yield replace(_inconsistent(expected, mask), differing=mask)

    def _audit(self, spot: Spot) -> Iterator[Verdict]:
        # Rounding may differ between PyTorch's own loops. Only another answer altogether is worth a finding.
        if (mask := self.margins.unstable(spot, (0.25, 1e-2))).any():
            yield _inconsistent(spot.tensor.array(), mask)


def _is_own_failure(error: Raised) -> bool:
    return "INTERNAL ASSERT" in error.message or "RecursionError" in error.types


def _inconsistent(expected: np.ndarray, mask: np.ndarray) -> Verdict:
    first = tuple(int(i) for i in np.argwhere(mask)[0])
    message = f"the reference's {expected[first]} at {list(first)} changes with the inputs' length or layout"
    return Verdict("invalid", "inconsistent", message)


def _steps(value: TensorValue) -> list[int]:
    return [stride for size, stride in zip(value.shape, value.strides or ()) if size > 1]


def _has_names(groups: Any) -> Any:
    """Groups of names as they are, which are best shown whole, and None for anything else."""
    is_groups = type(groups) is list and all(type(group) is list and str in map(type, group) for group in groups)
    return groups if is_groups else None


def _zeros_for_none(value: Any, other: Any) -> Any:
    if value is None and isinstance(other, TensorValue) and other.data is not None:
        return replace(other, data=bytes(len(other.data)))
    return value
