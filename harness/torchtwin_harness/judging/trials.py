"""Running cases on both sides, and judging them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from torchtwin_cases.observations import Outcome
from torchtwin_cases.program import Let, Program
from torchtwin_cases.suite import Case

from ..workers import wire
from ..workers.worker import Worker
from .allowances.reference_faults import needs_self_check
from .judge import judge
from .reruns import Reruns
from .snapshots import as_tensor
from .unobserved import unless_drawn, with_unobserved
from .verdict import PASS, Verdict

_UNMEASURED = Verdict("unobserved", unobserved=("leak",))
_NOT_RUN = wire.pack_outcome(Outcome(end="unsupported"))


class Answers(Protocol):
    """The reference, live or recorded."""

    def run_packed(self, programs: Sequence[bytes], timeouts: Sequence[float | None] | None = None) -> list[bytes]: ...

    def restart(self) -> None:
        """Take the next answers from a process that no earlier id can have damaged."""

    def margins(self, case: Case) -> Outcome | None:
        """What an export recorded in place of the reruns on nearby inputs; see `Reruns`."""

    def on_other_cpus(self, case: Case) -> Iterable[Outcome]:
        """PyTorch's outcomes with the kernels for narrower instruction sets."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A case and its verdict. Most outcomes are equal byte for byte, and are never unpacked."""

    case: Case
    verdict: Verdict
    packed: tuple[bytes, bytes]

    @cached_property
    def expected(self) -> Outcome:
        return wire.unpack_outcome(self.packed[0])

    @cached_property
    def actual(self) -> Outcome:
        return wire.unpack_outcome(self.packed[1])

    @cached_property
    def is_slight(self) -> bool:
        """Whether floats differ, and each by less than a hundredth or by less than the least normal number."""
        expected, actual = as_tensor(self.verdict.expected), as_tensor(self.verdict.actual)
        if not (expected and actual and any(self.verdict.tolerance)) or self.verdict.differing is None:
            return False
        with np.errstate(all="ignore"):
            close = np.isclose(actual.array(), expected.array(), rtol=0.01, atol=np.finfo(expected.array().dtype).tiny)
        return bool(np.all(close | ~self.verdict.differing))


class Sides:
    """The reference and the target."""

    def __init__(self, reference: Answers, target: Worker) -> None:
        self.reference, self.target = reference, target

    def ask(self, program: Program) -> Outcome:
        """The reference's outcome."""
        return wire.unpack_outcome(self.reference.run_packed([wire.pack(program)])[0])

    def reruns(self, case: Case) -> Reruns:
        reference = self.reference
        return Reruns(case, self.ask, reference.restart, reference.margins(case), reference.on_other_cpus)

    def run(self, cases: Sequence[Case]) -> list[Trial]:
        """A measure of growth is not taken of a target that cannot tell its memory."""
        is_blind = "leak" in self.target.info["unobservable"]
        idle = [is_blind and case.rule.kind == "growth" for case in cases]
        ran = iter(self._run([case for case, is_idle in zip(cases, idle) if not is_idle]))
        return [
            Trial(case, _UNMEASURED, (_NOT_RUN, _NOT_RUN)) if is_idle else next(ran)
            for case, is_idle in zip(cases, idle)
        ]

    def _run(self, cases: Sequence[Case]) -> list[Trial]:
        programs = [wire.pack(case.program) for case in cases]
        own = [wire.pack(case.reference) if case.reference else packed for case, packed in zip(cases, programs)]
        expected = self.reference.run_packed(own, [case.timeout for case in cases])
        actual = self.target.run_packed(programs, [case.timeout for case in cases])
        return list(map(self.judged, cases, expected, actual))

    def judged(self, case: Case, expected: bytes, actual: bytes) -> Trial:
        """The trial of a case for which the two sides gave these packed outcomes."""
        if case.readback and wire.is_done(expected) and wire.is_done(actual):
            expected, actual = (self._read_back(case.readback, side) for side in (expected, actual))
        if expected == actual and wire.is_done(expected) and not needs_self_check(case):
            return Trial(case, PASS, (expected, actual))
        outcomes = wire.unpack_outcome(expected), wire.unpack_outcome(actual)
        reruns, unobservable = self.reruns(case), self.target.info["unobservable"]
        verdict = judge(reruns, *outcomes, unobservable)
        if verdict.status == "diverge" and "random" in unobservable:
            verdict = unless_drawn(verdict, reruns, outcomes[0])
        return Trial(case, with_unobserved(verdict, case, *outcomes), (expected, actual))

    def _read_back(self, readback: Program, packed: bytes) -> bytes:
        bindings = [Let(seen.label, seen.value) for seen in wire.unpack_outcome(packed).observations]
        return self.reference.run_packed([wire.pack(Program((*bindings, *readback.steps)))])[0]
