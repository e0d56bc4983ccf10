"""Storages, copies between layouts and dtypes, indexing, and what a tensor tells of itself."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ... import Data, Rule, Sym, host, same, torch
from ...builder import lift
from ...program import Operator
from ...tensors import DTYPES
from .draw import GRADIENT, Draw, Writer

_PROPERTIES = "shape ndim nbytes itemsize dtype layout is_leaf is_sparse is_meta is_quantized is_nested requires_grad"
_QUESTIONS = """dim ndimension numel nelement size stride storage_offset element_size is_contiguous is_floating_point
    is_complex is_signed is_conj is_neg is_inference"""
_FORMATS = ("preserve_format", "contiguous_format", "channels_last", "channels_last_3d")


def _whole(x: Any, data: Data) -> Any:
    """All of a tensor's storage, gaps included."""
    return x.as_strided((len(data.flat()),), (1,), 0)


def questions(d: Draw) -> None:
    x = d.b.let("x", d.data())
    for name in _PROPERTIES.split():
        d.b.observe(name, getattr(x, name))
    for name in _QUESTIONS.split():
        d.b.observe(f"{name}()", getattr(x, name)())
    for name in _FORMATS[1:]:
        d.b.observe(name, x.is_contiguous(memory_format=getattr(torch, name)))
    dim = d.one_of(0, 1, -1, -3)
    d.attempt("one dimension", [x.size(dim), x.stride(dim)])
    d.b.observe("what a leaf lacks", [x.grad, x.grad_fn])
    with d.b.attempt("asking for a gradient"):
        d.b.do(d.one_of(x.requires_grad_(), host.setattr(x, "requires_grad", True)))


def storages(d: Draw) -> None:
    data = d.data(d.shape(1, empty=False), d.one_of(*DTYPES[1:]))
    x = d.b.let("x", data)
    storage = d.b.let("storage", x.untyped_storage())
    d.b.observe("bytes", [storage.nbytes(), storage.size(), storage.tolist(), storage[1 % storage.nbytes()]])
    d.fact("offset", x.data_ptr() - storage.data_ptr(), "alias")
    other = d.b.let("other", storage.clone())
    moves = (storage.fill_(1), other.fill_(2), storage.copy_(other), storage.resize_(storage.nbytes() + 16))
    for move in d.some(moves, 3):
        d.b.do(move)
        d.b.observe("x", x)
        d.b.do(other.resize_(storage.nbytes()).fill_(3))


def set_to(d: Draw) -> None:
    b, dtype = d.b, d.one_of(*DTYPES)
    source, x = b.let("source", d.dense((4, 6), dtype)), b.let("x", d.data(None, dtype))
    view, storage = b.let("view", x.view_as(x)), source.untyped_storage()
    window = (d.one_of(0, 1, 5), *d.one_of(((2, 3), (6, 2)), ((3,), (4,)), ((2, 2), (1, 0)), ((2, 3),), ((), ())))
    other = d.dense((2,), "int16" if dtype != "int16" else "int32")
    with b.attempt("set_"):
        args = d.one_of((), (source,), (source[1:, ::2],), (storage,), (storage, *window), (storage, *window), (other,))
        d.fact("returns itself", same(x.set_(*args), x), "identity")
    b.observe("tensors", [x, view])
    d.fact("place", [x.storage_offset(), x.is_set_to(source)], "alias")
    b.do(source.fill_(1))
    d.fact("x after a write to the source", x, "alias")


def data_assigned(d: Draw) -> None:
    """A parameter gets another tensor's memory, of any shape, layout and dtype, as when a table grows or is cast."""
    b, dtype = d.b, d.one_of("float32", "float32", "float64", "bfloat16", "int64")
    x = b.let("x", torch.nn.Parameter(d.dense(d.shape(empty=False))))
    view, source = b.let("view", x.detach()), b.let("source", d.data(d.one_of(None, (2, 3)), dtype))
    with b.attempt("assignment"):
        b.assign(x.data, source)
    b.observe("tensors", [x, view])
    d.shared(x=x, view=view, source=source)
    b.do((x * x).sum().backward())
    b.observe("x.grad", x.grad, GRADIENT)


def reinterpreted(d: Draw) -> None:
    x = d.b.let("x", d.data(d.shape(empty=False), d.one_of(*DTYPES[1:])))
    with d.b.attempt("view"):
        y = d.b.let("y", x.view(getattr(torch, d.one_of("uint8", "int16", "int32", "int64"))))
        d.b.observe("y", y)
        d.shared(x=x, y=y)


def loose_mask(d: Draw) -> None:
    """Bools that are stored as bytes other than 0 and 1, as those of a one-bit image are."""
    mask = d.b.let("mask", d.b.let("bytes", d.dense(d.wide(d.shape(1, empty=False)), "uint8")).mul(6).view(torch.bool))
    uses = mask.float(), mask.to(torch.int64), mask.sum(), mask.nonzero(), mask.cpu().tolist(), (~mask).int()
    d.b.observe("result", d.one_of(*uses, torch.ones(mask.shape)[mask], torch.where(mask, 1, 2)))


def _castable(d: Draw, shape: tuple[int, ...], to: str) -> Data:
    """C leaves undefined what a negative float becomes as an unsigned integer, and `Draw` makes none."""
    return d.data(shape, d.one_of(to, d.one_of(*DTYPES)))


