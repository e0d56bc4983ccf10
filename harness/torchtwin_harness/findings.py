"""Findings on disk and on the terminal."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from torchtwin_reports import Finding, ReportError, Run, write_reports
from torchtwin_reports.scores import ranked
from torchtwin_reports.terminal import print_summary
from torchtwin_reports.text import one_line

from .cache import replace_file
from .errors import CannotRun

FOLDER = "findings"
_OTHER_EXAMPLES = 3


def stem(finding: Finding) -> str:
    """The name of a finding's files. It is no module's name, so a script shadows nothing that it imports."""
    about = "reference-" * (finding.status == "invalid")
    return re.sub(r"[^\w.-]+", "-", f"{finding.id}-{about}{finding.symptom}")


def unexpected(run: Run) -> list[Finding]:
    return [finding for finding in run.findings if finding.is_unexpected]


def publish(run: Run, out: Path, limit: int) -> None:
    """Write a run's reports and scripts, and print its summary."""
    try:
        _write_findings(run.findings, out)
        page = write_reports(run, out)
    except (OSError, ReportError) as error:
        raise CannotRun(f"cannot write the report ({error}); choose another folder with --out") from None
    print_summary(run, Console(), 0, _listing(run, out, limit))
    print(f"Report: {page}")


def _write_findings(findings: Sequence[Finding], out: Path) -> None:
    """A script and a case for each finding that nothing excuses, in place of those of an earlier run."""
    files = {}
    for finding in findings:
        if finding.excuse is None and finding.program is not None:
            files[f"{stem(finding)}.py"] = finding.script
            if finding.native_script:
                files[f"{stem(finding)}.native.py"] = finding.native_script
            files[f"{stem(finding)}.json"] = json.dumps(finding.program) + "\n"
    for name, text in files.items():
        replace_file(out / FOLDER / name, text.encode())
    for old in (out / FOLDER).glob("*.json"):
        if old.name not in files and old.read_bytes().startswith(b'{"format": "torchtwin-case"'):
            old.unlink()
            old.with_suffix(".py").unlink(missing_ok=True)
            old.with_suffix(".native.py").unlink(missing_ok=True)


def _listing(run: Run, out: Path, limit: int) -> list[str]:
    """The unexpected findings, the worst first: where and how, what, and the script. Missing names share a line."""
    findings = [finding for finding in ranked(run) if finding.excuse is None]
    faults = [finding for finding in findings if finding.status != "unsupported"]
    lines = []
    for finding in faults[:limit]:
        name = finding.id.rpartition("/")[0]
        variants = [id.rpartition("/")[2] for id in finding.ids]
        shown = ",".join(variants[:4]) + f",+{len(variants) - 4}" * (len(variants) > 4)
        where = f" on {', '.join(finding.axes[:5])}" * bool(finding.axes)
        doubt = ", but not alone in a fresh process" * (finding.confirmed is False)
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
        more = f"; and {len(lacks) - 2 * limit:,} more" * (len(lacks) > 2 * limit)
        lines.append("unsupported: " + "; ".join(one_line(text, 160) for text in lacks[: 2 * limit]) + more)
    fleeting = [f"failed once, and never again: {each.id}: {each.fleeting}" for each in run.results if each.fleeting]
    lines += [one_line(line, 300) for line in fleeting[:limit]]
    return lines + [f"stale expectation: {one_line(entry)}" for entry in run.stale[:limit]]
