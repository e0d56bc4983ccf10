"""Which cases are run, and what remains unchecked."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from torchtwin_cases import Builder, host
from torchtwin_cases.tensors import is_inexact
from torchtwin_reports.records import FAILURES
from torchtwin_reports.text import one_line

from ..judging.trials import Trial
from .behaviour import Behaviour
from .inputs import Inputs
from .programs import Assembler, CallCase, Demands
from .sides import Callables
from .variations import Variations

_REFUSALS = ("exception", "missing")
_RUNG_SECONDS = 0.08  # of CPU time, for each step of effort; a case that takes more is the longest of its dimension


class Search:
    """`trials` are by dtype, and `unchecked` gives the reason for each thing that could not be checked."""

    def __init__(self, behaviour: Behaviour, inputs: Inputs, sides: Callables, demands: Demands, effort: int) -> None:
        self._behaviour, self._inputs, self._sides = behaviour, inputs, sides
        self._demands, self._effort, self._has_hung = demands, effort, False
        self.trials: dict[str, list[Trial]] = {}
        self.unchecked = {} if inputs.dimensions else {"other sizes": "the reference takes none"}

    def run(self, dtypes: Sequence[str]) -> None:
        if "gradient" not in self._demands.ignored:
            self._choose_gradients()
        for position, dtype in enumerate(dtypes):
            if trials := self._of_dtype(dtype):
                self.trials[dtype] = trials
            if failures(trials):  # other dtypes would mostly show the same fault again
                self.unchecked |= dict.fromkeys(dtypes[position + 1 :], f"{dtype} has failed")
                return

    def _choose_gradients(self) -> None:
        """Where the example asks for gradients they are due. Else they are checked if the candidate has any."""
        behaviour, example = self._behaviour, self._behaviour.example
        marked = [name for name, data in example.sample.tensors.items() if data.requires_grad]
        floats = [name for name in self._inputs.named("data") if is_inexact(example.sample.tensors[name].dtype)]
        behaviour.differentiate(marked or floats)
        if not behaviour.smooth:
            return
        [trial] = self._sides.run(
            [Assembler(behaviour, self._demands, example.dtype).case(example.sample, "", order=1)]
        )
        if trial.expected.end != "done":
            self.unchecked["gradients"] = one_line(f"the reference raised {trial.expected.error}")
        elif trial.verdict.symptom in _REFUSALS and not (marked or behaviour.held.parameters):
            self.unchecked["gradients"] = one_line(f"no input requires one, and the candidate {trial.verdict.message}")
        if "gradients" in self.unchecked:
            behaviour.smooth = []

    def _of_dtype(self, dtype: str) -> list[Trial]:
        is_asked = dtype in self._demands.dtypes
        variations = Variations(Assembler(self._behaviour, self._demands, dtype), self._inputs, self._effort)
        trials = self._run(variations.example())
        if all(trial.verdict.status == "invalid" for trial in trials):
            why = trials[0].verdict.message if trials else self.unchecked.get("example", "the reference refuses it")
            if is_asked:
                raise ValueError(f"the example cannot be compared in {dtype}: {why}")
            self.unchecked.setdefault(dtype, why)
        elif not failures(trials):
            trials += self._run(variations.cases())
            for ladder in variations.ladders():
                trials += self._climb(ladder)
        return trials

    def _run(self, cases: Iterable[CallCase]) -> list[Trial]:
        """The trials that count. After a hang none is run: what hangs once mostly hangs again."""
        counted = []
        for case in cases:
            if self._has_hung or not set(case.axes).isdisjoint(self._demands.ignored):
                continue
            [trial] = self._sides.run([case])
            self._has_hung = trial.verdict.status == "timeout"
            if case.optional and trial.verdict.symptom in _REFUSALS:
                self.unchecked.setdefault(case.optional, one_line(f"the candidate {trial.verdict.message}"))
            elif trial.verdict.status != "discarded":
                counted.append(trial)
        return counted

    def _climb(self, ladder: Iterable[tuple[int, CallCase]]) -> list[Trial]:
        """Up to the first case that is slow, since time and memory may grow with the square of a length."""
        counted: list[Trial] = []
        for length, case in ladder:
            start = self._cpu_seconds()
            counted += (trials := self._run([case]))
            if not trials or failures(trials):
                break
            if self._is_slow(start) and self._is_slow_again(case):
                self.unchecked.setdefault("longer sizes", f"a length of {length:,} was slow already")
                break
        return counted

    def _is_slow(self, start: float) -> bool:
        return self._cpu_seconds() - start > _RUNG_SECONDS * self._effort

    def _is_slow_again(self, case: CallCase) -> bool:
        """The first run may have paid for a compiler, or for the judge's reruns."""
        start = self._cpu_seconds()
        for worker in self._sides.workers:
            worker.run([case.program])
        return self._is_slow(start)

    def _cpu_seconds(self) -> float:
        b = Builder()
        b.observe("seconds", host.time.process_time())
        return float(sum(worker.run([b.program()])[0].observations[0].value for worker in self._sides.workers))


def failures(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.verdict.status in FAILURES]
