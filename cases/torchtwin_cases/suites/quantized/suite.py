"""The ids of the `quantized` suite."""

from __future__ import annotations

from collections.abc import Iterator

from ... import Case, Context, Rule
from ..api import tours
from ..api.draw import Draw
from . import files, layers, products, tensors
from .tours import TOURS

_WRITERS = {**tensors.WRITERS, **products.WRITERS, **layers.WRITERS}


def ids(context: Context) -> list[str]:
    crossings = [f"{name}/{subject}" for name in ("save", "load") for subject in files.SUBJECTS]
    return [f"quantized/{name}" for name in (*_WRITERS, *crossings)] + tours.ids("quantized", TOURS, context)


def cases(id: str, context: Context) -> Iterator[Case]:
    if id.partition("/")[2] in TOURS:
        yield from tours.cases(id, TOURS, context)
        return
    _, name, variant = id.split("/")
    if name in ("save", "load"):
        draws = [Draw(context.rng(id, number)) for number in range(context.by_depth(2, 4, 40))]
        yield from files.saves(variant, draws) if name == "save" else files.loads(variant, draws, context)
        return
    for number in range(context.by_depth(6, 16, 240)):
        d = Draw(context.rng(id, number))
        _WRITERS[f"{name}/{variant}"](d)
        yield Case(d.b.program(), ("quantized",), Rule("exact"))
