"""PyTorch's public names: which the target lacks, and which of the others a run has checked."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from torchtwin_cases.program import Attr, Lib, walk
from torchtwin_reports import Namespace

from ..judging.trials import Trial


def checked_names(trials: Iterable[Trial]) -> tuple[str, ...]:
    """The names in the cases whose results were compared. Any attribute counts as one of `Tensor`."""
    names: set[str] = set()
    for trial in trials:
        case = trial.case
        if trial.verdict.status in ("unsupported", "invalid") or case.rule.kind == "growth":
            continue
        for node in walk(case.program):
            if type(node) is Attr:
                names.add(f"Tensor.{node.name}")
            elif type(node) is Lib and node.package == "torch":
                names.add(node.path if "." in node.path else f"torch.{node.path}")
    return tuple(sorted(names))


def with_checked(namespaces: Sequence[Namespace], checked: set[str]) -> tuple[Namespace, ...]:
    """The namespaces, in which those names are no longer unchecked."""
    return tuple(
        replace(space, unchecked=tuple(name for name in space.unchecked or () if f"{space.name}.{name}" not in checked))
        for space in namespaces
    )
