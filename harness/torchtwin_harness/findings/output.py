"""Findings on disk and on the terminal."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, count, starmap
from pathlib import Path

from rich.console import Console

from torchtwin_reports import Finding, ReportError, Run, load_run
from torchtwin_reports.folders import PAGE, REPORT_FILES, report_files
from torchtwin_reports.records import Harm
from torchtwin_reports.scores import about_reference, lacks, nothing_judged, ranked
from torchtwin_reports.storage import encoded, require_ours, write_files
from torchtwin_reports.terminal import print_summary
from torchtwin_reports.text import counted, heading, one_line, wrong_answers

from ..errors import CannotRun
from ..sources.corpus import case_files

FOLDER = "findings"
_OTHER_EXAMPLES = 3
_LACKS: dict[Harm, str] = {"missing": "unsupported", "unmapped": "not mapped by the adapter"}
_NAME = re.compile(r"(.*?)(?:-\d+)?(\.native\.\w+|\.py|\.json)")


def unexpected(run: Run) -> list[Finding]:
    return [finding for finding in run.findings if finding.is_unexpected]


def require_judged(run: Run) -> None:
    if nothing := nothing_judged(run):
        raise CannotRun(f"{nothing.lower()}, so the run says nothing about the target; the report tells why")


def require_room(folder: Path, names: Iterable[str]) -> None:
    """A command should learn before its work that a user's file is in the way of its own."""
    try:
        require_ours(folder, names)
    except ReportError as error:
        raise CannotRun(f"{error}, or choose another folder") from None


def publish(run: Run, out: Path, limit: int, corpora: Sequence[str] = ()) -> None:
    """Write a run's reports and scripts in place of an earlier run's, and print its summary."""
    require_room(out, REPORT_FILES)
    folder = out / FOLDER
    is_corpus = any(folder.resolve().is_relative_to(Path(corpus).resolve()) for corpus in corpora)
    linked = {path.resolve() for corpus in corpora for path in case_files(Path(corpus))}
    earlier = set() if is_corpus else {path for path in _earlier_files(out) if path.resolve() not in linked}
    files: dict[Path, str] = {}
    scripts = {}
    for finding in ranked(run) + about_reference(run):
        if texts := _texts(finding):
            own = _placed(folder, _stem(finding), texts, files, earlier)
            files |= own
            scripts[id(finding)] = [path for path in own if path.suffix != ".json"]
    try:
        write_files(out, {f"{FOLDER}/{path.name}": text for path, text in files.items()} | report_files(run, out))
    except ReportError as error:
        raise CannotRun(f"{error}; make room, or choose another folder with --out") from None
    for path in earlier - files.keys():
        path.unlink(missing_ok=True)
    print_summary(run, Console(), 0, _listing(run, scripts, limit))
    print(f"Report: {out / PAGE}")


def _stem(finding: Finding) -> str:
    """The name of a finding's files. It is no module's name, so a script shadows nothing that it imports."""
    about = {"invalid": "reference-", "flaky": "flaky-"}.get(finding.status, "")
    return re.sub(r"[^\w.-]+", "-", f"{finding.id}-{about}{finding.symptom}")


def _texts(finding: Finding) -> dict[str, str]:
    """By suffix, the scripts and the case of a finding that nothing excuses."""
    if finding.excuse is not None or finding.program is None:
        return {}
    texts = {".py": finding.script, ".json": json.dumps(finding.program) + "\n"}
    return texts | ({f".native{finding.native_suffix}": finding.native_script} if finding.native_script else {})


def _earlier_files(out: Path) -> set[Path]:
    """The files of the findings in the folder's report, as far as they are as they were written."""
    try:
        texts = {
            (_stem(f), suffix, encoded(text)) for f in load_run(out).findings for suffix, text in _texts(f).items()
        }
    except ReportError:
        return set()
    plain = [path for path in (out / FOLDER).glob("*") if path.is_file() and not path.is_symlink()]
    named = {path: _NAME.fullmatch(path.name) for path in plain}
    stems = {stem for stem, _, _ in texts}
    return {
        path
        for path, name in named.items()
        if name and name[1] in stems and (name[1], name[2], path.read_bytes()) in texts
    }


def _placed(
    folder: Path, stem: str, texts: dict[str, str], taken: dict[Path, str], earlier: set[Path]
) -> dict[Path, str]:
    """The texts by path, under the first of `stem`, `stem-2` and so on by which nothing is lost."""

    def is_free(path: Path, text: str) -> bool:
        is_same = path.is_file() and path.read_bytes() == encoded(text)
        return path not in taken and (is_same or path in earlier or not os.path.lexists(path))

    stems = chain([stem], (f"{stem}-{number}" for number in count(2)))
    choices = ({folder / (each + suffix): text for suffix, text in texts.items()} for each in stems)
    return next(files for files in choices if all(starmap(is_free, files.items())))


def _listing(run: Run, scripts: dict[int, list[Path]], limit: int) -> list[str]:
    """The unexpected findings, the worst first: where and how, what, and the script. Missing names share a line."""
    findings = [finding for finding in ranked(run) if finding.excuse is None]
    faults = [finding for finding in findings if finding.status != "unsupported"]
    lines = []
    for finding in faults[:limit]:
        where = f" on {', '.join(finding.axes[:5])}" if finding.axes else ""
        doubt = ", but not alone in a fresh process" if finding.confirmed is False else ""
        lines.append(one_line(f"{_place(finding)}: {finding.symptom}, {finding.cases} cases{where}{doubt}", 300))
        others = [
            f"also {e.kind}: {e.message}" for e in finding.examples[1:] if not finding.message.startswith(e.message)
        ]
        lines += [f"    {one_line(text, 300)}" for text in (finding.message, *others[:_OTHER_EXAMPLES])]
        lines += [f"    {one_line(text, 300)}" for text in wrong_answers(finding.flakiness)]
        lines += [f"    arguable: {one_line(finding.arguable)}"] if finding.arguable else []
        lines += [f"    {path}" for path in scripts.get(id(finding), ())]
    if len(faults) > limit:
        lines.append(f"and {len(faults) - limit:,} more; --show N lists them")
    unexcused = replace(run, findings=tuple(findings))
    for harm, label in _LACKS.items():
        causes = [
            f"{cause.removesuffix(' is missing')} ({counted(ids, 'id')})" for cause, ids in lacks(unexcused, harm)
        ]
        more = [f"and {len(causes) - 2 * limit:,} more"] if len(causes) > 2 * limit else []
        if causes:
            lines.append(f"{label}: " + "; ".join(one_line(text, 160) for text in causes[: 2 * limit] + more))
    return lines + [f"stale expectation: {one_line(entry)}" for entry in run.stale[:limit]]


def _place(finding: Finding) -> str:
    if len(finding.names) > 1:
        return heading(finding)
    variants = [id.rpartition("/")[2] for id in finding.ids]
    return f"{finding.names[0]}/{','.join(variants[:4])}" + (f",+{len(variants) - 4}" if len(variants) > 4 else "")
