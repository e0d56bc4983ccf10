"""The file of known differences; docs/formats.md describes it."""

from __future__ import annotations

import fnmatch
import json
import math
import operator
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import tomlkit
from tomlkit import items

from torchtwin_cases import codec
from torchtwin_reports.storage import replace_files

from ..errors import CannotRun
from .examples import INPUTS
from .ways import SIZED, Way

VERSION = 2

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_LINE_MARK = "\0"  # which no TOML file holds

_SOME, _ONE = msgspec.Meta(min_length=1), msgspec.Meta(min_length=1, max_length=1)
_Text = Annotated[str, _SOME]
_Pattern = Annotated[str, msgspec.Meta(pattern=r"^[^*?\[]")]
_Name = Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_]*$")]
_Way = Annotated[str, msgspec.Meta(pattern=r"^\w+( for \w+)?$")]
_Input = Annotated[str, msgspec.Meta(pattern=f"^({'|'.join(INPUTS)})$")]
_Versions = Annotated[str, msgspec.Meta(pattern=r"^((==|!=|<=?|>=?) *\d+(\.\d+)* *(, *|$))+$")]
_Bound = Annotated[list[Annotated[float, msgspec.Meta(ge=0)]], msgspec.Meta(max_length=1)]
_Share = Annotated[list[Annotated[float, msgspec.Meta(ge=0, le=1)]], msgspec.Meta(max_length=1)]

#: For each key of an entry, the type of its value as a list, and that type in the words of an error.
_KEYS: dict[str, tuple[Any, str]] = {
    "id": (Annotated[list[_Pattern], _SOME], "patterns that start with a suite's name"),
    "symptom": (Annotated[list[_Name], _SOME], "names in lower case, spelt out"),
    "axis": (list[_Text], "names"),
    "way": (list[_Way], 'ways of failing, such as "NaN for finite"'),
    "input": (list[_Input], f"some of {', '.join(INPUTS)}"),
    "absolute": (_Bound, "a number, 0 or more"),
    "relative": (_Bound, "a number, 0 or more"),
    "values": (_Share, "a share from 0 to 1"),
    "cases": (_Share, "a share from 0 to 1"),
    "flaky": (Annotated[list[bool], msgspec.Meta(max_length=1)], "true or false"),
    "torch": (Annotated[list[_Versions], msgspec.Meta(max_length=1)], 'versions, such as ">=2.9, <2.11"'),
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
    ways: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    versions: str = ""  # of PyTorch
    absolute: float = math.inf
    relative: float = math.inf
    values: float = 1.0  # the largest share of a tensor's distinct values
    cases: float = 1.0  # the largest share of an id's cases, which `ExcusingSides` sees to
    flaky: bool = False

    @property
    def is_loose(self) -> bool:
        """Whether it names no way of failing, as no entry of version 1 does."""
        return not self.ways

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        return re.compile(fnmatch.translate(self.pattern))

    def holds_for(self, version: str) -> bool:
        """A limit is compared with as many parts of PyTorch's version as it has, so `==2.9` takes 2.9.1+cpu."""
        own = [*map(int, re.findall(r"\d+", version)[:3]), 0, 0]
        limits = [
            (sign, [*map(int, text.split("."))]) for sign, text in re.findall(r"([=!<>]+) *([\d.]+)", self.versions)
        ]
        return all(_COMPARISONS[sign](own[: len(limit)], limit) for sign, limit in limits)

    def covers(self, id: str) -> bool:
        # The plain start is compared first, which spares compiling most patterns.
        return id.startswith(self._start) and self._regex.match(id) is not None

    @cached_property
    def _start(self) -> str:
        return re.split(r"[*?\[]", self.pattern, maxsplit=1)[0]

    def excuses(self, way: Way, axes: Collection[str]) -> bool:
        return (
            way.symptom in self.symptoms
            and (not self.axes or any(axis in axes for axis in self.axes))
            and (not way.flaky if self.is_loose else way.name in self.ways)
            and (way.flaky or not self.flaky)
            and way.share <= self.values
            and (not self.inputs or not way.input or way.input in self.inputs)
            and way.absolute <= self.absolute
            and way.relative <= self.relative
        )

    def __str__(self) -> str:
        return f"{self.pattern}: {', '.join(self.symptoms)}" + (f" on {', '.join(self.axes)}" if self.axes else "")


def bundled(target: str) -> Path | None:
    """The file that comes with the harness for a target, if there is one."""
    target = "torchtwin" if target == "torchtwin-compiled" else target  # Compiling excuses nothing more.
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
    if version not in (1, VERSION) or not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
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
    bounds = {key: fields[key][0] for key in ("absolute", "relative") if fields[key]}
    if SIZED in fields["way"] and not bounds:
        line = _line(document, table.item("way"))
        raise ValueError(f'line {line}: entry {index + 1} needs `absolute` or `relative`, to bound "{SIZED}"')
    ways = fields["way"] or (SIZED,) * bool(bounds)
    if any(fields["flaky"]) and not ways:
        raise ValueError(f"line {_line(document, table.item('flaky'))}: entry {index + 1} needs a `way` with `flaky`")
    bounds |= {key: fields[key][0] for key in ("values", "cases", "flaky") if fields[key]}
    shared: Any = fields["symptom"], fields["axis"], *fields["kind"], *fields["reason"], ways, fields["input"]
    return [Expectation(index, pattern, *shared, *fields["torch"], **bounds) for pattern in fields["id"]]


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


def update(path: Path, dropped: Iterable[Expectation], added: Iterable[dict[str, Any]]) -> None:
    """Drop some patterns, and add entries. All else in the file stays as it is written."""
    try:
        content = path.read_bytes() if path.exists() else f"version = {VERSION}\n".encode()
        text = codec.text_of(content)
        updated = _updated(_unix_lines(text), dropped, added).replace("\n", "\r\n" if "\r\n" in text else "\n")
        _parse(updated)
        replace_files({path.resolve(): updated.encode(json.detect_encoding(content))})
    except (OSError, ValueError) as error:
        raise CannotRun(f"cannot update {path} ({error}); it is as it was") from None


def _updated(text: str, dropped: Iterable[Expectation], added: Iterable[dict[str, Any]]) -> str:
    document: Any = tomlkit.parse(text)
    entries = document.get("expect", tomlkit.aot())
    for expectation in sorted(dropped, key=lambda expectation: -expectation.entry):
        patterns = entries[expectation.entry]["id"]
        if isinstance(patterns, str) or len(patterns) == 1:
            del entries[expectation.entry]
        else:
            del patterns[_words(patterns).index(expectation.pattern)]
    for fields in added:
        entry = tomlkit.table() if isinstance(entries, items.AoT) else tomlkit.inline_table()
        entry.update(fields)
        entries.append(entry)
        document["version"] = VERSION
    if "expect" not in document and entries:
        document.add(tomlkit.nl()).append("expect", entries)
    return tomlkit.dumps(document)
