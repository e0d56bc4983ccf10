"""The test of the adapter: inputs must come back as they were made, or their cases would blame the op."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from torchtwin_cases.layouts import LAYOUTS, contiguous, relaid
from torchtwin_cases.observations import Observation, Outcome
from torchtwin_cases.program import Attr, Call, Let, Lib, Observe, Probe, Program, Rule, Var, rewrite, walk
from torchtwin_cases.suite import Case
from torchtwin_cases.tensors import DTYPES, Data, TensorValue, dense_strides
from torchtwin_reports.records import FAILURES

from ..findings.causes import BAD_INPUTS
from ..judging.trials import Sides, Trial
from ..workers import wire

#: The id under which a target's trouble with strides is reported.
STRIDED_ID = "adapter/strided/round_trip"

_PLAIN, _STRIDED = "float32 tensors", "strided tensors"
_EMPTY, _SCALAR, _TRAINED = "empty tensors", "tensors of no dimensions", "tensors that require gradients"
_SHARING = "which tensors share memory"


class RoundTrips:
    """Which sorts of input a target fails to make and read back, each with the trial that shows it."""

    def __init__(self, sides: Sides | None) -> None:
        """Without sides, nothing is tested."""
        self._broken: dict[str, Trial] = {}
        self._has_layouts = not sides or "strides" not in sides.target.info["unobservable"]
        self._has_device = bool(sides and sides.target.info["is_back_end"])
        for sort, trial in _trials(sides) if sides else ():
            # The other sorts are tried in float32, and would only say the same again.
            if trial.verdict.status in FAILURES and (sort.split()[0] in DTYPES or _PLAIN not in self._broken):
                verdict = replace(trial.verdict, message=f"{BAD_INPUTS}{sort}: {trial.verdict.message}")
                if verdict.symptom == "exception":
                    verdict = replace(verdict, status="unsupported", symptom="missing")
                self._broken.setdefault(sort, Trial(trial.case, verdict, trial.packed))
        self.strided = self._broken.pop(_STRIDED, None)

    def runnable(self, cases: list[Case]) -> list[Case]:
        """The cases; for a target that fails with strides, on row-major inputs on both sides.

        So too, for one that has no layouts, the cases whose op reads its input's memory in the order that it lies in.
        A back end gets no `device="cpu"`, which would check PyTorch's kernel or mix two devices.
        """
        cases = list(map(_on_default_device, cases)) if self._has_device else cases
        if self._has_layouts and not self.strided:
            return cases
        return [_row_major(case) if self.strided or _calls_on_storage(case) else case for case in cases]

    def blamed(self, trial: Trial) -> Trial:
        """For a failure with an input that the target cannot make, the round trip in its place."""
        if not self._broken or trial.verdict.status not in FAILURES:
            return trial
        sorts = {sort for node in walk(trial.case.program) if type(node) is Data for sort in _sorts(node)}
        sorts |= {_SHARING} if trial.verdict.symptom == "alias" else set()
        trip = next((trip for sort, trip in self._broken.items() if sort in sorts), None)
        if trip is None:
            return trial
        return Trial(
            replace(trip.case, axes=trial.case.axes, generated=trial.case.generated), trip.verdict, trip.packed
        )


def _sorts(data: Data) -> list[str]:
    has = {_EMPTY: not data.numel, _SCALAR: not data.shape, _TRAINED: data.requires_grad}
    return [f"{data.dtype} tensors", *(sort for sort in has if has[sort])]


def _inputs() -> Iterator[tuple[str, Data]]:
    for dtype in DTYPES:
        # The last is a number that a narrower dtype would change.
        last = np.iinfo(dtype).max if "int" in dtype else 1 / 3 + 1j / 7 if "complex" in dtype else 1 / 3
        yield f"{dtype} tensors", Data.of([0, 1, last], dtype)
    yield _EMPTY, Data.of(np.zeros((2, 0)), "float32")
    yield _SCALAR, Data.of(2.0)
    yield _TRAINED, Data.of([2.0], requires_grad=True)
    for layout in LAYOUTS:
        shape = (1, 2, 2, 2) if layout == "channels_last" else (2, 3)
        yield _STRIDED, relaid(Data.of(np.arange(np.prod(shape)).reshape(shape), "float32"), layout)


def _trials(sides: Sides) -> Iterator[tuple[str, Trial]]:
    sorts, inputs = zip(*_inputs())
    programs = [Program((Observe("input", data),)) for data in inputs]
    for sort, data, program, actual in zip(
        sorts, inputs, programs, sides.target.run_packed([*map(wire.pack, programs)])
    ):
        strides = data.strides or dense_strides(data.shape)
        made = TensorValue(data.dtype, data.shape, data.array().tobytes(), strides, data.requires_grad)
        expected = wire.pack_outcome(Outcome((Observation("input", made, 0),)))
        yield sort, sides.judged(Case(program, rule=Rule("exact")), expected, actual)
    yield _SHARING, _sharing(sides)


def _sharing(sides: Sides) -> Trial:
    """A tensor shares memory with itself, and not with another."""
    probe = Probe("aliases", ({"x": Var("x"), "same": Var("x"), "other": Data.of([2.0])},))
    rule = Rule("exact", "alias")
    program = Program((Let("x", Data.of([1.0])), Observe("shared memory", probe, rule)))
    expected = Outcome((Observation("shared memory", [["x", "same"]], 1, rule),))
    [actual] = sides.target.run_packed([wire.pack(program)])
    return sides.judged(Case(program), wire.pack_outcome(expected), actual)


def _on_default_device(case: Case) -> Case:
    def names_cpu(node: object) -> bool:
        return type(node) is Call and type(device := node.kwargs.get("device")) is str and device == "cpu"

    def placeless(node: Any) -> Any:
        if names_cpu(node):
            return replace(node, kwargs={key: value for key, value in node.kwargs.items() if key != "device"})
        return node

    if not any(map(names_cpu, walk(case.program))):
        return case
    reference = case.reference and rewrite(case.reference, placeless)
    return replace(case, program=rewrite(case.program, placeless), reference=reference)


def _row_major(case: Case) -> Case:
    def unlaid(node: object) -> object:
        if type(node) is Probe and node.name == "upstream":
            return replace(node, args=node.args[:2])
        return contiguous(node) if type(node) is Data else node

    def plain(program: Program) -> Program:
        steps = rewrite(program, unlaid).steps
        return Program(tuple(step for step in steps if not _reads_storage(step)))

    program = plain(case.program)
    if program == case.program:
        return case
    # Whether PyTorch takes it with other strides is a guess.
    expect = "tentative" if case.expect == "runs" else case.expect
    return replace(case, program=program, reference=case.reference and plain(case.reference), expect=expect)


def _calls_on_storage(case: Case) -> bool:
    nodes = walk([step for step in case.program.steps if type(step) is not Observe])
    names = (node.name if type(node) is Attr else node.path for node in nodes if type(node) in (Attr, Lib))
    return any(name.startswith(("as_strided", "resize_")) for name in names)


def _reads_storage(step: object) -> bool:
    return type(step) is Observe and any(type(node) is Attr and node.name == "as_strided" for node in walk(step))
