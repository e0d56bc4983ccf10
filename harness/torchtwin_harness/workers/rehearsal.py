"""Running a finding's script, one side's part at a time. This runs in the workers."""

from __future__ import annotations

import contextlib
import io
import os
import re
import signal
import subprocess
import sys
from typing import Any

from torchtwin_cases.observations import Raised

_LAID_OUT = re.compile(r"\)\.as_strided\(\([\d, ]*\), \([\d, ]*\), (\d+)\)")
_LAYING_OUT = "assert target.tensor([0.0, 1.0, 2.0, 3.0]).as_strided((2,), (2,), {0}).tolist() == [{0}, {0} + 2]"
_SURVIVED = "the script came to an end"
_ALONE = f"""
import signal, sys
signal.setitimer(signal.ITIMER_PROF, 12)
try:
    exec(sys.stdin.read(), {{"__name__": "__main__"}})
except Exception:
    pass
print({_SURVIVED!r}, flush=True)
"""


def on_reference(source: str) -> str:
    """Run the script with PyTorch as its target, and give the source of what it expects."""
    return repr(_run(source).get("expected"))


def on_target(source: str) -> Raised | None:
    """What the script raises; or nothing, as if it had passed, where it would not even get its inputs right."""
    scope: dict[str, Any] = {}
    try:
        _run(source, scope)
    except Exception as error:
        try:
            for offset in {min(int(given), 1) for given in _LAID_OUT.findall(source)}:
                _run(_LAYING_OUT.format(offset), scope)
        except Exception:
            return None
        return Raised.of(error)
    return None


def dies_alone(source: str) -> bool:
    """Whether a script ends an interpreter of its own, whose heap is not a worker's, other than by an exception."""
    environment = {name: value for name, value in os.environ.items() if name != "GLIBC_TUNABLES"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    command = [sys.executable, "-c", _ALONE]
    try:
        done = subprocess.run(command, input=source.encode(), capture_output=True, env=environment, timeout=45)
    except subprocess.TimeoutExpired:  # asleep, since it had CPU time left: a library's crash handler may deadlock
        return True
    return done.returncode != -signal.SIGPROF and (done.returncode < 0 or _SURVIVED.encode() not in done.stdout)


def _run(source: str, scope: dict[str, Any] | None = None) -> dict[str, Any]:
    scope = {} if scope is None else scope
    with contextlib.redirect_stdout(io.StringIO()):
        exec(source, scope)
    return scope
