"""The `zero_grad` suite: generated sequences that clear gradients of every kind, in each mode and on each owner."""

from __future__ import annotations

from collections.abc import Iterable

from ..suite import Case, Context
from .files import archives
from .sequences import Theme, sequences
from .sequences import gradients as g
from .sequences import owners as o
from .sequences import passes as p
from .sequences import tensors as t

_SCRIPTED = "zero_grad/ScriptModule/"

# How the gradients that get cleared come about.
_SOURCES = {
    "computed": (p.backward, g.hold),
    "assigned": (g.assign_new, g.assign_flat, g.share, p.backward),
    "history": (g.assign_with_history, p.backward_creating, g.hold),
    "frozen": (t.freeze, p.backward, g.assign_new),
    "sparse": (p.backward_sparse, g.assign_sparse, g.hold),
}
_PARAMETERS = (t.parameter, t.parameter)
_MODULE, _OPTIMIZER = (*_PARAMETERS, o.module), (*_PARAMETERS, o.optimizer)
_OTHERS = (t.parameter, p.backward, g.clear, g.hold)
_EVERYTHING = (
    *(t.parameter, t.compute, t.view, t.write, t.freeze, t.drop, p.hook, p.accumulation_hook, p.backward_creating),
    *(g.assign_new, g.assign_flat, g.assign_existing, g.assign_with_history, g.assign_wrongly, g.share, g.hold),
    *(g.clear, o.module, o.tie, o.fetch, o.freeze_module, o.optimizer),
)

THEMES = {
    **{
        f"Module/{name}": Theme(_MODULE, (o.zero_module, *moves), (o.module, *_OTHERS), sparse=name == "sparse")
        for name, moves in _SOURCES.items()
    },
    "Module/tied": Theme(_MODULE, (o.zero_module, o.tie, o.module, p.backward), (o.fetch, o.freeze_module, *_OTHERS)),
    **{
        f"Optimizer/{name}": Theme(
            _OPTIMIZER, (o.zero_optimizer, *moves), (o.optimizer, o.step, *_OTHERS), "SGD", name == "sparse"
        )
        for name, moves in _SOURCES.items()
    },
    **{
        f"{name}/stepped": Theme(
            _OPTIMIZER, (o.zero_optimizer, o.step, p.backward), (g.assign_new, g.share, t.freeze, *_OTHERS), name
        )
        for name in o.OPTIMIZERS
    },
    **{
        f"Optimizer/mixed{index}": Theme(
            (*_MODULE, o.optimizer), (o.zero_module, o.zero_optimizer, o.step, p.backward), _EVERYTHING
        )
        for index in range(1, 3)
    },
}


def ids(context: Context) -> Iterable[str]:
    return [f"zero_grad/{name}" for name in THEMES] + [_SCRIPTED + variant for variant in archives.TRAINABLE]


def cases(id: str, context: Context) -> Iterable[Case]:
    if id.startswith(_SCRIPTED):
        return archives.clears(id.removeprefix(_SCRIPTED), context.rng(id), context)
    return sequences(THEMES[id.removeprefix("zero_grad/")], context.rng(id), context.by_depth(4, 25, 250))
