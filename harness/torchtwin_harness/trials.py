"""Running cases on both sides, and judging them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from torchtwin_cases.observations import Outcome
from torchtwin_cases.program import Let, Program
from torchtwin_cases.suite import Case
from torchtwin_cases.verdict import Verdict

from . import reruns, wire
from .judge import DISCARDED, PASS, Judge, is_audited, is_discarded
from .snapshots import as_tensor
from .worker import Worker

_NOT_RUN = wire.pack_outcome(Outcome(end="unsupported"))
# Besides wrong values, what may come of reading memory that was never written.
_BY_CHANCE = ("exception", "accepted", "exception_type", "shape", "leak")


class Answers(Protocol):
    """The reference, live or recorded."""

    def run_packed(self, programs: Sequence[bytes], timeouts: Sequence[float | None] | None = None) -> list[bytes]: ...

    def distrust(self) -> None:
        """Take the next answers from a process that no earlier id can have damaged."""


@dataclass(frozen=True)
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


class Bench:
    """The two sides."""

    def __init__(self, reference: Answers, target: Worker) -> None:
        self.reference, self.target = reference, target

    def ask(self, program: Program) -> Outcome:
        """The reference's outcome."""
        return wire.unpack_outcome(self.reference.run_packed([wire.pack(program)])[0])

    def judge(self, case: Case, expected: Outcome) -> Judge:
        return Judge(case, expected, self.ask, self.target.info["unobservable"])

    def run(self, cases: Sequence[Case]) -> list[Trial]:
        programs = [wire.pack(case.program) for case in cases]
        own = [wire.pack(case.reference) if case.reference else packed for case, packed in zip(cases, programs)]
        expected = self.reference.run_packed(own, [case.timeout for case in cases])
        kept = [
            index
            for index, (case, packed) in enumerate(zip(cases, expected))
            if wire.is_done(packed) or not is_discarded(case, wire.unpack_outcome(packed))
        ]
        answers = self.target.run_packed([programs[i] for i in kept], [cases[i].timeout for i in kept])
        actual = dict(zip(kept, answers))
        return [
            self._trial(case, expected[index], actual[index])
            if index in actual
            else Trial(case, DISCARDED, (expected[index], _NOT_RUN))
            for index, case in enumerate(cases)
        ]

    def _trial(self, case: Case, expected: bytes, actual: bytes) -> Trial:
        if case.readback and wire.is_done(expected) and wire.is_done(actual):
            expected, actual = (self._read_back(case.readback, side) for side in (expected, actual))
        if expected == actual and wire.is_done(expected) and not is_audited(case):
            return Trial(case, PASS, (expected, actual))
        judge = self.judge(case, wire.unpack_outcome(expected))
        verdict = judge.verdict(outcome := wire.unpack_outcome(actual))
        if verdict.status == "diverge" and not case.readback and (fault := self._own_fault(judge, verdict, outcome)):
            verdict = Verdict("invalid", "inconsistent", f"the reference {fault}")
        return Trial(case, verdict, (expected, actual))

    def _own_fault(self, judge: Judge, verdict: Verdict, actual: Outcome) -> str:
        """How the reference differs from itself where the target differs from it, if it does."""
        case, rerun = judge.case, judge.margins.rerun
        strict = Judge(case, judge.expected, lambda program: Outcome())  # with no rerun to acquit it

        def difference(outcome: Outcome) -> str:
            own = strict.verdict(outcome)
            alike = (own.symptom, own.observation) == (verdict.symptom, verdict.observation)
            return own.message if alike or own.status == "crash" else ""

        for plain in rerun("without_out") if verdict.symptom in ("value", "shape") else ():
            # A target that gives neither of the reference's two answers is wrong whichever of them is right.
            if (how := difference(plain)) and self._gives_result(case, plain, actual):
                return f"gives another result without out= ({how})"
        for check in rerun(f"{verdict.symptom}_check") if verdict.symptom in ("gradient", "second_gradient") else ():
            if [seen.value for seen in check.observations] == [False]:
                return "has a derivative that fails its own check against finite differences"
        if verdict.differing is None and verdict.symptom not in _BY_CHANCE:
            return ""
        self.reference.distrust()
        how = next(filter(None, map(difference, rerun("repeated"))), "")
        return how and f"differs from run to run ({how})"

    def _gives_result(self, case: Case, plain: Outcome, actual: Outcome) -> bool:
        """Whether the target's result with `out=` has the shape and the values of the reference's without."""
        judge = self.judge(replace(case, reference=reruns.without_out(case)), plain)
        return judge.verdict(Outcome(actual.observations[:1])).symptom not in ("value", "shape")

    def _read_back(self, readback: Program, packed: bytes) -> bytes:
        bindings = [Let(seen.label, seen.value) for seen in wire.unpack_outcome(packed).observations]
        return self.reference.run_packed([wire.pack(Program((*bindings, *readback.steps)))])[0]
