"""Runs, changes and benchmarks for a terminal. Rich gets `Text`, never strings, in which it would read markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .changes import Change, Changes
from .records import Benchmark, Run, Status
from .scores import caveats, conclusion, op_coverage, ranked, score, script_conclusion, suite_scores
from .speed import groups
from .text import HARM_TITLES, counted, heading, one_line, title

_TONES = {"pass": "bold green", "known": "bold yellow", "fail": "bold red"}
_COLUMNS: tuple[Status, ...] = ("pass", "diverge", "flaky", "unsupported", "crash", "timeout", "unobserved", "invalid")


def print_summary(run: Run, console: Console, findings_shown: int = 10, details: Sequence[str] = ()) -> None:
    """The scores, the worst unexpected findings or else `details` of them, and the conclusion."""
    console.width = max(console.width, 110)  # rather let a narrow terminal wrap the table than squeeze its names
    scores = {**suite_scores(run), "all": score(run.results)}
    statuses = [status for status in _COLUMNS if scores["all"].cases[status]]
    rows = ([name, s.of_ids, s.share, *(f"{s.cases[status]:,}" for status in statuses)] for name, s in scores.items())
    console.print(_table(["suite", "ids that pass", "score", *(f"{status}\ncases" for status in statuses)], rows))
    if coverage := op_coverage(run):
        console.print(coverage, highlight=False, soft_wrap=True)
    findings = [finding for finding in ranked(run) if finding.excuse is None]
    for finding in findings[:findings_shown]:
        _say(console, (f"{HARM_TITLES[finding.harm]:14}", "red"), (heading(finding), "bold"), (finding.message, ""))
    for line in details:
        console.print(Text(line, "" if line.startswith(" ") else "red"), soft_wrap=True)
    if 0 < findings_shown < len(findings):
        _say(console, (f"and {len(findings) - findings_shown:,} more", "dim"))
    for note in (*caveats(run), *script_conclusion(run)):
        console.print(Text(one_line(note, 2000), "yellow"), soft_wrap=True)
    result = conclusion(run)
    _say(console, (result.headline, _TONES[result.tone]), (f"({title(run.target)} against {title(run.reference)})", ""))


def print_changes(changes: Changes, console: Console) -> None:
    """Every id that broke or was mended, and every new failure. New passes and absent ids are only counted."""
    for note in changes.notes:
        _say(console, (note, "yellow"))
    _list(console, "Broke", "red", changes.broke)
    _list(console, "Mended", "green", changes.mended)
    _list(console, "Improved", "green", changes.improved)
    _list(console, "Unproven, as the cases or the tolerances are not the same", "yellow", changes.unproven)
    _list(console, "New", "yellow", [change for change in changes.new if change.after != "pass"])
    counts = (
        f"{len(changes.broke):,} broke, {len(changes.mended):,} mended, {len(changes.improved):,} improved, "
        f"{len(changes.new):,} new ({sum(change.after == 'pass' for change in changes.new):,} passing), "
        f"{len(changes.gone):,} no longer judged, {len(changes.unproven):,} unproven"
    )
    _say(console, (counts, _TONES["fail" if changes.broke else "pass"]))


def print_benchmark(benchmark: Benchmark, console: Console) -> None:
    """Each workload's ratio, then each class's mean beside its goal."""
    classes = groups(benchmark)
    names = [benchmark.target.name, benchmark.reference.name]
    for group in classes:
        _say(console, (f"{group.goal.title}, {counted(group.threads, 'thread')}", "bold"))
        rows = ([r.name, *r.amounts, r.grade, r.spread, r.notes] for r in group.rows)
        console.print(_table(["workload", *names, "ratio", "spread", ""], rows, last_left=True))
    words = {True: "met", False: "missed", None: ""}
    totals = (
        [g.goal.title, str(g.threads), f"{len(g.ratios)} of {len(g.rows)}", g.mean, g.worst, g.aim, words[g.met]]
        for g in classes
    )
    console.print(_table(["class", "threads", "measured", "mean", "worst", "goal", ""], totals, last_left=True))
    ending = " Partial: the run did not finish." if benchmark.partial else ""
    _say(console, (f"{title(benchmark.target)} beside {title(benchmark.reference)} on {benchmark.cpu}.{ending}", ""))


def _list(console: Console, label: str, colour: str, changes: Sequence[Change]) -> None:
    if changes:
        _say(console, (label, f"bold {colour}"))
    for change in changes:
        _say(
            console, (" ", ""), (change.id, "bold"), (f"{change.before} → {change.after}", colour), (change.message, "")
        )


def _say(console: Console, *parts: tuple[str, str]) -> None:
    pieces = (Text(one_line(text).ljust(min(len(text), 14)), style) for text, style in parts if text)
    console.print(Text(" ").join(pieces), soft_wrap=True)


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]], last_left: bool = False) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for position, head in enumerate(heads):
        left = position == 0 or (last_left and position == len(heads) - 1)
        text = Text("\n".join(map(one_line, head.split("\n"))))
        table.add_column(text, justify="left" if left else "right", overflow="fold", no_wrap=not left)
    for row in rows:
        table.add_row(*(Text(one_line(value, 120)) for value in row))
    return table
