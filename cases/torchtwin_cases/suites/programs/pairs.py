"""`programs/pairs/DTYPE`: each everyday op on the fresh result of each other, and on its own result.

A lazy or compiling library sees the two together, and a view keeps a mark of how it was made. Drawn graphs meet too few
of these pairs, so they are listed in full. Where a step refuses what it gets, the refusal is compared.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import methodcaller
from typing import Any

import numpy as np

from ... import Builder, Case, Context, Data, Rule, probe, torch

F = torch.nn.functional
Step = Callable[[Any], Any]

VARIANTS = ("float32", "float16", "int64", "int32", "bool")
_SHAPES = ((3, 4), (4, 4), (2, 3, 4), (2, 2, 3, 2), (2, 2, 2, 3, 2))
_LARGE_SHAPES = ((70, 66), (2, 2050), (2050, 2), (5, 33, 34))
_TOGETHER = 12  # second steps in one case
_RULE = Rule("sum", scale=4.0, ignore=("strides",))
_FIRST = torch.zeros(1, dtype=torch.int64)


def _methods(names: str, *args: Any) -> list[Step]:
    return [methodcaller(name, *args) for name in names.split()]


def _with_its_mirror(name: str) -> Step:
    return lambda t: getattr(t, name)(t.flip(-1))


_VIEWS: list[Step] = [
    *_methods("flatten squeeze contiguous detach diagonal"),
    *_methods("unsqueeze", 1),
    *(lambda t: t.transpose(0, -1), lambda t: t[1:], lambda t: t[-1], lambda t: t[..., ::2], lambda t: t[..., 0]),
    *(
        lambda t: t.narrow(-1, 1, 1),
        lambda t: t.reshape(-1, 2),
        lambda t: t[-1].flatten(0, -2),
        lambda t: t.movedim(0, -1),
    ),
]
_ANY_DTYPE: list[Step] = [
    *_VIEWS,
    *_methods("clone sum any all max min float double long bool tril logical_not nonzero count_nonzero"),
    *_methods("sum cumsum amax flip", 0),
    *_methods("sum cumsum any roll", -1),
    *map(_with_its_mirror, ("add", "mul", "maximum", "eq", "le", "gt")),
    *(lambda t: t.repeat_interleave(2, 0), lambda t: t.chunk(2, -1)[-1]),
    *(lambda t: torch.cat([t, t], -1), lambda t: torch.stack([t, t]), lambda t: t.index_select(0, _FIRST)),
    *(lambda t: torch.ones(t.shape, dtype=t.dtype), lambda t: torch.full_like(t, 2), lambda t: t.new_zeros(t.shape)),
    *(lambda t: torch.stack(t.split(1, -1), -1), lambda t: t.repeat(*[1] * 5, 2), lambda t: t.half().float()),
    *(lambda t: t[:1].expand_as(t), lambda t: t.int(), lambda t: t.gather(0, torch.zeros_like(t).long())),
    *(lambda t: t[t != 0], lambda t: t.masked_fill(t == 0, 1), lambda t: torch.where(t > 0, t, t.flip(0))),
    *(lambda t: t.max(-1)[0], lambda t: t.min(0)[0], lambda t: t.sort(-1)[0], lambda t: F.pad(t, (1, 0))),
    *(lambda t: t[..., :1] * t[:1], lambda t: t + torch.full(t.shape[-1:], 0.3, dtype=torch.float64)),
    lambda t: torch.cat([t[..., 1:], t[..., :1]], -1),
]
_NUMBERS: list[Step] = [
    *_methods("neg abs relu square sign argmax argmin"),
    *_methods("argmax prod", -1),
    *(lambda t: t + 1, lambda t: 2 - t, lambda t: t * 3, lambda t: t / 4, lambda t: t.clamp(0, 1)),
    *(lambda t: t.max(0)[1], lambda t: t.topk(1)[0]),
]
_FLOATS: list[Step] = [
    *_methods("exp sin tanh sigmoid mean norm floor"),
    *_methods("softmax log_softmax mean logsumexp", -1),
    *(F.gelu, F.silu, lambda t: t @ t.mT, lambda t: (t * t + 1).log(), lambda t: (t * t + 1).rsqrt()),
    # With the bias, an element that equals the mean gives no zero for a later step to test.
    lambda t: F.layer_norm(t, t.shape[-1:], bias=t.new_full(t.shape[-1:], 0.3), eps=0.5),
]
_REDUCTIONS: list[Step] = [*_methods("sum max any count_nonzero"), *_methods("sum amax", 0), *_methods("sum amin", -1)]
_WRITES: list[Step] = [
    *_methods("zero_ logical_not_"),
    *_methods("fill_ add_ mul_", True),
    *(lambda t: t.copy_(t.flip(0)), lambda t: t.masked_fill_(t != 0, 0), lambda t: t.index_fill_(0, _FIRST, 1)),
    *(lambda t: t.index_copy_(0, _FIRST, t[-1:].clone()), lambda t: t.index_add_(0, _FIRST, t[-1:].clone())),
    *(lambda t: t.index_put_((_FIRST,), t[-1:].clone()), lambda t: t.scatter_(0, torch.zeros_like(t[:1]).long(), 1)),
]


def cases(dtype: str, id: str, context: Context) -> Iterator[Case]:
    rng = context.rng(id)
    steps = _ANY_DTYPE + _NUMBERS * (dtype != "bool") + _FLOATS * ("float" in dtype)
    for first in steps[:: context.by_depth(8, 1, 1)] * context.by_depth(1, 1, 5):
        seconds = [steps[index] for index in rng.permutation(len(steps))]
        # In 16 bits, the last place of a first result may decide a comparison.
        for start in range(0, len(seconds) * (dtype != "float16"), _TOGETHER):
            yield _pairs(_operand(rng, dtype), first, seconds[start : start + _TOGETHER], rng.random() < 0.5)
        for start in range(0, len(seconds) * (dtype == "float32"), _TOGETHER):
            yield _gradients(_operand(rng, dtype), first, seconds[start : start + _TOGETHER])
        if dtype != "float16":  # a compiler splits a long reduction, and fuses the first step into each part
            yield _pairs(_operand(rng, dtype, _LARGE_SHAPES), first, _REDUCTIONS, rng.random() < 0.5)
        yield _repeated(_operand(rng, dtype), first, 1 if dtype == "float16" else 5)
    for view in _VIEWS[:: context.by_depth(4, 1, 1)]:
        for _ in range(context.by_depth(1, 3, 10)):
            yield _written(_operand(rng, dtype), view)


def _operand(rng: np.random.Generator, dtype: str, shapes: tuple[tuple[int, ...], ...] = _SHAPES) -> Data:
    """No two floats of a small one are close, none is near a whole number, and their sums are exact."""
    shape = shapes[rng.integers(len(shapes))]
    places = rng.permutation(max(math.prod(shape), 64))[: math.prod(shape)].reshape(shape) % 64 - 32
    return Data.of((places + 0.25) / 16 if "float" in dtype else places % 2 if dtype == "bool" else places // 8, dtype)


def _pairs(data: Data, first: Step, seconds: list[Step], is_shared: bool) -> Case:
    """With `is_shared`, all second steps take one result of the first."""
    b = Builder()
    x = b.let("x", data)
    shared = b.let("y", first(x)) if is_shared else None
    for number, second in enumerate(seconds):
        with b.attempt(f"pair {number}"):
            b.observe(f"pair {number}", second(shared if is_shared else b.let("y", first(x))))
    return Case(b.program(), ("pair",), _RULE, "tentative")


def _gradients(data: Data, first: Step, seconds: list[Step]) -> Case:
    """The leaf has a second use, so that every pair has a gradient, and none may overwrite it."""
    b = Builder()
    x = b.let("x", replace(data, requires_grad=True))
    for number, second in enumerate(seconds):
        with b.attempt(f"pair {number}"):
            z = b.let("z", second(b.let("y", first(x))))
            loss = (z * probe("upstream", z, number)).sum() + x.sum()
            b.observe(f"pair {number}: x.grad", torch.autograd.grad(loss, x)[0], replace(_RULE, symptom="gradient"))
    return Case(b.program(), ("pair", "gradient"), _RULE)


def _repeated(data: Data, step: Step, times: int) -> Case:
    """Twice on one tensor, and then on its own result."""
    b = Builder()
    x = b.let("x", data)
    b.observe("twice", [step(x), step(x)])
    with b.attempt("on its own result"), b.loop("_", times):
        b.observe("again", b.let("x", step(x)))
    return Case(b.program(), ("pair", "second_call"), _RULE, "tentative")


def _written(data: Data, view: Step) -> Case:
    b = Builder()
    for number, write in enumerate(_WRITES):
        x = b.let("x", data)
        with b.attempt(f"write {number}"):
            b.do(write(b.let("y", view(x))))
        b.observe("the base", x, Rule("exact", "mutation"))
    return Case(b.program(), ("pair", "inplace"), _RULE)
