"""Allowances for cases in which PyTorch itself is at fault. This is the one place that decides so.

Most give the verdict `invalid` where they apply, and None where they do not.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from torchtwin_cases.observations import Observation, Outcome, Raised
from torchtwin_cases.suite import Case

from .. import numerics
from ..reruns import Reruns, without_out
from ..spot import Spot
from ..tolerances import POINTWISE
from ..verdict import Verdict
from .registry import allowance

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


@allowance
def depends_on_layout(spot: Spot, tolerance: tuple[float, float], signs: bool = False) -> np.ndarray:
    """PyTorch's vector loops and scalar loops disagree on some values. This gives a mask of the elements for which
    it has another answer in another length or layout.

    Bound: those elements alone.
    """
    expected = spot.tensor.array().reshape(-1)
    mask = np.zeros(expected.shape, bool)
    for found in filter(None, map(spot.within, spot.reruns["rearranged"])):
        if found.dtype == spot.tensor.dtype and (other := found.array().reshape(-1)).size >= expected.size:
            other = other[: expected.size]
            mask |= np.signbit(other) != np.signbit(expected) if signs else numerics.outside(other, expected, tolerance)
    return mask.reshape(spot.tensor.shape)


def layout_verdict(spot: Spot, mask: np.ndarray) -> Verdict:
    first = tuple(int(i) for i in np.argwhere(mask)[0])
    message = f"the reference's {spot.tensor.array()[first]} at {list(first)} changes with the inputs' length or layout"
    return Verdict("invalid", "inconsistent", message)


def needs_self_check(case: Case) -> bool:
    """Whether PyTorch is compared with itself in other layouts even if the target agrees with it."""
    return case.layout_free and case.rule.kind in POINTWISE and case.extreme


def self_check(spot: Spot) -> Verdict | None:
    mask = depends_on_layout(spot, _SELF_CHECK_TOLERANCE)
    return layout_verdict(spot, mask) if mask.any() else None


@dataclass(frozen=True)
class Dispute:
    """A divergence that is about to be held against the target."""

    verdict: Verdict
    expected: Outcome
    actual: Outcome
    reruns: Reruns
    #: The first difference of the second outcome from the first, with the allowances that these reruns support.
    compare: Callable[[Reruns, Outcome, Outcome], Verdict]
    restart_reference: Callable[[], None]

    def recurs_in(self, rerun: Outcome) -> str:
        """How a rerun of the reference differs from its first answer, if that is where the target differs."""
        own = self.compare(Reruns(self.reruns.case, lambda program: Outcome()), self.expected, rerun)
        alike = (own.symptom, own.observation) == (self.verdict.symptom, self.verdict.observation)
        return own.message if alike or own.status == "crash" else ""


def settle(dispute: Dispute) -> Verdict:
    """The dispute's verdict, or `invalid` if the reference is at fault."""
    for rule in (out_changes_result, fails_gradcheck, varies_between_runs):
        if fault := rule(dispute):
            return Verdict("invalid", "inconsistent", f"the reference {fault}")
    return dispute.verdict


@allowance
def out_changes_result(dispute: Dispute) -> str:
    """PyTorch gives one result with `out=` and another without.

    Bound: the target must give one of the two.
    """
    case = dispute.reruns.case
    for plain in dispute.reruns["without_out"] if dispute.verdict.symptom in ("value", "shape") else ():
        if how := dispute.recurs_in(plain):
            reruns = Reruns(replace(case, reference=without_out(case)), dispute.reruns.ask)
            result = Outcome(dispute.actual.observations[:1])
            if dispute.compare(reruns, plain, result).symptom not in ("value", "shape"):
                return f"gives another result without out= ({how})"
    return ""


@allowance
def fails_gradcheck(dispute: Dispute) -> str:
    """PyTorch's derivative disagrees with finite differences at this point.

    Bound: only where its database expects that, since other gradients differ from finite differences on purpose.
    """
    symptom = dispute.verdict.symptom
    for check in dispute.reruns[f"{symptom}_check"] if symptom in ("gradient", "second_gradient") else ():
        if [seen.value for seen in check.observations] == [False]:
            return "has a derivative that fails its own check against finite differences"
    return ""


@allowance
def varies_between_runs(dispute: Dispute) -> str:
    """PyTorch's answer changes with the number of threads, or with what new memory holds.

    Bound: it must change in the same observation, and with the same symptom.
    """
    if dispute.verdict.differing is None and dispute.verdict.symptom not in _BY_CHANCE:
        return ""
    dispute.restart_reference()
    how = next(filter(None, map(dispute.recurs_in, dispute.reruns["repeated"])), "")
    return how and f"differs from run to run ({how})"
