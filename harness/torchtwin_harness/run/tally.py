"""From the checked ids of a run to its record."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Sequence

from torchtwin_reports import Namespace
from torchtwin_reports.scores import is_declined

from ..findings.expectations import Expectation
from ..findings.overloads import never_reached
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
    declared = checker.target.info["not_offered"]
    ran = {
        each.result.id: each
        for each in checked
        if not (each.skipped or each.result.unobserved or is_declined(each.result, declared))
        and (each.result.status not in ("invalid", "unobserved") or not each.result.counts)
    }

    def in_full(known: Expectation) -> list[Checked]:
        """What became of its ids, if they all ran. Under a filter, not every suite's are listed."""
        if not any(map(known.covers, ran)) or (settings.select and not known.pattern.partition("/")[0].isidentifier()):
            return []
        ids = list(filter(known.covers, checker.source.listed))
        return [ran[id] for id in ids] if ran.keys() >= set(ids) else []

    def is_stale(known: Expectation) -> bool:
        own = in_full(known)
        # A case that was invalid, or ended early, may yet have the difference. A flaky fault may keep quiet.
        is_seen = all(each.result.counts.keys() <= {"pass", "diverge", "flaky"} for each in own)
        is_tried = any(each.axes.keys() & known.axes if known.axes else each.result.counts for each in own)
        return is_seen and is_tried and not known.flaky

    in_use = set(used(checker, checked))
    stale = [known for known in checker.expectations if known not in in_use and is_stale(known)]
    return stale, [known for known in in_use if known.is_loose and in_full(known)]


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
