"""From the findings of single ids to one finding for each cause."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from .records import Example, Finding
from .synonyms import family, operation

#: A cause that so many names have is taken for one fault, and not for a likeness of several.
NAMES_OF_A_CAUSE = 3

_MOST_EXAMPLES = 6
_MOST_AXES = 8
_REMOTE_KINDS = ("infinite input", "NaN input", "slightly off")  # of examples, which are listed last
_PARTICULARS = re.compile(r" \((at|up to) .*|\[[^]]*\]|\d+e[-+]|[\d\W]")


def grouped(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """One finding for each cause that several names have, and else for each symptom of one operation or family."""

    # Damaged memory shows now as a crash and now as a hang. A steady crash stands for the others of its operation.
    crashes = sorted(
        (f for f in findings if f.harm == "crash"), key=lambda f: (f.status != "flaky", f.symptom == "crash")
    )
    steadiest = {(operation(f.names[0]), f.excuse): f for f in crashes}

    def kind(finding: Finding) -> tuple[object, ...]:
        if finding.harm == "crash":
            finding = steadiest[operation(finding.names[0]), finding.excuse]
        # A wrong derivative has a wrong derivative.
        symptom = "gradient" if finding.symptom == "second_gradient" else finding.symptom
        return finding.status, finding.harm, symptom, finding.excuse

    names: dict[object, set[str]] = {}
    for finding in findings:
        names.setdefault((*kind(finding), finding.cause), set()).update(finding.names)
    groups: dict[tuple[Any, ...], list[Finding]] = {}
    for finding in findings:
        # The very same name or dtype is missing, however few ops need it.
        least = 1 if finding.status == "unsupported" else 2 if finding.symptom == "exception" else NAMES_OF_A_CAUSE
        is_shared = finding.cause and len(names[(*kind(finding), finding.cause)]) >= least
        shared = finding.cause if is_shared else frozenset(map(operation, finding.names))
        groups.setdefault((*kind(finding), shared), []).append(finding)
    families: dict[object, list[list[Finding]]] = {}
    joined = []
    for (*common, shared), group in groups.items():
        key = (*common, shared if isinstance(shared, str) else frozenset(map(family, shared)))
        siblings = families.setdefault(key, [])
        if alike := next((other for other in siblings if _fail_alike(other, group)), None):
            alike += group
        else:
            siblings.append(group)
            joined.append(group)
    return tuple(map(_joined, joined))


def _fail_alike(first: list[Finding], second: list[Finding]) -> bool:
    """Whether siblings fail as gravely as each other, and on an axis that they share."""
    axes = [{axis for finding in group for axis in finding.axes} - {"gradient"} for group in (first, second)]
    shown = [min(group, key=_fitness) for group in (first, second)]
    return bool(axes[0] & axes[1]) and len({(f.slight, f.arguable) for f in shown}) == 1


def _fitness(finding: Finding) -> tuple[int, ...]:
    """The finding that should stand for a group is the least."""
    is_second = finding.symptom == "second_gradient"
    length = len(finding.script) if finding.status == "unsupported" else 0  # a lack is never confirmed
    is_hang = finding.symptom == "timeout"  # which is not shrunk
    return not finding.confirmed, not finding.script, bool(finding.arguable), finding.slight, is_hang, is_second, length


def _joined(group: list[Finding]) -> Finding:
    shown = min(group, key=_fitness)
    members = [shown, *(finding for finding in group if finding is not shown)]
    examples = [example for finding in members for example in finding.examples]
    ways = distinct(sorted(examples, key=lambda example: example.kind.endswith(_REMOTE_KINDS)))
    return replace(
        shown,
        cases=sum(finding.cases for finding in group),
        also=tuple(sorted({id for finding in group for id in finding.ids} - {shown.id})),
        axes=tuple(dict.fromkeys(axis for finding in members for axis in finding.axes))[:_MOST_AXES],
        examples=ways if len(ways) > 1 else (),
        cause=shown.cause if all(finding.cause == shown.cause for finding in group) else "",
    )


def distinct(candidates: Iterable[Example]) -> tuple[Example, ...]:
    """Without duplicates. Examples about an element match by kind, and others by message, ignoring numbers."""
    kept: dict[str, Example] = {}
    for example in candidates:
        of_element = " " in example.kind  # an axis is one word
        kept.setdefault(example.kind if of_element else _PARTICULARS.sub("", example.message), example)
    return tuple(kept.values())[:_MOST_EXAMPLES]
