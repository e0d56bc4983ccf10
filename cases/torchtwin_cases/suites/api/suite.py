"""`api/NAME/VARIANT`: each id has a writer, which draws one case, or a tour."""

from __future__ import annotations

from collections.abc import Iterator

from ... import Case, Context
from . import (
    autocast,
    derivatives,
    engine,
    exchange,
    extensions,
    factories,
    loaders,
    memory,
    modes,
    other_ops,
    overriding,
    rare_calls,
    settings,
    storage,
    toolbox,
    tours,
    utilities,
)
from .draw import EXACT, Draw

WRITERS = modes.WRITERS | exchange.WRITERS | memory.WRITERS | loaders.WRITERS
WRITERS |= derivatives.WRITERS | extensions.WRITERS | utilities.WRITERS | other_ops.WRITERS | storage.WRITERS
WRITERS |= factories.WRITERS
_TOURS = {**settings.TOURS, **overriding.TOURS, **engine.TOURS, **rare_calls.TOURS, **toolbox.TOURS}
# By depth, where a case takes longer than most or the space of cases is larger.
_COUNTS = {
    "utils.data.DataLoader/workers": (1, 5, 40),
    "utils.data.IterableDataset/composed": (3, 30, 200),
    "from_numpy/large": (1, 5, 40),
    "amp.GradScaler/steps": (3, 15, 150),
    **dict.fromkeys((*derivatives.WRITERS, *extensions.WRITERS, *other_ops.WRITERS, *factories.WRITERS), (3, 25, 200)),
    "multiprocessing.start_processes/shared": (1, 6, 40),
    **dict.fromkeys(("Tensor.copy_/layouts", "Tensor.to/dtypes"), (30, 300, 3000)),
    **dict.fromkeys(
        ("Tensor.__getitem__/keys", "Tensor.__setitem__/keys", "Tensor.__setitem__/augmented"), (30, 300, 3000)
    ),
}


def ids(context: Context) -> list[str]:
    names = (*WRITERS, *(f"autocast/{space}" for space in autocast.NAMESPACES))
    return [f"api/{name}" for name in names] + tours.ids("api", _TOURS, context)


def cases(id: str, context: Context) -> Iterator[Case]:
    name = id.removeprefix("api/")
    if name in _TOURS:
        yield from tours.cases(id, _TOURS, context)
        return
    if name not in WRITERS:
        yield from autocast.cases(name.removeprefix("autocast/"), id, context)
        return
    for number in range(context.by_depth(*_COUNTS.get(name, (6, 80, 400)))):
        d = Draw(context.rng(id, number))
        WRITERS[name](d)
        yield Case(d.b.program(), rule=EXACT, expect="tentative" if d.is_guess else "runs")
