"""`tracing/NAME/TOOL`, for each op and layer, and for the tools' own interfaces."""

from __future__ import annotations

from collections.abc import Iterator

from ... import Case, Context
from ..api import tours
from ..api.draw import COMPUTED, Draw
from ..modules.suite import layer_names
from ..ops import traits
from ..ops.suite import entries
from . import fx_tours, graphs, jit_tours, layers, networks, ops

_WRITERS = graphs.WRITERS | networks.WRITERS
_TOURS = {**fx_tours.TOURS, **jit_tours.TOURS, **networks.TOURS}


def ids(context: Context) -> Iterator[str]:
    yield from (f"tracing/{name}" for name in _WRITERS)
    yield from tours.ids("tracing", _TOURS, context)
    for name, entry in sorted(entries(context.oracle).items()):
        if context.depth != "quick" or traits.is_common(entry.path):
            yield from (f"tracing/{name}/{tool}" for tool in ops.tools_for(entry))
    if context.depth != "quick":
        yield from (f"tracing/{name}/jit" for name in layer_names(context) if layers.is_traced(name))


def cases(id: str, context: Context) -> Iterator[Case]:
    if id.partition("/")[2] in _TOURS:
        yield from tours.cases(id, _TOURS, context)
        return
    _, name, tool = id.split("/")
    if write := _WRITERS.get(f"{name}/{tool}"):
        for number in range(context.by_depth(3, 12 if f"{name}/{tool}" in networks.WRITERS else 25, 200)):
            write(d := Draw(context.rng(id, number)))
            yield Case(d.b.program(), rule=COMPUTED)
    elif name in entries(context.oracle):
        yield from ops.cases(name, tool, id, context)
    else:
        yield from layers.cases(name, id, context)
