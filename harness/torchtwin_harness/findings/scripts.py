"""A finding as a script that needs only the two libraries, and that fails for as long as they differ."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from torchtwin_cases.builder import host, lift, torch
from torchtwin_cases.observations import Fields, Opaque, Outcome, Raised
from torchtwin_cases.printing import INDENT, Printer
from torchtwin_cases.program import (
    Call,
    Host,
    Let,
    Lib,
    Observe,
    Probe,
    Program,
    Step,
    Try,
    Var,
    With,
    rewrite,
    substitute,
    walk,
)
from torchtwin_cases.runtime.companions import SILENCED
from torchtwin_cases.runtime.hosts import is_portable
from torchtwin_cases.suite import Case
from torchtwin_cases.symptoms import Symptom
from torchtwin_cases.tensors import Data, TensorValue
from torchtwin_reports.text import one_line

from ..judging.reruns import draws
from ..judging.verdict import Verdict

_METADATA: dict[Symptom | None, str] = {
    "shape": "tuple({}.shape)",
    "dtype": 'str({}.dtype).split(".")[-1]',
    "strides": "{}.stride()",
    "requires_grad": "{}.requires_grad",
    "structure": 'str({}.layout).split(".")[-1]',
}
_INLINED_ELEMENTS = 4
_FLAKY_RUNS = 5000


def script(
    id: str,
    case: Case,
    verdict: Verdict,
    expected: Outcome,
    script_import: str,
    remote: bool = False,
    respell: Callable[[Program], Program] | None = None,
) -> str:
    """`expected` is the reference's outcome, and `script_import` the lines that bind the name `target`.

    With `remote`, the target lives in another process, whose collector and memory only its adapter can reach.
    `respell` puts a program in the target's own words.
    """
    if verdict.symptom in ("exception", "missing") and verdict.observation is None and verdict.step is not None:
        case = case if case.readback else replace(case, program=Program(case.program.steps[: verdict.step + 1]))
    dies = verdict.symptom in ("crash", "timeout") and verdict.status != "invalid"
    if dies:
        case = replace(case, program=Program(tuple(step for step in case.program.steps if not _asks_memory(step))))
    if remote:
        case = replace(case, program=rewrite(case.program, _through_adapter))
    if dies and expected.end == "raised":  # a refusal is the right answer
        case = replace(
            case, program=Program((With(lift(host.contextlib.suppress(host.Exception)), case.program.steps),))
        )
    if respell and not case.readback and repr(own := respell(case.program)) != repr(case.program):
        case = replace(case, program=own, reference=case.reference or case.program)
    question = _Question(verdict, expected)
    lines = []
    if case.readback:
        lines += question.function("read(torch, saved)", case.readback, bound=_labels(case.program))
        lines += question.recorder("run(torch)", case.program)
    else:
        lines += question.function("run(torch)", case.program)
        if case.reference:
            lines += question.function("reference(torch)", case.reference)
    call = "read(torch, run({}))" if case.readback else "run({})"
    first = "reference(torch)" if case.reference and not case.readback else call.format("torch")
    loop = f"for _ in range({_FLAKY_RUNS}):\n{INDENT}" if verdict.status == "flaky" else ""
    if verdict.status == "invalid":
        lines.append(f"print({first})")
    elif verdict.observation is None and not question.about_refusal:
        lines += [first, script_import, loop + call.format("target")]
    else:
        # The reference goes first, since importing a target may patch PyTorch.
        lines += [f"expected = {first}", script_import, loop + question.assertion(call.format("target"))]
    imports = ", ".join(sorted(question.imports | {"torch"}))
    return "\n".join([f"# {one_line(f'{id}: {verdict.message}', 300)}", f"import {imports}", *lines, ""])


def _asks_memory(step: Step) -> bool:
    """A target may have no way to answer in a script, which would then end before it got to the crash."""
    return type(step) is Observe and type(step.value) is Probe and step.value.name in ("aliases", "identities")


def _through_adapter(node: Any) -> Any:
    adapter = host.torchtwin_cases.Adapter.of(torch)
    match node:
        case Host(path) if not is_portable(path):
            return lift(adapter.host(path))
        case Probe("live_tensors" | "native_bytes" as name):
            return lift(adapter.count_tensors() if name == "live_tensors" else adapter.count_bytes())
    return node


class _Question:
    """The one thing about a program's run on which the two sides disagree."""

    def __init__(self, verdict: Verdict, expected: Outcome) -> None:
        self.verdict = verdict
        self.imports: set[str] = set()
        self.about_refusal = verdict.observation is None and verdict.symptom in ("accepted", "exception_type")
        self.label, self.occurrence, self.is_growth = None, 0, False
        if verdict.observation is not None:
            observation = expected.observations[verdict.observation]
            self.label = observation.label
            self.occurrence = sum(o.label == self.label for o in expected.observations[: verdict.observation])
            self.is_growth = type(verdict.expected) in (int, float) and verdict.symptom == "leak"

    def function(self, head: str, program: Program, bound: tuple[str, ...] = ()) -> list[str]:
        steps = _inlined(
            Program(tuple(step for at, step in enumerate(program.steps) if not self._is_idle(step, at)))
        ).steps
        mine = [step for step in walk(steps) if type(step) in (Observe, Try) and self.label in _own_labels(step)]
        direct = len(mine) == 1 and any(mine[0] is step for step in steps)
        if direct:
            steps = steps[: 1 + next(index for index, step in enumerate(steps) if step is mine[0])]

        def report(label: str, source: str) -> list[str]:
            if label != self.label:
                # Reading a result may be what fails, and an observation may call something.
                shown = self.label is None and not self.about_refusal and not source.startswith(("type(e", "[w."))
                return [f"print({source})"] if shown else [source] * (source.endswith(")") and "error" not in source)
            answer = self._projected(source)
            return [f"return {answer}" if direct else f"seen.append({answer} if len(seen) == {self.occurrence} else 0)"]

        body = [f"{INDENT}{name} = saved[{name!r}]" for name in bound] + self._print(Program(steps), Printer(report))
        if self.about_refusal:
            refused = ["except Exception as error:", f"{INDENT}return type(error).__name__"]
            body = [INDENT + line for line in ["try:", *body, *refused]]
        elif self.label is not None and not direct:
            body = [f"{INDENT}seen = []", *body, f"{INDENT}return seen[{self.occurrence}]"]
        return [f"def {head}:", *body]

    def _is_idle(self, step: Step, position: int) -> bool:
        """Whether a step observes something else, and calls nothing that could have an effect."""
        if self.label is None and self.verdict.symptom in ("exception", "missing") and self.verdict.step is not None:
            return type(step) is Observe and position != self.verdict.step  # only the step that raises matters
        asks = self.label is not None or self.about_refusal
        return asks and type(step) is Observe and step.label != self.label and Call not in map(type, walk(step))

    def recorder(self, head: str, program: Program) -> list[str]:
        """A function that returns all of a program's observations by label."""
        body = self._print(program, Printer(lambda label, source: [f"saved[{label!r}] = {source}"]))
        return [f"def {head}:", f"{INDENT}saved = {{}}", *body, f"{INDENT}return saved"]

    def assertion(self, actual: str) -> str:
        self.imports.add("numpy")
        relative, absolute = self.verdict.tolerance
        if (relative or absolute) and not self.is_growth and self.verdict.symptom != "zero_sign":
            return f"numpy.testing.assert_allclose({actual}, expected, rtol={relative:.2g}, atol={absolute:.2g})"
        return f"numpy.testing.assert_equal({actual}, expected)"

    def _print(self, program: Program, printer: Printer) -> list[str]:
        names = [node for node in walk(program) if type(node) is Lib]
        printer.explicit_dtypes = Lib("set_default_dtype") in names
        lines = printer.block(program.steps)
        lines[:0] = [INDENT + line for line in printer.definitions]
        for package in sorted({name.package for name in names} - {"torch"}):
            self.imports.add("importlib")
            own = f'{package!r} if torch.__name__ == "torch" else torch.__name__ + ".{package.removeprefix("torch")}"'
            self.imports.add("unittest.mock")
            patched = f"{INDENT}with unittest.mock.patch({SILENCED[package]!r}):"
            lines[:0] = [patched, f"{INDENT * 2}{package} = importlib.import_module({own})"]
        if draws(program) and not any("manual_seed(" in line for line in lines):
            lines.insert(0, f"{INDENT}torch.manual_seed(0)")
        self.imports |= printer.imports
        return lines

    def _projected(self, source: str) -> str:
        """Source for the part of an observed value that differs, as plain Python data."""
        verdict = self.verdict
        expected, actual = verdict.expected, verdict.actual
        if isinstance(expected, Raised) or isinstance(actual, Raised) or verdict.symptom == "warning":
            return source
        for key in verdict.path:
            if re.fullmatch(r"\{('\w+': \w+(, )?)+\}", source) and (own := re.search(rf"'{key}': (\w+)", source)):
                source = own[1]  # of a dict of variables
                continue
            by_position = isinstance(key, str) and key.startswith("#")
            source = f"list({source}.values())[{key[1:]}]" if by_position else f"{source}[{key!r}]"
        if self.is_growth:
            return f"{source} > {verdict.tolerance[1]}"
        if "untyped_storage" in source:
            return source
        if isinstance(expected, TensorValue) and isinstance(actual, TensorValue):
            return self._of_tensor(source, expected)
        if None in (expected, actual):
            return f"{source} is None"
        if isinstance(expected, Fields) or isinstance(actual, Fields):
            return f'getattr({source}, "__match_args__", None)'
        if type(expected) is not type(actual):
            return f"type({source}).__name__"
        if isinstance(expected, Opaque):
            return f"type({source}).__name__" if expected.name[0] == "<" else f'str({source}).split(".")[-1]'
        if type(expected) is list and verdict.symptom not in ("alias", "identity"):
            return f"len({source})"
        return f"sorted(map(str, {source}))" if type(expected) is dict else source

    def _of_tensor(self, source: str, expected: TensorValue) -> str:
        verdict = self.verdict
        if verdict.differing is None:
            return _METADATA.get(verdict.symptom, "{}.tolist()").format(source)
        values = f"{source}{'.to_dense()' * expected.layout.startswith('sparse')}.tolist()"
        if not verdict.differing.all():
            values += "".join(f"[{index}]" for index in np.argwhere(verdict.differing)[0])
        return f"str({values})" if verdict.symptom == "zero_sign" else values


def _own_labels(step: Any) -> tuple[str, ...]:
    return (step.label, f"{step.label} warnings") if type(step) is Try else (step.label,)


def _labels(program: Program) -> tuple[str, ...]:
    return tuple(step.label for step in walk(program) if type(step) is Observe and step.label.isidentifier())


def _inlined(program: Program) -> Program:
    """The program with a variable that is used once replaced by its value, where that is short and safe."""
    uses = Counter(node.name for node in walk(program) if type(node) in (Var, Let))
    steps: list[Step] = list(program.steps)
    for index in reversed(range(len(steps))):
        step = steps[index]
        if type(step) is not Let or step.name is None or uses[step.name] != 2:
            continue
        variable = Var(step.name)
        user = next((i for i in range(index + 1, len(steps)) if any(variable == n for n in walk(steps[i]))), None)
        if user is None or not isinstance(using := steps[user], Let | Observe):
            continue
        used = using.value
        tiny = type(step.value) is Data and step.value.numel <= _INLINED_ELEMENTS and step.value.strides is None
        if (tiny and type(used) is Call and not step.value.requires_grad) or (user == index + 1 and used == variable):
            steps[user] = substitute(steps[user], variable, step.value)
            del steps[index]
    return Program(tuple(steps))
