"""Cases with the reference's answers, in a folder from which `check` runs where PyTorch is not installed."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from torchtwin_cases import codec
from torchtwin_cases.observations import Observation, Outcome, Raised
from torchtwin_cases.program import Program
from torchtwin_cases.suite import Case
from torchtwin_cases.tensors import TensorValue
from torchtwin_reports.storage import replace_files

from ..errors import CannotRun
from ..judging.allowances.rounding import margins
from ..judging.judge import is_discarded, judge
from ..judging.reruns import RERUNS, Reruns
from ..judging.snapshots import tensors
from ..judging.spot import Spot
from ..judging.tolerances import RELATIVE
from ..reference import cache
from ..settings import Settings
from ..workers import wire
from .suites import SuiteSource

INDEX = "index.json"
NAMES = "torchtwin_oracle.namespaces:public_names"

_Recorded = dict[str, list[Outcome | None]]

# A timeout that is recorded leaves its case out of every later run, so PyTorch gets this many times its usual limit.
_PATIENCE = 6
_EXPANDED_BYTES = 2**29  # of one id's recordings
_UNRECORDED = wire.pack_outcome(Outcome(end="unsupported", error=Raised(("Unsupported",), "no answer was recorded")))


def record(source: SuiteSource, folder: Path, advance: Callable[[], None]) -> int:
    """Write the selected ids, and the index last. Return the number of cases."""
    files, sizes, total = {}, {}, 0

    def ask(program: Program, timeout: float | None) -> Outcome:
        patient = _PATIENCE * (timeout or source.settings.timeout)
        return wire.unpack_outcome(source.answers.run_packed([wire.pack(program)], [patient])[0])

    for id in source.selected():
        lines = []
        with source.open(id) as cases:
            # A case with a readback needs the reference to read what the target wrote.
            for case in (case for case in cases if not case.readback):
                expected = ask(case.reference or case.program, case.timeout)
                if not is_discarded(case, expected):
                    other_cpus = source.answers.on_other_cpus
                    asked = Reruns(case, partial(ask, timeout=case.timeout), on_other_cpus=other_cpus)
                    reruns = _telling_reruns(asked, expected)
                    lines.append(codec.dumps("recording", case=case, expected=expected, reruns=reruns))
        if lines:
            files[id] = f"{id.partition('/')[0]}/{cache.digest(id)}.jsonl.gz"
            sizes[id] = source.unfiltered
            (folder / INDEX).unlink(missing_ok=True)  # an earlier export's would vouch for other cases than these
            replace_files({folder / files[id]: gzip.compress("\n".join(lines).encode(), 3, mtime=0)})
        total += len(lines)
        advance()
    settings = source.settings
    facts = {"seed": settings.seed, "depth": settings.depth, "torch": source.versions[0], "python": source.versions[1]}
    chosen = {"selection": list(source.selection), "shard": source.shard, "corpus": source.corpus_digest}
    names = source.oracle(NAMES)
    index = codec.dumps("export", **facts, **chosen, files=files, sizes=sizes, not_run=source.not_run, names=names)
    replace_files({folder / INDEX: index.encode()})
    return total


def _telling_reruns(asked: Reruns, expected: Outcome) -> _Recorded:
    """The outcomes of the reruns that can change a verdict. Most cannot, and would make an export many times larger."""
    if expected.end in ("crash", "timeout"):
        return {}
    reruns: _Recorded = {"finite_differences": [*asked["finite_differences"]]}
    with np.errstate(all="ignore"):
        allowed = [_margins(asked, index, seen) for index, seen in enumerate(expected.observations)]
    reruns["margins"] = [Outcome(tuple(allowed))]
    reruns["widened"] = [*asked["widened"]] if asked.has_run("widened") else []
    here = Reruns(asked.case, asked.ask, margins=Outcome(tuple(allowed)))
    others = [other for other in asked.on_other_cpus(asked.case) if not _says_the_same(other, expected)]
    reruns["other_cpus"] = [other for other in others if judge(here, expected, other).status == "diverge"]
    for name in ("rearranged", "without_out", "repeated") if expected.end == "done" else ("repeated",):
        reruns[name] = [None if _says_the_same(other, expected) else other for other in asked[name]]
    return {name: outcomes for name, outcomes in reruns.items() if any(outcomes)}


def _margins(asked: Reruns, index: int, seen: Observation) -> Observation:
    """The error that rounding allows in each tensor of an observation, in dicts that lead to it by the same path."""
    root: dict[Any, Any] = {}
    for path, tensor in tensors(seen.value):
        spot = Spot(tensor, index, seen.label, path, seen.rule or asked.case.rule, asked)
        if spot.precision and spot.rule.kind in RELATIVE:
            fractions, exponents = np.frexp(np.maximum.reduce([allowed for _, allowed in margins(spot)]))
            allowed = np.ldexp(np.ceil(fractions * 64) / 64, exponents)  # few digits, which compress well
            *way, last = (None, *path)
            holder = root
            for key in way:
                holder = holder.setdefault(key, {})
            holder[last] = TensorValue("float64", tensor.shape, allowed.astype(np.float64).tobytes())
    return Observation(seen.label, root.get(None), seen.step)


def _says_the_same(first: Outcome, second: Outcome) -> bool:
    def values(seen: Observation) -> Any:
        return [(path, tensor.shape, tensor.data) for path, tensor in tensors(seen.value)] or seen.value

    ends = [(outcome.end, outcome.error and outcome.error.types) for outcome in (first, second)]
    return ends[0] == ends[1] and all(values(a) == values(b) for a, b in zip(first.observations, second.observations))


def _expanded(path: Path) -> bytes:
    content = bytearray()
    with gzip.open(path) as file:
        while chunk := file.read(2**20):
            content += chunk
            if len(content) > _EXPANDED_BYTES:
                raise codec.FormatError(f"it expands to more than {_EXPANDED_BYTES} bytes")
    return bytes(content)


class ExportSource(SuiteSource):
    """What `record` wrote. It has no answer to any other program, so findings are not shrunk."""

    can_shrink = False

    def __init__(self, settings: Settings) -> None:
        self._folder = Path(settings.export or "")
        try:
            self._index = codec.loads("export", (self._folder / INDEX).read_bytes())
        except (OSError, codec.FormatError) as error:
            raise CannotRun(f"cannot run from {self._folder} ({error}); write it with `torchtwin export`") from None
        super().__init__(replace(settings, seed=self._index["seed"], depth=self._index["depth"]))
        self.not_run = self._index["not_run"]
        self.corpus_digest = self._index.get("corpus", "")
        self.listed = list(self._index["files"])
        self._answers: dict[bytes, bytes] = {}
        self._recorded: dict[bytes, _Recorded] = {}
        self._cases: list[tuple[Case, _Recorded]] = []

    @property
    def answers(self) -> ExportSource:
        return self

    @property
    def versions(self) -> tuple[str, str]:
        return self._index["torch"], self._index["python"]

    @property
    def selection(self) -> tuple[str, ...]:
        """The export's own, and then this run's. One of version 1 does not tell, and may be any part of the suites."""
        exported = self._index.get("selection", ["--from", self._folder.name])
        shard = self._index.get("shard") if self.settings.shard else None
        return (*exported, *(("--shard", shard) if shard else ()), *super().selection)

    @property
    def shard(self) -> str:
        return super().shard or self._index.get("shard", "")

    def oracle(self, address: str) -> Any:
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
        self._recorded = {wire.pack(line["case"].program): line["reruns"] for line in lines}
        self._cases = [(line["case"], line["reruns"]) for line in lines]
        cases = self._filtered([line["case"] for line in lines])
        self.unfiltered = self._index.get("sizes", {}).get(id, len(lines))
        yield cases

    def margins(self, case: Case) -> Outcome | None:
        return next(iter(self._recorded.get(wire.pack(case.program), {}).get("margins", ())), None)

    def on_other_cpus(self, case: Case) -> Iterator[Outcome]:
        return filter(None, self._recorded.get(wire.pack(case.program), {}).get("other_cpus", ()))

    def restart(self) -> None:
        """Recorded answers have no process to restart."""

    def run_packed(self, programs: Sequence[bytes], timeouts: Sequence[float | None] | None = None) -> list[bytes]:
        if any(program not in self._answers for program in programs):  # most ids never need a rerun
            while self._cases:
                case, reruns = self._cases.pop()
                for name in reruns.keys() & RERUNS.keys():
                    for program, outcome in zip(RERUNS[name](case), reruns[name]):
                        if outcome:
                            self._answers.setdefault(wire.pack(program), wire.pack_outcome(outcome))
        return [self._answers.get(program, _UNRECORDED) for program in programs]
