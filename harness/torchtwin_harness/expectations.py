"""The file of known differences; docs/formats.md describes it."""

from __future__ import annotations

import fnmatch
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from torchtwin_reports import Finding
from torchtwin_reports.text import one_line

from .cache import replace_file
from .errors import CannotRun

if sys.version_info >= (3, 11):
    from tomllib import loads
else:
    from tomlkit import loads

VERSION = 1

_KEYS = {"id", "symptom", "axis", "kind", "reason"}


@dataclass(frozen=True)
class Expectation:
    """One id pattern of one entry."""

    entry: int
    pattern: str
    symptoms: tuple[str, ...]
    axes: tuple[str, ...]
    kind: str
    reason: str

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        return re.compile(fnmatch.translate(self.pattern))

    def covers(self, id: str) -> bool:
        # The plain start is compared first, which spares compiling most patterns.
        return id.startswith(self._start) and self._regex.match(id) is not None

    @cached_property
    def _start(self) -> str:
        return re.split(r"[*?\[]", self.pattern, maxsplit=1)[0]

    def excuses(self, symptom: str, axes: Collection[str]) -> bool:
        return symptom in self.symptoms and (not self.axes or any(axis in axes for axis in self.axes))

    def __str__(self) -> str:
        return f"{self.pattern}: {', '.join(self.symptoms)}" + (f" on {', '.join(self.axes)}" if self.axes else "")


def bundled(target: str) -> Path | None:
    """The file that comes with the harness for a target, if there is one."""
    path = Path(__file__).parent / "known" / f"{target}.toml"
    return path if target.isidentifier() and path.is_file() else None


def load(path: str | Path | None) -> list[Expectation]:
    if path is None:
        return []
    try:
        document = loads(Path(path).read_text("utf-8"))
        if document.get("version") != VERSION or set(document) - {"version", "expect"}:
            raise ValueError(f"it must hold `version = {VERSION}` and [[expect]] tables, and nothing else")
        return [found for index, entry in enumerate(document.get("expect", [])) for found in _parsed(index, entry)]
    except (OSError, ValueError, TypeError) as error:
        raise CannotRun(f"cannot use the expectations in {path}: {error}") from None


def _parsed(index: int, entry: dict[str, Any]) -> list[Expectation]:
    patterns, symptoms, axes = (_words(entry.get(key, [])) for key in ("id", "symptom", "axis"))
    problems = {
        f"has the unknown keys {sorted(set(entry) - _KEYS)}": set(entry) - _KEYS,
        "needs an id pattern that starts with a suite's name": not patterns or any(p[:1] in "*?[" for p in patterns),
        "needs a symptom, spelt out": not symptoms or not all(map(str.isidentifier, symptoms)),
        'needs kind = "bug" or "intended"': entry.get("kind") not in ("bug", "intended"),
        "needs a reason": not str(entry.get("reason", "")).strip(),
    }
    for problem, present in problems.items():
        if present:
            raise ValueError(f"entry {index + 1} {problem}")
    return [Expectation(index, p, symptoms, axes, str(entry["kind"]), str(entry["reason"])) for p in patterns]


def _words(value: Any) -> tuple[str, ...]:
    return (str(value),) if isinstance(value, str) else tuple(map(str, value))


def update(path: Path, stale: Iterable[Expectation], findings: Iterable[Finding], ids: Sequence[str]) -> None:
    """Drop what is stale, and add a `bug` for each finding. All else in the file stays as it is written."""
    import tomlkit

    document: Any = tomlkit.parse(path.read_text("utf-8") if path.exists() else f"version = {VERSION}\n")
    entries = document.get("expect") or tomlkit.aot()
    for expectation in sorted(stale, key=lambda expectation: -expectation.entry):
        patterns = entries[expectation.entry]["id"]
        if isinstance(patterns, str) or len(patterns) == 1:
            del entries[expectation.entry]
        else:
            patterns.remove(expectation.pattern)
    for finding in findings:
        entry = tomlkit.table()
        entry.update(id=_patterns(finding, ids), symptom=finding.symptom, kind="bug", reason=one_line(finding.message))
        entries.append(entry)
    if "expect" not in document and entries:
        document.add(tomlkit.nl()).append("expect", entries)
    replace_file(path, tomlkit.dumps(document).encode())


def _patterns(finding: Finding, ids: Sequence[str]) -> str | list[str]:
    """The finding's ids, with a wildcard only for what is missing from every variant."""
    stem = finding.id.rpartition("/")[0] + "/"
    failing = sorted(finding.ids)
    others = {id for id in ids if id.startswith(stem)} - {*failing, stem + "errors"}
    if finding.status == "unsupported" and len(failing) > 1 and not others:
        return stem + "*"
    escaped = [re.sub(r"([*?\[])", r"[\1]", id) for id in failing]
    return escaped[0] if len(escaped) == 1 else escaped
