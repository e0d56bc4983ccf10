"""Several runs side by side."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from . import scores
from .markdown import cell, code, fenced, table
from .page import bar
from .records import HARMS, Harm, Run
from .scores import Grade, Score
from .templating import render
from .text import HARM_TITLES, title

_ALL = "all suites"


@dataclass(frozen=True)
class _Column:
    run: Run
    suites: dict[str, tuple[Score, list[tuple[Grade, int]]]]
    harms: Counter[Harm]
    notes: list[str]


def render_scoreboard_page(runs: Sequence[Run]) -> str:
    columns = [_column(run) for run in runs]
    worst = [scores.ranked(run)[:10] for run in runs]
    return render("scoreboard.html", columns=columns, suites=_suites(columns), harms=HARMS[:-1], worst=worst)


def render_scoreboard_markdown(runs: Sequence[Run]) -> str:
    columns = [_column(run) for run in runs]

    def entry(column: _Column, suite: str) -> str:
        if suite not in column.suites:
            return "not run"
        score = column.suites[suite][0]
        return f"{score.share} ({score.of_ids})"

    names = [cell(title(run.target)) for run in runs]
    blocks = [
        table(["Ids that pass", *names], ([cell(s), *(entry(c, s) for c in columns)] for s in _suites(columns))),
        table(["Findings", *names], ([HARM_TITLES[h], *(f"{c.harms[h]:,}" for c in columns)] for h in HARMS[:-1])),
        "\n".join(f"- {code(title(c.run.target))}: {code(note)}" for c in columns for note in c.notes),
    ]
    if commands := [shlex.join(run.command) for run in runs if run.command]:
        blocks.append(fenced("\n".join(commands), "sh"))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _column(run: Run) -> _Column:
    grades = scores.grades(run)
    members = {_ALL: list(run.results), **scores.by_suite(run)}
    suites = {name: (scores.score(results), bar(results, grades)) for name, results in members.items()}
    return _Column(run, suites, Counter(finding.harm for finding in scores.ranked(run)), scores.caveats(run))


def _suites(columns: Sequence[_Column]) -> list[str]:
    suites = list(dict.fromkeys(suite for column in columns for suite in column.suites))
    return suites[1:] if len(suites) == 2 else suites  # the total of one suite would say it twice
