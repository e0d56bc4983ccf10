"""Reruns: variants of a case's program, such as the same in float64, whose answers help to judge it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from torchtwin_cases.layouts import contiguous, relaid
from torchtwin_cases.observations import Outcome
from torchtwin_cases.program import (
    Attr,
    Call,
    Function,
    Host,
    Let,
    Lib,
    Observe,
    Probe,
    Program,
    Var,
    With,
    map_tensors,
    rewrite,
    walk,
)
from torchtwin_cases.suite import Case
from torchtwin_cases.tensors import Data, Recipe, dense_strides, is_inexact, rounded

from . import numerics
from .tolerances import EPS, POINTWISE, real_dtype

_WIDER = dict.fromkeys(("float16", "bfloat16", "float32"), "float64") | {"complex64": "complex128"}
# Random draws depend on the dtype, so a wider program would compute something else. A layer draws its weights.
_DRAWS = re.compile(r"manual_seed|Generator|^rand|^nn\.(init|(?!Parameter|PairwiseDistance|.*Options)[A-Z])|^r?sample$")
# A dropout mask is the same in every dtype.
_MASKS = re.compile(r"^nn\.functional\..*(dropout|attention)")
_LONG = 64  # elements, enough for PyTorch's widest vector loop


def _own(case: Case) -> Program:
    return case.reference or case.program


def _names(program: Program) -> list[str]:
    return [node.path if type(node) is Lib else node.name for node in walk(program) if type(node) in (Lib, Attr)]


def draws(program: Program) -> bool:
    """Whether the program may draw random numbers."""
    return any(map(_DRAWS.search, _names(program)))


def widened(program: Program) -> Program | None:
    """The program with float64 in place of every narrower float, or None if that would draw other numbers."""
    names = _names(program)
    only_masks = any(map(_MASKS.search, names)) and set(filter(_DRAWS.search, names)) == {"manual_seed"}
    if draws(program) and not only_masks:
        return None

    def widen(node: Any) -> Any:
        if type(node) is Data and node.dtype in _WIDER:
            dtype = _WIDER[node.dtype]
            return replace(node, dtype=dtype, storage=node.flat().astype(dtype).tobytes())
        return Lib(_WIDER[node.path]) if type(node) is Lib and node.path in _WIDER else node

    return Program((Let(None, Call(Lib("set_default_dtype"), (Lib("float64"),))), *rewrite(program, widen).steps))


def _nudged(program: Program, factors: Iterable[float]) -> list[Program]:
    """The program with its floats a little smaller, so that it rounds otherwise."""

    def nudge(data: Data, factor: float) -> Data:
        if real_dtype(data.dtype) is None:
            return data
        return replace(data, storage=rounded(data.flat() * factor, data.dtype).tobytes())

    return [map_tensors(program, partial(nudge, factor=factor)) for factor in factors]


def _nudged_pairs(case: Case) -> list[Program]:
    """Each nudged program, followed by its wider form."""
    pairs = [(program, widened(program)) for program in _nudged(_own(case), (0.99, 0.97, 0.93))]
    return [program for narrow, wide in pairs if wide for program in (narrow, wide)]


def _jittered(case: Case, dtype: str) -> list[Program]:
    return _nudged(_own(case), (1 - steps * EPS[dtype] for steps in (1, 2, 3)))


def repeated(program: Program) -> list[Program]:
    """The same program on several threads, once where new memory holds large numbers and once where it holds zeros."""
    disturbed = Host("torchtwin_harness.workers.disturbance.disturbed")
    return [Program((With(Call(disturbed, (Lib(""), pattern)), program.steps),)) for pattern in (0xB5, 0xFF)]


def without_out(case: Case) -> Program | None:
    """For a call with `out=`, the plain call and the observation of its result."""
    steps = case.program.steps
    first = next((index for index, step in enumerate(steps) if type(step) is Observe), None)
    if not case.writes_out or first is None:
        return None

    def plain(node: Any) -> Any:
        if type(node) is not Call:
            return node
        return replace(node, kwargs={key: value for key, value in node.kwargs.items() if key != "out"})

    return Program(rewrite(steps[: first + 1], plain))


def gradient_check(case: Case, second: bool) -> Program | None:
    """A program that observes whether the op's first or second derivative agrees with finite differences.

    Some derivatives differ from those on purpose, so it is only for ops that PyTorch expects to fail that check.
    """
    program = widened(case.program) if case.unsound_gradient else None
    lets = [step for step in program.steps if type(step) is Let] if program else []
    end = next((index for index, step in enumerate(lets) if step.name == "result"), None)
    if end is None:
        return None
    default_dtype, *lets = map_tensors(
        lets[: end + 1], lambda data: contiguous(data) if 0 in (data.strides or ()) else data
    )
    leaves = {step.name: step.value for step in lets if type(step.value) is Data and step.value.requires_grad}
    function = Function(tuple(leaves), tuple(step for step in lets if step.name not in leaves), Var("result"))
    check = Lib("autograd.gradgradcheck" if second else "autograd.gradcheck")
    options = {"raise_exception": False, "fast_mode": True, "check_undefined_grad": False}
    return Program((default_dtype, Observe("agrees", Call(check, (function, tuple(leaves.values())), options))))


def rearranged(case: Case) -> list[Program]:
    """Programs to which a sound reference gives the same values, or for longer inputs values that start the same."""
    program = _own(case)
    # A kernel may read past the end of an input that is strided, or whose shape it should have refused.
    fences = [partial(_fenced, fence=fence, always=case.misshapen) for fence in (-100, 100)]
    if not case.layout_free:
        return [map_tensors(program, fence) for fence in fences if case.misshapen]
    changes: list[Callable[[Data], Data]] = [contiguous, lambda data: relaid(_listed(data), "stepped"), *fences]
    shapes = {node.shape for node in walk(program) if type(node) is Data}
    if case.rule.kind in POINTWISE and len(shapes - {()} or shapes) == 1:
        changes.append(lambda data: data if not data.shape and len(shapes) > 1 else _lengthened(data))
    programs = [map_tensors(program, change) for change in changes]
    return [other for other in programs if other != program]


def _listed(data: Data) -> Data:
    return replace(data, storage=data.flat().tobytes()) if isinstance(data.storage, Recipe) else data


def _fenced(data: Data, fence: int, always: bool) -> Data:
    """The tensor with more storage behind it, which holds `fence`."""
    if data.strides is None and not always:
        return data
    flat = data.flat()
    beyond = np.full(data.numel, fence if flat.dtype.kind in "ifc" else max(fence, 0), flat.dtype)
    return replace(data, storage=flat.tobytes() + beyond.tobytes(), strides=data.strides or dense_strides(data.shape))


def _lengthened(data: Data) -> Data:
    values = data.array().reshape(-1)
    longer = np.resize(values, len(values) + _LONG) if len(values) else values
    return Data.of(longer, data.dtype, requires_grad=data.requires_grad)


def _if_any(program: Program | None) -> list[Program]:
    return [program] if program else []


#: Every rerun of a case, by the name under which an export holds its outcomes.
RERUNS: dict[str, Callable[[Case], list[Program]]] = {
    "widened": lambda case: _if_any(None if case.readback else widened(_own(case))),
    "nudged": _nudged_pairs,
    "jittered_float32": partial(_jittered, dtype="float32"),
    "jittered_float64": partial(_jittered, dtype="float64"),
    "rearranged": rearranged,
    "repeated": lambda case: repeated(_own(case)),
    "without_out": lambda case: _if_any(without_out(case)),
    "gradient_check": lambda case: _if_any(gradient_check(case, second=False)),
    "second_gradient_check": lambda case: _if_any(gradient_check(case, second=True)),
}


class Reruns:
    """The reference's outcomes for the reruns of one case, by name. Each is run when it is first needed."""

    def __init__(self, case: Case, ask: Callable[[Program], Outcome]) -> None:
        self.case, self.ask = case, ask
        self._outcomes: dict[str, list[Outcome]] = {}

    def __getitem__(self, name: str) -> list[Outcome]:
        if name not in self._outcomes:
            self._outcomes[name] = list(map(self.ask, RERUNS[name](self.case)))
        return self._outcomes[name]

    @cached_property
    def inputs(self) -> list[Data]:
        """The tensors that the program makes, but for destinations, whose contents bear on no result."""
        nodes = list(walk(self.case.program))
        outs = [node.kwargs["out"] for node in nodes if type(node) is Call and "out" in node.kwargs]
        names = {node.name for node in walk(outs) if type(node) is Var} if self.case.writes_out else set()
        destinations = {id(node.value) for node in nodes if type(node) is Let and node.name in names}
        return [node for node in nodes if type(node) is Data and id(node) not in destinations]

    @cached_property
    def input_size(self) -> float:
        """The largest finite magnitude among the inputs."""
        inputs = [data for data in self.inputs if is_inexact(data.dtype) and data.numel] or self.inputs
        size = max((numerics.largest(data.array()) for data in inputs), default=1.0)
        # The terms of a gradient are products with the upstream one, whose elements reach 2.
        pulled = any(type(node) is Probe and node.name == "upstream" for node in walk(self.case.program))
        return size * (2 if pulled else 1)
