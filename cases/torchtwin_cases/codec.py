"""Programs, cases and outcomes as tagged JSON; docs/formats.md describes it."""

from __future__ import annotations

import base64
import dataclasses
import json
import math
from typing import Any

from . import observations, program, tensors
from .suite import Case

VERSION = 1

_RECORDS: dict[str, type] = {
    name: value
    for module in (program, tensors, observations)
    for name, value in vars(module).items()
    if isinstance(value, type) and dataclasses.is_dataclass(value)
} | {"Case": Case}


class FormatError(ValueError):
    """A file is not in the format asked for, or is of a later version."""


def dumps(format: str, **fields: Any) -> str:
    """One line of JSON: a document of `format` with these fields, tagged."""
    document = {"format": f"torchtwin-{format}", "version": VERSION} | {k: encode(v) for k, v in fields.items()}
    return json.dumps(document, allow_nan=False, separators=(",", ":"))


def loads(format: str, text: str | bytes) -> dict[str, Any]:
    """The fields of a document that `dumps` wrote."""
    try:
        document = json.loads(text)
        if document.pop("format") != f"torchtwin-{format}":
            raise KeyError("format")
        version = document.pop("version")
        if version <= VERSION:
            return {name: decode(value) for name, value in document.items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise FormatError(f"not a torchtwin {format} file ({type(error).__name__}: {error})") from None
    raise FormatError(f"a {format} file of version {version} needs a later torchtwin; this one reads {VERSION}")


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


_UNTAG: dict[str, Any] = {
    "float": float,
    "tuple": tuple,
    "dict": dict,
    "complex": lambda parts: complex(*parts),
    "slice": lambda parts: slice(*parts),
    "bytes": base64.b64decode,
    "ellipsis": lambda _: ...,
}


def decode(value: Any) -> Any:
    """The inverse of `encode`."""
    if type(value) is list:
        return [decode(item) for item in value]
    if type(value) is not dict:
        return value
    if value["$"] in _UNTAG:
        return _UNTAG[value["$"]](decode(value["value"]))
    record = _RECORDS[value["$"]]
    fields = {name: decode(item) for name, item in value.items() if name != "$"}
    for field in dataclasses.fields(record):
        if _is_tuple(field) and type(fields.get(field.name)) is list:
            fields[field.name] = tuple(fields[field.name])
    return record(**fields)


def _is_tuple(field: dataclasses.Field[Any]) -> bool:
    return str(field.type).startswith("tuple")
