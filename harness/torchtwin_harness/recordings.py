"""Cases with the reference's answers, in a folder from which `check` runs where PyTorch is not installed."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchtwin_cases import codec
from torchtwin_cases.observations import Outcome, Raised
from torchtwin_cases.program import Program
from torchtwin_cases.suite import Case
from torchtwin_reports.storage import replace_files

from . import cache, reruns, wire
from .errors import CannotRun
from .judge import is_audited, is_discarded
from .settings import Settings
from .sources import Source

INDEX = "index.json"
NAMES = "torchtwin_oracle.namespaces:public_names"

_EXPANDED_BYTES = 2**29  # of one id's recordings
_UNRECORDED = wire.pack_outcome(Outcome(end="unsupported", error=Raised(("Unsupported",), "no answer was recorded")))


def record(source: Source, folder: Path, advance: Callable[[], None]) -> int:
    """Write the selected ids, and the index last. Return the number of cases."""
    files, total = {}, 0

    def ask(programs: list[Program | None], timeout: float | None) -> list[Outcome | None]:
        packed = [wire.pack(program) for program in programs if program]
        answers = iter(source.answers.run_packed(packed, [timeout] * len(packed)))
        return [wire.unpack_outcome(next(answers)) if program else None for program in programs]

    for id in source.selected():
        lines = []
        with source.open(id) as cases:
            # A case with a readback needs the reference to read what the target wrote.
            for case in (case for case in cases if not case.readback):
                [expected] = ask([case.reference or case.program], case.timeout)
                if expected and not is_discarded(case, expected):
                    precise, *rearranged = ask(_reruns(case), case.timeout) if expected.end == "done" else [None]
                    # A rerun that gives the same answer, as most do, is not stored.
                    rearranged = [
                        None if _same_values(other, expected) and not is_audited(case) else other
                        for other in rearranged
                    ]
                    lines.append(codec.dumps("recording", case=case, expected=expected, reruns=[precise, *rearranged]))
        if lines:
            files[id] = f"{id.partition('/')[0]}/{cache.digest(id)}.jsonl.gz"
            replace_files({folder / files[id]: gzip.compress("\n".join(lines).encode(), 3, mtime=0)})
        total += len(lines)
        advance()
    settings = source.settings
    facts = {"seed": settings.seed, "depth": settings.depth, "torch": source.versions[0], "python": source.versions[1]}
    index = codec.dumps("export", **facts, files=files, not_run=source.not_run, names=source.exported(NAMES))
    replace_files({folder / INDEX: index.encode()})
    return total


def _reruns(case: Case) -> list[Program | None]:
    return [reruns.widened(case.reference or case.program), *reruns.rearranged(case)]


def _same_values(first: Outcome | None, second: Outcome) -> bool:
    def values(outcome: Outcome) -> list[Any]:
        return [getattr(seen.value, "data", seen.value) for seen in outcome.observations]

    return first is not None and values(first) == values(second)


def _expanded(path: Path) -> bytes:
    content = bytearray()
    with gzip.open(path) as file:
        while chunk := file.read(2**20):
            content += chunk
            if len(content) > _EXPANDED_BYTES:
                raise codec.FormatError(f"it expands to more than {_EXPANDED_BYTES} bytes")
    return bytes(content)


class RecordedSource(Source):
    """What `record` wrote. It has no answer to any other program, so findings are not shrunk."""

    can_shrink = False

    def __init__(self, settings: Settings) -> None:
        self._folder = Path(settings.recorded or "")
        try:
            self._index = codec.loads("export", (self._folder / INDEX).read_bytes())
        except (OSError, codec.FormatError) as error:
            raise CannotRun(f"cannot run from {self._folder} ({error}); write it with `torchtwin export`") from None
        super().__init__(replace(settings, seed=self._index["seed"], depth=self._index["depth"]))
        self.not_run = self._index["not_run"]
        self.listed = list(self._index["files"])
        self._answers: dict[bytes, bytes] = {}
        self._cases: list[tuple[Case, list[Outcome | None]]] = []

    @property
    def answers(self) -> RecordedSource:
        return self

    @property
    def versions(self) -> tuple[str, str]:
        return self._index["torch"], self._index["python"]

    def exported(self, address: str) -> Any:
        return {NAMES: self._index["names"]}[address]

    @contextmanager
    def open(self, id: str) -> Iterator[list[Case]]:
        path = self._folder / self._index["files"][id]
        try:
            lines = [codec.loads("recording", line) for line in _expanded(path).splitlines()]
        except (OSError, EOFError, zlib.error, ValueError) as error:
            raise CannotRun(f"cannot read {path} ({error}); export again") from None
        self._answers = {
            wire.pack(line["case"].reference or line["case"].program): wire.pack_outcome(line["expected"])
            for line in lines
        }
        self._cases = [(line["case"], line["reruns"]) for line in lines]
        yield self._filtered([line["case"] for line in lines])

    def distrust(self) -> None:
        """A recording has one answer."""

    def run_packed(self, programs: Sequence[bytes], timeouts: Sequence[float | None] | None = None) -> list[bytes]:
        if any(program not in self._answers for program in programs):  # most ids never need a rerun
            while self._cases:
                case, outcomes = self._cases.pop()
                for program, outcome in zip(_reruns(case), outcomes):
                    if program and outcome:
                        self._answers.setdefault(wire.pack(program), wire.pack_outcome(outcome))
        return [self._answers.get(program, _UNRECORDED) for program in programs]
