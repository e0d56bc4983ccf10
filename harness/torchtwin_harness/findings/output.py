"""Findings on disk and on the terminal."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from torchtwin_reports import Finding, ReportError, Run
from torchtwin_reports.folders import PAGE, report_files
from torchtwin_reports.scores import ranked
from torchtwin_reports.storage import write_files
from torchtwin_reports.terminal import print_summary
from torchtwin_reports.text import one_line

from ..errors import CannotRun

FOLDER = "findings"
_OTHER_EXAMPLES = 3


def stem(finding: Finding) -> str:
    """The name of a finding's files. It is no module's name, so a script shadows nothing that it imports."""
    about = "reference-" if finding.status == "invalid" else ""
    return re.sub(r"[^\w.-]+", "-", f"{finding.id}-{about}{finding.symptom}")


def unexpected(run: Run) -> list[Finding]:
    return [finding for finding in run.findings if finding.is_unexpected]


def publish(run: Run, out: Path, limit: int) -> None:
    """Write a run's reports and scripts in place of an earlier run's, and print its summary."""
    files = _finding_files(run.findings) | report_files(run, out)
    try:
        write_files(out, files)
    except ReportError as error:
        raise CannotRun(f"{error}; make room, or choose another folder with --out") from None
    for old in (out / FOLDER).glob("*.json"):
        if f"{FOLDER}/{old.name}" not in files and old.read_bytes().startswith(b'{"format": "torchtwin-case"'):
            for suffix in (".json", ".py", ".native.py"):
                old.with_suffix(suffix).unlink(missing_ok=True)
    print_summary(run, Console(), 0, _listing(run, out, limit))
    print(f"Report: {out / PAGE}")


def _finding_files(findings: Sequence[Finding]) -> dict[str, str]:
    """A script and a case for each finding that nothing excuses."""
    files = {}
    for finding in findings:
        if finding.excuse is None and finding.program is not None:
            path = f"{FOLDER}/{stem(finding)}"
            files[f"{path}.py"] = finding.script
            if finding.native_script:
                files[f"{path}.native.py"] = finding.native_script
            files[f"{path}.json"] = json.dumps(finding.program) + "\n"
    return files


def _listing(run: Run, out: Path, limit: int) -> list[str]:
    """The unexpected findings, the worst first: where and how, what, and the script. Missing names share a line."""
    findings = [finding for finding in ranked(run) if finding.excuse is None]
    faults = [finding for finding in findings if finding.status != "unsupported"]
    lines = []
    for finding in faults[:limit]:
        name = finding.id.rpartition("/")[0]
        variants = [id.rpartition("/")[2] for id in finding.ids]
        shown = ",".join(variants[:4]) + (f",+{len(variants) - 4}" if len(variants) > 4 else "")
        where = f" on {', '.join(finding.axes[:5])}" if finding.axes else ""
        doubt = ", but not alone in a fresh process" if finding.confirmed is False else ""
        lines.append(one_line(f"{name}/{shown}: {finding.symptom}, {finding.cases} cases{where}{doubt}", 300))
        others = [
            f"also {e.kind}: {e.message}" for e in finding.examples[1:] if not finding.message.startswith(e.message)
        ]
        lines += [f"    {one_line(text, 300)}" for text in (finding.message, *others[:_OTHER_EXAMPLES])]
        lines.append(f"    {out / FOLDER / stem(finding)}.py")
    if len(faults) > limit:
        lines.append(f"and {len(faults) - limit:,} more; --show N lists them")
    missing: dict[str, list[str]] = {}
    for finding in findings:
        if finding.status == "unsupported":
            missing.setdefault(finding.message, []).append(finding.id)
    lacks = [
        f"{message.removesuffix(' is missing')} ({ids[0]}{f' +{len(ids) - 1}' * (len(ids) > 1)})"
        for message, ids in missing.items()
    ]
    if lacks:
        more = f"; and {len(lacks) - 2 * limit:,} more" if len(lacks) > 2 * limit else ""
        lines.append("unsupported: " + "; ".join(one_line(text, 160) for text in lacks[: 2 * limit]) + more)
    fleeting = [f"failed once, and never again: {each.id}: {each.fleeting}" for each in run.results if each.fleeting]
    lines += [one_line(line, 300) for line in fleeting[:limit]]
    return lines + [f"stale expectation: {one_line(entry)}" for entry in run.stale[:limit]]
