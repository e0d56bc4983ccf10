"""From failed trials to findings, each with its smallest case as a script."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torchtwin_cases.program import Lib, Var, rewrite
from torchtwin_reports import Finding

from ..findings import evidence, examples
from ..findings.scripts import script
from ..findings.shrinking import shrink
from ..judging.trials import Sides, Trial
from ..judging.verdict import HARM
from .subject import FUNCTION, OWN

_SHRINK_SECONDS = 2.0
_NAMED_AXES = 4
_CANDIDATES = 3  # cases of one symptom that are tried in a process of their own


def findings(id: str, failures: Sequence[Trial], sides: Sides, prelude: str) -> list[Finding]:
    """One for each symptom, the worst first. `prelude` binds `reference`, `candidate` and the constants in a script."""
    groups = ([trial for trial in failures if trial.verdict.symptom == symptom] for symptom in HARM)
    return [_finding(id, group, sides, prelude) for group in groups if group]


def _finding(id: str, group: Sequence[Trial], sides: Sides, prelude: str) -> Finding:
    ranked = sorted(group, key=lambda trial: (*examples.severity(trial)[:2], len(trial.packed[0]) // 100_000))
    steady = next((trial for trial in ranked[:_CANDIDATES] if _fails_alone(trial, sides)), None)
    trial = steady or ranked[0]
    # A kernel that keeps state may fail a smaller case only because of those before it.
    if steady and _fails_alone(smaller := shrink(steady, sides, _SHRINK_SECONDS), sides):
        trial = smaller
    verdict = trial.verdict
    assert verdict.status != "discarded" and verdict.symptom is not None
    program = rewrite(trial.case.program, _as_variable)
    text = script(
        id, replace(trial.case, program=program), verdict, trial.expected, f"target, {FUNCTION} = torch, candidate"
    )
    title, imports, rest = text.split("\n", 2)
    axes = Counter(axis for each in group for axis in each.case.axes)
    return Finding(
        id,
        verdict.status,
        HARM[verdict.symptom],
        verdict.symptom,
        verdict.message,
        cases=len(group),
        script="\n".join([title, imports, prelude, f"{FUNCTION} = reference", rest]),
        comparisons=evidence.comparisons(trial),
        confirmed=steady is not None,
        slight=trial.is_slight,
        axes=tuple(axis for axis, _ in axes.most_common(_NAMED_AXES)),
    )


def _as_variable(node: Any) -> Any:
    return Var(node.path.removeprefix(OWN)) if type(node) is Lib and node.path.startswith(OWN) else node


def _fails_alone(trial: Trial, sides: Sides) -> bool:
    if trial.verdict.status == "timeout":
        return True
    sides.target.refresh()
    return sides.run([trial.case])[0].verdict.symptom == trial.verdict.symptom
