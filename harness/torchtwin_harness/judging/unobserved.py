"""What the reference told and the target did not. It is never a pass."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from torchtwin_cases.observations import Fields, Outcome, Unobserved
from torchtwin_cases.program import Rule
from torchtwin_cases.suite import Case
from torchtwin_cases.tensors import TensorValue

from .reruns import Reruns, reseeded
from .snapshots import at
from .verdict import Verdict

#: What cases are there to check. The other symptoms are observed along the way, and a case stands without them.
_SUBSTANCE = frozenset({"value", "state", "random", "generator", "gradient", "second_gradient"})
_SEEDS = 24  # enough to change the one draw of a dropout of one element


def with_unobserved(verdict: Verdict, case: Case, expected: Outcome, actual: Outcome) -> Verdict:
    """A pass with what was left out of it; or `unobserved`, if that is the case's substance or all of it."""
    if verdict.status != "pass":
        return verdict
    hidden = {
        name
        for ours, theirs in zip(expected.observations, actual.observations)
        for name in _hidden(ours.value, theirs.value, ours.rule or case.rule)
    }
    if not hidden:
        return verdict
    is_blind = actual.error is None and all(type(seen.value) is Unobserved for seen in actual.observations)
    status = "unobserved" if is_blind or hidden & _SUBSTANCE else verdict.status
    return replace(verdict, status=status, unobserved=tuple(sorted(hidden)))


def unless_drawn(verdict: Verdict, reruns: Reruns, expected: Outcome) -> Verdict:
    """For a target with its own random stream: `unobserved`, if the values that differ change with PyTorch's seed."""
    program = reruns.case.reference or reruns.case.program
    if verdict.differing is None or verdict.observation is None or reseeded(program, 1) == program:
        return verdict

    def seen(outcome: Outcome) -> list[Any]:
        return [at(each.value, verdict.path) for each in outcome.observations[verdict.observation :][:1]]

    others = (reruns.ask(reseeded(program, shift)) for shift in range(1, _SEEDS + 1))
    if any(other.end == "done" and seen(other) != seen(expected) for other in others):
        return Verdict("unobserved", unobserved=("random",))
    return verdict


def _hidden(expected: Any, actual: Any, rule: Rule) -> Iterator[str]:
    expected, actual = (side.values if type(side) is Fields else side for side in (expected, actual))
    if type(actual) is Unobserved:
        yield rule.symptom
    elif type(expected) is type(actual) is TensorValue:
        for field, name in (("data", rule.symptom), ("strides", "strides"), ("requires_grad", "requires_grad")):
            if getattr(actual, field) is None and getattr(expected, field) not in (None, b""):
                yield name
    elif type(expected) is type(actual) is list:
        for pair in zip(expected, actual):
            yield from _hidden(*pair, rule)
    elif type(expected) is type(actual) is dict:
        for key in expected.keys() & actual.keys():
            yield from _hidden(expected[key], actual[key], rule)
