"""Markdown for a pull-request comment. Whatever a target could have written stands in code, where it stays text."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

from .records import HARMS, Finding, Run
from .scores import caveats, conclusion, op_coverage, ranked, score, script_conclusion, suite_scores
from .text import HARM_TITLES, counted, heading, one_line, printable, shortened, title, wrong_answers

# With these, a comment stays far under GitHub's 65,536 characters.
_FINDINGS_SHOWN = 10
_SCRIPT_LIMIT = 2_000
_ROWS_SHOWN = 40

_MARKS = {"pass": "✅", "known": "☑️", "fail": "❌"}


def render_markdown(run: Run) -> str:
    result, total = conclusion(run), score(run.results)
    scores = list(suite_scores(run).items())[:_ROWS_SHOWN]
    blocks = [
        f"## {_MARKS[result.tone]} {result.headline}",
        f"{code(title(run.target))} against {code(title(run.reference))}: {total.of_ids} ids pass ({total.share}).",
        *(f"> {code(note)}" for note in [*script_conclusion(run), *caveats(run)][:_ROWS_SHOWN]),
        table(
            ["Suite", "Score", "Ids that pass", "Valid cases that pass", "Invalid cases"],
            ([cell(name), s.share, s.of_ids, s.of_cases, f"{s.cases['invalid']:,}"] for name, s in scores),
        ),
        op_coverage(run),
        *_findings([finding for finding in ranked(run) if finding.excuse is None]),
    ]
    if run.command:
        blocks += ["To repeat this run:", fenced(shortened(shlex.join(run.command), _SCRIPT_LIMIT), "sh")]
    return "\n\n".join(filter(None, blocks)) + "\n"


def code(text: str) -> str:
    line = one_line(text, 300)
    ticks = "`" * (_longest_ticks(line) + 1)
    return f"{ticks} {line} {ticks}" if "`" in line or not line else f"`{line}`"


def cell(text: str) -> str:
    # Renderers disagree on an escaped bar inside code, so none is left.
    return code(text.replace("|", r"\x7c"))


def fenced(text: str, language: str) -> str:
    ticks = "`" * max(3, _longest_ticks(text) + 1)
    return f"{ticks}{language}\n{printable(text).rstrip()}\n{ticks}"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---", *["--:"] * (len(heads) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _findings(findings: Sequence[Finding]) -> Iterable[str]:
    if not findings:
        return
    harms = Counter(finding.harm for finding in findings)
    yield "### Findings, worst first"
    yield " · ".join(f"{HARM_TITLES[harm]}: **{harms[harm]:,}**" for harm in HARMS if harms[harm])
    for rank, finding in enumerate(findings[:_FINDINGS_SHOWN], 1):
        place = f" at {code(finding.location)}" if finding.location else ""
        start = f"**{rank}. {HARM_TITLES[finding.harm].capitalize()}**: {code(heading(finding))}{place}"
        doubt = ", but not alone in a fresh process" if finding.confirmed is False else ""
        yield f"{start}, {counted(finding.cases, 'case')}{doubt}: {code(finding.message)}"
        yield "\n".join(f"- {code(line)}" for line in wrong_answers(finding.flakiness))
        if finding.examples:
            yield "\n".join(f"- {code(f'{example.kind}: {example.message}')}" for example in finding.examples)
        if finding.arguable:
            yield f"Arguable: {code(finding.arguable)}"
        # Whoever reads a comment has the library, and maybe not the harness that the other script imports.
        is_native = finding.native_script and finding.native_suffix == ".py" and "torchtwin_harness" in finding.script
        script = finding.native_script if is_native else finding.script
        if script and len(printable(script)) <= _SCRIPT_LIMIT:
            yield f"<details><summary>Script</summary>\n\n{fenced(script, 'python')}\n\n</details>"
    if len(findings) > _FINDINGS_SHOWN:
        yield f"`report.html` has the other {len(findings) - _FINDINGS_SHOWN:,}."


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
