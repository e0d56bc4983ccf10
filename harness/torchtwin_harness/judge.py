"""Verdicts from outcomes; docs/judging.md states the rules."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from torchtwin_cases.observations import Fields, Opaque, Outcome, Raised, Unobserved
from torchtwin_cases.program import Call, Let, Probe, Program, Rule, Var, walk
from torchtwin_cases.suite import Case
from torchtwin_cases.tensors import Data, TensorValue, is_inexact, rounded
from torchtwin_cases.verdict import Verdict

from . import numerics, reruns
from .tolerances import EPS, POINTWISE, real_dtype, tolerance
from .wording import describe, describe_elements, place

PASS = Verdict("pass")
#: Not a status: a tentative case that the reference refused is no case.
DISCARDED = Verdict("discarded")

Path = tuple[Any, ...]

_ALLOWED_ERROR_RATIO = 4
_JITTER_BOUNDS = {"float32": 1e-4, "float64": 1e-10}
# The axes on which PyTorch is known to disagree with itself, where that is looked for even if the target agrees.
_TREACHEROUS = frozenset({"nan", "inf", "huge"})


def is_audited(case: Case) -> bool:
    """Whether the reference is checked against itself whatever the target says."""
    return case.layout_free and case.rule.kind in POINTWISE and not _TREACHEROUS.isdisjoint(case.axes)


def is_discarded(case: Case, expected: Outcome) -> bool:
    return case.expect == "tentative" and expected.end in ("raised", "unsupported")


def at(value: Any, path: Path) -> Any:
    """The part of a snapshot that `path` leads to, or None."""
    try:
        for key in path:
            value = (value.values if isinstance(value, Fields) else value)[key]
    except (LookupError, TypeError):
        return None
    return value


def as_tensor(value: Any) -> TensorValue | None:
    """A tensor as it is, and a Python float or complex number as one."""
    if type(value) in (float, complex):
        return TensorValue(np.asarray(value).dtype.name, (), np.asarray(value).tobytes(), layout="number")
    return value if isinstance(value, TensorValue) else None


class Judge:
    """Judges outcomes of one case. `ask` gives the reference's outcome for another program."""

    def __init__(
        self, case: Case, expected: Outcome, ask: Callable[[Program], Outcome], blind: frozenset[str] = frozenset()
    ) -> None:
        self.case, self.expected, self.ask, self.blind = case, expected, ask, blind
        self._jittered: dict[str, list[Outcome]] = {}

    def verdict(self, actual: Outcome) -> Verdict:
        expected = self.expected
        if is_discarded(self.case, expected):
            return DISCARDED
        if expected.end in ("crash", "timeout"):
            also = ", and so did the target" if actual.end in ("crash", "timeout") else ""
            return Verdict("invalid", expected.end, f"the reference failed{also} ({expected.error})")
        if actual.end in ("crash", "timeout"):
            return Verdict(actual.end, actual.end, actual.error.message if actual.error else "")
        if expected.end == "unsupported" or (expected.end == "raised" and self.case.expect != "refused"):
            return Verdict("invalid", "refused", f"the reference raised {expected.error}", expected.step)
        mildest = PASS
        with np.errstate(all="ignore"):
            for verdict in self._differences(actual):
                # Later observations mostly follow from an unsound one. An audit's remark leaves the rest sound.
                if verdict.status != "pass" and (verdict.status != "invalid" or verdict.differing is not None):
                    return verdict
                mildest = mildest if mildest.status == "invalid" else verdict
        return mildest

    def _differences(self, actual: Outcome) -> Iterator[Verdict]:
        expected, audited = self.expected, is_audited(self.case)
        for index, (ours, theirs) in enumerate(zip(expected.observations, actual.observations)):
            if type(ours.value) is Raised and _is_own_failure(ours.value):
                # What follows a fault of the reference's own says nothing about the target.
                yield Verdict("invalid", "crash", f"the reference failed ({ours.value})", ours.step)
                return
            if ours.rule and ours.rule.symptom == "version" and "out" in self.case.axes and ours.value is False:
                if theirs.value is True:
                    yield Verdict("invalid", "inconsistent", "the reference does not count its write to out", ours.step)
            elif ours.label != theirs.label:
                message = f"observed {theirs.label!r} where {ours.label!r} was due"
                yield Verdict("diverge", "structure", message, ours.step)
            elif ours.value != theirs.value or (audited and index == 0) or type(ours.value) is not TensorValue:
                for verdict in self._compare(ours.value, theirs.value, ours.rule or self.case.rule, index, ()):
                    message = f"{place(ours.label, verdict.path, ours.value)}: {verdict.message}"
                    yield replace(verdict, message=message, step=ours.step, observation=index)
        if actual.end == "unsupported" and actual.error:
            yield Verdict("unsupported", "missing", actual.error.message, actual.step)
        elif verdict_of_end := self._refusals(expected.error, actual.error):
            steps = [step for step in (expected.step, actual.step) if step is not None]
            yield replace(verdict_of_end, step=min(steps))
        elif len(expected.observations) != len(actual.observations):
            counts = f"made {len(actual.observations)} observations, expected {len(expected.observations)}"
            stopped = f" before {actual.error}" if actual.error else ""
            yield Verdict("diverge", "structure", counts + stopped, actual.step)

    def _refusals(self, expected: Raised | None, actual: Raised | None) -> Verdict | None:
        found = Verdict("diverge", expected=expected, actual=actual)
        if expected is None and actual is not None:
            if "NotImplementedError" in actual.types or "Unsupported" in actual.types:
                return replace(found, status="unsupported", symptom="missing", message=str(actual))
            return replace(found, symptom="exception", message=f"raised {actual}")
        if expected is None or (actual is not None and "exception_type" in self.blind):
            return None
        if actual is None:
            return replace(found, symptom="accepted", message=f"no error, expected {expected}")
        # PyTorch words some refusals of a dtype as NotImplementedError and others as its base class.
        wanted = "RuntimeError" if expected.types[0] == "NotImplementedError" else expected.types[0]
        if wanted not in actual.types:
            return replace(found, symptom="exception_type", message=f"raised {actual}; expected {expected}")
        return None

    def _compare(self, expected: Any, actual: Any, rule: Rule, index: int, path: Path) -> Iterator[Verdict]:
        def differs(symptom: str) -> Verdict:
            message = f"got {describe(actual)}, expected {describe(expected)}"
            return Verdict("diverge", symptom, message, path=path, expected=expected, actual=actual)

        if type(actual) is Unobserved or type(expected) is Unobserved:
            return
        if isinstance(expected, Fields) and isinstance(actual, Fields) and expected.names == actual.names:
            expected, actual = expected.values, actual.values
        elif isinstance(expected, Fields) and type(actual) is list and "structure" in self.blind:
            expected = expected.values
        if "undefined" in rule.ignore or "undefined" in self.blind:
            expected, actual = _zeros_for_none(expected, actual), _zeros_for_none(actual, expected)
        if isinstance(expected, Raised) or isinstance(actual, Raised):
            if verdict := self._refusals(expected, actual):
                yield verdict
        elif rule.kind == "growth" and type(expected) in (int, float):
            if (expected > (rule.bound or 0)) != (actual > (rule.bound or 0)):
                yield replace(differs(rule.symptom), tolerance=(0.0, rule.bound or 0.0))
        elif type(expected) is not type(actual):
            if {type(expected), type(actual)} == {TensorValue, type(None)}:
                yield differs("undefined")
            else:
                yield differs("structure" if rule.symptom == "value" else rule.symptom)
        elif (ours := as_tensor(expected)) and (theirs := as_tensor(actual)):
            for verdict in self._tensors(ours, theirs, rule, index, path):
                yield replace(verdict, path=path, expected=expected, actual=actual)
        elif type(expected) in (list, dict):
            keys, other_keys = (range(len(side)) if type(side) is list else side.keys() for side in (expected, actual))
            if keys != other_keys or (
                rule.symptom in ("alias", "identity") and _has_names(expected) != _has_names(actual)
            ):
                yield differs("structure" if rule.symptom == "value" else rule.symptom)
            else:
                for key in keys:
                    yield from self._compare(expected[key], actual[key], rule, index, (*path, key))
        elif expected != actual and (rule.kind != "metadata" or isinstance(expected, Fields | Opaque)):
            yield differs("structure" if isinstance(expected, Fields) else rule.symptom)

    def _tensors(self, ours: TensorValue, theirs: TensorValue, rule: Rule, index: int, path: Path) -> Iterator[Verdict]:
        def differs(symptom: str, field: str) -> Verdict:
            message = f"{field} {getattr(theirs, field)}, expected {getattr(ours, field)} for {describe(ours, 0)}"
            return Verdict("diverge", symptom, message)

        for symptom, field in (("shape", "shape"), ("dtype", "dtype"), ("structure", "layout")):
            if getattr(ours, field) != getattr(theirs, field):
                yield differs(symptom, field)
        if ours.data is not None and theirs.data is not None and rule.kind != "metadata":
            if ours.data != theirs.data:
                yield from self._values(ours, theirs, rule, index, path)
            if index == 0 and is_audited(self.case):
                yield from self._audit(ours, rule, path)
        if "requires_grad" not in rule.ignore and {ours.requires_grad, theirs.requires_grad} == {False, True}:
            yield differs("requires_grad", "requires_grad")
        # The stride of a dimension of one element, and any stride of an empty tensor, addresses nothing.
        both = ours.strides is not None and theirs.strides is not None
        if both and "strides" not in rule.ignore and 0 not in ours.shape and _steps(ours) != _steps(theirs):
            yield differs("strides", "strides")

    def _values(self, ours: TensorValue, theirs: TensorValue, rule: Rule, index: int, path: Path) -> Iterator[Verdict]:
        expected, actual = ours.array(), theirs.array()
        allowed = self._tolerance(ours, rule)
        mask, symptom = numerics.outside(actual, expected, allowed), rule.symptom
        was_outside = mask.any()
        if was_outside and allowed[0] and (precise := self.precise(index, path, ours)) is not None:
            mask &= ~_as_close(actual, expected, precise, ours.dtype, allowed, rule.kind in POINTWISE)
            # A narrower operand's rounding, like that of terms which cancel, is one draw that may have been lucky.
            is_chance = _is_double(ours) or _cancels(actual, precise, self._input_size)
            if mask.any() and rule.kind in ("reduction", "solver") and is_chance:
                mask &= numerics.error(actual, precise) > _ALLOWED_ERROR_RATIO * self._noise(index, path, ours)
        if mask.any() and rule.kind == "reduction" and real_dtype(ours.dtype) in _JITTER_BOUNDS:
            mask &= ~(numerics.error(actual, expected) <= _ALLOWED_ERROR_RATIO * self._jitter(index, path, ours))
        if was_outside and not mask.any():
            yield Verdict("pass", by_precision=True)
        if not mask.any() and rule.signed_zero and expected.dtype.kind == "f":
            mask, symptom = (expected == 0) & (actual == 0) & (np.signbit(expected) != np.signbit(actual)), "zero_sign"
        if not mask.any():
            return
        stable = mask
        if symptom != "mutation":  # the memory around a destination does depend on its layout
            stable = np.asarray(mask & ~self._unstable(ours, allowed, index, path, symptom == "zero_sign"))
        if stable.any():
            message = describe_elements(expected, actual, stable, ours.dtype)
            yield Verdict("diverge", symptom, message, differing=stable, tolerance=allowed)
        else:
            yield replace(_inconsistent(expected, mask), differing=mask)

    def _audit(self, ours: TensorValue, rule: Rule, path: Path) -> Iterator[Verdict]:
        # Rounding may differ between PyTorch's own loops. Only another answer altogether is worth a finding.
        if (mask := self._unstable(ours, (0.25, 1e-2), 0, path)).any():
            yield _inconsistent(ours.array(), mask)

    def _tolerance(self, value: TensorValue, rule: Rule) -> tuple[float, float]:
        if real_dtype(value.dtype) is None or rule.kind == "exact":
            return 0.0, rule.bound or 0.0
        inputs = self._inputs
        if value.layout == "number" and rule.precision is None:
            # A Python float is as precise as the tensors from which it came.
            rows = [row for data in inputs if (row := real_dtype(data.dtype))]
            rule = replace(rule, precision=max(rows, key=EPS.__getitem__, default=None))
        expected = value.array()
        terms = max([1, *(max([data.numel // max(expected.size, 1), *data.shape]) for data in inputs)])
        return tolerance(rule, value.dtype, numerics.largest(expected), self._input_size, terms)

    @cached_property
    def _inputs(self) -> list[Data]:
        """The tensors that the program makes, but for destinations, whose contents bear on no result."""
        nodes = list(walk(self.case.program))
        outs = [node.kwargs["out"] for node in nodes if type(node) is Call and "out" in node.kwargs]
        names = {node.name for node in walk(outs) if type(node) is Var} if "out" in self.case.axes else set()
        destinations = {id(node.value) for node in nodes if type(node) is Let and node.name in names}
        return [node for node in nodes if type(node) is Data and id(node) not in destinations]

    @cached_property
    def _input_size(self) -> float:
        inputs = [data for data in self._inputs if is_inexact(data.dtype) and data.numel] or self._inputs
        size = max((numerics.largest(data.array()) for data in inputs), default=1.0)
        # The terms of a gradient are products with the upstream one, whose elements reach 2.
        pulled = any(type(node) is Probe and node.name == "upstream" for node in walk(self.case.program))
        return size * (2 if pulled else 1)

    def precise(self, index: int, path: Path, like: TensorValue) -> np.ndarray | None:
        """The reference's answer in higher precision at one place, if there is one."""
        dtypes = [self.case.rule.precision or like.dtype, *(data.dtype for data in self._inputs)]
        if _is_double(like) and all(real_dtype(dtype) in ("float64", None) for dtype in dtypes):
            return None
        found = _tensor_at(self._widened, index, path)
        if found is None or found.shape != like.shape or real_dtype(found.dtype) != "float64":
            return None
        return found.array()

    def _noise(self, index: int, path: Path, like: TensorValue) -> float:
        """The reference's worst rounding error at one place, on inputs that are next to the case's."""
        worst = 0.0
        for outcomes in self._nudged:
            narrow, wide = (_tensor_at(outcome, index, path) for outcome in outcomes)
            if narrow and wide and narrow.shape == wide.shape == like.shape:
                worst = max(worst, numerics.largest(numerics.error(narrow.array(), wide.array())))
        return worst

    def _jitter(self, index: int, path: Path, like: TensorValue) -> float:
        """How far a result of the reference moves when the inputs move in their last bits."""
        dtype = str(real_dtype(like.dtype))
        if dtype not in self._jittered:
            factors = tuple(1 - steps * EPS[dtype] for steps in (1, 2, 3))
            self._jittered[dtype] = list(
                map(self.ask, reruns.nudged(self.case.reference or self.case.program, factors))
            )
        expected = like.array()
        others = [_tensor_at(outcome, index, path) for outcome in self._jittered[dtype]]
        moves = [numerics.error(other.array(), expected) for other in others if other and other.shape == like.shape]
        # More than this is a jump, as at a tie, and no rounding.
        most = _JITTER_BOUNDS[dtype] * numerics.largest(expected)
        return max((move for move in map(numerics.largest, moves) if move <= most), default=0.0)

    @cached_property
    def _nudged(self) -> list[tuple[Outcome, Outcome]]:
        programs = reruns.nudged(self.case.reference or self.case.program)
        return [(self.ask(program), self.ask(wide)) for program in programs if (wide := reruns.widened(program))]

    @cached_property
    def _widened(self) -> Outcome:
        program = None if self.case.readback else reruns.widened(self.case.reference or self.case.program)
        return Outcome() if program is None else self.ask(program)

    @cached_property
    def _rearranged(self) -> list[Outcome]:
        return [self.ask(program) for program in reruns.rearranged(self.case)]

    def _unstable(
        self, ours: TensorValue, allowed: tuple[float, float], index: int, path: Path, signs: bool = False
    ) -> np.ndarray:
        """A mask of the elements for which the reference has another answer in another length or layout."""
        expected = ours.array().reshape(-1)
        mask = np.zeros(expected.shape, bool)
        for outcome in self._rearranged:
            found = _tensor_at(outcome, index, path)
            if found and found.dtype == ours.dtype and (other := found.array().reshape(-1)).size >= expected.size:
                other = other[: expected.size]
                mask |= (
                    np.signbit(other) != np.signbit(expected) if signs else numerics.outside(other, expected, allowed)
                )
        return mask.reshape(ours.shape)


def _as_close(
    actual: np.ndarray, expected: np.ndarray, precise: np.ndarray, dtype: str, allowed: tuple[float, float], alone: bool
) -> np.ndarray:
    """A mask of the elements at which the target is about as close to the precise result as the reference is."""
    narrowed = rounded(precise, dtype)
    precise = np.where(np.isfinite(narrowed), precise, narrowed)  # where the dtype overflows, infinity is right
    reference_error = numerics.error(expected, precise)
    finite = np.isfinite(reference_error)
    if not alone:
        # Which element of a sum gets the worst rounding is chance, so the worst stands for all.
        worst = reference_error.max(initial=0.0, where=finite)
        # An error as large as the result itself is no rounding: the wider program computed something else.
        # But where the terms cancel altogether, rounding is all that there is.
        size = numerics.largest(precise)
        is_rounding = worst <= size / 8 + allowed[1] or size < worst * 1e-6
        reference_error = np.full(expected.shape, worst if is_rounding else 0.0)
    near = finite & (numerics.error(actual, precise) <= _ALLOWED_ERROR_RATIO * reference_error)
    return np.asarray(near | ~numerics.outside(actual, precise, allowed))


def _is_double(value: TensorValue) -> bool:
    return real_dtype(value.dtype) == "float64" and value.layout != "number"


def _cancels(actual: np.ndarray, precise: np.ndarray, inputs: float) -> bool:
    """Whether a result is zero but for rounding, and the target's is small too."""
    return numerics.largest(precise) * 1e6 < numerics.largest(actual) < inputs / 8


def _is_own_failure(error: Raised) -> bool:
    return "INTERNAL ASSERT" in error.message or "RecursionError" in error.types


def _inconsistent(expected: np.ndarray, mask: np.ndarray) -> Verdict:
    first = tuple(int(i) for i in np.argwhere(mask)[0])
    message = f"the reference's {expected[first]} at {list(first)} changes with the inputs' length or layout"
    return Verdict("invalid", "inconsistent", message)


def _tensor_at(outcome: Outcome, index: int, path: Path) -> TensorValue | None:
    found = as_tensor(at(outcome.observations[index].value, path)) if index < len(outcome.observations) else None
    return found if found and found.data is not None else None


def _steps(value: TensorValue) -> list[int]:
    return [stride for size, stride in zip(value.shape, value.strides or ()) if size > 1]


def _has_names(groups: Any) -> Any:
    """Groups of names as they are, which are best shown whole, and None for anything else."""
    is_groups = type(groups) is list and all(type(group) is list and str in map(type, group) for group in groups)
    return groups if is_groups else None


def _zeros_for_none(value: Any, other: Any) -> Any:
    if value is None and isinstance(other, TensorValue) and other.data is not None:
        return replace(other, data=bytes(len(other.data)))
    return value
