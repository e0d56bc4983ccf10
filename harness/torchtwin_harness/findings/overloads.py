"""The ATen overloads that cases go through, by which a back end's maintainer finds the kernel."""

from __future__ import annotations

from collections.abc import Iterable

from torchtwin_cases.program import Call, Host, Let, Lib, Observe, Program, Step, Var, With
from torchtwin_cases.tensors import Data

from ..judging.trials import Sides
from ..workers import dispatches


def reached(sides: Sides, programs: Iterable[Program]) -> tuple[str, ...]:
    """By PyTorch on the CPU, in the programs that run to their end, apart from making inputs and reading results."""
    recorder = Call(Host(f"{dispatches.__name__}.recorded"), (Lib(""), Var("overloads")))

    def recorded(step: Step) -> Step:
        is_harness = type(step) is Observe or (type(step) is Let and type(step.value) is Data)
        return step if is_harness else With(recorder, (step,))

    start, end = Let("overloads", Call(Host("set"))), Observe("overloads", Var("overloads"))
    outcomes = (sides.ask(Program((start, *map(recorded, program.steps), end))) for program in programs)
    return tuple(sorted({name for each in outcomes if each.end == "done" for name in each.observations[-1].value}))


def never_reached(sides: Sides, names: Iterable[str]) -> tuple[str, ...]:
    """The overloads with a CPU kernel that are not among `names`."""
    outcome = sides.ask(Program((Observe("all", Call(Host(f"{dispatches.__name__}.with_kernels"), (Lib(""),))),)))
    return tuple(sorted({name for seen in outcome.observations for name in seen.value}.difference(names)))
