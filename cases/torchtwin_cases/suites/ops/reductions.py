"""Ops along dimensions. A library picks its kernel by which those are, and by where the elements lie."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np

from ... import Case
from ...layouts import relaid
from . import geometry, traits, values
from .arguments import Arguments
from .parameters import Bound
from .sizes import Sizes

#: The elements of a call whose bulk is reduced, and of one whose bulk is kept and so has to be read back.
_REDUCED, _KEPT = 270_000, 20_000
_SUBSETS = [dims for count in (1, 2, 3) for dims in combinations(range(3), count)]


def reductions(drawn: Arguments) -> Iterator[Case]:
    make, calls = drawn.make, list(filter(_reduces, drawn.calls))
    if not calls or drawn.is_delicate or traits.is_superlinear(drawn.path):
        return
    ways = [(dims, is_reduced) for dims in _SUBSETS for is_reduced in (True, False) if is_reduced or len(dims) < 3]
    takes_several = [call for call in calls if call.parameters[_dim_name(call)].kind == "ints"]
    ways = [(dims, is_reduced) for dims, is_reduced in ways if takes_several or not dims[1:]]
    count = (len(ways) if drawn.effort > 1 else 2) if traits.is_common(drawn.path) else drawn.effort // 3 * 3
    for dims, is_reduced in make.some(ways, count):
        call = make.pick(takes_several if dims[1:] else calls)
        long = [dim for dim in range(3) if (dim in dims) == is_reduced]
        shape = [make.pick((2, 3)) for _ in range(3)]
        room = (_REDUCED if is_reduced else _KEPT) / math.prod(shape[dim] for dim in range(3) if dim not in long)
        for dim in long:
            shape[dim] = math.ceil(max(room, _REDUCED / 2 * is_reduced) ** (1 / len(long))) + dim
        grown = Sizes(make, [], 1).grown(call.tensors[0], tuple(shape))
        grown = relaid(grown, "transposed") if make.rng.random() < 0.25 else grown
        sample = call.with_tensors({0: grown}).given(**{_dim_name(call): dims if dims[1:] else dims[0]}).sample
        yield make.case(sample, "large", "each_dim")


def more_than_half_counts(drawn: Arguments) -> Iterator[Case]:
    """In 16 bits, one result from more equal elements than float16 can count, and its gradient."""
    calls = [call.bare for call in drawn.calls if len(call.tensors) == 1 and call.tensors[0].numel > 1]
    calls = [call for call in calls if call.outputs and all(math.prod(output[2]) == 1 for output in call.outputs)]
    if drawn.make.dtype in ("float16", "bfloat16") and not drawn.is_delicate and not traits.is_superlinear(drawn.path):
        for call in drawn.make.some(calls, int(not traits.draws(drawn.path))):
            level = values.like(call.tensors[0], np.full(70_000, 2.0**-4))
            sample = call.given(**dict.fromkeys(call.dims, 0)).with_tensors({0: level}).sample
            yield drawn.make.case(sample, "large", "ties", order=int(drawn.has_gradient(call)))


def in_each_order(drawn: Arguments) -> Iterator[Case]:
    """A common op along each set of three dimensions, with those in each order in memory."""
    make = drawn.make
    calls = [call.bare for call in drawn.calls if len(call.tensors) == len(call.dims) == 1 and call.tensors[0].numel]
    if not calls or not traits.is_common(drawn.path) or drawn.effort == 1:
        return
    for order in permutations(range(3)):
        call, shape = make.pick(calls), tuple(make.some((4, 8, make.pick((3, 12))), 3))
        data = geometry.in_order(Sizes(make, [], 1).grown(call.tensors[0], shape), order)
        for dims in _SUBSETS[: 7 if call.parameters[_dim_name(call)].kind == "ints" else 3]:
            sample = call.with_tensors({0: data}).given(**{_dim_name(call): dims if dims[1:] else dims[0]}).sample
            yield make.case(sample, "permuted", "each_dim", order=int(drawn.has_gradient(call)))


def _dim_name(call: Bound) -> str:
    return next(iter(call.dims))


def _reduces(call: Bound) -> bool:
    """Whether the call has one tensor and one argument for dimensions, and leaves nothing of the first of those."""
    if len(call.tensors) != 1 or len(call.dims) != 1 or not (shape := call.tensors[0].shape) or 0 in shape:
        return False
    dims = call.dims[_dim_name(call)]
    terms = math.prod(shape[dim % len(shape)] for dim in ([dims] if type(dims) is int else dims))
    return terms > 1 and len(call.outputs) < 3 and math.prod(call.outputs[0][2]) * terms == math.prod(shape)
