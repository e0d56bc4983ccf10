"""A finding's second script: its calls in the target's own API."""

from __future__ import annotations

import pickle
import re
import tempfile
import textwrap
from pathlib import Path

from torchtwin_cases.printing import INDENT
from torchtwin_cases.program import Program
from torchtwin_reports.text import one_line

from ..errors import CannotRun
from ..workers.worker import Worker

_TARGETS = "torchtwin_harness.workers.targets"
_HEAD = re.compile(r"(?:(?:#|import|from) .*\n)*")


def respelled(target: Worker, program: Program) -> Program:
    """The program that the target really runs."""
    if not target.info["respells"]:
        return program
    own: Program = pickle.loads(target.call(f"{_TARGETS}:respelled", program, with_adapter=True))
    return own


def looped(script: str, runs: int) -> str:
    """A script that does all but its imports so many times."""
    head = next(_HEAD.finditer(script))[0]
    return f"{head}for _ in range({runs}):\n{textwrap.indent(script[len(head) :], INDENT)}"


def native_script(target: Worker, program: Program, title: str, crashes: bool = False, runs: int = 1) -> str:
    """Nothing, if the adapter cannot write one. With `crashes`, it ends at the line that ends the process."""
    if not target.info["translates"]:
        return ""
    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "script") if crashes else None
        try:
            lines: str = pickle.loads(
                target.call(f"{_TARGETS}:native_script", program, journal, target.timeout, with_adapter=True)
            )
        except CannotRun:
            lines = journal.read_text() if journal and journal.exists() else ""
        if journal:
            target.refresh()  # if it lived, it would go on writing there
    is_python = target.info["native_suffix"] == ".py"
    if lines and runs > 1:
        lines = looped(lines, runs) if is_python else ""
    return lines and f"{'#' if is_python else '//'} {one_line(title, 300)}\n{lines}"
