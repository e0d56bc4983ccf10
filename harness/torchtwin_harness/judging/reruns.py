"""Reruns: variants of a case's program, such as the same in float64, whose answers help to judge it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import takewhile
from typing import Any, Literal

import numpy as np

from torchtwin_cases.builder import Sym, lift
from torchtwin_cases.layouts import contiguous, overlaps, relaid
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
    Step,
    Var,
    With,
    map_tensors,
    rewrite,
    walk,
)
from torchtwin_cases.suite import Case
from torchtwin_cases.tensors import Data, Recipe, dense_strides, is_inexact, rounded

from . import numerics
from .tolerances import EPS, POINTWISE, real_dtype, unit

_WIDER = dict.fromkeys(("float16", "bfloat16", "float32"), "float64") | {"complex64": "complex128"}
_NARROWER = {"float64": "float32", "complex128": "complex64"}
# Random draws depend on the dtype, so a wider program would compute something else. A layer draws its weights.
_DRAWS = re.compile(r"manual_seed|Generator|^rand|^nn\.(init|(?!Parameter|PairwiseDistance|.*Options)[A-Z])|^r?sample$")
# A dropout mask is the same in every dtype.
_MASKS = re.compile(r"^nn\.functional\..*(dropout|attention)")
_PLAIN_LAYER = re.compile(r"nn\.(?!RReLU|Fractional)[A-Z]")  # it draws only weights and dropout masks
# Their default `eps`, at this position, is the dtype's. A rerun in another dtype must keep the case's, or the change
# would count as PyTorch's rounding error and excuse any other `eps`.
_EPS_BY_DTYPE = {"rms_norm": 3, "nn.functional.rms_norm": 3, "nn.RMSNorm": 1}
_LONG = 64  # elements, enough for PyTorch's widest vector loop

#: By the narrowest dtype of the inputs, the most by which a nearby input differs, as a share of the value. It is far
#: above the rounding of float32, so that a jump at a tie, scaled down to one unit of that, comes to next to nothing.
NEARBY_STEP = {"bfloat16": 2.0**-4, "float16": 2.0**-6, "float32": 2.0**-10, "float64": 2.0**-10}

#: A rerun on nearby inputs: in the case's `own` dtypes, or the same inputs `wide` or `narrow`. The others move the
#: inputs in float64: by the usual step but `unrounded`, or by one unit of float32 or of float64.
Nearby = Literal["own", "wide", "narrow", "unrounded", "float32", "float64"]


def _own(case: Case) -> Program:
    return case.reference or case.program


def _names(program: Program) -> list[str]:
    return [node.path if type(node) is Lib else node.name for node in walk(program) if type(node) in (Lib, Attr)]


def draws(program: Program) -> bool:
    """Whether the program may draw random numbers."""
    return any(map(_DRAWS.search, _names(program)))


def _draws_by_dtype(program: Program) -> bool:
    names = _names(program)
    drawing = set(filter(_DRAWS.search, names))
    # A program that binds `weights` overwrites those that its layers drew.
    if any(type(step) is Let and step.name == "weights" for step in program.steps):
        return any(name != "manual_seed" and not _PLAIN_LAYER.match(name) for name in drawing)
    return bool(drawing) and not (drawing == {"manual_seed"} and any(map(_MASKS.search, names)))


def _with_eps(call: Call, position: int, eps: float) -> Call:
    if len(call.args) > position:
        given = call.args[position]
        return replace(call, args=(*call.args[:position], eps if given is None else given, *call.args[position + 1 :]))
    return replace(call, kwargs=call.kwargs | {"eps": eps}) if call.kwargs.get("eps") is None else call


def _recast(program: Program, dtypes: dict[str, str], default: str) -> Program | None:
    if _draws_by_dtype(program):
        return None

    eps = EPS["float32" if default == "float64" else "float64"]

    def is_changed() -> bool:
        return any(type(node) is Data and node.dtype in dtypes for node in walk(program))

    def recast(node: Any) -> Any:
        if type(node) is Data and node.dtype in dtypes:
            dtype = dtypes[node.dtype]
            return replace(node, dtype=dtype, storage=rounded(node.flat(), dtype).tobytes())
        if type(node) is Call and type(node.function) is Lib and node.function.path in _EPS_BY_DTYPE and is_changed():
            return _with_eps(node, _EPS_BY_DTYPE[node.function.path], eps)
        return Lib(dtypes[node.path]) if type(node) is Lib and node.path in dtypes else node

    return Program((Let(None, Call(Lib("set_default_dtype"), (Lib(default),))), *rewrite(program, recast).steps))


def widened(program: Program) -> Program | None:
    """The program with float64 in place of every narrower float, or None if that would draw other numbers."""
    return _recast(program, _WIDER, "float64")


def narrowed(program: Program) -> Program | None:
    """The program with float32 in place of float64, or None if that would draw other numbers."""
    return _recast(program, _NARROWER, "float32")


def is_long(sample: int) -> bool:
    """Every other sample takes a step of only a few units in the last place, which keeps close inputs close."""
    return sample % 2 == 0


def moved(program: Program, sample: int, step: float) -> Program:
    """The program with each float nearer to zero by a random share of itself, which is at most `step`."""
    rng = np.random.default_rng([sample, *b"nearby"])  # a stream that no input was drawn from

    def move(node: Any) -> Any:
        if type(node) is Data and real_dtype(node.dtype):
            flat = node.flat()
            parts = flat.view(flat.real.dtype)
            values = (parts * (1 - step * rng.random(parts.size))).astype(parts.dtype).view(flat.dtype)
            return replace(node, storage=rounded(values, node.dtype).tobytes())
        if type(node) is Probe and node.name == "upstream":
            shares = Sym(replace(node, args=(node.args[0], 1000 + sample))).abs()
            return lift(Sym(node) * (1 - shares * (step / 2)))
        return node

    changed: Program = rewrite(program, move)
    return changed


def repeated(program: Program) -> list[Program]:
    """The same program on several threads, once where new memory holds large numbers and once where it holds zeros."""
    disturbed = Host("torchtwin_harness.workers.disturbance.disturbed")
    return [Program((With(Call(disturbed, (Lib(""), pattern)), program.steps),)) for pattern in (0xB5, 0xFF)]


def reseeded(program: Program, shift: int) -> Program:
    """The program with other seeds."""

    def reseed(node: Any) -> Any:
        match node:
            case Call(Lib("manual_seed") | Attr(_, "manual_seed"), (int(seed),)):
                return replace(node, args=((seed + shift) % 2**63,))
        return node

    changed: Program = rewrite(program, reseed)
    return changed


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


def finite_differences(case: Case) -> Program | None:
    """A program that observes, by finite differences in float64, the gradients that the case's last pass leaves.

    Some derivatives differ from those on purpose, so it is only for ops that PyTorch expects to fail gradcheck.
    """
    program = widened(case.program) if case.unsound_gradient else None
    steps: Sequence[Step] = map_tensors(program.steps, _without_overlap) if program else ()
    passes = [(index, found) for index, step in enumerate(steps) if (found := _backward_of(step))]
    if not passes:
        return None
    end, pulled = passes[-1]
    observed = [step.value for step in steps[end:] if type(step) is Observe]
    leaves = [value.owner.name for value in observed if type(value) is Attr and type(value.owner) is Var]
    body: list[Step] = []
    for step in (step for step in steps[1:end] if type(step) is Let):
        body += [step, Let(None, Call(Var("move"), (step.name, Var(step.name))))] if step.name in leaves else [step]
    differentiate = Host("torchtwin_harness.workers.finite_differences.gradients")
    return Program((steps[0], Observe("gradients", Call(differentiate, (Function(("move",), tuple(body), pulled),)))))


def _without_overlap(data: Data) -> Data:
    return contiguous(data) if overlaps(data) else data


def _backward_of(step: Step) -> tuple[Any, Any] | None:
    """The outputs and their upstream gradients, if the step is a backward pass."""
    match step:
        case Let(None, Call(Attr(output, "backward"), (gradient,))):
            return [output], [gradient]
        case Let(None, Call(Lib("autograd.backward"), (outputs, gradients))):
            return outputs, gradients
    return None


def rearranged(case: Case) -> list[Program]:
    """Programs to which a sound reference gives the same values, or for longer inputs values that start the same."""
    program = _own(case)
    # A kernel may read past the end of an input that is strided, or whose shape it should have refused.
    fences = [partial(_fenced, fence=fence, always=case.misshapen) for fence in (-100, 100)]
    if not case.layout_free:
        return [map_tensors(program, fence) for fence in fences if case.misshapen]
    changes: list[Callable[[Data], Data]] = [contiguous, lambda data: relaid(_listed(data), "stepped"), *fences]
    shapes = {node.shape for node in walk(program) if type(node) is Data}
    programs = [*(map_tensors(program, change) for change in changes), rewrite(program, _row_major_upstream)]
    if case.rule.kind in POINTWISE and len(shapes - {()} or shapes) == 1:
        # Longer inputs get another upstream gradient, and make a longer sum for a broadcast operand.
        forward = Program(tuple(takewhile(lambda step: not _has_upstream(step), program.steps)))
        longer = map_tensors(forward, lambda data: _lengthened(data) if data.shape or len(shapes) == 1 else data)
        programs.append(longer)
    return [other for other in programs if other != program]


def _row_major_upstream(node: Any) -> Any:
    is_upstream = type(node) is Probe and node.name == "upstream"
    is_relaid = is_upstream and node.args[2:] in (("transposed",), ("stepped",), ("offset",), ("channels_last",))
    return replace(node, args=node.args[:2]) if is_relaid else node


def _has_upstream(node: Any) -> bool:
    return any(type(part) is Probe and part.name == "upstream" for part in walk(node))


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
    "rearranged": rearranged,
    "repeated": lambda case: [] if case.readback else repeated(_own(case)),
    "without_out": lambda case: _if_any(without_out(case)),
    "finite_differences": lambda case: _if_any(finite_differences(case)),
}


class Reruns:
    """The reference's outcomes for the reruns of one case, by name. Each is run when it is first needed.

    An export cannot run them, and holds `margins` in place of those on nearby inputs: an outcome that has, for each
    tensor, the error that they allow.
    """

    def __init__(
        self,
        case: Case,
        ask: Callable[[Program], Outcome],
        restart_reference: Callable[[], None] = lambda: None,
        margins: Outcome | None = None,
        on_other_cpus: Callable[[Case], Iterable[Outcome]] = lambda case: (),
    ) -> None:
        self.case, self.ask, self._restart_reference, self.margins = case, ask, restart_reference, margins
        self.on_other_cpus = on_other_cpus
        self._outcomes: dict[str, list[Outcome]] = {}
        self._nearby: dict[tuple[int, Nearby], Outcome] = {}

    def nearby(self, sample: int, how: Nearby) -> Outcome:
        """The outcome for one sample of nearby inputs. It is empty if there is no such program."""
        if (sample, how) not in self._nearby:
            program = self._nearby_program(sample, how)
            self._nearby[sample, how] = self.ask(program) if program else Outcome()
        return self._nearby[sample, how]

    def _nearby_program(self, sample: int, how: Nearby) -> Program | None:
        start = _own(self.case) if how in ("own", "wide", "narrow", "float64") else widened(_own(self.case))
        if self.case.readback or self.narrowest is None or start is None:
            return None
        step = NEARBY_STEP[self.narrowest] if is_long(sample) else 4 * max(EPS[self.narrowest], EPS["float32"])
        program = moved(start, sample, unit(how) if how in EPS else step)
        return widened(program) if how == "wide" else narrowed(program) if how == "narrow" else program

    def has_run(self, name: str) -> bool:
        return name in self._outcomes

    def __getitem__(self, name: str) -> list[Outcome]:
        if name not in self._outcomes:
            if name == "repeated":
                self._restart_reference()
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
    def narrowest(self) -> str | None:
        """The least precise float among the inputs."""
        rows = filter(None, (real_dtype(data.dtype) for data in self.inputs))
        return max(rows, key=EPS.__getitem__, default=None)

    @cached_property
    def input_size(self) -> float:
        """The largest finite magnitude among the inputs and upstream gradients."""
        inputs = [data for data in self.inputs if is_inexact(data.dtype) and data.numel] or self.inputs
        size = max((numerics.largest(data.array()) for data in inputs), default=1.0)
        return 2 * max(size, 1.0) if _has_upstream(self.case.program) else size
