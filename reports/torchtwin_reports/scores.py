"""Scores, the ranking of findings and the conclusion: what every format says, worked out once."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from .grouping import NAMES_OF_A_CAUSE
from .records import FAILURES, HARMS, Finding, Harm, Result, Run, Status
from .synonyms import family, kin
from .text import counted, percent

Grade = Harm | Literal["pass", "unobserved"]

_MAIN_DTYPES = ("float32", "int64", "complex64")
_LONGEST_LINE = 800  # of a script; a longer one is a dump of data that shrinking did not get rid of
_HARM_OF_STATUS: dict[Status, Grade] = {
    "crash": "crash",
    "timeout": "crash",
    "diverge": "value",
    "flaky": "value",
    "unsupported": "missing",
    "unobserved": "unobserved",
    "invalid": "reference",
    "pass": "pass",
}


@dataclass(frozen=True)
class Score:
    """Ids and cases by status. An id passes when it has valid cases and all of them pass."""

    ids: Counter[Status]
    cases: Counter[Status]

    @property
    def share(self) -> str:
        return percent(self.ids["pass"], self.ids.total())

    @property
    def of_ids(self) -> str:
        return f"{self.ids['pass']:,} of {self.ids.total():,}"

    @property
    def of_cases(self) -> str:
        """Passes among the valid cases."""
        return f"{self.cases['pass']:,} of {self.cases.total() - self.cases['invalid']:,}"


@dataclass(frozen=True)
class Conclusion:
    tone: Literal["pass", "known", "fail"]
    headline: str


def score(results: Iterable[Result]) -> Score:
    total = Score(Counter(), Counter())
    for result in results:
        total.ids[result.status] += 1
        total.cases.update(result.counts)
    return total


def by_suite(run: Run) -> dict[str, list[Result]]:
    suites = defaultdict(list)
    for result in run.results:
        suites[result.suite].append(result)
    return dict(sorted(suites.items(), key=lambda item: (-len(item[1]), item[0])))


def suite_scores(run: Run) -> dict[str, Score]:
    return {suite: score(results) for suite, results in by_suite(run).items()}


def ranked(run: Run) -> list[Finding]:
    """Findings about the target, the unexpected first: plain faults, then slight or arguable ones, then lacks.

    Each of the three goes by harm, and then by names and cases. Among plain faults, those go last whose script is
    unfit for a tracker, or that a fix for one above them may well mend too.
    """

    def rank(f: Finding) -> tuple[object, ...]:
        tier = 2 if f.harm in ("missing", "unmapped") else int(f.slight or bool(f.arguable))
        return f.excuse is not None, tier, HARMS.index(f.harm), -len(f.names), -f.cases, f.id, f.symptom

    findings = sorted((finding for finding in run.findings if finding.harm != "reference"), key=rank)
    plain = [finding for finding in findings if rank(finding)[:2] == (False, 0)]
    first: list[Finding] = []
    later: list[Finding] = []
    seen: set[str] = set()
    for finding in plain:
        is_fresh = _is_pasteable(finding) and seen.isdisjoint(_traits(finding, finding.names[:1]))
        (first if is_fresh else later).append(finding)
        # A cause that many ops share says little about any one of them.
        if is_fresh and not (finding.cause and len(finding.names) >= NAMES_OF_A_CAUSE):
            seen |= _traits(finding, finding.names)
    return first + later + findings[len(plain) :]


def needs_harness(script: str) -> bool:
    return "torchtwin_harness" in script or "torchtwin_cases" in script


def _is_pasteable(finding: Finding) -> bool:
    script = finding.native_script or finding.script
    return not needs_harness(script) and max(map(len, script.splitlines()), default=0) <= _LONGEST_LINE


def _traits(finding: Finding, names: Iterable[str]) -> set[str]:
    """Findings that share one are likely to share a fix: they are of one family, or alike and of kindred ops."""
    return {trait for name in names for trait in (family(name), f"{finding.harm} in {kin(name)}")}


def link_keys(findings: Iterable[Finding]) -> list[str]:
    """What opens each of the ranked findings in the page's URL. One id can have a symptom for several causes."""
    seen: Counter[str] = Counter()
    keys = []
    for key in (f"{finding.id} {finding.symptom}" for finding in findings):
        seen[key] += 1
        keys.append(key if seen[key] == 1 else f"{key} {seen[key]}")
    return keys


