"""report.html and bench.html: single files that work offline.

The conclusion and the scores are plain HTML. What can run to thousands of rows travels as JSON, and `report.js` draws
the part that is asked for.
"""

import base64
import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from markupsafe import Markup

from . import scores, speed
from .records import FAILURES, HARMS, Accuracy, Benchmark, Harm, Result, Run
from .scores import Grade
from .storage import to_json
from .templating import asset, render
from .text import HARM_TITLES, printable, script_or_pointer

_DTYPES = (
    *("bool", "uint8", "int8", "int16", "int32", "int64", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex32", "complex64", "complex128"),
)
_DTYPE = re.compile(rf"(?<![a-z0-9])({'|'.join(_DTYPES)})(?![a-z0-9])")
_LACKS: dict[Harm, str] = {
    "missing": "The library lacks it",
    "exception": "The library has it, and raises",
    "unmapped": "The adapter does not map it",
}
_SCRIPTS = ("dom.js", "plots.js", "findings.js", "heatmap.js", "report.js")

# The speed chart's logarithmic axis.
_LEAST_RATIO, _GREATEST_RATIO = 1 / 16, 64


def render_page(run: Run, benchmark: Benchmark | None = None) -> str:
    grades = scores.grades(run)
    findings = scores.ranked(run)
    return render(
        "report.html",
        run=run,
        conclusion=scores.conclusion(run),
        total=scores.score(run.results),
        notes=scores.caveats(run),
        script_conclusion=scores.script_conclusion(run),
        suites=[(name, scores.score(results), bar(results, grades)) for name, results in scores.by_suite(run).items()],
        harms=Counter(finding.harm for finding in findings),
        known=sum(finding.excuse is not None for finding in findings),
        about_reference=len(scores.about_reference(run)),
        op_coverage=scores.op_coverage(run),
        lacks=[(title, causes) for harm, title in _LACKS.items() if (causes := scores.lacks(run, harm))],
        has_map=any(result.suite == "ops" for result in run.results),
        has_plots=any(finding.trajectories for finding in findings),
        has_accuracy=any(result.accuracy for result in run.results),
        close_enough=sum(result.close_enough for result in run.results),
        **scripted(_SCRIPTS, _data(run, grades)),
        **_speed(benchmark),
    )


def scripted(scripts: Iterable[str], data: object) -> dict[str, Any]:
    """What a template needs to hold scripts of ours, and the data that they draw."""
    script = Markup("\n").join(map(asset, scripts))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return {"data": _embedded(data), "script": script, "script_hash": digest}


def render_benchmark_page(benchmark: Benchmark) -> str:
    return render("bench.html", **_speed(benchmark))


def bar(results: Iterable[Result], grades: Mapping[str, Grade]) -> list[tuple[Grade, int]]:
    """How many ids had each grade, in the order in which a bar stacks them."""
    counts = Counter(grades[result.id] for result in results)
    order: tuple[Grade, ...] = ("pass", "unobserved", *HARMS)
    return [(grade, counts[grade]) for grade in order if counts[grade]]


def _speed(benchmark: Benchmark | None) -> dict[str, Any]:
    return {"benchmark": benchmark, "groups": speed.groups(benchmark) if benchmark else [], "position": _position}


def _position(ratio: float) -> float:
    clamped = min(max(ratio, _LEAST_RATIO), _GREATEST_RATIO)
    return round(100 * math.log(clamped / _LEAST_RATIO) / math.log(_GREATEST_RATIO / _LEAST_RATIO), 2)


def _data(run: Run, grades: Mapping[str, Grade]) -> dict[str, Any]:
    findings = [*scores.ranked(run), *scores.about_reference(run)]
    return {
        "target": run.target.name,
        "reference": run.reference.name,
        "harms": HARM_TITLES,
        "findings": [
            replace(
                f, program=None, script=script_or_pointer(f.script), native_script=script_or_pointer(f.native_script)
            )
            for f in findings
        ],
        "keys": scores.link_keys(findings),
        "map": _heat_map([result for result in run.results if result.suite == "ops"], grades),
        "accuracy": _accuracies(run),
    }


def _accuracies(run: Run) -> list[tuple[str, float | None, float | None, bool]]:
    """Each id with both sides' errors, its finding's where those are worse, and whether it has a wrong value."""

    def error(accuracy: Accuracy) -> float:
        return math.inf if accuracy.target is None else accuracy.target

    rows, found = [], scores.findings_by_id(run)
    for result in run.results:
        if result.accuracy:
            wrong = [finding for finding in found.get(result.id, ()) if finding.harm == "value"]
            worst = max([result.accuracy, *(f.accuracy for f in wrong if f.accuracy and f.id == result.id)], key=error)
            rows.append((result.id, worst.target, worst.reference, bool(wrong)))
    return rows


def _heat_map(results: Iterable[Result], grades: Mapping[str, Grade]) -> dict[str, Any]:
    """Rows of [op, cells], the worst first. A cell is [id, grade, failing cases, valid cases], or null."""
    order = (*HARMS[:-1], "unobserved", "pass", "reference")
    rows: dict[str, dict[str, list[Result]]] = {}
    for result in results:
        name, _, variant = result.id.partition("/")[2].partition("/")
        dtype = _DTYPE.search(variant)
        rows.setdefault(name, {}).setdefault(
            dtype[0] if dtype else "errors" if variant == "errors" else "other", []
        ).append(result)
    columns = [column for column in (*_DTYPES, "errors", "other") if any(column in row for row in rows.values())]

    def severity(result: Result) -> int:
        return order.index(grades[result.id])

    def cell(members: list[Result]) -> tuple[str, Grade, int, int]:
        worst, cases = min(members, key=severity), scores.score(members).cases
        failing = sum(cases[status] for status in FAILURES)
        return worst.id, grades[worst.id], failing, cases.total() - cases["invalid"]

    names = sorted(rows, key=lambda name: (min(severity(r) for members in rows[name].values() for r in members), name))
    cells = [(name, [cell(rows[name][c]) if c in rows[name] else None for c in columns]) for name in names]
    return {"columns": columns, "rows": cells}


def _embedded(data: object) -> Markup:
    """JSON that no text can break out of: a script element ends only at a `<`."""
    return Markup(json.dumps(_printable(to_json(data)), separators=(",", ":")).replace("<", "\\u003c"))


def _printable(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _printable(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_printable(value) for value in data]
    return printable(data) if isinstance(data, str) else data
