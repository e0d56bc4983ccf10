"""From the checked ids of a run to its record."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Sequence

from torchtwin_reports import Namespace

from ..findings.expectations import Expectation
from ..findings.overloads import never_reached
from ..findings.ways import FLAKY
from ..settings import Settings
from .checker import Checked, Checker


def is_reported(checked: Checked, settings: Settings) -> bool:
    """An id without a case counts against the score, unless a filter emptied it or its op has nothing to refuse."""
    filtered = settings.axes or settings.without_axes or settings.generated_only or checked.skipped
    return bool(checked.result.counts) or not (filtered or checked.result.id.endswith("/errors"))


def axes(checked: Sequence[Checked]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for each in checked:
        counts.update(each.axes)
    return dict(counts.most_common())


def outdated(checker: Checker, checked: Sequence[Checked]) -> tuple[list[Expectation], list[Expectation]]:
    """Among the expectations of which every case was run: those that excused nothing, and the others that are loose."""
    settings = checker.settings
    if settings.depth == "quick" or settings.axes or settings.without_axes or settings.generated_only:
        return [], []
    if settings.script_cases or settings.export:  # a script's calls, or an export, may be any part of the suites
        return [], []
    complete = {each.result.id for each in checked if not each.skipped and not each.result.counts.get("unobserved")}
    by_suite: dict[str, list[str]] = {}
    for id in checker.source.listed:
        by_suite.setdefault(id.partition("/")[0], []).append(id)
    whole_run = complete.issuperset(checker.source.listed) and not settings.select and not checker.source.not_run

    def ran_in_full(known: Expectation) -> bool:
        if not whole_run and not any(map(known.covers, complete)):
            return False
        return complete.issuperset(id for id in by_suite.get(known.pattern.partition("/")[0], []) if known.covers(id))

    in_use = set(used(checker, checked))
    # A flaky fault may keep quiet for a whole run.
    unused = [known for known in checker.expectations if known not in in_use and FLAKY not in known.ways]
    return list(filter(ran_in_full, unused)), [known for known in in_use if known.is_loose and ran_in_full(known)]


def used(checker: Checker, checked: Sequence[Checked]) -> list[Expectation]:
    return [checker.expectations[index] for index in sorted({index for each in checked for index in each.excused_by})]


def unreached(checker: Checker, checked: Sequence[Checked]) -> tuple[str, ...]:
    if not checker.target.info["is_back_end"]:
        return ()
    with checker.source.remembering("overloads"):
        return never_reached(checker.sides, (name for each in checked for name in each.overloads))


def namespaces(checker: Checker) -> tuple[Namespace, ...]:
    names = checker.source.oracle("torchtwin_oracle.namespaces:public_names")
    missing = pickle.loads(
        checker.target.call("torchtwin_harness.workers.public_names:missing_names", names, with_adapter=True)
    )
    return tuple(
        Namespace(label, len(own), tuple(missing[label]), unchecked=tuple(sorted({*own} - {*missing[label]})))
        for label, own in names.items()
    )