def about_reference(run: Run) -> list[Finding]:
    return sorted((f for f in run.findings if f.harm == "reference"), key=lambda f: (f.id, f.symptom))


def findings_by_id(run: Run) -> dict[str, list[Finding]]:
    found = defaultdict(list)
    for finding in ranked(run):
        for case_id in finding.ids:
            found[case_id].append(finding)
    return dict(found)


def grades(run: Run) -> dict[str, Grade]:
    """Each id's worst harm, or `pass`."""
    found = findings_by_id(run)

    def grade(result: Result) -> Grade:
        harms = [finding.harm for finding in found.get(result.id, ())]
        if harms and result.status in FAILURES:
            return min(harms, key=HARMS.index)
        return _HARM_OF_STATUS[result.status]

    return {result.id: grade(result) for result in run.results}


def conclusion(run: Run) -> Conclusion:
    findings = ranked(run)
    if unexpected := sum(finding.excuse is None for finding in findings):
        return Conclusion("fail", counted(unexpected, "unexpected finding"))
    if failing := sum(result.is_unexpected for result in run.results):
        return Conclusion("fail", counted(failing, "id fails", "ids fail"))
    if nothing := nothing_judged(run):
        return Conclusion("fail", nothing)
    if any(result.status in FAILURES for result in run.results):
        known = counted(len(findings), "known finding") if findings else "known failures"
        return Conclusion("known", f"Nothing unexpected, {known}")
    if run.partial:
        return Conclusion("known", "No divergence so far")
    if run.tolerances:
        return Conclusion("known", "No divergence beyond the target's own tolerances")
    if not_observed(run) or not_checked(run):
        return Conclusion("known", "No divergence in what was observed")
    return Conclusion("pass", "No divergence")


def nothing_judged(run: Run) -> str:
    """Why the run says nothing about the target, if it does not."""
    ran = [result for result in run.results if not is_declined(result, run.not_offered)]
    if run.results and not ran:
        return "No selected id is offered"
    cases = score(ran).cases
    if cases.total() > cases["invalid"] + cases["unobserved"]:
        return ""
    if not cases["unobserved"]:
        return "No valid case ran"
    # Whoever asks for `meta` asks for all but the values.
    return "" if run.target.device == "meta" else "No case could be observed"


def is_declined(result: Result, not_offered: Iterable[str]) -> bool:
    """Whether none of an id's cases ran, because the target declares that it does not offer it."""
    return result.status == "unsupported" and any(fnmatchcase(result.id, ids) for ids in not_offered)


def not_checked(run: Run) -> dict[str, str]:
    """The names of which a user's script made a call that could not become a case, each with the reason."""
    return run.script.unchecked if run.script else {}


def not_observed(run: Run) -> list[str]:
    """What the target declared that it cannot tell, and what else it did not tell."""
    return sorted({*run.unobservable, *(name for result in run.results for name in result.unobserved)})


