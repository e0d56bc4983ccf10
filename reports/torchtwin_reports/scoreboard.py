"""Several runs side by side."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import scores
from .markdown import cell, code, fenced, table
from .page import bar, scripted
from .records import HARMS, Harm, Result, Run
from .scores import Grade, Score
from .templating import render
from .text import HARM_TITLES, heading, title

_ALL, _SHARED = "all suites", "ids that all runs have"


@dataclass(frozen=True)
class _Column:
    run: Run
    suites: dict[str, tuple[Score, list[tuple[Grade, int]]]]
    harms: Counter[Harm]
    known: Counter[Harm]
    notes: list[str]

    def known_note(self, harm: Harm) -> str:
        return f" ({self.known[harm]:,} known)" if self.known[harm] else ""


def render_scoreboard_page(runs: Sequence[Run], pages: Sequence[str] = ()) -> str:
    """`pages` has the address of each run's own page, or nothing where there is none."""
    columns = _columns(runs)
    data = {"harms": HARM_TITLES, "runs": [title(run.target) for run in runs], "pages": pages, "rows": _rows(runs)}
    return render(
        "scoreboard.html",
        columns=columns,
        suites=_suites(columns),
        harms=HARMS[:-1],
        worst=[scores.ranked(run)[:10] for run in runs],
        pages=pages or [""] * len(runs),
        heading=heading,
        link_keys=scores.link_keys,
        **scripted(("dom.js", "scoreboard.js"), data),
    )


def _rows(runs: Sequence[Run]) -> list[tuple[str, list[Any]]]:
    """By name, those on which the runs differ first. A cell is [grade, worst id, passes, ids, known], or null."""
    order = (*HARMS[:-1], "unobserved", "reference", "pass")
    rows: dict[str, list[Any]] = {}
    for place, run in enumerate(runs):
        grades = scores.grades(run)
        members: dict[str, list[Result]] = {}
        for result in run.results:
            members.setdefault(result.id.rpartition("/")[0], []).append(result)
        for name, results in members.items():
            worst = min(results, key=lambda result: order.index(grades[result.id]))
            passes = sum(result.status == "pass" for result in results)
            is_known = worst.excused and not any(result.is_unexpected for result in results)
            rows.setdefault(name, [None] * len(runs))[place] = (
                grades[worst.id],
                worst.id,
                passes,
                len(results),
                is_known,
            )
    return sorted(rows.items(), key=lambda row: (len({cell[0] for cell in row[1] if cell}) < 2, row[0]))


def render_scoreboard_markdown(runs: Sequence[Run]) -> str:
    columns = _columns(runs)

    def entry(column: _Column, suite: str) -> str:
        if suite not in column.suites:
            return "not run"
        score = column.suites[suite][0]
        return f"{score.share} ({score.of_ids})"

    names = [cell(title(run.target)) for run in runs]
    blocks = [
        table(["Ids that pass", *names], ([cell(s), *(entry(c, s) for c in columns)] for s in _suites(columns))),
        table(
            ["Findings", *names],
            ([HARM_TITLES[h], *(f"{c.harms[h]:,}{c.known_note(h)}" for c in columns)] for h in HARMS[:-1]),
        ),
        "\n".join(f"- {code(title(c.run.target))}: {code(note)}" for c in columns for note in c.notes),
    ]
    if commands := [shlex.join(run.command) for run in runs if run.command]:
        blocks.append(fenced("\n".join(commands), "sh"))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _columns(runs: Sequence[Run]) -> list[_Column]:
    ids = [{result.id for result in run.results} for run in runs]
    shared = set.intersection(*ids)
    return [_column(run, None if all(each == shared for each in ids) else shared) for run in runs]


def _column(run: Run, shared: set[str] | None) -> _Column:
    grades, findings = scores.grades(run), scores.ranked(run)
    members = {} if shared is None else {_SHARED: [result for result in run.results if result.id in shared]}
    members |= {_ALL: list(run.results), **scores.by_suite(run)}
    suites = {name: (scores.score(results), bar(results, grades)) for name, results in members.items()}
    known = Counter(finding.harm for finding in findings if finding.excuse)
    return _Column(run, suites, Counter(finding.harm for finding in findings), known, scores.caveats(run))


def _suites(columns: Sequence[_Column]) -> list[str]:
    suites = list(dict.fromkeys(suite for column in columns for suite in column.suites))
    is_one = len(set(suites) - {_ALL, _SHARED}) == 1  # the total of one suite would say it twice
    return [suite for suite in suites if not (is_one and suite == _ALL)]
