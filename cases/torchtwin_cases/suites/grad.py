"""The `grad` suite: generated sequences around `.grad`, backward passes, views, hooks and lifetimes."""

from __future__ import annotations

from collections.abc import Iterable

from ..suite import Case, Context
from .sequences import Theme, owners, sequences
from .sequences import gradients as g
from .sequences import passes as p
from .sequences import tensors as t

_LEAVES = (t.leaf, t.leaf)
_GRAPH = (t.leaf, t.leaf, t.compute)
_PASSES = (p.backward, p.backward_retaining)
_USUAL = (t.leaf, t.compute, t.view, t.write, t.freeze, t.drop, g.clear, g.hold, g.assign_new, p.backward_retaining)
_EVERYTHING = (
    *(t.leaf, t.parameter, t.constant, t.view, t.detach, t.compute, t.write, t.replace_data, t.freeze, t.cut_history),
    *(t.look, t.duplicate, t.drop, g.assign_new, g.assign_existing, g.assign_with_history, g.assign_flat, g.share),
    *(g.assign_wrongly, g.clear, g.hold, g.read, g.change, p.backward_retaining, p.backward_creating),
    *(p.backward_to_inputs, p.backward_from_two, p.backward_wrongly, p.ask_gradient, p.retain, p.hook),
    *(p.accumulation_hook, p.node_hook, p.remove_hook, p.custom_function),
)

THEMES = {
    "Tensor.grad/assigned": Theme(_LEAVES, (g.assign_new, g.hold, g.change, g.clear, p.backward), _USUAL),
    "Tensor.grad/shared": Theme(_LEAVES, (g.share, g.assign_flat, g.assign_existing, p.backward, p.backward), _USUAL),
    "Tensor.grad/refused": Theme(_LEAVES, (g.assign_wrongly, g.assign_wrongly, g.assign_new, p.backward), _USUAL),
    "Tensor.grad/subclass": Theme(_LEAVES, (g.assign_tagged, g.ask_class, p.backward), (g.share, g.clear, g.change)),
    "Tensor.grad/history": Theme(_GRAPH, (g.assign_with_history, p.backward, p.backward_creating), _USUAL),
    "Tensor.grad/sparse": Theme(
        _LEAVES,
        (g.assign_sparse, p.backward_sparse, p.backward_sparse, g.hold),
        (p.backward, g.assign_new, g.clear, g.share, g.change, p.hook),
        sparse=True,
    ),
    "Tensor.grad/copied": Theme(_LEAVES, (t.duplicate, g.assign_new, p.backward), _USUAL),
    "Tensor.grad/freed": Theme(_GRAPH, (t.drop_and_watch, t.leaf, t.compute, g.assign_new, p.backward), _USUAL),
    "Tensor.grad_dtype/mixed": Theme(
        _LEAVES, (g.set_grad_dtype, p.backward, g.clear), (t.compute, p.ask_gradient, g.hold)
    ),
    "Tensor.data/mixed": Theme(_GRAPH, (t.replace_data, t.detach, t.write, t.compute, p.backward), _USUAL),
    "Tensor.requires_grad/frozen": Theme(_GRAPH, (t.freeze, t.compute, *_PASSES), (t.cut_history, t.constant, *_USUAL)),
    "Tensor.backward/accumulated": Theme(_GRAPH, (t.compute, g.hold, *_PASSES), (t.look, t.leaf, t.view, g.clear)),
    "Tensor.backward/options": Theme(
        _GRAPH, (t.compute, p.backward_to_inputs, p.backward_from_two, p.backward_wrongly), _USUAL
    ),
    "Tensor.backward/create_graph": Theme(_GRAPH, (t.compute, p.backward_creating, g.hold, p.backward), _USUAL),
    "Tensor.backward/views": Theme(
        _GRAPH, (t.view, t.view, t.write, t.compute, *_PASSES), (t.constant, t.detach, p.retain)
    ),
    "Tensor.backward/inplace": Theme(
        _GRAPH, (t.compute, t.compute, t.write, *_PASSES), (t.constant, t.detach, t.cut_history)
    ),
    "Tensor.retain_grad/mixed": Theme(
        _GRAPH, (p.retain, t.compute, g.read, *_PASSES), (p.hook, p.ask_gradient, *_USUAL)
    ),
    "Tensor.register_hook/mixed": Theme(
        _GRAPH, (p.hook, t.compute, *_PASSES), (p.remove_hook, p.node_hook, p.ask_gradient, *_USUAL)
    ),
    "Tensor.register_post_accumulate_grad_hook/mixed": Theme(
        _GRAPH, (p.accumulation_hook, p.backward, p.backward), (p.remove_hook, p.hook, p.ask_gradient, *_USUAL)
    ),
    "autograd.grad/options": Theme(_GRAPH, (p.ask_gradient, p.ask_gradient, t.compute), (p.backward, *_USUAL)),
    "autograd.Function/mixed": Theme(_GRAPH, (p.custom_function, *_PASSES), (p.backward_creating, p.hook, *_USUAL)),
    "Module.to/tied": Theme(
        (t.parameter, t.parameter, owners.module),
        (owners.convert, owners.fetch, g.hold, p.backward),
        (owners.tie, owners.module, g.assign_new, g.share, t.compute),
    ),
    **{f"autograd/mixed{index}": Theme(_GRAPH, (t.compute, p.backward), _EVERYTHING) for index in range(1, 5)},
}


def ids(context: Context) -> Iterable[str]:
    return [f"grad/{name}" for name in THEMES]


def cases(id: str, context: Context) -> Iterable[Case]:
    return sequences(THEMES[id.removeprefix("grad/")], context.rng(id), context.by_depth(4, 25, 250))
