"""From two outcomes to one verdict."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from torchtwin_cases.observations import Outcome
from torchtwin_cases.suite import Case

from .allowances import reference_faults
from .allowances.reference_faults import Dispute
from .comparison import Comparer
from .reruns import Reruns
from .verdict import DISCARDED, PASS, Verdict


def is_discarded(case: Case, expected: Outcome) -> bool:
    """Whether the case was a generator's guess that the reference refused."""
    return case.expect == "tentative" and expected.end in ("raised", "unsupported")


def judge(reruns: Reruns, expected: Outcome, actual: Outcome, unobservable: frozenset[str] = frozenset()) -> Verdict:
    """The verdict on `reruns.case`, for which the reference gave `expected` and the target `actual`.

    It is the first difference that nothing excuses; else `invalid`, if the reference was at fault anywhere.
    """
    case = reruns.case
    # A guess that PyTorch refuses has no right answer, but it must not end the target's process.
    if is_discarded(case, expected) and actual.end != "crash":
        return DISCARDED
    if fault := reference_faults.reference_ended(expected, actual):
        return fault
    if actual.end == "crash" or actual.end == "timeout":
        return Verdict(actual.end, actual.end, actual.error.message if actual.error else "")
    if fault := reference_faults.reference_refused(case, expected):
        return fault

    def divergences(reruns: Reruns, expected: Outcome, actual: Outcome) -> Iterator[Verdict]:
        differences = Comparer(reruns, expected, unobservable).differences(actual)
        return (verdict for verdict in differences if verdict.status == "diverge")

    mildest = PASS
    with np.errstate(all="ignore"):
        for verdict in Comparer(reruns, expected, unobservable).differences(actual):
            if verdict.status == "diverge":
                verdict = reference_faults.settle(Dispute(verdict, expected, actual, reruns, divergences))
            if verdict.status not in ("pass", "invalid"):
                return verdict
            mildest = mildest if mildest.status == "invalid" else verdict
    return mildest
