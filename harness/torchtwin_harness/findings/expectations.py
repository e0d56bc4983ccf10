"""The file of known differences; docs/formats.md describes it."""

from __future__ import annotations

import fnmatch
import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import tomlkit
from tomlkit import items

from torchtwin_cases import codec
from torchtwin_reports import Finding
from torchtwin_reports.storage import replace_files
from torchtwin_reports.text import one_line

from ..errors import CannotRun

VERSION = 1

_LINE_MARK = "\0"  # which no TOML file holds

_SOME, _ONE = msgspec.Meta(min_length=1), msgspec.Meta(min_length=1, max_length=1)
_Text = Annotated[str, _SOME]
_Pattern = Annotated[str, msgspec.Meta(pattern=r"^[^*?\[]")]
_Name = Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_]*$")]

#: For each key of an entry, the type of its value as a list, and that type in the words of an error.
_KEYS: dict[str, tuple[Any, str]] = {
    "id": (Annotated[list[_Pattern], _SOME], "patterns that start with a suite's name"),
    "symptom": (Annotated[list[_Name], _SOME], "names in lower case, spelt out"),
    "axis": (list[_Text], "names"),
    "kind": (Annotated[list[Literal["bug", "intended"]], _ONE], '"bug" or "intended"'),
    "reason": (Annotated[list[_Text], _ONE], "a text that says why"),
}


@dataclass(frozen=True)
class Expectation:
    """One id pattern of one entry."""

    entry: int
    pattern: str
    symptoms: tuple[str, ...]
    axes: tuple[str, ...]
    kind: Literal["bug", "intended"]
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
    path = Path(__file__).parents[1] / "known" / f"{target}.toml"
    return path if target.isidentifier() and path.is_file() else None


def load(path: str | Path | None) -> list[Expectation]:
    if path is None:
        return []
    try:
        return _parse(codec.text_of(Path(path).read_bytes()))
    except OSError as error:
        problem = error.strerror
    except (ValueError, tomlkit.exceptions.TOMLKitError) as error:
        problem = str(error)
    raise CannotRun(f"cannot use the expectations in {path}: {problem}")


def _parse(text: str) -> list[Expectation]:
    """Raises ValueError, with the line, for all that is not a strict entry."""
    document: Any = tomlkit.parse(_unix_lines(text))
    plain = document.unwrap()
    if type(version := plain.get("version")) is int and version > VERSION:
        raise ValueError(f"version {version} needs a later torchtwin; this one reads {VERSION}")
    _require_known(document, document, ("version", "expect"))
    entries = plain.get("expect", [])
    if version != VERSION or not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
        raise ValueError(f"it must hold `version = {VERSION}`, and then [[expect]] tables")
    return [found for index, table in enumerate(document.get("expect", ())) for found in _entry(document, index, table)]


def _entry(document: Any, index: int, table: Any) -> list[Expectation]:
    _require_known(document, table, _KEYS)
    given, fields = table.unwrap(), {}
    for key, (kind, need) in _KEYS.items():
        try:
            fields[key] = tuple(msgspec.convert(_words(given.get(key, [])), kind))
        except msgspec.ValidationError:
            line = _line(document, table.item(key) if key in table else table)
            raise ValueError(f"line {line}: entry {index + 1} needs `{key}` to hold {need}") from None
    return [
        Expectation(index, pattern, fields["symptom"], fields["axis"], *fields["kind"], *fields["reason"])
        for pattern in fields["id"]
    ]


def _require_known(document: Any, table: Any, keys: Collection[str]) -> None:
    for key in table:
        if key not in keys:
            raise ValueError(f"line {_line(document, table.item(key))}: {codec.unknown('key', key, keys)}")


def _line(document: Any, item: Any) -> int:
    """Where an item stands. The parser keeps no positions, so the item is marked and the document written out."""
    while isinstance(item, items.AoT) or (isinstance(item, items.Table) and item.is_super_table()):
        item = item[0] if isinstance(item, items.AoT) else item.item(next(iter(item)))
    if not isinstance(item, items.Item):  # a table that is written in several places
        return _line(document, item[next(iter(item))])
    item.trivia.indent += _LINE_MARK
    return str(document.as_string()).partition(_LINE_MARK)[0].count("\n") + 1


def _unix_lines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


def _words(value: Any) -> list[Any]:
    """A value or a list of them as a list, with its texts trimmed."""
    return [word.strip() if isinstance(word, str) else word for word in (value if isinstance(value, list) else [value])]


def update(path: Path, stale: Iterable[Expectation], findings: Iterable[Finding], ids: Sequence[str]) -> None:
    """Drop what is stale, and add a `bug` for each finding. All else in the file stays as it is written."""
    try:
        content = path.read_bytes() if path.exists() else f"version = {VERSION}\n".encode()
        text = codec.text_of(content)
        updated = _updated(_unix_lines(text), stale, findings, ids).replace("\n", "\r\n" if "\r\n" in text else "\n")
        _parse(updated)
        replace_files({path: updated.encode(json.detect_encoding(content))})
    except (OSError, ValueError) as error:
        raise CannotRun(f"cannot update {path} ({error}); it is as it was") from None


def _updated(text: str, stale: Iterable[Expectation], findings: Iterable[Finding], ids: Sequence[str]) -> str:
    document: Any = tomlkit.parse(text)
    entries = document.get("expect", tomlkit.aot())
    for expectation in sorted(stale, key=lambda expectation: -expectation.entry):
        patterns = entries[expectation.entry]["id"]
        if isinstance(patterns, str) or len(patterns) == 1:
            del entries[expectation.entry]
        else:
            del patterns[_words(patterns).index(expectation.pattern)]
    for finding in findings:
        entry = tomlkit.table() if isinstance(entries, items.AoT) else tomlkit.inline_table()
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
