"""What changed between two runs."""

from dataclasses import dataclass, field

from .records import FAILURES, Result, Run
from .scores import findings_by_id, not_observed
from .text import title


@dataclass(frozen=True)
class Change:
    id: str
    before: str
    after: str
    message: str = ""


@dataclass(frozen=True)
class Changes:
    # Passed and now fails, fails in a worse way, or fails in more of the same cases. These are the regressions.
    broke: list[Change] = field(default_factory=list)
    # Failed and now passes.
    mended: list[Change] = field(default_factory=list)
    # Fails still, but in a milder way or in fewer of the same cases.
    improved: list[Change] = field(default_factory=list)
    # Was not judged before, or has a symptom that it did not have.
    new: list[Change] = field(default_factory=list)
    # Is not judged any more.
    gone: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def compare_runs(old: Run, new: Run) -> Changes:
    changes = Changes(notes=_notes(old, new))
    earlier, later = judged(old), judged(new)
    old_findings, new_findings = findings_by_id(old), findings_by_id(new)
    same_inputs = (old.seed, old.depth) == (new.seed, new.depth)
    for case_id in sorted(earlier.keys() | later.keys()):
        before, after = earlier.get(case_id), later.get(case_id)
        symptoms = {finding.symptom for finding in old_findings.get(case_id, ())}
        fresh = [finding for finding in new_findings.get(case_id, ()) if finding.symptom not in symptoms]
        message = fresh[0].message if fresh else after.message if after and after.status != "pass" else ""
        if before and after and (before.status, after.status) == ("flaky", "pass"):
            message = "it may have passed by chance"
        change = Change(case_id, _describe(before), _describe(after), message)
        if before is None:
            changes.new.append(change)
        elif after is None:
            changes.gone.append(change)
        elif (worsening := _worsening(before, after, same_inputs)) > 0:
            changes.broke.append(change)
        elif worsening < 0:
            (changes.mended if after.status == "pass" else changes.improved).append(change)
        elif fresh:
            changes.new.append(change)
    return changes


def judged(run: Run) -> dict[str, Result]:
    """The results that are a pass or a failure, by id."""
    return {result.id: result for result in run.results if result.status not in ("invalid", "unobserved")}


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


def _describe(result: Result | None) -> str:
    if result is None:
        return "not judged"
    return "pass" if result.status == "pass" else f"{result.status} ({_failed(result)} of {_valid(result)} fail)"


def _notes(old: Run, new: Run) -> list[str]:
    settings = {
        "seeds": (old.seed, new.seed),
        "depths": (old.depth, new.depth),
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
