"""Ways to make a program smaller. Each pass gives edits, the boldest first; an edit maps a program to another."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from torchtwin_cases.layouts import contiguous
from torchtwin_cases.program import (
    Attr,
    Call,
    For,
    Function,
    Host,
    Let,
    Lib,
    Observe,
    Probe,
    Program,
    Try,
    Var,
    With,
    map_tensors,
    substitute,
    walk,
)
from torchtwin_cases.tensors import Data, Recipe, is_inexact

from ..judging.verdict import Verdict

Edit = Callable[[Program], Program]

_LISTED = 300  # a Recipe of more elements is not expanded into values


def shorter_loops(program: Program, verdict: Verdict) -> Iterator[Edit]:
    # Growth is judged against a bound that goes with the number of repeats.
    for node in walk(program) if verdict.symptom != "leak" else ():
        if type(node) is Call and node.function == Host("range") and [type(arg) for arg in node.args] == [int]:
            for count in sorted({1, 2, node.args[0] // 2, node.args[0] - 1} - {0, -1}):
                if count < node.args[0]:
                    yield _swap(node, replace(node, args=(count,)))


def half_of_the_calls(program: Program, verdict: Verdict) -> Iterator[Edit]:
    """For a function whose steps are all blocks of their own, as in a sweep for leaks."""
    for node in (step.value for step in program.steps if type(step) is Let):
        if type(node) is Function and len(node.body) > 1 and all(type(step) is With for step in node.body):
            half = len(node.body) // 2
            yield from (_swap(node, replace(node, body=part)) for part in (node.body[:half], node.body[half:]))


def fewer_steps(program: Program, verdict: Verdict) -> Iterator[Edit]:
    count = len(program.steps)
    if verdict.step is not None and verdict.step + 1 < count:
        yield partial(_without, set(range(verdict.step + 1, count)))
    observing = {i for i, step in enumerate(program.steps) if type(step) is Observe and i != verdict.step}
    if len(observing) > 1:
        yield partial(_without, observing)
    size = max(count // 4, 1)
    while size:
        for stop in range(count, 0, -size):
            doomed = {i for i in range(max(stop - size, 0), stop) if not _seeds(program.steps[i])}
            if doomed and verdict.step not in (doomed := _with_dependents(program, doomed)):
                yield partial(_without, doomed)
        size //= 2


def simpler_steps(program: Program, verdict: Verdict) -> Iterator[Edit]:
    """Replace a variable with one of its inputs, unwrap a block, or drop a step inside one."""
    for index, step in enumerate(program.steps):
        if type(step) in (Try, With):
            yield partial(_opened, index)
        if type(step) is Let and step.name and index != verdict.step and type(step.value) is not Function:
            for source in dict.fromkeys(node for node in walk(step.value) if type(node) is Var):
                yield partial(_bypassed, index, source)
    for node in walk(program):
        if type(node) in (Try, With, For, Function):
            for index in reversed(range(len(node.body))):
                yield _swap(node, replace(node, body=node.body[:index] + node.body[index + 1 :]))


def plain_upstreams(program: Program, verdict: Verdict) -> Iterator[Edit]:
    """Ones in place of an upstream gradient whose every element a script would have to spell."""
    for node in walk(program):
        if type(node) is Probe and node.name == "upstream":
            yield _swap(node, Call(Lib("ones_like"), node.args[:1]))


def fewer_arguments(program: Program, verdict: Verdict) -> Iterator[Edit]:
    for node in walk(program):
        if type(node) is Call:
            for name in node.kwargs:
                yield _swap(node, replace(node, kwargs={k: v for k, v in node.kwargs.items() if k != name}))
        elif type(node) is Probe and node.name == "upstream" and node.args[2:] not in ((), (None,)):
            yield _swap(node, replace(node, args=node.args[:2]))
        elif type(node) is dict and len(node) > 1 and all(type(value) is not Data for value in node.values()):
            for name in node:
                yield _swap(node, {key: value for key, value in node.items() if key != name})
        elif type(node) is list and len(node) > 1 and not all(type(item) in (int, float) for item in node):
            for index in range(len(node)):
                yield _swap(node, node[:index] + node[index + 1 :])


def smaller_tensors(program: Program, verdict: Verdict) -> Iterator[Edit]:
    tensors = _tensors(program)
    for data in tensors:
        if data.strides is not None:
            yield _swap(data, _resized(data, data.shape) if _is_large(data) else contiguous(data))
        if data.requires_grad:
            yield _swap(data, replace(data, requires_grad=False))
    mask = verdict.differing
    if mask is not None and mask.size > 1 and any(data.shape == mask.shape for data in tensors):
        first = tuple(np.argwhere(mask)[0])
        yield _each(lambda data: _like(data, data.array()[first].reshape(1)) if data.shape == mask.shape else data)
    for size in sorted({size for data in tensors for size in data.shape if size > 1}, reverse=True):
        for kept in _windows(size):
            yield _each(partial(_cut, size, kept, None))
    for shape in dict.fromkeys(data.shape for data in tensors):
        for dim, size in enumerate(shape):
            if size > 1 and sum(data.shape.count(size) for data in tensors) > 1:
                for kept in _windows(size)[:3]:
                    yield _each(partial(_cut, size, kept, (shape, dim)))
        if len(shape) > 1 and shape[0] == 1:
            yield _each(lambda data, s=shape: _resized(data, s[1:]) if data.shape == s else data)  # type: ignore[misc]


def simpler_values(program: Program, verdict: Verdict) -> Iterator[Edit]:
    for data in _tensors(program):
        if not data.numel or _is_large(data):
            continue
        values = data.flat()
        options = [np.ones_like(values)]
        if is_inexact(data.dtype):
            options += [np.round(values.astype(np.result_type(values, np.float64)), digits) for digits in (0, 1, 3)]
        for option in options:
            simpler = replace(data, storage=Data.of(option, data.dtype).storage)
            if simpler == data:
                break  # what follows is no simpler
            yield _swap(data, simpler)


def _tensors(program: Program) -> list[Data]:
    return list(dict.fromkeys(node for node in walk(program) if type(node) is Data))


def _swap(old: Any, new: Any) -> Edit:
    return lambda program: substitute(program, old, new)


def _each(change: Callable[[Data], Data]) -> Edit:
    return lambda program: map_tensors(program, change)


def _seeds(step: Any) -> bool:
    called = step.value.function if type(step) is Let and type(step.value) is Call else None
    # Steps to keep: without them the failure would not be reproducible.
    return called in (Lib("manual_seed"), Host("gc.disable")) or (
        type(called) is Attr and called.name == "manual_seed" and not step.name
    )


def _without(doomed: set[int], program: Program) -> Program:
    return Program(tuple(step for index, step in enumerate(program.steps) if index not in doomed))


def _with_dependents(program: Program, doomed: set[int]) -> set[int]:
    """Those steps, and the later ones that use a variable which only they bound."""
    doomed, bound, lost = set(doomed), set[str | None](), set[str | None]()
    for index, step in enumerate(program.steps):
        nodes = list(walk(step))
        binds = {node.name for node in nodes if type(node) is Let}
        if any(type(node) is Var and node.name in lost - bound for node in nodes):
            doomed.add(index)
        (lost if index in doomed else bound).update(binds)
    return doomed


def _opened(index: int, program: Program) -> Program:
    steps = program.steps
    return Program((*steps[:index], *getattr(steps[index], "body", ()), *steps[index + 1 :]))


def _bypassed(index: int, source: Var, program: Program) -> Program:
    steps = program.steps
    later = _swap(Var(getattr(steps[index], "name", "")), source)(Program(steps[index + 1 :]))
    return Program(steps[:index] + later.steps)


def _windows(size: int) -> list[slice]:
    half = size // 2
    spans = [(0, 1), (0, half), (half, size), (0, size - size // 4), (0, size - 1), (1, size)]
    # Past a few hundred, one element less is not worth a run.
    return [slice(*span) for span in dict.fromkeys(spans[: 4 if size > _LISTED else 6]) if span != (0, size)]


def _cut(size: int, kept: slice, only: tuple[tuple[int, ...], int] | None, data: Data) -> Data:
    """`data` with a window of each dimension of that size, or of one dimension of one shape."""
    chosen = [n == size and only in (None, (data.shape, dim)) for dim, n in enumerate(data.shape)]
    if not any(chosen):
        return data
    values = data.array()[tuple(kept if choice else slice(None) for choice in chosen)]
    if isinstance(data.storage, Recipe) and values.size > _LISTED and data.strides is None:
        return _resized(data, values.shape)
    if data.strides is None:
        return _like(data, values)
    offset = data.offset + kept.start * sum(stride for stride, choice in zip(data.strides, chosen) if choice)
    count = offset + 1 + sum((n - 1) * stride for n, stride in zip(values.shape, data.strides))
    if isinstance(data.storage, Recipe) and count > _LISTED:
        return replace(data, shape=values.shape, offset=offset, storage=replace(data.storage, count=count))
    return replace(data, shape=values.shape, offset=offset, storage=data.flat()[:count].tobytes())


def _is_large(data: Data) -> bool:
    return isinstance(data.storage, Recipe) and data.numel > _LISTED


def _like(data: Data, values: np.ndarray) -> Data:
    return Data.of(values, data.dtype, requires_grad=data.requires_grad)


def _resized(data: Data, shape: tuple[int, ...]) -> Data:
    """A row-major tensor of that shape: the same elements, or the start of the same recipe."""
    if isinstance(data.storage, Recipe):
        storage = replace(data.storage, count=int(np.prod(shape)))
        return replace(data, shape=shape, storage=storage, strides=None, offset=0)
    return _like(data, data.array().reshape(shape))
