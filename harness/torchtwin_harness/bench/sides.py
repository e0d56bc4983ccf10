"""One side of a benchmark: a library in a process of its own, started again if it dies."""

import os
import pickle
import select
import subprocess
import sys
from contextlib import suppress
from typing import Any, Literal

from . import startup

_TIMEOUT = 600  # Inductor needs minutes for a whole model


class Failure(Exception):
    """A side could not run a workload."""

    def __init__(self, side: "Side", status: Literal["missing", "failed"], message: str) -> None:
        super().__init__(message)
        self.side, self.status = side, status


class Side:
    def __init__(self, name: str, threads: int) -> None:
        self.name, self.threads = name, threads
        self.version = ""
        self._process: subprocess.Popen[bytes] | None = None

    def open(self) -> None:
        if self._process is not None:
            return
        environment = dict(os.environ)
        if self.name == "numpy":
            environment.pop("OPENBLAS_CORETYPE", None)  # it would hold OpenBLAS to an older instruction set
            environment |= dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), str(self.threads))
        self._process = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
        )
        try:
            self.version = self.ask("load", self.name, self.threads)
        except Failure:
            self.close()
            raise

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(BrokenPipeError), process:
                process.kill()

    def ask(self, request: str, *arguments: Any) -> Any:
        """Call a method of the worker's `Stopwatch`."""
        self.open()
        process = self._process
        assert process and process.stdin and process.stdout
        try:
            pickle.dump((request, *arguments), process.stdin)
            process.stdin.flush()
            if not select.select([process.stdout], [], [], _TIMEOUT)[0]:
                self.close()
                raise Failure(self, "failed", f"no answer in {_TIMEOUT} s")
            status, value = pickle.load(process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
            self.close()
            raise Failure(self, "failed", f"the process ended with status {process.returncode}") from None
        if status != "ok":
            raise Failure(self, status, value)
        return value

    def start(self) -> tuple[float, float]:
        """The seconds and the bytes that a fresh process needs for a model and an optimizer."""
        command = [sys.executable, startup.__file__, self.name]
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT)
        except subprocess.TimeoutExpired:
            raise Failure(self, "failed", f"no answer in {_TIMEOUT} s") from None
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2] or f"the process ended with status {done.returncode}"
            raise Failure(self, "missing" if reason.startswith("AttributeError") else "failed", reason)
        seconds, peak = map(float, done.stdout.split()[-2:])
        return seconds, peak
