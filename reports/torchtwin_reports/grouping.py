"""From the findings of single ids to one finding for each cause."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from .records import Example, Finding
from .synonyms import operation

#: A cause that so many names have is taken for one fault, and not for a likeness of several.
NAMES_OF_A_CAUSE = 3

_MOST_EXAMPLES = 6
_MOST_AXES = 8
_PARTICULARS = re.compile(r" \((at|up to) .*|\[[^]]*\]|\d+e[-+]|[\d\W]")


def grouped(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """One finding for each cause that several names have, and else for each symptom of one operation."""

    def kind(finding: Finding) -> tuple[object, ...]:
        return finding.status, finding.harm, finding.symptom, finding.excuse

    names: dict[object, set[str]] = {}
    for finding in findings:
        names.setdefault((*kind(finding), finding.cause), set()).update(finding.names)
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        # The very same name or dtype is missing, however few ops need it.
        least = 1 if finding.status == "unsupported" else NAMES_OF_A_CAUSE
        is_shared = finding.cause and len(names[(*kind(finding), finding.cause)]) >= least
        shared = finding.cause if is_shared else frozenset(map(operation, finding.names))
        groups.setdefault((*kind(finding), shared), []).append(finding)
    return tuple(map(_joined, groups.values()))


def _joined(group: list[Finding]) -> Finding:
    shown = min(group, key=lambda finding: (not finding.confirmed, not finding.script))
    members = [shown, *(finding for finding in group if finding is not shown)]
    ways = distinct(example for finding in members for example in finding.examples)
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
