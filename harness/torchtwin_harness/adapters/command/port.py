"""A worker that comes with the harness: it is built on first use, and writes findings in its own language."""

from __future__ import annotations

import fcntl
import gc
import io
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torchtwin_cases import Data, run
from torchtwin_cases.program import Program, Survey, rewrite, walk

from ...reference import cache
from .adapter import Command
from .proxies import Remote, RemoteTensor
from .record import LONGEST, Record, source_of
from .transcript import Dialect, OutOfScope, script

_WITHOUT_EFFECT = ("reset", "lookup", "read")


def built(name: str, sources: Sequence[Path], command: Sequence[str], files: dict[str, str]) -> Path:
    """The folder in which `command` has run, beside `files`. It runs again if any of the three changes."""
    digest = cache.digest(*command, *files.values(), *(path.read_bytes() for path in sources))
    folder = cache.folder() / "workers" / f"{name}-{digest}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.parent / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # a run's processes all start at once
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                (place := Path(scratch, name)).mkdir()
                for file, text in files.items():
                    (place / file).write_text(text)
                done = subprocess.run(command, cwd=place, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
                if done.returncode:
                    reason = next((line for line in done.stdout.splitlines() if "error" in line), done.stdout[-300:])
                    raise ImportError(f"its worker does not compile: {reason}")
                place.rename(folder)
    return folder


class Port(Command):
    """A subclass gives the command, and the `dialect` of the source with which its worker announces each call."""

    dialect: Dialect

    def __init__(self, words: Sequence[object], device: str | None = None) -> None:
        super().__init__(shlex.join(map(str, words)), device)
        self._record: Record | None = None

    @property
    def script_import(self) -> str:
        kind = type(self)
        return f"from {kind.__module__} import {kind.__name__}; target = {kind.__name__}().module"

    @property
    def native_suffix(self) -> str:
        return self.dialect.suffix

    def native_script(self, program: Program) -> str:
        """The calls that the program comes to, with a line of output for each observation; or nothing."""
        record = self._record = Record(self.dialect)
        ended = False
        try:
            run(rewrite(program, lambda node: record.watched(node, self.unobservable)), self)
            record.is_whole &= Survey not in map(type, walk(program))
        except SystemExit:  # the script ends with the call that ended the worker
            ended = True
        finally:
            self._record = None
        if ended:  # the next worker must not be told to release what this one held
            gc.collect()
            self._released.clear()
        try:
            text = script(record.scopes[0], self.dialect, record.names, record.counts) if record.is_whole else ""
        except OutOfScope:
            return ""
        return text if len(text) <= LONGEST else ""

    def make(self, data: Data) -> Any:
        if self._record:
            self._record.made = data
        return super().make(data)

    def operate(self, name: str, operands: list[Any]) -> Any:
        if self._record and name == "is_" and all(isinstance(operand, Remote) for operand in operands):
            self._record.show(self.dialect.same.format(*map(source_of, operands)))
        return super().operate(name, operands)

    def release(self, proxy: Remote) -> None:
        if "_original" not in vars(proxy):
            super().release(proxy)
            if self._record and isinstance(proxy, RemoteTensor):
                self._record.free(proxy._number)

    def ask(self, request: str, /, **fields: Any) -> Any:
        if not (record := self._record):
            return super().ask(request, **fields)
        if request in _WITHOUT_EFFECT:
            return super().ask(request, **fields, **({"transcript": True} if request == "reset" else {}))
        with record.request(request) as answered:
            return answered(super().ask(request, **fields))

    def _receive(self) -> dict[str, Any]:
        while "source" in (reply := super()._receive()) and self._record:
            self._record.pending[-1].text = reply["source"]
        return reply

    def _call_back(self, call: dict[str, Any]) -> dict[str, Any]:
        if not (record := self._record):
            return super()._call_back(call)
        with record.callback(call) as answered:
            return answered(super()._call_back(call))

    def _encode(self, value: Any) -> Any:
        encoded = super()._encode(value)
        if record := self._record:
            if isinstance(value, Remote):
                encoded["source"] = source_of(value)
            elif isinstance(value, io.BytesIO):
                encoded["source"] = self.dialect.file(value.getvalue())
            elif isinstance(encoded, dict) and encoded["$"] == "function":
                encoded["source"] = record.define(encoded["value"])
        return encoded

    def _decode(self, value: Any) -> Any:
        decoded = super()._decode(value)
        if not (self._record and isinstance(decoded, Remote)):
            return decoded
        # Each answer gets a proxy of its own, so that a script says `x.grad` and not the name of an equal tensor.
        source = value.get("source", "$0").replace("$0", self._record.pending[-1].result)
        alias = type(decoded)(self, decoded._number)
        vars(alias).update(_original=decoded, _source=source)
        self._record.latest[decoded._number] = source
        return alias
