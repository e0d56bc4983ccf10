"""Programs, cases and outcomes as tagged JSON; docs/formats.md describes it."""

from __future__ import annotations

import base64
import dataclasses
import difflib
import functools
import json
import math
import re
import typing
from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from . import migrations, observations, program, tensors, validation
from .observations import Outcome
from .suite import Case

VERSION = 2

# What one document may ask of a reader. Both are far above real files, and docs/formats.md states them.
_DEPTH = 150
_ELEMENTS = 2**28

_FORMATS: dict[str, dict[str, Any]] = {
    "case": {"id": str, "case": Case},
    "recording": {"case": Case, "expected": Outcome, "reruns": dict[str, list[Outcome | None]]},
    "export": {
        **{"seed": int, "depth": str, "torch": str, "python": str},
        **{"files": dict[str, str], "not_run": dict[str, str], "names": dict[str, list[str]]},
        **{"selection": list[str], "shard": str, "corpus": str, "sizes": dict[str, int]},
    },
}
_OPTIONAL = ("selection", "shard", "corpus", "sizes")  # fields that version 1 lacks

_RECORDS: dict[str, type] = {
    name: value
    for module in (program, tensors, observations)
    for name, value in vars(module).items()
    if isinstance(value, type) and dataclasses.is_dataclass(value)
} | {"Case": Case}


class FormatError(ValueError):
    """A file is not in the format asked for, or is of a later version."""


class _Misfit(Exception):
    """What is wrong with one key of one JSON object."""

    def __init__(self, holder: dict[str, Any], key: str, problem: str) -> None:
        super().__init__(problem)
        self.holder, self.key = holder, key


def dumps(format: str, **fields: Any) -> str:
    """One line of JSON: a document of `format` with these fields, tagged."""
    document = {"format": f"torchtwin-{format}", "version": VERSION} | {k: encode(v) for k, v in fields.items()}
    return json.dumps(document, allow_nan=False, separators=(",", ":"))


def loads(format: str, content: str | bytes) -> dict[str, Any]:
    """The fields of a document that `dumps` wrote, and that a person may since have edited."""
    try:
        text = content if isinstance(content, str) else text_of(content)
        document = json.loads(text)
        limit_nesting(document, _DEPTH)
    except RecursionError:
        raise FormatError(f"it is nested more than {_DEPTH} deep") from None
    except ValueError as error:
        raise FormatError(f"it is not JSON, or was cut short ({error})") from None
    if type(document) is not dict or _trimmed(document).get("format", f"torchtwin-{format}") != f"torchtwin-{format}":
        raise FormatError(f"it is not a torchtwin {format} file")
    if type(version := _trimmed(document).get("version")) is int and version > VERSION:
        raise FormatError(f"a {format} file of version {version} needs a later torchtwin; this one reads {VERSION}")
    hints = {"format": str, "version": int} | _FORMATS[format]
    try:
        fields = _Decoder().fields(document, "the file", hints, [name for name in hints if name not in _OPTIONAL])
    except _Misfit as misfit:
        raise FormatError(f"{_position(text, document, misfit)}: {misfit}") from None
    if fields["version"] < 2 and "case" in fields:
        fields["case"] = migrations.case_from_version_1(fields["case"])
    return {
        name: item.strip() if type(item) is str else item for name, item in fields.items() if name in _FORMATS[format]
    }


def text_of(content: bytes) -> str:
    """A file's text, in UTF-8 or whichever encoding its byte order mark names."""
    return content.decode(json.detect_encoding(content))


def limit_nesting(document: Any, depth: int) -> None:
    """Raise RecursionError, as the parser does further down, if lists and objects are nested more deeply."""
    level = [document]
    for _ in range(depth):
        level = [item for value in level for item in _children(value) if type(item) in (list, dict)]
    if level:
        raise RecursionError


def unknown(what: str, word: str, known: Collection[str]) -> str:
    """A complaint about a word, with what may have been meant."""
    near = difflib.get_close_matches(word[:100], known, 1)
    advice = f"did you mean {near[0]!r}?" if near else f"use one of {', '.join(known)}"
    return f"unknown {what} {word[:100]!r}; {advice}"


def encode(value: Any) -> Any:
    """An expression, a program, a case or an outcome in JSON's types."""
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return value if math.isfinite(value) else {"$": "float", "value": repr(value)}
    if kind is list:
        return [encode(item) for item in value]
    if kind is tuple:
        return {"$": "tuple", "value": encode(list(value))}
    if kind is dict:
        return {"$": "dict", "value": [[encode(key), encode(item)] for key, item in value.items()]}
    if kind is complex:
        return {"$": "complex", "value": encode([value.real, value.imag])}
    if kind is slice:
        return {"$": "slice", "value": encode([value.start, value.stop, value.step])}
    if kind is bytes:
        return {"$": "bytes", "value": base64.b64encode(value).decode()}
    if value is ...:
        return {"$": "ellipsis", "value": None}
    if _RECORDS.get(kind.__name__) is not kind:
        raise TypeError(f"a {kind.__name__} cannot be part of a program")
    return {"$": kind.__name__} | {
        field.name: encode(list(item) if type(item) is tuple and _is_tuple(field) else item)
        for field in dataclasses.fields(value)
        if (item := getattr(value, field.name)) is not field.default
    }


