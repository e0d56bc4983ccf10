"""A program's outline is the program without its tensors' values. A library that compiles does so once per outline."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .program import Observe, Probe, Program, rewrite
from .suite import Case
from .tensors import Data


def outline(program: Program) -> str:
    return repr([rewrite(step, _emptied) for step in program.steps if type(step) is not Observe])


def by_outline(cases: Iterable[Case]) -> list[list[Case]]:
    """The cases in groups of one outline: the largest first, and otherwise in the order of the cases."""
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(outline(case.program), []).append(case)
    return sorted(groups.values(), key=len, reverse=True)


def _emptied(node: Any) -> Any:
    if type(node) is Probe and node.name == "upstream":
        return replace(node, args=(node.args[0], *node.args[2:]))  # without its seed
    return replace(node, storage=b"") if type(node) is Data else node
