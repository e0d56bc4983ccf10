"""Changes to the dimensions of a call's tensors that keep it valid for most ops. Each gives None where it cannot."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...tensors import Data, Recipe, dense_strides, is_inexact
from . import values
from .parameters import Bound

#: Past what 16 bits count, which is the limit of a GPU's grid in two of its directions.
LONG = 65_600
_MOST = 4000  # elements of a tensor that gains dimensions


def _renumbered(call: Bound, new: Callable[[int], int]) -> Bound:
    """The call with other numbers for the dimensions that it names. `new` gets them counted from the front."""
    rank = max(len(call.tensors[0].shape), 1)

    def renumber(value: Any) -> Any:
        return new(value % rank) if type(value) is int else type(value)(map(renumber, value))

    return call.given(**{name: renumber(value) for name, value in call.dims.items()})


def _named_dims(call: Bound) -> list[int]:
    rank = max(len(call.tensors[0].shape), 1)
    return [int(dim) % rank for value in call.dims.values() for dim in np.ravel(value)]


def _alike(call: Bound) -> dict[int, Data]:
    """The tensors that have the rank of the first, by position."""
    tensors = call.tensors
    return {place: data for place, data in enumerate(tensors) if len(data.shape) == len(tensors[0].shape)}


def on_dim(call: Bound, dim: int) -> Bound | None:
    """The first dimension that the call names is swapped with `dim`, in its tensors too."""
    rank, named = len(call.tensors[0].shape), _named_dims(call)
    if not named or not -rank <= dim < rank:
        return None
    own, other = named[0], dim % rank
    swapped = {place: values.like(data, data.array().swapaxes(own, other)) for place, data in _alike(call).items()}
    swap = {other: own, own: dim}
    return _renumbered(call, lambda old: swap.get(old, old)).with_tensors(swapped)


def with_rank(call: Bound, rank: int, rng: np.random.Generator, keeps_values: bool) -> Bound | None:
    """Leading dimensions come or go. With `keeps_values`, new slices repeat the old one."""
    extra = rank - len(call.tensors[0].shape)
    if not extra or min(_named_dims(call), default=rank - extra) < -extra:
        return None
    leading, changed = tuple(rng.choice([1, 2, 2, 3], max(extra, 0)).tolist()), {}
    for place, data in _alike(call).items():
        shape = (*leading, *data.shape)
        if not data.numel or math.prod(shape) > _MOST:
            return None
        if extra < 0:
            changed[place] = values.like(data, data.array()[(0,) * -extra])
        elif keeps_values or (place and not is_inexact(data.dtype)):
            changed[place] = values.like(data, np.broadcast_to(data.array(), shape))
        else:
            changed[place] = values.drawn(data, shape, values.span(data), rng)
    return _renumbered(call, lambda old: old + extra).with_tensors(changed)


def with_unit_dim(call: Bound, rng: np.random.Generator) -> Bound | None:
    """One size becomes 1 in every tensor that has it there."""
    first = call.tensors[0].shape
    if not (long := [dim for dim, size in enumerate(first) if size > 1]):
        return None
    dim = rng.choice(long)
    alike = {place: data for place, data in _alike(call).items() if data.shape[dim] == first[dim]}
    return call.with_tensors({place: values.like(data, data.array().take([0], dim)) for place, data in alike.items()})


def with_long_dim(call: Bound, place: int, most: int, rng: np.random.Generator) -> Bound | None:
    """The first dimension of one tensor gets `LONG`: a batch, or a weight's channels, in all that share it."""
    tensors = call.tensors
    if place >= len(tensors) or not tensors[place].shape or not tensors[place].numel:
        return None
    own = tensors[place].shape

    def shares(index: int, shape: tuple[int, ...]) -> bool:
        if place:
            return index == place or (index > place and shape == own[:1])
        # Where an op names a dimension, a shorter operand of that size is an index along it and no batch.
        is_batch = not call.dims and shape[:1] == own[:1] and (len(own) < 3 or not is_inexact(tensors[index].dtype))
        return shape == own or is_batch or (len(shape) == len(own) == 3 and shape[0] == own[0] and len(tensors) == 2)

    chosen = {index: data for index, data in enumerate(tensors) if data.numel and shares(index, data.shape)}
    if sum(data.numel for data in (tensors if place else chosen.values())) // (1 if place else own[0]) > most:
        return None
    shapes = {index: (LONG, *data.shape[1:]) for index, data in chosen.items()}
    return call.with_tensors({i: values.drawn(data, shapes[i], values.span(data), rng) for i, data in chosen.items()})


def thinned(call: Bound, most: int) -> Bound:
    """No size stays greater than `most`."""
    cut = {i: data.array()[(slice(most),) * len(data.shape)] for i, data in enumerate(call.tensors)}
    return call.with_tensors({i: values.like(call.tensors[i], array) for i, array in cut.items()})


def is_ambiguous(data: Data) -> bool:
    """With a size of 1 a strided tensor has several layouts at once, and PyTorch's kernels disagree on which."""
    return data.strides is not None and 1 in data.shape


def permuted(data: Data, rng: np.random.Generator) -> Data:
    """The same elements without gaps, with the dimensions in another order in memory."""
    order = rng.permutation(len(data.shape))
    return in_order(data, np.roll(order, 1) if (np.diff(order) > 0).all() else order)


def in_order(data: Data, order: Any) -> Data:
    """The same elements without gaps. `order` lists the dimensions from the outermost in memory."""
    stored = data.array().transpose(order)
    strides = np.array(dense_strides(stored.shape), int)[np.argsort(order)]
    return replace(data, storage=stored.tobytes(), strides=tuple(strides.tolist()), offset=0)


def windows(data: Data) -> Data:
    """Rows that overlap, as those of `unfold` do. Each starts one element after the last."""
    if len(data.shape) < 2 or not data.numel:
        return data
    *leading, rows, columns = data.shape
    strides = *dense_strides((*leading, rows + columns - 1))[:-1], 1, 1
    stored = data if isinstance(data.storage, Recipe) else replace(data, storage=data.array().tobytes())
    return replace(stored, strides=strides, offset=0)


def scattered(data: Data, rng: np.random.Generator) -> Data:
    """The same elements as a slice of a larger tensor whose dimensions are in another order."""
    if not data.numel or isinstance(data.storage, Recipe):
        return data
    strides, step = [0] * len(data.shape), int(rng.choice([1, 1, 2]))
    for dim in rng.permutation(len(data.shape)):
        strides[dim] = step
        step *= data.shape[dim] + int(rng.choice([0, 0, 1]))
    elements, offset = data.array(), int(rng.choice([0, 1, 5]))
    storage = np.resize(elements.reshape(-1)[::-1], offset + step)
    steps = [stride * storage.itemsize for stride in strides]
    np.lib.stride_tricks.as_strided(storage[offset:], data.shape, steps)[...] = elements
    return replace(data, storage=storage.tobytes(), strides=tuple(strides), offset=offset)
