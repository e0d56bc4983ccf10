"""Moves that make, change and drop tensors."""

from __future__ import annotations

import math
from typing import Any

from ...builder import host, torch
from .world import Known, Shape, World

OWN_LAYOUTS = ("transposed", "transposed", "stepped", "offset")


def _new_leaf(w: World, parameter: bool) -> Known:
    shape = w.shape if w.sparse or w.chance(0.85) else w.pick(((3,), (), (math.prod(w.shape),)))
    data = w.data(shape, w.dtype, requires_grad=not parameter, layouts=OWN_LAYOUTS)
    value = torch.nn.Parameter(data) if parameter else data
    return w.add("p" if parameter else "x", value, shape, w.dtype, tracked=True, parameter=parameter)


def leaf(w: World) -> None:
    _new_leaf(w, parameter=False)


def parameter(w: World) -> None:
    _new_leaf(w, parameter=True)


def constant(w: World) -> None:
    w.add("c", w.data(w.shape, w.dtype, layouts=OWN_LAYOUTS), w.shape, w.dtype)


def _views(t: Any, shape: Shape) -> list[tuple[Any, Shape]]:
    count = math.prod(shape)
    views = [(t.view_as(t), shape), (t[...], shape), (t.reshape(count), (count,)), (t.unsqueeze(0)[0], shape)]
    if shape and shape[0]:
        views += [(t[0], shape[1:]), (t[1:], (shape[0] - 1, *shape[1:])), (t.unbind()[-1], shape[1:])]
        views += [(t[..., ::2], (*shape[:-1], (shape[-1] + 1) // 2)), (t.chunk(1)[0], shape)]
    if len(shape) == 2 and shape[0] != shape[1]:
        views += [(t.t(), shape[::-1]), (t.t().t(), shape)]
    return views


def view(w: World) -> None:
    base = w.tensor()
    value, shape = w.pick(_views(base.it, base.shape))
    context = torch.no_grad() if w.chance(0.1) else None
    w.derive("v", value, shape, base.dtype, context=context, tracked=base.tracked, leaf=not base.tracked)


def detach(w: World) -> None:
    """Another tensor on the same memory: `detach` shares the version, and `data` does not."""
    base = w.tensor()
    tracked = w.chance(0.3)
    value = w.pick((base.it.detach(), base.it.data))
    w.derive("d", value.requires_grad_() if tracked else value, base.shape, base.dtype, tracked=tracked)


def compute(w: World) -> None:
    """Ops that save their inputs, their result or nothing, and that pass a gradient on whole, to two, or as a view."""
    first = w.tensor(wish=lambda t: t.live)
    second = w.partner(first)
    a, b, shape, both = first.it, second.it, first.shape, first.tracked or second.tracked
    forms = [(value, shape, both) for value in (a * b, a * b, a + b, a + b, a - b, torch.stack([a, b])[0])]
    forms += [(value, shape, first.tracked) for value in (a * 2, a + 1, -a, a.clone(), a * a, a.contiguous() * 1)]
    forms += [(a.sum(), (), first.tracked), (a * w.data(shape, first.dtype), shape, first.tracked)]
    if "complex" not in first.dtype:
        forms += [(a.relu(), shape, first.tracked)]
    if shape and shape[0]:
        forms += [(a[[0] * shape[0]], shape, first.tracked), (a + b.sum(0), shape, both)]
    value, shape, tracked = w.pick(forms)
    context = torch.no_grad() if w.chance(0.05) else None
    w.derive("y", value, shape, first.dtype, context=context, tracked=tracked, leaf=not tracked)


def look(w: World) -> None:
    """Values are read into Python, which makes a lazy library compute them, and must leave the graph as it is."""
    t = w.tensor(wish=lambda t: t.live).it
    with w.attempt("look"):  # the tensor's making may have been refused
        w.b.do(w.pick((t.tolist(), host.repr(t), t.sum().item(), (t != 0).tolist(), (t.real > 0).tolist())))


def write(w: World) -> None:
    """Write in place: in the graph, under `no_grad`, or through `data` or `detach`."""
    target = w.tensor()
    source = w.partner(target)
    ways = ("no_grad", "no_grad", "data", "detach", "plain") if target.leaf and target.tracked else ("plain",) * 4
    way = w.pick((*ways, "no_grad"))
    t = {"data": target.it.data, "detach": target.it.detach()}.get(way, target.it)
    # The source is a copy, since the result of reading what is being written is not defined.
    operand = source.it.clone()
    unary, binary = [t.add_(1), t.mul_(-1), t.zero_()], [t.add_(operand), t.mul_(operand), t.copy_(operand)]
    index = w.pick(range(7))
    with w.attempt("write"), w.within(torch.no_grad() if way == "no_grad" else None):
        if index < 6:
            w.b.do((unary + binary)[index])
        elif target.shape and target.shape[0]:
            w.b.assign(t[0], operand[-1])
        else:
            w.b.assign(t[...], operand)
    if way == "plain" and index >= 3 and source.tracked and not target.tracked:
        target.tracked, target.leaf = True, False


def replace_data(w: World) -> None:
    target = w.trainable()
    value = w.data(target.shape, target.dtype, layouts=OWN_LAYOUTS) if w.chance(0.6) else w.partner(target).it
    with w.attempt("assign data"):
        w.b.assign(target.it.data, value)


def freeze(w: World) -> None:
    """Turn `requires_grad` off, or on again."""
    target = w.tensor(wish=lambda t: t.leaf)
    tracked = not target.tracked
    with w.attempt("freeze" if target.tracked else "thaw"):
        if w.chance(0.5):
            w.b.do(target.it.requires_grad_(tracked))
        else:
            w.b.assign(target.it.requires_grad, tracked)
    target.tracked = tracked or not target.leaf


def cut_history(w: World) -> None:
    target = w.tensor(wish=lambda t: not t.leaf)
    with w.attempt("detach_"):
        w.b.do(target.it.detach_())
    target.tracked, target.leaf = False, True


def duplicate(w: World) -> None:
    """A deep copy takes the gradient along, unless it is of a parameter; a shallow copy does not."""
    source = w.tensor(wish=lambda t: t.leaf and t.has_grad)
    copy = host.copy.deepcopy if w.chance(0.8) else host.copy.copy
    w.derive("copy", copy(source.it), source.shape, source.dtype, tracked=source.tracked)


def drop(w: World) -> None:
    if len(w.tensors) > 1:
        w.forget(w.pick(w.tensors[1:]))


def drop_and_watch(w: World) -> None:
    """Drop a tensor, and see in the surveys when it is freed. The collector is off, so that only counts decide."""
    target = w.pick(w.tensors[1:])
    w.once("collector", host.gc.disable)
    with w.attempt("watch"):
        w.b.let(f"{target.name}_ref", host.weakref.ref(target.it))
    w.forget(target)
