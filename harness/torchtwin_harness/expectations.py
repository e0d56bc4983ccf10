"""The file of known differences; docs/formats.md describes it."""

from __future__ import annotations

import fnmatch
import json
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from torchtwin_cases import codec
from torchtwin_reports import Finding
from torchtwin_reports.storage import replace_files
from torchtwin_reports.text import one_line

from .errors import CannotRun

if sys.version_info >= (3, 11):
    from tomllib import loads
else:
    from tomlkit import loads

VERSION = 1

_KEYS = ("id", "symptom", "axis", "kind", "reason")
_SYMPTOM = re.compile("[a-z][a-z0-9_]*")
_HEADER = re.compile(r"""^[ \t]*\[\[[ \t"']*expect[ \t"']*\]\]""", re.M)
# The parser's time and memory grow with the square of the number of parts in a dotted key.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){32}""")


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
        return _Reader(codec.text_of(Path(path).read_bytes())).expectations()
    except OSError as error:
        problem = error.strerror
    except RecursionError:
        problem = "it is nested too deeply"
    except ValueError as error:
        problem = str(error)
    raise CannotRun(f"cannot use the expectations in {path}: {problem}")


class _Reader:
    """Raises ValueError, with the line, for all that is not a strict entry."""

    def __init__(self, text: str) -> None:
        self.text = _unix_lines(text)

    def expectations(self) -> list[Expectation]:
        if _LONG_KEY.search(self.text):
            raise RecursionError
        document = loads(self.text)
        if type(version := document.get("version")) is int and version > VERSION:
            raise ValueError(f"version {version} needs a later torchtwin; this one reads {VERSION}")
        self.require_known(document, ("version", "expect"), 0)
        entries = document.get("expect", [])
        if version != VERSION or not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
            raise ValueError(f"it must hold `version = {VERSION}`, and then [[expect]] tables")
        starts = [header.start() for header in _HEADER.finditer(self.text)]
        if len(starts) != len(entries):  # they are inline tables
            starts = [0] * len(entries)
        return [found for index, entry in enumerate(entries) for found in self.entry(index, entry, starts[index])]

    def entry(self, index: int, entry: dict[str, Any], start: int) -> list[Expectation]:
        self.require_known(entry, _KEYS, start)
        patterns, symptoms, axes, kind, reason = (_words(entry.get(key, [])) for key in _KEYS)
        needs = {
            "id": ("patterns that start with a suite's name", patterns and all(p[0] not in "*?[" for p in patterns)),
            "symptom": ("names in lower case, spelt out", symptoms and all(map(_SYMPTOM.fullmatch, symptoms))),
            "axis": ("names", axes or entry.get("axis", []) == []),
            "kind": ('"bug" or "intended"', kind in (("bug",), ("intended",))),
            "reason": ("a text that says why", len(reason) == 1),
        }
        for key, (need, is_met) in needs.items():
            if not is_met:
                line = self.line(key if key in entry else "expect", start)
                raise ValueError(f"line {line}: entry {index + 1} needs `{key}` to hold {need}")
        return [Expectation(index, pattern, symptoms, axes, kind[0], reason[0]) for pattern in patterns]

    def require_known(self, table: dict[str, Any], keys: Sequence[str], start: int) -> None:
        for key in table:
            if key not in keys:
                raise ValueError(f"line {self.line(key, start)}: {codec.unknown('key', key, keys)}")

    def line(self, key: str, start: int) -> int:
        """The first line from `start` on that has the key. The parser keeps no positions."""
        found = re.compile(rf"""(?:^|[{{,\[])[ \t"']*{re.escape(key)}[ \t"']*[=.\]]""", re.M).search(self.text, start)
        return self.text.count("\n", 0, found.end() if found else start) + 1


def _unix_lines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


def _words(value: Any) -> tuple[str, ...]:
    """A text or a list of them, trimmed; nothing if it is anything else, or if one is blank."""
    words = value if isinstance(value, list) else [value]
    return tuple(word.strip() for word in words) if all(isinstance(w, str) and w.strip() for w in words) else ()


def update(path: Path, stale: Iterable[Expectation], findings: Iterable[Finding], ids: Sequence[str]) -> None:
    """Drop what is stale, and add a `bug` for each finding. All else in the file stays as it is written."""
    try:
        content = path.read_bytes() if path.exists() else f"version = {VERSION}\n".encode()
        text = codec.text_of(content)
        updated = _updated(_unix_lines(text), stale, findings, ids).replace("\n", "\r\n" if "\r\n" in text else "\n")
        _Reader(updated).expectations()
        replace_files({path: updated.encode(json.detect_encoding(content))})
    except (OSError, ValueError) as error:
        raise CannotRun(f"cannot update {path} ({error}); it is as it was") from None


def _updated(text: str, stale: Iterable[Expectation], findings: Iterable[Finding], ids: Sequence[str]) -> str:
    import tomlkit

    document: Any = tomlkit.parse(text)
    entries = document.get("expect", tomlkit.aot())
    for expectation in sorted(stale, key=lambda expectation: -expectation.entry):
        patterns = entries[expectation.entry]["id"]
        if isinstance(patterns, str) or len(patterns) == 1:
            del entries[expectation.entry]
        else:
            del patterns[_words(patterns).index(expectation.pattern)]
    for finding in findings:
        entry = tomlkit.table() if isinstance(entries, tomlkit.items.AoT) else tomlkit.inline_table()
        entry.update(id=_patterns(finding, ids), symptom=finding.symptom, kind="bug", reason=one_line(finding.message))
        entries.append(entry)
    if "expect" not in document and entries:
        document.add(tomlkit.nl()).append("expect", entries)
    return tomlkit.dumps(document)


def _patterns(finding: Finding, ids: Sequence[str]) -> str | list[str]:
    """The finding's ids, with a wildcard only for what is missing from every variant."""
    stem = finding.id.rpartition("/")[0] + "/"
    failing = sorted(finding.ids)
    others = {id for id in ids if id.startswith(stem)} - {*failing, stem + "errors"}
    if finding.status == "unsupported" and len(failing) > 1 and not others:
        return stem + "*"
    escaped = [re.sub(r"([*?\[])", r"[\1]", id) for id in failing]
    return escaped[0] if len(escaped) == 1 else escaped
