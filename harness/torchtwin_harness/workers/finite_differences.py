"""Gradients by central differences. This runs in the reference's worker."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

_STEP = 1e-6
_MOST = 400  # elements of one tensor, since each costs two runs of the op

Move = Callable[[str, Any], None]


def gradients(run: Callable[[Move], tuple[list[Any], list[Any]]]) -> dict[str, np.ndarray]:
    """By the label `NAME.grad`, the gradient of each leaf, with NaN at the elements that were not sampled.

    `run` hands each new leaf to its argument, with the leaf's name, and gives outputs and their upstream gradients.
    """
    leaves: dict[str, Any] = {}
    run(leaves.__setitem__)

    def total(name: str, index: tuple[int, ...], step: complex) -> float:
        def move(own: str, leaf: Any) -> None:
            if own == name:
                leaf.data[index] += step

        return sum(float((output * upstream.conj()).sum().real) for output, upstream in zip(*run(move)))

    found = {}
    for name, leaf in leaves.items():
        directions = (1, 1j) if leaf.is_complex() else (1,)
        gradient = found[f"{name}.grad"] = np.full(tuple(leaf.shape), np.nan, complex if leaf.is_complex() else float)
        for position in np.random.default_rng(0).permutation(gradient.size)[:_MOST]:
            index = tuple(map(int, np.unravel_index(position, gradient.shape)))
            step = _STEP * (abs(leaf[index].item()) or 1.0)
            slopes = [(total(name, index, step * d) - total(name, index, -step * d)) / (2 * step) for d in directions]
            gradient[index] = np.dot(slopes, directions)
    return found
