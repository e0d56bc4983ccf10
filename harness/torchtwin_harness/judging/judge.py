"""From two outcomes to one verdict."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from torchtwin_cases.observations import Outcome
from torchtwin_cases.suite import Case

from .allowances import reference_faults
from .comparison import Comparer
from .reruns import Reruns
from .verdict import DISCARDED, PASS, Verdict


def is_discarded(case: Case, expected: Outcome) -> bool:
    """Whether the case was a generator's guess that the reference refused."""
    return case.expect == "tentative" and expected.end in ("raised", "unsupported")


def judge(
    reruns: Reruns,
    expected: Outcome,
    actual: Outcome,
    unobservable: frozenset[str] = frozenset(),
    restart_reference: Callable[[], None] = lambda: None,
) -> Verdict:
    """The verdict on `reruns.case`, for which the reference gave `expected` and the target `actual`."""

    def compare(reruns: Reruns, expected: Outcome, actual: Outcome) -> Verdict:
        return _first_difference(Comparer(reruns, expected, unobservable), actual)

    verdict = compare(reruns, expected, actual)
    if verdict.status != "diverge" or reruns.case.readback:
        return verdict
    dispute = reference_faults.Dispute(verdict, expected, actual, reruns, compare, restart_reference)
    return reference_faults.settle(dispute)


def _first_difference(comparer: Comparer, actual: Outcome) -> Verdict:
    case, expected = comparer.case, comparer.expected
    if is_discarded(case, expected):
        return DISCARDED
    if fault := reference_faults.reference_ended(expected, actual):
        return fault
    if actual.end == "crash" or actual.end == "timeout":
        return Verdict(actual.end, actual.end, actual.error.message if actual.error else "")
    if fault := reference_faults.reference_refused(case, expected):
        return fault
    mildest = PASS
    with np.errstate(all="ignore"):
        for verdict in comparer.differences(actual):
            # If only PyTorch's self-check failed, go on comparing.
            if verdict.status != "pass" and (verdict.status != "invalid" or verdict.differing is not None):
                return verdict
            mildest = mildest if mildest.status == "invalid" else verdict
    return mildest
