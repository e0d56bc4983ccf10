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

_ADDRESS = "torchtwin_harness.workers.targets:native_script"
_IMPORTS = re.compile(r"(?:(?:import|from) .*\n)*")


def native_script(target: Worker, program: Program, title: str, crashes: bool = False, runs: int = 1) -> str:
    """Nothing, if the adapter cannot write one. With `crashes`, it ends at the line that ends the process."""
    if not target.info["translates"]:
        return ""
    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "script") if crashes else None
        try:
            lines: str = pickle.loads(target.call(_ADDRESS, program, journal, with_adapter=True))
        except CannotRun:
            lines = journal.read_text() if journal and journal.exists() else ""
        if journal:
            target.refresh()  # if it lived, it would go on writing there
    is_python = target.info["native_suffix"] == ".py"
    if lines and runs > 1:
        head = next(_IMPORTS.finditer(lines))[0]
        lines = f"{head}for _ in range({runs}):\n{textwrap.indent(lines[len(head) :], INDENT)}" if is_python else ""
    return lines and f"{'#' if is_python else '//'} {one_line(title, 300)}\n{lines}"
