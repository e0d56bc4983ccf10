"""How a difference in a survey becomes one plain observation, which a script can spell."""

from __future__ import annotations

from typing import Any

from torchtwin_cases.builder import Builder, Sym, probe, same
from torchtwin_cases.observations import Outcome
from torchtwin_cases.program import Program, Survey, Var
from torchtwin_cases.runtime.survey import FACETS

from ..judging.verdict import Verdict


def _place(text: str) -> Any:
    head, *attributes = text.split(".")
    place: Any = Sym(Var(head.removesuffix("[-1]")))
    place = place[-1] if head.endswith("[-1]") else place
    for name in attributes:
        place = getattr(place, name)
    return place


def focused(program: Program, verdict: Verdict, reference: Outcome) -> Program:
    """`program` up to its difference, without surveys, and with one plain observation if a survey found it."""
    surveys = [index for index, step in enumerate(program.steps) if type(step) is Survey]
    if not surveys or verdict.step is None:
        return program
    b = Builder()
    if verdict.step not in surveys:
        b.add(*[step for step in program.steps[: verdict.step + 1] if type(step) is not Survey])
        return b.program()
    if verdict.observation is None or not verdict.path:
        return program
    label, name = reference.observations[verdict.observation].label, verdict.path[0]
    (rule, ask), place = FACETS[label], _place(name)
    previous = max((index for index in surveys if index < verdict.step), default=None)
    for index, step in enumerate(program.steps[: verdict.step]):
        if type(step) is not Survey:
            b.add(step)
        elif index == previous and label in ("was written", "is kept"):
            before = b.let("before", place if label == "is kept" else probe("version", place))
    if ask is not None:
        b.observe(f"{name}: {label}" if label not in ("value", "gradient") else name, ask(place), rule)
    elif label == "is kept":
        b.observe(f"{name} is the same object as before", same(place, before), rule)
    elif label == "was written":
        b.observe(f"{name} was written", probe("version", place) != before, rule)
    else:
        # Each side gives the first tensor that is, or aliases, this one. Take the answer that is not `name`.
        other = verdict.expected if verdict.expected != name else verdict.actual
        if label == "same object as":
            b.observe(f"{name} is {other}", same(place, _place(other)), rule)
        else:
            b.observe("shared memory", probe("aliases", {name: place, other: _place(other)}), rule)
    return b.program()
