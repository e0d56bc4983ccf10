"""What changed between two runs."""

import shlex
from dataclasses import dataclass, field

from .records import FAILURES, Result, Run
from .scores import findings_by_id, is_declined, not_observed
from .text import title

_GROWTH = 10  # the factor from which an error is larger, and not just another rounding of the same


@dataclass(frozen=True)
class Change:
    id: str
    before: str
    after: str
    message: str = ""


@dataclass(frozen=True)
class Changes:
    # Passed and now fails, or fails in a worse way, by more, or in more of the same cases. These are the regressions.
    broke: list[Change] = field(default_factory=list)
    # Failed and now passes.
    mended: list[Change] = field(default_factory=list)
    # Fails still, but in a milder way or in fewer of the same cases.
    improved: list[Change] = field(default_factory=list)
    # Looks better, but the new run may have left out the cases that failed, or let them pass by its own tolerances.
    unproven: list[Change] = field(default_factory=list)
    # Was not judged before, or has a symptom that it did not have.
    new: list[Change] = field(default_factory=list)
    # Is not judged any more.
    gone: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def compare_runs(old: Run, new: Run) -> Changes:
    changes = Changes(notes=_notes(old, new))
    earlier, later = _rated(old), _rated(new)
    old_findings, new_findings = findings_by_id(old), findings_by_id(new)
    same_inputs = (old.seed, old.depth) == (new.seed, new.depth)
    for case_id in sorted(earlier.keys() | later.keys()):
        before, after = earlier.get(case_id), later.get(case_id)
        symptoms = {finding.symptom for finding in old_findings.get(case_id, ())}
        fresh = [finding for finding in new_findings.get(case_id, ()) if finding.symptom not in symptoms]
        message = fresh[0].message if fresh else after.message if after and after.status != "pass" else ""
        if before and after and (before.status, after.status) == ("flaky", "pass"):
            message = "it may have passed by chance"
        growth = _growth(before, after) if before and after and same_inputs else ""
        change = Change(case_id, _describe(before, old), _describe(after, new), growth or message)
        if before is None:
            changes.new.append(change)
        elif after is None:
            changes.gone.append(change)
        elif (worsening := _worsening(before, after, same_inputs)) > 0 or growth:
            changes.broke.append(change)
        elif is_declined(after, new.not_offered):
            if not is_declined(before, old.not_offered):
                changes.gone.append(change)
        elif worsening < 0 and not (same_inputs and _keeps_cases(old, new) and _is_as_strict(before, after)):
            changes.unproven.append(change)
        elif worsening < 0:
            (changes.mended if after.status == "pass" else changes.improved).append(change)
        elif fresh:
            changes.new.append(change)
    return changes


def judged(run: Run) -> set[str]:
    """The ids that ran, and passed or failed."""
    return {id for id, result in _rated(run).items() if not is_declined(result, run.not_offered)}


def _rated(run: Run) -> dict[str, Result]:
    return {result.id: result for result in run.results if result.status not in ("invalid", "unobserved")}


def _keeps_cases(old: Run, new: Run) -> bool:
    """Whether the new run leaves out no case of an id that the old one took."""
    return not new.sampled and old.corpus in ("", new.corpus) and _case_filters(new) <= _case_filters(old)


def _case_filters(run: Run) -> set[tuple[str, str]]:
    """The flags of its selection that choose among the cases of an id, with their values."""
    words = iter(run.selection)
    flags = {(flag, "" if flag == "--generated-only" else next(words, "")) for flag in words}
    return {flag for flag in flags if flag[0] not in ("-k", "--shard")}


def _is_as_strict(before: Result, after: Result) -> bool:
    # A case that the target did not finish may turn out to be no valid one, once it does.
    compared = sum(before.counts.get(status, 0) for status in ("pass", "diverge", "flaky"))
    return _valid(after) >= compared and after.tolerated <= before.tolerated


def _growth(before: Result, after: Result) -> str:
    """How numbers that were wrong already are now further off, if they are."""
    symptoms = {way.partition(":")[0] for way in before.errors}
    for way, size in after.errors.items():
        if way not in before.errors:
            if way.partition(":")[0] in symptoms and not way.endswith(": finite for finite"):
                return f"{way}, which is new"
        elif size > _GROWTH * before.errors[way] > 0:
            return f"{way}, with a relative error that grew from {before.errors[way]:.2g} to {size:.2g}"
    return ""


def _worsening(before: Result, after: Result, same_inputs: bool) -> int:
    order = (*FAILURES, "pass")
    if before.status != after.status:
        return order.index(before.status) - order.index(after.status)
    if same_inputs and _valid(before) == _valid(after):
        # How many cases a flaky fault strikes is chance.
        return _failed(after) - after.counts.get("flaky", 0) - _failed(before) + before.counts.get("flaky", 0)
    return 0


def _failed(result: Result) -> int:
    return sum(result.counts.get(status, 0) for status in FAILURES)


def _valid(result: Result) -> int:
    return _failed(result) + result.counts.get("pass", 0)


def _describe(result: Result | None, run: Run) -> str:
    if result is None:
        return "not judged"
    if is_declined(result, run.not_offered):
        return "not offered"
    return "pass" if result.status == "pass" else f"{result.status} ({_failed(result)} of {_valid(result)} fail)"


def _notes(old: Run, new: Run) -> list[str]:
    settings = {
        "seeds": (old.seed, new.seed),
        "depths": (old.depth, new.depth),
        "selections": (shlex.join(old.selection) or "none", shlex.join(new.selection) or "none"),
        "corpora": (old.corpus or "none", new.corpus or "none"),
        "target's own tolerances": (old.tolerances, new.tolerances),
        "references": (title(old.reference), title(new.reference)),
    }
    notes = [f"The {name} differ ({a}, {b}), so the cases may too." for name, (a, b) in settings.items() if a != b]
    for name, run in (("old", old), ("new", new)):
        if run.partial or run.sampled or run.shard:
            notes.append(f"The {name} run holds only some of the cases.")
        if hidden := not_observed(run):
            notes.append(f"The {name} run did not observe: {', '.join(hidden)}.")
    return notes
