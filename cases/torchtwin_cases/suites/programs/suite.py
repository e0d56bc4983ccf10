"""`programs/FAMILY/graph` for graphs of ops, and `programs/THEME/DTYPE` for sequences of views and writes."""

from __future__ import annotations

from collections.abc import Iterator

from ... import Case, Context
from . import aliasing, graphs


def ids(context: Context) -> list[str]:
    return [f"programs/{family}/graph" for family in (*graphs.FAMILIES, "all")] + aliasing.ids(context)


def cases(id: str, context: Context) -> Iterator[Case]:
    _, name, variant = id.split("/")
    return graphs.cases(name, id, context) if variant == "graph" else aliasing.cases(id, context)
