"""A script is run before it is written: it has to pass on PyTorch, and fail on the target as its finding does."""

from __future__ import annotations

import pickle
import re
from contextlib import suppress
from dataclasses import replace

from torchtwin_cases.observations import Raised
from torchtwin_cases.program import Call, Host, Observe, Program
from torchtwin_reports import Finding
from torchtwin_reports.scores import needs_harness

from ..errors import CannotRun
from ..judging.trials import Sides
from ..workers import rehearsal
from ..workers.targets import TargetSpec
from .causes import BAD_INPUTS
from .native import looped

_NOT_FINITE = re.compile(r"\b(nan|inf)j?\b")
_REFERENCE = re.compile(r"^def reference\(torch\):\n(?:    .*\n)*", re.MULTILINE)
_CALL = re.compile(r"^run\(\w+\)$(?=\n\Z)", re.MULTILINE)
_OF_MEMORY = re.compile(r"killed by SIG(ABRT|SEGV|BUS)")
_RUNS = 500


def verified(finding: Finding, sides: Sides) -> Finding:
    """The finding with a script that does so."""
    finding = _rehearsed(finding, sides)
    native = finding.native_script if finding.native_suffix == ".py" else ""
    return (
        _with_sure_crash(finding, native, sides)
        if _may_die_alone(finding, native or finding.script, sides)
        else finding
    )


def _may_die_alone(finding: Finding, script: str, sides: Sides) -> bool:
    """Whether a crash may turn on the state of the heap, and its script can be tried without the harness."""
    is_wanted = finding.symptom == "crash" and finding.is_unexpected and bool(_OF_MEMORY.search(finding.message))
    return is_wanted and not (needs_harness(script) or sides.target.info["remote"])


def _with_sure_crash(finding: Finding, native: str, sides: Sides) -> Finding:
    """A write out of bounds kills a worker that has a history, and may take many calls to kill a new interpreter."""
    script = native or finding.script
    again = looped(script, _RUNS) if native else _CALL.sub(rf"for _ in range({_RUNS}):\n    \g<0>", script)
    for each in dict.fromkeys((script, again)):
        with suppress(CannotRun):
            if pickle.loads(sides.target.call(f"{rehearsal.__name__}:dies_alone", each)):
                # Only the native script is known to work, so it replaces one that needs the harness anyway.
                is_second = native and not needs_harness(finding.script)
                return (
                    replace(finding, native_script=each)
                    if is_second
                    else replace(finding, script=each, native_script="")
                )
    return replace(finding, arguable=finding.arguable or "its script did not crash in an interpreter of its own")


def _in_own_name(script: str) -> str:
    """A script that needs one library, with that library's name in place of `torch` and `target`."""
    comment, _, code = script.partition("\n")
    if not (bound := re.search(r"^import (\w+) as target$", code, re.MULTILINE)) or "importlib" in code:
        return script
    before, after = code[: bound.start()], code[bound.end() :]
    body = re.sub(r"\btorch\b", bound[1], before).rstrip("\n") + re.sub(r"\btarget\b", bound[1], after)
    return f"{comment}\nimport {bound[1]}\n{body}"


def _rehearsed(finding: Finding, sides: Sides) -> Finding:
    """Where the plain script does not do so, the native one or a replay stands in."""
    binding, spec = sides.target.info["script_import"], sides.target.spec
    before, found, after = finding.script.rpartition(f"\n{binding}\n")
    # A hang would take its time again, and chance or noise may go either way.
    is_steady = finding.status in ("diverge", "crash", "unsupported")
    is_wanted = finding.is_unexpected and finding.symptom != "leak" and (is_steady or spec.python)
    if not (found and is_wanted) or "read(torch, " in after:
        return finding
    # A native script needs no assertion to show an error, and is spared a long binding.
    native = finding.native_script if finding.native_suffix == ".py" else ""
    prefers_native = finding.symptom == "exception" and 0 < len(native) < len(finding.script) / 2
    if is_steady and prefers_native and _fails_alike(finding, native, sides):
        return replace(finding, script=native, native_script="")
    stand_in = "\nrun = reference" if sides.target.info["respells"] and _REFERENCE.search(before) else ""
    source = f"{before}{stand_in}\ntarget = torch\n{after}" if is_steady else before
    outcome = sides.ask(Program((Observe("expected", Call(Host(f"{rehearsal.__name__}.on_reference"), (source,))),)))
    # An export has no PyTorch to ask.
    if outcome.end == "unsupported" or not (is_steady or outcome.end == "done"):
        return finding
    if outcome.end == "done":
        alone = f"{_without_reference(before, outcome.observations[0].value)}{found}{after}"
        if not is_steady or _fails_alike(finding, alone, sides) or _may_die_alone(finding, alone, sides):
            # Another interpreter may have no PyTorch, or have the target under that name.
            alone = _in_own_name(alone) if sides.target.info["respells"] else alone
            return replace(finding, script=alone) if spec.python else finding
    if native and finding.symptom in ("exception", "crash") and _fails_alike(finding, native, sides):
        return replace(finding, script=native, native_script="")
    return replace(finding, script=_replaying(finding, spec))


def _without_reference(before: str, expected: str) -> str:
    """A script's first part, with PyTorch's answer written out in place of the line that computes it."""
    comment, imports, *definitions, last = _REFERENCE.sub("", before).split("\n")
    modules = [name for name in imports.removeprefix("import ").split(", ") if name != "torch"]
    lines = [comment, *[f"import {', '.join(modules)}"] * bool(modules)]
    lines += ["from cmath import inf, infj, nan, nanj"] * bool(_NOT_FINITE.search(expected))
    return "\n".join([*lines, *definitions, *[f"expected = {expected}  # PyTorch's"] * last.startswith("expected = ")])


def _fails_alike(finding: Finding, script: str, sides: Sides) -> bool:
    target = sides.target
    try:
        error: Raised | None = pickle.loads(target.call(f"{rehearsal.__name__}:on_target", script))
    except CannotRun:
        return finding.status == "crash"
    finally:
        target.refresh()  # binding `target` may patch the library
    if error is None or finding.status == "crash":
        return False
    if finding.status == "unsupported":
        return finding.cause.startswith(BAD_INPUTS) or _is_lack(error, finding.message)
    return error.types[0] in finding.message if finding.symptom == "exception" else "AssertionError" in error.types


def _is_lack(error: Raised, message: str) -> bool:
    """An adapter may have put the library's error in its own words, or passed on its text alone."""
    return message in (str(error), error.message) or not {"AttributeError", "ImportError", "Unsupported"}.isdisjoint(
        error.types
    )


def _replaying(finding: Finding, spec: TargetSpec) -> str:
    flags = {"--target": spec.name, "--target-python": spec.python, "--target-command": spec.command}
    words = [word for flag, value in (flags | {"--device": spec.device}).items() if value for word in (flag, value)]
    return "\n".join(
        [
            finding.script.partition("\n")[0],
            "# No plain script shows this, so the harness runs the case in the .json file beside this one.",
            "import sys, torchtwin_harness.cli",
            f"sys.exit(torchtwin_harness.cli.main(['replay', __file__, *{words!r}]))",
            "",
        ]
    )
