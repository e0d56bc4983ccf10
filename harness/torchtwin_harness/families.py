"""Cases that differ only in the values of their tensors. A library that compiles does so once for all of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from torchtwin_cases.program import Observe, Probe, Program, rewrite
from torchtwin_cases.suite import Case
from torchtwin_cases.tensors import Data


def form(program: Program) -> str:
    """What the programs of a family have in common."""
    return repr([rewrite(step, _emptied) for step in program.steps if type(step) is not Observe])


def families(cases: Iterable[Case]) -> list[list[Case]]:
    """The largest first, and otherwise in the order of the cases."""
    by_form: dict[str, list[Case]] = {}
    for case in cases:
        by_form.setdefault(form(case.program), []).append(case)
    return sorted(by_form.values(), key=len, reverse=True)


def _emptied(node: Any) -> Any:
    if type(node) is Probe and node.name == "upstream":
        return replace(node, args=(node.args[0], *node.args[2:]))  # without its seed
    return replace(node, storage=b"") if type(node) is Data else node
