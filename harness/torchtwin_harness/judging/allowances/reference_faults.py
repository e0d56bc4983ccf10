"""Allowances for cases in which PyTorch itself is at fault. This is the one place that decides so.

Each excuses as little as it can: an element, or an observation. The rest of the case is still compared.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from torchtwin_cases.observations import Observation, Outcome, Raised
from torchtwin_cases.suite import Case

from .. import numerics
from ..reruns import Reruns, without_out
from ..snapshots import at
from ..spot import Spot
from ..tolerances import POINTWISE
from ..verdict import Verdict
from . import rounding
from .registry import allowance

_NO_ANSWER = Outcome(end="unsupported", error=Raised(("Unsupported",), "it is not rerun"))
# Besides wrong values, what may come of reading memory that was never written.
_BY_CHANCE = ("exception", "accepted", "exception_type", "shape", "leak")
# Rounding may differ between PyTorch's own loops. Only another answer altogether is reported unasked.
_SELF_CHECK_TOLERANCE = (0.25, 1e-2)


@allowance
def reference_ended(expected: Outcome, actual: Outcome) -> Verdict | None:
    """PyTorch crashed or hung, so there is no answer to compare with.

    Bound: that one case.
    """
    if expected.end != "crash" and expected.end != "timeout":
        return None
    also = ", and so did the target" if actual.end in ("crash", "timeout") else ""
    return Verdict("invalid", expected.end, f"the reference failed{also} ({expected.error})")


@allowance
def reference_refused(case: Case, expected: Outcome) -> Verdict | None:
    """PyTorch refused a case that was meant to run, so the case is wrong.

    Bound: a target that crashes or hangs on it still has a finding.
    """
    if expected.end == "unsupported" or (expected.end == "raised" and case.expect != "refused"):
        return Verdict("invalid", "refused", f"the reference raised {expected.error}", expected.step)
    return None


@allowance
def internal_error(expected: Observation) -> Verdict | None:
    """A failed assertion or an endless recursion inside PyTorch is no behaviour to follow, nor is what comes after.

    Bound: those two errors, from that observation on.
    """
    error = expected.value
    if type(error) is Raised and ("INTERNAL ASSERT" in error.message or "RecursionError" in error.types):
        return Verdict("invalid", "crash", f"the reference failed ({error})", expected.step)
    return None


@allowance
def uncounted_write(case: Case, expected: Observation, actual: Observation) -> Verdict | None:
    """Some of PyTorch's ops write to `out` and leave its version as it was. A target that counts the write is right.

    Bound: that one observation, and only for `out=`.
    """
    about_version = expected.rule is not None and expected.rule.symptom == "version"
    if case.writes_out and about_version and expected.value is False and actual.value is True:
        return Verdict("invalid", "inconsistent", "the reference does not count its write to out", expected.step)
    return None


def excuse_values(spot: Spot, actual: np.ndarray, mask: np.ndarray, signs: bool) -> tuple[np.ndarray, Verdict | None]:
    """Those of the masked elements at which the reference is sound, and the verdict on the others if there are any.

    With `signs`, the difference is in the signs of zeros.
    """
    fault = None
    for rule, how in (
        (depends_on_layout, "changes with the inputs' length or layout"),
        (fails_gradcheck, "is not what finite differences give"),
        (varies_between_runs, "differs from run to run"),
    ):
        if mask.any() and (unsound := mask & rule(spot, actual, signs)).any():
            mask, fault = np.asarray(mask & ~unsound), fault or _unsound(spot, unsound, how)
    return mask, fault


@allowance
def depends_on_layout(spot: Spot, actual: np.ndarray, signs: bool) -> np.ndarray:
    """PyTorch's vector loops and scalar loops disagree on some values, and some of its kernels misread strides.

    Bound: the elements that change by more than rounding. Not the memory around a destination, which does depend
    on its layout.
    """
    return _changes(spot, _rearranged(spot) if spot.rule.symptom != "mutation" else [], signs)


@allowance
def fails_gradcheck(spot: Spot, actual: np.ndarray, signs: bool) -> np.ndarray:
    """PyTorch's gradient disagrees with finite differences.

    Bound: only where its database expects that, since other gradients differ from them on purpose. The target must
    agree with them at every element that was sampled.
    """
    is_gradient = spot.rule.symptom in ("gradient", "second_gradient")
    for outcome in spot.reruns["finite_differences"] if is_gradient else ():
        found = at(outcome.observations[0].value, (spot.label,)) if outcome.observations else None
        if found is not None and found.shape == actual.shape and (known := np.isfinite(slopes := found.array())).any():
            relative = max(1e-4, 2 * spot.tolerance[0])
            tolerance = relative, relative * numerics.largest(slopes) + 1e-7
            ours, theirs = (
                (numerics.outside(side, slopes, tolerance) & known).any() for side in (spot.expected, actual)
            )
            is_bounded = np.abs(actual) <= 4 * max(numerics.largest(slopes), spot.largest)
            return np.asarray(is_bounded & (ours and not theirs))
    return np.zeros(actual.shape, bool)


@allowance
def varies_between_runs(spot: Spot, actual: np.ndarray, signs: bool) -> np.ndarray:
    """PyTorch's values change with the number of threads, or with what new memory holds.

    Bound: the elements that change by more than rounding, or that are zero just where new memory is. Leftovers would
    pass for rounding, since they are as far from the float64 result.
    """
    others = [other for other in map(spot.values, spot.reruns["repeated"]) if other is not None]
    is_unwritten = (others[0] != 0) & (others[1] == 0) if len(others) == 2 else False
    return np.asarray(_changes(spot, others, signs) | is_unwritten)


def _rearranged(spot: Spot) -> list[np.ndarray]:
    found = [each for each in map(spot.within, spot.reruns["rearranged"]) if each and each.dtype == spot.tensor.dtype]
    longer = [each.array().reshape(-1) for each in found]
    size = spot.expected.size
    return [values[:size].reshape(spot.tensor.shape) for values in longer if values.size >= size]


def _changes(spot: Spot, others: list[np.ndarray], signs: bool) -> np.ndarray:
    mask = np.zeros(spot.tensor.shape, bool)
    for other in others:
        if signs:
            mask |= np.signbit(other) != np.signbit(spot.expected)
        else:
            mask |= rounding.unexplained(spot, other, numerics.outside(other, spot.expected, spot.tolerance))[0]
    return mask


def _unsound(spot: Spot, mask: np.ndarray, how: str) -> Verdict:
    first = tuple(int(i) for i in np.argwhere(mask)[0])
    return Verdict("invalid", "inconsistent", f"the reference's {spot.expected[first]} at {list(first)} {how}")


def needs_self_check(case: Case) -> bool:
    """Whether PyTorch is compared with itself in other layouts even if the target agrees with it."""
    return case.layout_free and case.rule.kind in POINTWISE and case.extreme


def self_check(spot: Spot) -> Verdict | None:
    for other in _rearranged(spot):
        if (mask := numerics.outside(other, spot.expected, _SELF_CHECK_TOLERANCE)).any():
            return _unsound(spot, mask, "changes with the inputs' length or layout")
    return None


@dataclass(frozen=True)
class Dispute:
    """A difference that is about to be held against the target."""

    verdict: Verdict
    expected: Outcome
    actual: Outcome
    reruns: Reruns
    #: All that the second outcome does wrong if the first is right, with the allowances that these reruns support.
    divergences: Callable[[Reruns, Outcome, Outcome], Iterator[Verdict]]


def settle(dispute: Dispute) -> Verdict:
    """The dispute's verdict, or `invalid` if the reference is at fault."""
    for rule in (out_changes_result, behaviour_varies, depends_on_cpu):
        if fault := rule(dispute):
            return Verdict("invalid", "inconsistent", f"the reference {fault}")
    return dispute.verdict


