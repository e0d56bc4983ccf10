"""A graph of ops as one Python function, so that a compiler sees all of it at once and can fuse what it likes."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

from torchtwin_cases.observations import Outcome
from torchtwin_cases.printing import Printer
from torchtwin_cases.program import (
    Assign,
    Call,
    Function,
    Let,
    Observe,
    Operator,
    Program,
    Var,
    With,
    map_tensors,
    rewrite,
    walk,
)
from torchtwin_cases.tensors import Data

_VALUE = re.compile(r"t\d+")  # as the `programs` suite names what it computes
_BOTH_WAYS = """\
print("eager:")
try:
    run(lambda function: function)
except Exception as error:
    print(repr(error))
print("compiled:")
run({})
"""


def as_one_region(program: Program, compile: Any) -> Program | None:
    """The program with its graph in a function `region`, which is passed through the expression `compile` and called.

    The graph is every step before the first observation. Its tensors are the function's parameters, and what later
    steps use is its result. None if the program starts with no graph.
    """
    graph = list(takewhile(lambda step: type(step) in (Let, Assign, With), program.steps))
    rest = program.steps[len(graph) :]
    is_graph = any(type(step) is Let and _VALUE.fullmatch(step.name or "") for step in graph)
    if not is_graph or (rest and type(rest[0]) is not Observe):
        return None
    inputs: list[Let] = [step for step in graph if type(step) is Let and step.name and type(step.value) is Data]

    def hoisted(data: Data) -> Var:
        inputs.append(Let(name := f"constant{len(inputs)}", data))
        return Var(name)

    body = map_tensors(tuple(step for step in graph if not any(step is given for given in inputs)), hoisted)
    used = {node.name for node in walk(rest) if type(node) is Var}
    results = [step.name for step in body if type(step) is Let and step.name in used]
    names = tuple(str(step.name) for step in inputs)
    region = Let("region", Function(names, body, [Var(name) for name in results]))
    called = Let("results", Call(Call(compile, (Var("region"),)), tuple(map(Var, names))))
    unpacked = [Let(name, Operator("getitem", (Var("results"), index))) for index, name in enumerate(results)]
    return Program((*inputs, region, called, *unpacked, *rest))


def run_as_one_region(
    program: Program, compile: Callable[[Any], Any], library: Any, run: Callable[[Program], Outcome]
) -> Outcome | None:
    """The outcome with the graph passed through `compile`. None if the program starts with no graph."""
    if (fused := as_one_region(program, compile)) is None:
        return None
    outcome = run(rewrite(fused, partial(_as_python, library)))
    return _renumbered(outcome, len(program.steps) - len(fused.steps), program)


def _as_python(library: Any, node: Any) -> Any:
    """The region as a real function, since a compiler would otherwise trace the interpreter."""
    if type(node) is not Let or node.name != "region":
        return node
    printer, scope = Printer(lambda label, source: []), {"torch": library}
    lines = printer.block((node,))
    exec("\n".join([*(f"import {name}" for name in printer.imports - {"torch"}), "if True:", *lines]), scope)
    return Let("region", scope["region"])


def _renumbered(outcome: Outcome, shift: int, program: Program) -> Outcome:
    """The outcome by the steps of the case's own program. A failure of the region counts as one of its last step."""
    last = len(list(takewhile(lambda step: type(step) is not Observe, program.steps))) - 1
    observations = tuple(replace(seen, step=seen.step + shift) for seen in outcome.observations)
    step = None if outcome.step is None else max(outcome.step + shift, last)
    return replace(outcome, observations=observations, step=step)


def both_ways(program: Program, setup: list[str], compile: str) -> str:
    """A script that runs a program twice: with its variable `compile` doing nothing, and bound to this expression."""
    printer = Printer(lambda label, source: [f"print({label!r}, {source})"])
    body = printer.block(program.steps)
    imports = [f"import {name}" for name in sorted(printer.imports - {"torch"})]
    head = [*imports, *setup, "torch.set_printoptions(precision=12)", *printer.definitions]
    return "\n".join([*head, "def run(compile):", *body, _BOTH_WAYS.format(compile)])
