"""`programs/FAMILY/{graph,history}`, `programs/{layers,pairs}/VARIANT`, and `programs/THEME/DTYPE` for writes."""

from __future__ import annotations

from collections.abc import Iterator

from ... import Case, Context
from . import aliasing, graphs, histories, layers, pairs


def ids(context: Context) -> list[str]:
    names = [f"{family}/graph" for family in (*graphs.FAMILIES, "all")] + [f"layers/{v}" for v in layers.VARIANTS]
    names += [f"{family}/history" for family in graphs.FAMILIES]
    names += [f"pairs/{dtype}" for dtype in pairs.VARIANTS]
    return [f"programs/{name}" for name in names] + aliasing.ids(context)


def cases(id: str, context: Context) -> Iterator[Case]:
    _, name, variant = id.split("/")
    if name in ("layers", "pairs"):
        return (layers if name == "layers" else pairs).cases(variant, id, context)
    if variant in ("graph", "history"):
        return (graphs if variant == "graph" else histories).cases(name, id, context)
    return aliasing.cases(id, context)
