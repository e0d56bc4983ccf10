"""Graphs over all of the op database, forward and backward.

The database's samples say which shapes and options an op takes. A graph feeds its own values to such a call, through
views that give them the sample's shape and functions that bring them into its domain. PyTorch then vets the graph, and
the steps without a settled answer are dropped.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import cycle
from typing import Any

import numpy as np

from ... import Builder, Case, Context, Data, Rule, Sym, probe, torch
from ...builder import lift
from ...program import Let, Step, Var, walk
from ...symptoms import Symptom
from ...tensors import DTYPES, FLOATS, is_inexact
from ..api.draw import Draw
from ..ops import traits, values
from ..ops.calls import call
from ..ops.entries import Entry, Sample
from ..ops.properties import properties
from ..ops.suite import entries, samples_of

Shape = tuple[int, ...]

_LARGEST = 700  # elements
_SHAPES = ((5,), (19,), (5, 5), (3, 17), (5, 5, 5), (2, 3, 4), (2, 4, 4, 4), (1, 6), (4, 1, 3), ())
#: An op's family is the first whose test it passes.
FAMILIES: dict[str, Callable[[Entry], Any]] = {
    "casts": lambda entry: traits.casts(entry.path),
    "factories": lambda entry: re.search("_like$|^new_|space$|^(arange|eye|full|ones|zeros)$|^signal", entry.path),
    "nn.functional": lambda entry: entry.path.startswith("nn."),
    "pointwise": lambda entry: entry.is_pointwise,
    "linalg": lambda entry: entry.kind == "solver" or entry.path.startswith(("linalg.", "fft.")),
    "shapes": lambda entry: traits.moves_data(entry.path),
    "reductions": lambda entry: True,
}
# What stands around the ops on trial. Nearly every library has these, so one that lacks others still gets a verdict.
_COMMON = "add sub mul neg abs exp tanh sigmoid maximum where lt sum mean amax softmax transpose cat matmul"


@dataclass(frozen=True)
class Vetted:
    """What PyTorch says of a graph. A bound is a scale and a precision, as in a `Rule`."""

    kept: list[int]  # steps, by index
    bounds: dict[str, tuple[float, str]]
    results: list[str]  # the values that no other uses
    roots: list[str]  # those of them that have a history
    gradients: dict[str, tuple[float, str]]


@dataclass(frozen=True)
class Value:
    tensor: Any
    shape: Shape
    dtype: str


def _is_usable(entry: Entry) -> bool:
    unsettled = (traits.draws, traits.is_uninitialized, traits.reads_storage, traits.trusts_its_arguments)
    is_unsettled = any(trait(entry.path) for trait in (*unsettled, traits.needs_order, traits.is_polynomial))
    return not is_unsettled and entry.path not in ("argsort", "to_sparse", "hash_tensor", "nextafter", "chalf")


@lru_cache(maxsize=4096)
def _samples(name: str, dtype: str, context: Context) -> list[Sample]:
    entry = entries(context.oracle)[name]
    return [
        sample
        for sample in samples_of(entry, dtype, context)
        if sample.outputs and sample.outputs[0][1] in DTYPES and not sample.kwargs.get("inplace")
        if all(0 < math.prod(shape) <= _LARGEST for shape in (sample.outputs[0][2], *(t.shape for t in sample.tensors)))
        # A factorization's signs are free.
        if entry.kind != "solver" or not properties(entry, sample, torch, torch)
    ]


class Graph(Draw):
    def __init__(self, rng: np.random.Generator, context: Context) -> None:
        super().__init__(rng)
        self.context, self.leaves, self.count = context, 0, 0
        self.rounding: list[str] = []
        shape = self.one_of(*_SHAPES)
        self.values = [self.leaf(self.fresh(shape, "float32")) for _ in range(self.one_of(1, 2))]
        # Constants that are equal, or equal but for their type, invite a compiler to merge what it must not.
        self.constants = self.one_of((2, 2.0), (1, 1.0, True), (0.5, 0.5, 3), (0, 0.0, -0.0, 1), (-1, 0.1))

    def fresh(self, shape: Shape, dtype: str) -> Data:
        like = Data.of(0, dtype, requires_grad=is_inexact(dtype))
        return values.drawn(like, shape, (0, 4) if dtype == "uint8" else (-3, 3), self.rng)

    def leaf(self, data: Data) -> Value:
        self.leaves += 1
        return Value(self.b.let(f"x{self.leaves}", data), data.shape, data.dtype)

    def bind(self, tensor: Any, shape: Shape, dtype: str, rounds: bool = False) -> Value:
        self.count += 1
        self.rounding += [f"t{self.count}"] * rounds
        return Value(self.b.let(f"t{self.count}", tensor), shape, dtype)

    def take(self, fits: Callable[[Value], bool] = lambda value: True) -> Value | None:
        """A value that fits, most likely a recent one."""
        fitting = list(filter(fits, self.values))
        return fitting[-min(int(self.rng.geometric(0.6)), len(fitting))] if fitting else None

    def cast(self, v: Value, dtype: str) -> Value:
        if v.dtype == dtype:
            return v
        tensor = v.tensor.real if "complex" in v.dtype and "complex" not in dtype else v.tensor
        return self.bind(tensor.to(getattr(torch, dtype)), v.shape, dtype)

    def shaped(self, v: Value, shape: Shape) -> Value:
        if v.shape == shape:
            return v
        count, wanted, tensor = math.prod(v.shape), math.prod(shape), v.tensor
        if count != wanted:
            tensor = tensor.flatten() if count > wanted else tensor.flatten().repeat(-(-wanted // count))
            tensor = tensor[:wanted] if self.chance() else tensor[-wanted:]
        if len(shape) > 1 and self.chance(0.3):
            return self.bind(tensor.reshape(*shape[:-2], shape[-1], shape[-2]).transpose(-1, -2), shape, v.dtype)
        return self.bind(tensor.reshape(shape), shape, v.dtype)

    def within(self, v: Value, bounds: tuple[float, float]) -> Value:
        """The value, brought into a range that the op's samples never leave."""
        low, high = bounds
        if v.dtype not in FLOATS or (low < 0 and high > 1):
            return v
        tensor = (
            v.tensor.tanh() if low < 0 else v.tensor.sigmoid() if high <= 1 else v.tensor.abs() + max(round(low), 0.5)
        )
        return self.bind(tensor, v.shape, v.dtype, rounds=True)

    def apply(self, entry: Entry) -> None:
        v = self.take() or self.values[0]
        # PyTorch's special functions are no more exact in float64, so there is no bound to hold a library to.
        is_kept = v.dtype in entry.dtypes and (entry.kind != "special" or v.dtype != "float64")
        dtype = v.dtype if is_kept else entry.main_dtype
        if not (samples := _samples(entry.name, dtype, self.context)):
            return
        direct = [sample for sample in samples if sample.tensors and sample.tensors[0].shape == v.shape]
        sample = self.one_of(*(direct if direct and self.chance(0.8) else samples))
        index, result_dtype, shape, _ = sample.outputs[0]
        operands = {}
        for place, data in enumerate(sample.tensors):
            operand = self._operand(entry, v, place, data, dtype, samples)
            operands[place] = lift(operand.tensor)
            shape = v.shape if entry.is_pointwise else shape
        if entry.is_pointwise and len(operands) == 2 and type(sample.args[-1]) is Data and self.chance(0.3):
            operands[1] = self.one_of(*self.constants) if entry.path in traits.OPERATORS else operands[1]
        result = call(entry, sample.with_tensors(operands))
        if traits.moves_data(entry.path) and (alike := [each[0] for each in sample.outputs[1:] if each[2] == shape]):
            # The parts of one tensor meet again, as in a gate.
            self.values.append(self.bind(result[index] * result[self.one_of(*alike)], shape, result_dtype, rounds=True))
            return
        result = result if index is None else result[index]
        self.values.append(self.bind(result, shape, result_dtype, entry.kind != "exact"))

    def _operand(self, entry: Entry, v: Value, place: int, data: Data, dtype: str, samples: list[Sample]) -> Value:
        is_free = data.dtype == dtype and (not place or is_inexact(dtype)) and not traits.counts(entry.path)
        if entry.kind == "solver" and is_free and not place and v.dtype in FLOATS:
            # A positive multiple keeps a matrix's structure.
            scale = self.cast(self.bind(v.tensor.mean().sigmoid() + 0.5, (), v.dtype, rounds=True), dtype)
            return self.bind(self.leaf(data).tensor * scale.tensor, data.shape, dtype, rounds=True)
        if not entry.is_pointwise and (entry.kind == "solver" or not is_free or (place and self.chance(0.6))):
            return self.leaf(data)
        other = v
        if place and entry.is_pointwise:
            found = self.take(lambda each: each.shape == v.shape[len(v.shape) - len(each.shape) :])
            other = found if found and self.chance(0.7) else self.leaf(self.fresh(v.shape[self.one_of(0, 1) :], dtype))
        elif place:
            other = self.take() or v
        if data.dtype == "bool" and other.dtype in FLOATS:
            other = self.bind(other.tensor > self.one_of(*self.constants), other.shape, "bool")
        alike = [sample.tensors[place] for sample in samples[:8] if len(sample.tensors) > place]
        other = self.within(self.cast(other, data.dtype), values.span(data, *alike))
        return other if entry.is_pointwise else self.shaped(other, data.shape)

    def write(self) -> None:
        """A value is read, written through a view, and read again."""
        v = self.take(lambda each: bool(each.shape) and each.dtype != "bool")
        if v is None:
            return
        own = self.bind(v.tensor.clone(), v.shape, v.dtype)
        before = self.bind(own.tensor + 1, v.shape, v.dtype)
        key = (..., self.one_of(0, -1, slice(None, None, 2), slice(1, None))) if self.chance() else self.one_of(0, ...)
        part, source = own.tensor[key], before.tensor[key]
        self.b.do(self.one_of(part.add_(source), part.mul_(2), part.copy_(source), part.fill_(self.constants[0])))
        self.values += [before, self.bind(own.tensor - before.tensor * 0.5, v.shape, v.dtype, rounds=True)]

    def reuse(self) -> None:
        """One value under two constants."""
        if v := self.take(lambda each: each.dtype in FLOATS):
            first, second = (torch.full(v.shape, self.one_of(*self.constants)) for _ in range(2))
            self.values.append(self.bind(v.tensor * first + v.tensor.flip(-1) * second, v.shape, v.dtype, rounds=True))