@allowance
def out_changes_result(dispute: Dispute) -> str:
    """PyTorch gives one result with `out=` and another without.

    Bound: the target must give one of the two, and leave the other inputs as PyTorch does.
    """
    case, verdict = dispute.reruns.case, dispute.verdict
    is_about_input = verdict.symptom == "mutation" and verdict.path
    for plain in dispute.reruns["without_out"] if not is_about_input and dispute.actual.end == "done" else ():
        if plain.end != "done":
            continue
        reruns = Reruns(replace(case, reference=without_out(case), writes_out=False), dispute.reruns.ask)
        ours, theirs = (
            [
                found.message
                for found in dispute.divergences(reruns, plain, Outcome(side.observations[:1]))
                if found.symptom in ("value", "shape")
            ]
            for side in (dispute.expected, dispute.actual)
        )
        if ours and not theirs:
            return f"gives another result without out= ({ours[0]})"
    return ""


@allowance
def behaviour_varies(dispute: Dispute) -> str:
    """What PyTorch refuses, or a shape that it gives, changes with what new memory holds; or it crashes then.

    Bound: it must change at the same place, and with the same symptom.
    """
    verdict = dispute.verdict
    for again in dispute.reruns["repeated"] if verdict.differing is not None or verdict.symptom in _BY_CHANCE else ():
        if again.end == "crash":
            return f"differs from run to run ({again.error})"
        for own in dispute.divergences(dispute.reruns, dispute.expected, again) if verdict.differing is None else ():
            if (own.symptom, own.observation, own.path) == (verdict.symptom, verdict.observation, verdict.path):
                return f"differs from run to run ({own.message})"
    return ""


@allowance
def depends_on_cpu(dispute: Dispute) -> str:
    """PyTorch picks its kernels by the processor, and some of them give other results or refuse other calls.

    Bound: on a narrower instruction set PyTorch must differ from itself at this place, and the target must give that
    other answer there, within the table of tolerances.
    """
    case, verdict = dispute.reruns.case, dispute.verdict
    if case.readback or verdict.symptom == "leak":
        return ""
    by_table = Reruns(case, lambda program: _NO_ANSWER, margins=Outcome())

    def differs_here(first: Outcome, second: Outcome) -> bool:
        found = dispute.divergences(by_table, first, second)
        return any(each.observation in (None, verdict.observation) for each in found)

    for other in dispute.reruns.on_other_cpus(case):
        is_another_answer = other.end in ("done", "raised") and differs_here(dispute.expected, other)
        if is_another_answer and not differs_here(other, dispute.actual):
            return f"gives the target's answer on another instruction set ({verdict.message})"
    return ""
