"""A call on other small shapes. Most of the database's sizes are 5, where a kernel's paths part at 1, 2, 4 and 8."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from ...tensors import Data, is_inexact
from . import traits, values
from .assembly import Assembler
from .parameters import Bound, is_ints
from .sizes import Shape, Sizes

_SIZES = (1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 4, 6, 7, 8, 8, 12, 16)
_RANKS = (1, 2, 2, 2, 3, 3, 3, 4, 4, 5)
_MOST = 1600  # elements in all
_SHAPE_ARGUMENTS = ("normalized_shape", "shape", "size")


def on_small_shapes(make: Assembler, call: Bound) -> Bound | None:
    """A guess. Where all tensors have one shape, its rank and the call's dimensions are drawn too."""
    path, first = make.entry.path, call.tensors[0].shape
    sizes = Sizes(make, [call.sample], 1)
    if not (sizes.samples or (traits.overwrites(path) and call.dims and "unpool" not in path)):
        return None
    keeps_rank = not make.entry.is_pointwise and any(is_ints(value) for value in _options(call).values())
    keeps_rank |= not (make.entry.is_pointwise or call.dims) and make.rng.random() < 0.7
    if {data.shape for data in call.tensors} <= {first, ()} and not keeps_rank:
        shape = tuple(_size(make) for _ in range(max(make.pick(_RANKS), len(call.dims))))
        call, shapes = _on_any_dims(make, call, len(shape)), [data.shape and shape for data in call.tensors]
    else:
        call, shapes = _size_for_size(make, call)
    if sum(map(math.prod, shapes)) > (150 if traits.is_superlinear(path) and not traits.is_common(path) else _MOST):
        return None
    if path == "combinations" and math.prod(shapes[0]) > 4:
        return None
    tensors = [
        _indices(make, call, data, shape, shapes[0])
        if place and data.dtype == "int64" and traits.checks_indices(path) and _is_index(make, call, place)
        else sizes.grown(data, shape)
        for place, (data, shape) in enumerate(zip(call.tensors, shapes))
    ]
    if any(data is None for data in tensors):
        return None
    outputs = tuple((i, dtype, shapes[0] if old == first else old, trains) for i, dtype, old, trains in call.outputs)
    return replace(call.with_tensors({i: data for i, data in enumerate(tensors) if data}), outputs=outputs)


def _size(make: Assembler) -> int:
    return 0 if make.rng.random() < 0.01 else int(make.pick(_SIZES))


def _options(call: Bound) -> dict[str, Any]:
    return {name: value for name, value in call.arguments.items() if name not in call.dims}


def _on_any_dims(make: Assembler, call: Bound, rank: int) -> Bound:
    """No dimension is named twice. Each counts from either end."""
    free = [int(dim - rank * make.rng.integers(2)) for dim in make.rng.permutation(rank)]
    if len(call.dims) == 1 and call.parameters[name := next(iter(call.dims))].kind == "ints":
        count = rank if make.entry.path.startswith("permute") else make.pick((1, 1, 2, 2, 3, rank))
        several = free[:count] if make.rng.random() < 0.5 else tuple(sorted(free[:count], key=lambda dim: dim % rank))
        return call.given(**{name: several[0] if count == 1 and type(call.dims[name]) is int else several})
    return call.given(**{name: free.pop() if type(old) is int else [free.pop()] for name, old in call.dims.items()})


def _size_for_size(make: Assembler, call: Bound) -> tuple[Bound, list[Shape]]:
    """Sizes that were equal stay so, also in an argument that gives a shape."""
    new = {size: _size(make) for size in sorted({size for data in call.tensors for size in data.shape} - {0, 1})}
    given = {name: value for name, value in _options(call).items() if name in _SHAPE_ARGUMENTS and is_ints(value)}
    call = call.given(**{name: type(value)(new.get(old, old) for old in value) for name, value in given.items()})
    return call, [tuple(new.get(old, old) for old in data.shape) for data in call.tensors]


def _is_index(make: Assembler, call: Bound, place: int) -> bool:
    """Among integers, the tensor after the indices holds what they move."""
    return is_inexact(make.dtype) or place == 1 or not call.dims


def _indices(make: Assembler, call: Bound, data: Data, shape: Shape, indexed: Shape) -> Data | None:
    dim = next((value for value in call.dims.values() if type(value) is int), None)
    limit = min(indexed, default=1) if dim is None or not indexed else indexed[dim % len(indexed)]
    if not traits.overwrites(make.entry.path):
        return values.drawn(data, shape, (0, max(limit - 1, 0)), make.rng)
    # No two writes may meet.
    axis = (dim or 0) % max(len(shape), 1)
    if not shape or shape[axis] > limit:
        return None
    orders = make.rng.random((*shape[:axis], limit, *shape[axis + 1 :])).argsort(axis)
    return values.like(data, orders.take(range(shape[axis]), axis))