def members(family: str, context: Context) -> list[Entry]:
    """The family's ops that have a settled answer."""
    usable = filter(_is_usable, entries(context.oracle).values())
    return [e for e in usable if family in ("all", next(name for name, test in FAMILIES.items() if test(e)))]


def cases(family: str, id: str, context: Context) -> Iterator[Case]:
    """Each op of the family is on trial in its turn. In the family `all`, any ops meet."""
    rng, listed = context.rng(id), entries(context.oracle)
    own = members(family, context)
    common = [listed[name] for name in _COMMON.split()]
    turns = cycle([own[index] for index in rng.permutation(len(own))])
    graphs = []
    for number in range(context.by_depth(15, max(len(own) // (1 + (family == "all")), 80), 10 * len(own))):
        graph = Graph(context.rng(id, number), context)
        moves = [next(turns), *(graph.one_of(*own) for _ in range(graph.one_of(0, 1, 3 if family == "all" else 1)))]
        for move in graph.some([*moves, *graph.some(common, 2), *graph.some(["write", "reuse", "", ""], 1)], 9):
            if type(move) is Entry:
                graph.apply(move)
            elif move:
                getattr(graph, move)()
        graphs.append(graph)
    return vetted_cases(graphs, context, ignore=("strides",))


def vetted_cases(graphs: Sequence[Graph], context: Context, ignore: tuple[Symptom, ...] = ()) -> Iterator[Case]:
    """The graphs' sound steps as cases. `ignore` has what is not compared of their results."""
    drawn = [(graph.b.program().steps, graph.rounding) for graph in graphs]
    for graph, fields in zip(graphs, context.oracle("torchtwin_oracle.conditioning:vetted", drawn)):
        if case := _case(graph, Vetted(**fields), ignore):
            yield case


def _rule(bound: tuple[float, str], symptom: Symptom, ignore: tuple[Symptom, ...]) -> Rule:
    scale, precision = bound
    # The kind `sum` takes half precision to be rounded once, and a graph rounds at every step.
    return Rule("solver" if "16" in precision else "sum", symptom, scale=scale, precision=precision, ignore=ignore)


def _case(graph: Graph, vetted: Vetted, ignore: tuple[Symptom, ...]) -> Case | None:
    drawn, b = graph.b.program().steps, Builder()
    steps = [drawn[index] for index in vetted.kept]
    used = {node.name for node in walk(steps) if type(node) is Var}

    def is_leaf(step: Step) -> bool:
        return type(step) is Let and type(step.value) is Data

    computed = [step for step in steps if not is_leaf(step)]
    if not computed:
        return None
    b.add(*(step for step in steps if is_leaf(step) and getattr(step, "name", None) in used), *computed)
    # A compiler must store what is observed, so most inner values are not.
    inner = [name for name in vetted.bounds if name in used and name[0] == "t" and graph.chance(0.15)]
    for name in (*inner, *(name for name in vetted.results if name[0] == "t")):
        b.observe(name, Sym(Var(name)), _rule(vetted.bounds[name], "value", ignore))
    if vetted.gradients:
        roots = [Sym(Var(name)) for name in vetted.roots]
        b.do(torch.autograd.backward(roots, [probe("upstream", root, seed) for seed, root in enumerate(roots)]))
        for name, bound in vetted.gradients.items():
            b.observe(f"{name}.grad", Sym(Var(name)).grad, _rule(bound, "gradient", ("strides", "undefined")))
    return Case(b.program(), ("graph", *["gradient"] * bool(vetted.gradients)), Rule("trajectory"), "tentative")