def copy_into(d: Draw) -> None:
    data = d.data(d.wide(d.shape()), d.one_of(None, "float32"))
    x = d.b.let("x", data)
    shape = tuple(d.one_of(size, size, size, 1) for size in data.shape)[d.one_of(0, 0, 0, 1) :]
    source = d.b.let("source", _castable(d, shape, data.dtype))
    d.b.do(d.one_of(*[x.copy_(source, non_blocking=d.chance())] * 4, x.fill_(3), x.zero_()))
    d.b.observe("x", x)
    d.fact("x's storage", _whole(x, data), "mutation")


def converted(d: Draw) -> None:
    name = d.one_of(*DTYPES)
    x, dtype = d.b.let("x", _castable(d, d.wide(d.shape(empty=False)), name)), getattr(torch, name)
    options = d.one_of(
        {}, {}, {"copy": True}, {"non_blocking": True}, {"memory_format": getattr(torch, d.one_of(*_FORMATS))}
    )
    like = d.dense((1,), name)
    with d.b.attempt("conversion"):
        ways = (
            x.to(dtype, **options),
            x.to("cpu", dtype, **options),
            x.to(like, **options),
            x.type(dtype),
            x.type_as(like),
        )
        y = d.b.let("y", d.one_of(*ways))
        d.b.observe("y", y)
        d.fact("returns itself", same(x, y), "identity")


def _key(d: Draw, shape: tuple[int, ...], distinct: bool) -> tuple[Any, tuple[int, ...]]:
    """An index of every kind of part, and the shape of what it selects. With `distinct`, no place is met twice."""
    parts: list[Any] = [d.rng.random(shape) < 0.6] if d.chance(0.08) else []
    length, dim = d.one_of(0, 1, 2, 2, 2), len(shape) * len(parts)
    is_grid = d.chance(0.15)  # all its parts are matrices of indices
    while dim < len(shape) and (not parts or d.chance(0.8)):
        size = shape[dim]
        rows = d.rng.permutation(size)[:length] if distinct else d.rng.integers(size, size=length)
        rows = rows - size * d.rng.integers(2, size=len(rows))
        span = slice(d.one_of(None, 1, -2, 9), d.one_of(None, None, -1, 9), d.one_of(None, None, 2))
        mask = d.rng.random(shape[dim : dim + d.one_of(1, 1, 2)]) < 0.6
        indices = (rows, rows.astype("int32"), rows[:, None], rows.tolist() or rows)
        part = d.one_of(int(d.rng.integers(-size, size)), span, span, slice(None), None, mask, d.one_of(*indices), rows)
        parts.append(part := rows[:, None] if is_grid else part)
        dim += mask.ndim if part is mask else part is not None
    key = (..., *parts) if shape[len(shape) - dim :] == shape[:dim] and d.chance(0.3) else tuple(parts)
    # PyTorch applies whole numbers first, where NumPy counts them among the arrays.
    model, rest = np.empty(shape), [slice(part, part + 1 or None) if type(part) is int else part for part in key]
    try:
        selected = model[tuple(rest)].shape
    except IndexError:
        return _key(d, shape, distinct)
    is_bare = len(key) == 1 and d.chance()
    return key[0] if is_bare else key, selected if not any(type(part) is int for part in key) else ()


def indexed(d: Draw) -> None:
    shape = d.shape(1, empty=False)
    x = d.b.let("x", data := d.data(shape, d.one_of("float32", None)))
    if trains := data.dtype == "float32":
        d.b.do(x.requires_grad_())
    y = d.b.let("y", x[(key := d.b.let("key", _key(d, shape, distinct=False)[0]))])
    d.fact("the key afterwards", key, "mutation")
    d.b.observe("y", y, Rule("exact", ignore=("strides",)))
    d.shared(x=x, y=y)
    if trains:
        d.b.do(y.square().sum().backward())
        d.b.observe("x.grad", x.grad, GRADIENT)


def assigned(d: Draw) -> None:
    data = d.data(d.wide(d.shape(1, empty=False)), d.one_of(None, "float32"))
    x, (key, shape) = d.b.let("x", data), _key(d, data.shape, distinct=True)
    tensors = [d.data(part, data.dtype) for part in (shape, shape, shape[-1:], ()) if math.prod(part) < 20_000]
    value = d.b.let("value", d.one_of(3, True, 2.5, *tensors))
    with d.b.attempt("assignment"):
        d.b.assign(x[key], x[key] * value if d.chance(0.2) and data.dtype == "float32" else value)
    d.b.observe("x", x)
    d.fact("x's storage", _whole(x, data), "mutation")


def augmented(d: Draw) -> None:
    """`x[key] += ...` reads, adds and assigns, so a place that the key meets twice gets one addition."""
    data = d.data(d.shape(1, empty=False), d.one_of("float32", "int64"))
    x, (key, _) = d.b.let("x", data), _key(d, data.shape, distinct=False)
    part = d.b.let("part", x[key])
    d.b.assign(x[key], Sym(Operator(d.one_of("iadd", "imul"), lift((part, d.one_of(2, x[key].clone()))))))
    d.b.observe("x", x)


WRITERS: dict[str, Writer] = {
    "Tensor/questions": questions,
    "Tensor.untyped_storage/bytes": storages,
    "Tensor.set_/shared": set_to,
    "Tensor.data/assigned": data_assigned,
    "Tensor.view/dtype": reinterpreted,
    "Tensor.view/mask": loose_mask,
    "Tensor.copy_/layouts": copy_into,
    "Tensor.to/dtypes": converted,
    "Tensor.__getitem__/keys": indexed,
    "Tensor.__setitem__/keys": assigned,
    "Tensor.__setitem__/augmented": augmented,
}
