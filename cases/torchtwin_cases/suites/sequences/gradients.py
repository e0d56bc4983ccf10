"""Moves that assign, share, alias, change and delete gradients, rightly and wrongly."""

from __future__ import annotations

import math
from typing import Any

from ...builder import host, torch
from .tensors import OWN_LAYOUTS
from .world import Known, World


def _assign(w: World, target: Known, value: Any) -> None:
    with w.attempt("assign grad"):
        w.b.assign(target.it.grad, value)
    target.has_grad = value is not None


def assign_new(w: World) -> None:
    target = w.trainable()
    data = w.data(target.shape, target.dtype, layouts=OWN_LAYOUTS)
    _assign(w, target, w.add("g", data, target.shape, target.dtype).it if w.chance(0.7) else data)


def assign_existing(w: World) -> None:
    target = w.trainable()
    _assign(w, target, w.partner(target).it)


def assign_with_history(w: World) -> None:
    """A gradient that requires grad: a leaf, a result, or a view of one, which cannot be detached."""
    target = w.trainable()
    source = w.data(target.shape, target.dtype, requires_grad=True)
    scaled = torch.mul(source, 2)
    index = w.pick(range(4))
    value = (source, scaled, scaled, scaled[...])[index]
    _assign(w, target, w.add("g", value, target.shape, target.dtype, tracked=True, leaf=index == 0).it)


def assign_tagged(w: World) -> None:
    """A gradient with an attribute, and often of a subclass, that only its owner keeps alive."""
    target = w.trainable()
    value: Any = w.data(target.shape, target.dtype)
    if w.chance(0.6):
        value = torch.Tensor.as_subclass(value, w.once("Tagged", lambda: host.type("Tagged", (torch.Tensor,), {})))
    grad = w.add("g", value, target.shape, target.dtype)
    w.b.assign(grad.it.tag, grad.name)
    _assign(w, target, grad.it)
    w.forget(grad)


def ask_class(w: World) -> None:
    target = w.tensor(wish=lambda t: t.has_grad)
    with w.attempt("class"):
        w.b.observe("class of grad", host.type(target.it.grad))


def assign_flat(w: World) -> None:
    """Gradients that are pieces of one buffer, as in data-parallel training."""
    first = w.trainable()
    targets = list(dict.fromkeys([first, w.partner(first)]))
    size = math.prod(first.shape)
    flat = w.add("flat", w.data((2 * size + 1,), first.dtype), (2 * size + 1,), first.dtype)
    for index, target in enumerate(targets):
        _assign(w, target, flat.it[1 + index * size : 1 + (index + 1) * size].view(first.shape))


def assign_sparse(w: World) -> None:
    target = w.tensor(lambda t: len(t.shape) == 2 and 0 not in t.shape, lambda t: t.leaf and t.tracked)
    rows = [w.pick(range(target.shape[0])) for _ in range(w.pick((1, 2, 3)))]
    value = torch.sparse_coo_tensor([rows], w.data((len(rows), target.shape[1]), target.dtype), target.shape)
    _assign(w, target, w.add("g", value, target.shape, target.dtype, opaque=True).it)


def share(w: World) -> None:
    source = w.tensor(wish=lambda t: t.has_grad)
    target = w.tensor(lambda t: t is not source and t.shape == source.shape, lambda t: t.leaf and t.tracked)
    _assign(w, target, source.it.grad)


def assign_wrongly(w: World) -> None:
    """Each must be refused, and leave the old gradient."""
    target = w.tensor(wish=lambda t: t.has_grad)
    shape, dtype = target.shape, target.dtype
    shapes = ((1, *shape), (*shape, 1), shape[1:] if shape else (2,), (math.prod(shape) + 1,))
    dtypes = [other for other in ("float16", "float32", "float64", "complex64", "int64") if other != dtype]
    wrong = (target.it, w.data(w.pick(shapes), dtype), w.data(shape, w.pick(dtypes)), w.pick((0, 1.5, [1.0], "grad")))
    with w.attempt("assign a wrong grad"):
        w.b.assign(target.it.grad, w.pick(wrong))


def clear(w: World) -> None:
    target = w.tensor(wish=lambda t: t.has_grad)
    with w.attempt("clear grad"):
        if w.chance(0.6):
            w.b.assign(target.it.grad, None)
        else:
            w.b.delete(target.it.grad)
    target.has_grad = False


def hold(w: World) -> None:
    """Keep a reference to a gradient, which later moves must go on changing or leave alone."""
    source = w.tensor(lambda t: t.has_grad)
    w.derive("g", source.it.grad, source.shape, source.dtype, opaque=w.sparse)


def read(w: World) -> None:
    """Reading the gradient of a non-leaf warns, unless it has one or retains it."""
    source = w.tensor(wish=lambda t: not t.leaf)
    with w.attempt("read grad", warnings=True):
        w.b.do(source.it.grad)


def change(w: World) -> None:
    target = w.tensor(lambda t: t.has_grad)
    grad = target.it.grad
    with w.attempt("change grad"):
        if w.chance(0.3):
            w.b.assign(grad, host.operator.imul(grad, 2))
        else:
            w.b.do(w.pick((grad.mul_(0.5), grad.zero_(), grad.detach().mul_(-1), grad.detach_())))


def set_grad_dtype(w: World) -> None:
    target = w.tensor(lambda t: "complex" not in t.dtype, lambda t: t.leaf and t.tracked)
    with w.attempt("assign grad_dtype"):
        w.b.assign(target.it.grad_dtype, w.pick((None, torch.float32, torch.float64)))
    if w.chance(0.5):
        _assign(w, target, w.data(target.shape, w.pick(("float32", "float64"))))
