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
    return bool(checked.result.counts) or not (filtered or checked.result.id.endswith(("/errors", "/refused")))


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
    ran = {each.result.id: each for each in checked if _ran_in_full(each) and not is_declined(each.result, declared)}

    def in_full(known: Expectation) -> list[Checked]:
        """What became of its ids, if they all ran. Under a filter, not every suite's are listed."""
        if not any(map(known.covers, ran)) or (settings.select and not known.pattern.partition("/")[0].isidentifier()):
            return []
        ids = list(filter(known.covers, checker.source.listed))
        is_seen = all(id in ran and {*known.symptoms}.isdisjoint(ran[id].result.unobserved) for id in ids)
        return [ran[id] for id in ids] if is_seen else []

    def is_stale(known: Expectation) -> bool:
        own = in_full(known)
        is_tried = any(each.axes.keys() & known.axes if known.axes else each.result.counts for each in own)
        # A flaky fault may keep quiet for a whole run.
        return is_tried and not known.flaky and not any(map(_was_cut_short, own))

    in_use = set(used(checker, checked))
    stale = [known for known in checker.expectations if known not in in_use and is_stale(known)]
    return stale, [known for known in in_use if known.is_loose and in_full(known)]


def _ran_in_full(checked: Checked) -> bool:
    counts = checked.result.counts
    return not (checked.skipped or counts.get("unobserved") or counts.keys() == {"invalid"})


def _was_cut_short(checked: Checked) -> bool:
    """Whether cases of an id ended before they could show a difference: all of them, or some that are not known to."""
    early = ("crash", "timeout", "unsupported")
    statuses = checked.result.counts.keys() - {"invalid"}
    if statuses and statuses.issubset(early):
        return True
    # PyTorch's own timeout counts too, since it may not come on another machine.
    return any((f.status in early or f.symptom == "timeout") and not f.excuse for f in checked.findings)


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