def caveats(run: Run) -> list[str]:
    """What keeps the scores from speaking for the whole suite."""
    ran = f" {len(run.results):,} of {counted(run.planned, 'id')} ran." if run.planned else ""
    notes = []
    if run.partial:
        notes.append(f"Partial: the run did not finish.{ran}")
    if run.sampled:
        notes.append(f"Sampled evenly to fit a time budget.{'' if run.partial else ran}")
    if run.selection:
        notes.append(f"Only {counted(len(run.results), 'id')}, those of {shlex.join(run.selection)}.")
    if run.shard:
        notes.append(f"Shard {run.shard} only.")
    notes += [f"The suite {suite} did not run: {reason}" for suite, reason in run.not_run.items()]
    if hidden := not_observed(run):
        ids = sum(result.status == "unobserved" and bool(result.unobserved) for result in run.results)
        cost = f" For that reason {counted(ids, 'id does', 'ids do')} not pass." if ids else ""
        notes.append(f"Not observed, as the target does not tell: {', '.join(hidden)}.{cost}")
    notes += [f"Not checked: {name} ({reason})." for name, reason in not_checked(run).items()]
    notes += [f"The target declares that it does not offer {ids}: {reason}" for ids, reason in run.not_offered.items()]
    notes += [
        f"The target declares its own tolerance for {ids}: relative {relative:g}, absolute {absolute:g}."
        for ids, (relative, absolute) in run.tolerances.items()
    ]
    if tolerated := sum(result.tolerated for result in run.results):
        notes.append(f"{counted(tolerated, 'case passes', 'cases pass')} only by the target's own tolerances.")
    notes += [f"Failed once, and was not counted: {each.id}: {each.fleeting}" for each in run.results if each.fleeting]
    notes += [f"An expectation does not hold for {each.id}: {why}." for each in run.results for why in each.exceeded]
    if run.loose:
        notes.append(
            f"{counted(len(run.loose), 'expectation excuses', 'expectations excuse')} a difference of any size; "
            "--update-expectations adds the bounds."
        )
    if run.stale:
        notes.append(f"{counted(len(run.stale), 'expectation is', 'expectations are')} stale.")
    return notes


def op_coverage(run: Run) -> str:
    """How many pairs of op and dtype pass, and how many ops in the dtype that is tried the hardest."""
    ops: dict[str, dict[str, bool]] = defaultdict(dict)
    for result in run.results:
        name, _, variant = result.id.rpartition("/")
        if result.suite == "ops" and variant != "errors":
            ops[name][variant] = result.status == "pass"
    pairs = [passes for dtypes in ops.values() for passes in dtypes.values()]
    if not pairs:
        return ""
    if len(pairs) == len(ops):
        return f"{sum(pairs):,} of {counted(len(ops), 'op')} pass ({percent(sum(pairs), len(ops))}), each in one dtype."
    main = sum(dtypes[next(d for d in (*_MAIN_DTYPES, *dtypes) if d in dtypes)] for dtypes in ops.values())
    return (
        f"{sum(pairs):,} of {len(pairs):,} pairs of op and dtype pass ({percent(sum(pairs), len(pairs))}), "
        f"and {main:,} of {counted(len(ops), 'op')} in float32, or in their first dtype if they have none."
    )


def lacks(run: Run, harm: Harm) -> list[tuple[str, int]]:
    """The causes of the findings with one harm, each with the number of ids that it blocks, the greatest first."""
    blocked: dict[str, set[str]] = defaultdict(set)
    for finding in run.findings:
        if finding.harm == harm:
            blocked[finding.cause or finding.message].update(finding.ids)
    return sorted(((cause, len(ids)) for cause, ids in blocked.items()), key=lambda pair: (-pair[1], pair[0]))


def script_conclusion(run: Run) -> list[str]:
    """Whether the user's script would run on the target, what it lacks, and where it first goes wrong."""
    if run.script is None:
        return []
    script, statuses = run.script, score(run.results).ids
    if script.missing or any(finding.harm in ("crash", "exception", "missing", "unmapped") for finding in run.findings):
        answer = "would not run"
    elif statuses["diverge"] or statuses["flaky"]:
        answer = "has all that it calls, but would not get the same results"
    elif run.partial or run.sampled or run.planned or script.unchecked or set(+statuses) != {"pass"}:
        answer = "would run as far as it was checked"
    else:
        answer = "would run, and every call that was checked agrees"
    lines = [f"{script.path} {answer} ({counted(script.calls, 'call')}, {script.distinct:,} distinct)."]
    if script.missing:
        lines.append(f"Missing: {', '.join(script.missing)}.")
    if first := findings_by_id(run).get(script.first_failure):
        lines.append(f"First call that diverges: {script.first_failure} at {script.first_location}: {first[0].message}")
    return lines
