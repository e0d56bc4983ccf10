"""Copying the reference's weights to the candidate, and telling how the two sets differ."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from .candidates import Model, Weight
from .errors import folded, relative_error
from .names import renamed

Conversion = Callable[[str, np.ndarray], np.ndarray]


def copy(reference: Model, candidate: Model, names: Mapping[str, str | None], convert: Conversion | None) -> list[str]:
    """Copy all that fits. It gives a line for each weight that has no place, and each place that got no weight."""
    problems, placed = [], set()
    for group in reference.state():
        kept = [name for name in group if renamed(name, names) and reference.library.is_tensor(reference.find(name))]
        refusals = {}
        for name in kept:
            values = reference.library.array(reference.find(name))
            refusals[name] = candidate.load(name, np.asarray(convert(name, values.copy())) if convert else values)
            placed.add(renamed(name, names))
        # A tied weight needs only one place.
        if kept and all(refusals.values()):
            problems.append(f"{kept[0]} was not copied: {refusals[kept[0]]}")
    unfilled = [group[0] for group in candidate.state() if placed.isdisjoint(group)]
    return problems + [f"the candidate's {name} was given nothing" for name in unfilled if renamed(name, names)]


def difference(values: np.ndarray, theirs: Weight, rounding: float) -> str:
    """How the candidate's weight differs from these values by more than `rounding`, if it does."""

    def matches(ours: np.ndarray) -> bool:
        return ours.shape == theirs.shape and relative_error(theirs.fold, folded(ours)) <= rounding

    if matches(values):
        return ""
    if values.ndim > 1 and any(
        matches(values.swapaxes(*axes)) for axes in {(0, 1), (values.ndim - 2, values.ndim - 1)}
    ):
        return "is transposed"
    return "holds other values" if values.shape == theirs.shape else f"has shape {list(theirs.shape)}"