# What the `value` of each type that is no record holds, and how it is made from that.
_TAGS: dict[str, tuple[Any, Any]] = {
    "float": (str, float),
    "tuple": (list, tuple),
    "dict": (list[list[Any]], dict),
    "complex": (list[float], lambda parts: complex(*parts)),
    "slice": (list, lambda parts: slice(*parts)),
    "bytes": (str, lambda text: base64.b64decode("".join(text.split()), validate=True)),
    "ellipsis": (type(None), lambda _: ...),
}


def decode(value: Any) -> Any:
    """The inverse of `encode`."""
    return _Decoder().decode(value)


class _Decoder:
    def __init__(self) -> None:
        self.elements = 0

    def decode(self, value: Any) -> Any:
        if type(value) is list:
            return [self.decode(item) for item in value]
        if type(value) is not dict:
            return value
        tag = value["$"] if "$" in value else _trimmed(value).get("$")
        if type(tag) is not str:
            raise _Misfit(value, "$", "an object needs the key '$', which names its type")
        if (tag := tag.strip()) in _RECORDS:
            return self.record(value, _RECORDS[tag])
        if tag not in _TAGS:
            raise _Misfit(value, "$", unknown("type", tag, [*_RECORDS, *_TAGS]))
        hint, make = _TAGS[tag]
        content = self.fields(value, f"a {tag}", {"$": str, "value": hint}, ["value"])["value"]
        try:
            return make(content)
        except (TypeError, ValueError) as error:
            raise _Misfit(value, "value", f"this is no {tag} ({error!s:.100})") from None

    def record(self, value: dict[str, Any], kind: type) -> Any:
        fields = self.fields(value, f"a {kind.__name__}", *_schema(kind))
        del fields["$"]
        record = kind(**fields)
        if problem := validation.problem(record):
            raise _Misfit(value, problem[0], f"{problem[0]!r} of a {kind.__name__} needs {problem[1]}")
        self.elements += validation.elements(record)
        if self.elements > _ELEMENTS:
            raise _Misfit(value, "shape", f"the tensors may have {_ELEMENTS} elements in all")
        return record

    def fields(
        self, holder: dict[str, Any], owner: str, hints: dict[str, Any], needed: Collection[str]
    ) -> dict[str, Any]:
        fields = {}
        for key, item in holder.items():
            if (name := key.strip()) not in hints:
                raise _Misfit(holder, key, f"{owner} has the {unknown('key', name, hints)}")
            try:
                fields[name] = _checked(self.decode(item), hints[name])
            except (msgspec.ValidationError, UnicodeError) as error:
                raise _Misfit(holder, key, f"{name!r} of {owner}: {error!s:.200}") from None
        for name in needed:
            if name not in fields:
                raise _Misfit(holder, name, f"{owner} lacks the key {name!r}")
        return fields


def _checked(value: Any, hint: Any) -> Any:
    """A decoded value, once it is known to be of an annotation's type. A list may stand for a tuple."""
    value = tuple(value) if type(value) is list and str(hint).startswith("tuple") else value
    converted = msgspec.convert(value, hint)
    # msgspec would also make a record of a dict, or bytes of a text, and so pass over the checks of those.
    if converted is not value and converted != value:
        raise msgspec.ValidationError(f"a {type(value).__name__} is not of the type that it needs")
    return value


@functools.cache
def _schema(record: type) -> tuple[dict[str, Any], list[str]]:
    """The type of each key, and the keys that may not be left out."""
    needed = [f.name for f in dataclasses.fields(record) if f.default is f.default_factory]  # both are MISSING
    return {"$": str} | typing.get_type_hints(record), needed


def _trimmed(holder: dict[str, Any]) -> dict[str, Any]:
    return {key.strip(): value.strip() if type(value) is str else value for key, value in holder.items()}


def _children(value: Any) -> Collection[Any]:
    return value.values() if type(value) is dict else value if type(value) is list else ()


def _position(text: str, document: Any, misfit: _Misfit) -> str:
    """Where a key stands. The parser keeps no positions, so it is found by its place among the file's keys."""

    def keys(value: Any) -> Iterator[tuple[Any, Any]]:
        for key, item in value.items() if type(value) is dict else enumerate(_children(value)):
            if type(value) is dict:
                yield value, key
            yield from keys(item)

    starts = (string.start() for string in re.finditer(r'"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?', text) if string[1])
    own = {key.strip(): start for (holder, key), start in zip(keys(document), starts) if holder is misfit.holder}
    if not own:
        return "an empty object"
    lines = text[: own.get(misfit.key.strip(), min(own.values())) + 1].split("\n")
    return f"line {len(lines)}, column {len(lines[-1])}"


def _is_tuple(field: dataclasses.Field[Any]) -> bool:
    return str(field.type).startswith("tuple")
