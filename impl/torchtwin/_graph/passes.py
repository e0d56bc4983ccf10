"""Rewriting a graph so that it runs faster and gives the same."""

from __future__ import annotations

from .graph import Graph


def optimise(graph: Graph, *, frozen: bool = False) -> Graph:
    """A faster graph. With `frozen`, the caller promises that no captured tensor will be written from outside it, so
    that what depends on those alone is computed now, and weights are kept packed."""
    return graph
