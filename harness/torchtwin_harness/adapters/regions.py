"""A graph of ops as one Python function, so that a compiler sees all of it at once and can fuse what it likes."""

from __future__ import annotations

import re
from itertools import takewhile
from typing import Any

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
    walk,
)
from torchtwin_cases.tensors import Data

_VALUE = re.compile(r"t\d+")  # as the `programs` suite names what it computes


def as_one_region(program: Program, compile: Any) -> Program | None:
    """The program with its graph in a function `region`, which is passed through the expression `compile` and called.

    The graph is every step before the first observation. Its tensors are the function's parameters, and what later
    steps use is its result. None if the program starts with no graph.
    """
    graph = list(takewhile(lambda step: type(step) in (Let, Assign, With), program.steps))
    rest = program.steps[len(graph) :]
    is_graph = any(type(step) is Let and _VALUE.fullmatch(step.name or "") for step in graph)
    if not is_graph or not rest or type(rest[0]) is not Observe:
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
