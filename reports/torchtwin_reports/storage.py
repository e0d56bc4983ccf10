"""Records as versioned JSON, their schema, and writing that never leaves half a file."""

import argparse
import json
import math
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from torchtwin_cases import codec

from .marks import is_foreign, may_be_edited, sealed
from .records import Benchmark, Run

REPORT_FILE = "report.json"
BENCHMARK_FILE = "bench.json"

_DEPTH = 200  # of lists and objects; a finding's program, which has a lower limit, is the deepest part
_FORMATS: dict[type, str] = {Run: "torchtwin-report", Benchmark: "torchtwin-benchmark"}
# Version 2 of a report adds statuses, so version 1 reads as it is.
_VERSIONS: dict[type, int] = {Run: 2, Benchmark: 1}
_Record = TypeVar("_Record")


class ReportError(Exception):
    """A report cannot be read, used or written. The message says why, in one line."""


def to_json(record: object) -> Any:
    """A record as lists, dicts and scalars that strict JSON can hold."""
    return _finite(msgspec.to_builtins(record, enc_hook=_python_scalar))


def from_json(kind: type[_Record], data: object) -> _Record:
    """The record that `to_json` gave this data for."""
    try:
        return msgspec.convert(data, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise ReportError(str(error)) from None


def dumps(record: Run | Benchmark) -> str:
    document = {"format": _FORMATS[type(record)], "version": _VERSIONS[type(record)], **to_json(record)}
    return json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n"


def load_run(path: str | os.PathLike[str]) -> Run:
    """Read a report.json, or the one in a folder."""
    return _load(Run, Path(path), REPORT_FILE)


def load_benchmark(path: str | os.PathLike[str]) -> Benchmark:
    """Read a bench.json, or the one in a folder."""
    return _load(Benchmark, Path(path), BENCHMARK_FILE)


def schema(kind: type[Run | Benchmark] = Run) -> dict[str, Any]:
    """The JSON Schema of report.json, or of bench.json."""
    definitions = msgspec.json.schema(kind)["$defs"]
    root = definitions.pop(kind.__name__)
    head = {"format": {"const": _FORMATS[kind]}, "version": {"const": _VERSIONS[kind]}}
    root["properties"] = head | root["properties"]
    root["required"] = ["format", "version", *root["required"]]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


def replace_files(files: Mapping[Path, bytes]) -> None:
    """Write every file under a spare name before any takes its own, so that a full disk leaves the old ones."""
    drafts = {path: path.with_name(f".{os.urandom(8).hex()}.part") for path in files}
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(files[path])
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def require_ours(folder: Path, names: Iterable[str]) -> None:
    """Raise ReportError if writing these files would replace one that torchtwin did not write."""
    for name in names:
        if is_foreign(folder / name):
            raise ReportError(f"{folder / name} was not written by torchtwin, so it is not replaced; move it")


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    """`replace_files`, for the texts of a report. An earlier one that may hold a user's changes gets another name."""
    require_ours(folder, files)
    contents = {folder / name: sealed(name, encoded(text)) for name, text in files.items()}
    try:
        copies = {path: _spare_name(path) for path in contents if may_be_edited(path)}
        replace_files({copy: path.read_bytes() for path, copy in copies.items()} | contents)
    except OSError as error:
        raise ReportError(f"cannot write to {folder}: {error.strerror}") from None
    for path, copy in copies.items():
        print(f"{path} may have had changes of yours, so the old one is kept as {copy.name}", file=sys.stderr)


def _spare_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.kept-{number}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def _load(kind: type[_Record], path: Path, default_name: str) -> _Record:
    if path.is_dir():
        path /= default_name
    try:
        document = json.loads(path.read_bytes(), parse_constant=_refuse_number, parse_float=_finite_number)
        codec.limit_nesting(document, _DEPTH)
    except OSError as error:
        raise ReportError(f"cannot read {path}: {error.strerror}") from None
    except RecursionError:
        raise ReportError(f"{path} is nested too deeply to be a report") from None
    except ValueError as error:
        raise ReportError(f"{path} is not JSON, or was cut short: {error}") from None
    if not isinstance(document, dict) or document.get("format") != _FORMATS[kind]:
        raise ReportError(f"{path} is not a {default_name} of torchtwin's")
    version, latest = document.get("version"), _VERSIONS[kind]
    if version not in range(1, latest + 1):
        raise ReportError(f"{path} has format version {version!r} and this release reads {latest}: upgrade torchtwin")
    try:
        record = from_json(kind, document)
    except ReportError as error:
        raise ReportError(f"{path} is damaged: {error}") from None
    if isinstance(record, Run) and "selection" not in document:
        return cast(_Record, replace(record, selection=_selection_in(record.command)))
    return record


def _selection_in(command: Sequence[str]) -> tuple[str, ...]:
    """A report of version 1 tells what was selected only by its command."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False, allow_abbrev=False)
    for flag in ("-k", "--axis", "--without-axis", "--from"):
        parser.add_argument(flag, dest=flag, nargs="?")
    given = vars(parser.parse_known_args(command)[0])
    words = [word for flag, value in given.items() if value for word in (flag, value)]
    return (*words, "--generated-only") if "--generated-only" in command else tuple(words)


def _refuse_number(text: str) -> float:
    raise ValueError(f"{text} is not a finite number")


def _finite_number(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _refuse_number(text)


def _python_scalar(value: Any) -> Any:
    if not hasattr(value, "item"):
        raise TypeError(f"a report cannot hold a {type(value).__name__}")
    return value.item()


def _finite(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_finite(value) for value in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data
