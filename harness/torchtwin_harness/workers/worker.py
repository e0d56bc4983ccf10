"""A library in a process of its own, which may crash, exit, hang or flood its output at the cost of one case."""

from __future__ import annotations

import importlib.util
import os
import pickle
import re
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torchtwin_cases.observations import End, Outcome, Raised
from torchtwin_cases.program import Program

from ..errors import CannotRun
from ..machine import REAL_PYTORCH
from . import wire
from .targets import TargetSpec

# Another interpreter gets our packages and nothing else of this one's, whose NumPy or PyTorch would shadow its own.
_BOOTSTRAP = """
import importlib.util, sys
packages, path, address, arguments = eval(sys.argv.pop())
sys.path += [folder for folder in path if folder not in sys.path]
class Finder:
    def find_spec(name, *_):
        return importlib.util.spec_from_file_location(name, packages[name]) if name in packages else None
sys.meta_path.insert(0, Finder)
module, function = address.split(":")
getattr(importlib.import_module(module), function)(*arguments)
"""

# Blocks in malloc's per-thread cache count as in use, so a cache that fills slowly would look like a leak.
_DEFAULTS = {"OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}

_START_SECONDS = 600.0  # for an import, or a call to the oracle
_WALL_FACTOR = 3  # a case that sleeps uses no CPU time, and is ended after this many times its limit
_MEMORY_SHARE = 0.25  # of the machine's, for one worker and the processes that it starts
_SIGNAL_NAMES = {known.value: known.name for known in signal.Signals}


class _Lost(Exception):
    """The serving process is gone, or had to be ended."""

    def __init__(self, end: End = "crash", message: str = "") -> None:
        self.end, self.message = end, message


class Worker:
    """It starts on first use. Close it, or use it as a context manager."""

    def __init__(self, spec: TargetSpec, timeout: float = 10.0, environment: dict[str, str] | None = None) -> None:
        self.spec, self.timeout = spec, timeout
        self._environment = environment or {}
        self._process: subprocess.Popen[bytes] | None = None
        self._control: socket.socket | None = None
        self._line: socket.socket | None = None
        self._pid = 0
        self._inherited_memory = 0.0  # the share that a fork of this process starts with
        self._received = bytearray()
        self._output = b""
        self._hello: dict[str, Any] = {}
        self._prelude: tuple[str, tuple[Any, ...], str] | None = None

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def info(self) -> dict[str, Any]:
        """The adapter's `version`, `script_import`, `unobservable` and `timeout`, and the `python` that runs it."""
        if not self._hello:
            self._start()
        return self._hello | {"script_import": self._prelude[2]} if self._prelude else self._hello

    def run(self, programs: Sequence[Program]) -> list[Outcome]:
        return [wire.unpack_outcome(packed) for packed in self.run_packed([wire.pack(p) for p in programs])]

    def run_packed(self, programs: Sequence[bytes], timeouts: Sequence[float | None] | None = None) -> list[bytes]:
        """A packed outcome for each packed program."""
        outcomes: list[bytes] = []
        usual = self.timeout
        while len(outcomes) < len(programs):
            done, least = len(outcomes), self.info["timeout"]
            limits = [max(usual, own or 0, least) for own in (timeouts or [None] * len(programs))[done:]]
            try:
                self._request("run", list(programs[done:]), limits)
                for limit in limits:
                    outcomes.append(self._receive(limit * _WALL_FACTOR))
            except _Lost as lost:
                outcome = self._end_serving_process(lost)
                outcomes.append(wire.pack_outcome(outcome))
                if outcome.end == "timeout":
                    usual = min(usual, max(self.timeout / 10, 0.5))  # what hangs once mostly hangs again
        return outcomes

    def repeat(self, program: bytes, times: int, seconds: float, timeout: float | None = None) -> list[bytes]:
        """The distinct packed outcomes of a program that runs `times` times, or until `seconds` are over."""
        limit = max(self.timeout, timeout or 0, self.info["timeout"])
        try:
            self._request("repeat", program, times, seconds, limit)
            return list(pickle.loads(self._receive(seconds + limit * _WALL_FACTOR)))
        except _Lost as lost:
            return [wire.pack_outcome(self._end_serving_process(lost))]

    def call(self, address: str, *args: Any, with_adapter: bool = False) -> bytes:
        """The pickled result of `module:function`, called in the worker."""
        try:
            self._request("call", address, args, with_adapter)
            succeeded, payload = pickle.loads(self._receive(_START_SECONDS))
        except _Lost as lost:
            succeeded, payload = False, str(self._end_serving_process(lost).error).encode()
        if not succeeded:
            last = payload.decode().strip().splitlines()[-1]
            advice = (
                f"; install it for {self.spec.python or sys.executable}"
                if last.startswith("ModuleNotFoundError")
                else ""
            )
            error = CannotRun(f"{address}{args!r:.80} failed: {last}{advice}")
            raise error from RuntimeError(payload.decode())
        return bytes(payload)

    def prepare(self, address: str, *args: Any, script_import: str) -> None:
        """Have every process from now on call `module:function` first. `script_import` does the same in a script."""
        self.refresh()
        self._prelude = address, args, script_import

    def refresh(self) -> None:
        """Make the next program run in a process that has run none."""
        if self._line is not None:
            self._end_serving_process(_Lost(message="refreshed"))

    def close(self) -> None:
        self.refresh()
        if self._process is not None and self._control is not None and self._process.stdout is not None:
            _kill_group(self._process.pid)
            self._process.wait()
            self._process.stdout.close()
            self._control.close()
        self._process = self._control = None

    def _spawn(self, theirs: socket.socket) -> subprocess.Popen[bytes]:
        address = "torchtwin_harness.workers.serve:main"
        return subprocess.Popen(
            python_command(self.spec.python, address, theirs.fileno(), asdict(self.spec)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[theirs.fileno()],
            env=_DEFAULTS | dict(os.environ) | REAL_PYTORCH | {"PYTHONHASHSEED": "0"} | self._environment,
            start_new_session=True,
        )

    def _start(self) -> None:
        self._control, theirs = socket.socketpair()
        python = self.spec.python or sys.executable
        with theirs:
            try:
                self._process = self._spawn(theirs)
            except OSError as error:
                self._control.close()
                raise CannotRun(f"cannot start {python} ({error.strerror}); name a Python interpreter") from None
        try:
            hello = pickle.loads(self._receive(_START_SECONDS, self._control))
        except _Lost as lost:
            last = self._output.decode(errors="replace").strip().splitlines()[-1:]
            hello = {"error": lost.message or ": ".join(["the import ended its process", *last])}
        if "error" in hello:
            self.close()
            problem = hello["error"].partition("\n")[0]
            advice = "see docs/protocol.md" if self.spec.uses_protocol else f"install it for {python}, or name another"
            advice += f"; or see that it has the device {self.spec.device!r}" if self.spec.device else ""
            if (trace := hello.get("traceback")) and not self.spec.uses_protocol:
                advice = f"it failed as it was imported:\n{trace.rstrip()}"
            raise CannotRun(f"cannot load {self.spec.name} ({problem}); {advice}")
        self._hello = hello
        # A fork tries the device, since one that was started in the parent could not be used in any child.
        if self.spec.device:
            address = "torchtwin_harness.workers.targets:device_problem"
            if problem := pickle.loads(self.call(address, with_adapter=True)):
                self.close()
                self._hello = {}
                raise CannotRun(f"{self.spec.name} can make no tensor there ({problem}); name another --device")

    def _request(self, *request: Any) -> None:
        if self._process is None:
            self._start()
        assert self._control is not None
        self._output = b""
        try:
            if self._line is None:
                self._line, theirs = socket.socketpair()
                with theirs:
                    socket.send_fds(self._control, [b"!"], [theirs.fileno()])
                self._pid = pickle.loads(self._receive(_START_SECONDS))
                if self._prelude:
                    self.call(self._prelude[0], *self._prelude[1])
            self._line.sendall(wire.frame(pickle.dumps(request, 5)))
        except ConnectionError:
            raise _Lost from None

    def _receive(self, seconds: float, source: socket.socket | None = None) -> bytes:
        """The next frame. Meanwhile keep the end of the worker's output, and watch its memory."""
        source = source or self._line
        assert source is not None and self._control is not None and self._process and self._process.stdout
        received, size = self._received, wire.HEADER.size
        watched: list[Any] = [source, self._control, self._process.stdout]
        checked = time.monotonic()
        while len(received) < size or len(received) < (end := size + wire.HEADER.unpack_from(received)[0]):
            ready = select.select(watched, [], [], 0.25)[0]
            if self._process.stdout in ready:
                output = os.read(self._process.stdout.fileno(), 1 << 16)
                self._output = (self._output + output)[-4000:]
                watched = watched if output else watched[:2]
            if source in ready:
                chunk = b""
                with suppress(ConnectionError):
                    chunk = source.recv(1 << 18)
                if not chunk:
                    raise _Lost
                received += chunk
            elif self._control in ready:
                raise _Lost
            if (now := time.monotonic()) - checked >= 0.25:
                # A long gap is time for which the harness itself was stopped.
                seconds, checked = seconds - min(now - checked, 0.5), now
                if seconds < 0:
                    raise _Lost("timeout", "no answer in time")
                if memory_share(self._pid or self._process.pid) - self._inherited_memory > _MEMORY_SHARE:
                    raise _Lost("crash", f"it took more than {_MEMORY_SHARE:.0%} of the machine's memory")
        payload = bytes(memoryview(received)[size:end])
        del received[:end]
        return payload

    def _end_serving_process(self, lost: _Lost) -> Outcome:
        """End the serving process, and say how it went."""
        assert self._process is not None
        if lost.message and self._pid:
            _kill_group(self._pid)
        line, self._line, pid, self._pid = self._line, None, self._pid, 0
        self._received.clear()
        try:
            code = pickle.loads(self._receive(10, self._control))
        except _Lost:  # the process that was started did the serving itself, or is stuck
            for group in filter(None, (pid, self._process.pid)):
                _kill_group(group)
            code = self._process.wait()
            self.close()
        if line is not None:
            line.close()
        if code == -signal.SIGPROF:
            lost = _Lost("timeout", "no answer in time")
        how = f"killed by {_SIGNAL_NAMES.get(-code, -code)}" if code < 0 else f"the process exited with status {code}"
        said = self._output.decode(errors="replace").partition("Fatal Python error")[0]
        message = lost.message or "; ".join([how, *last_words(said)])
        return Outcome(end=lost.end, error=Raised((lost.end,), message))


def last_words(output: str) -> list[str]:
    """A dying process's last two lines that say something, and that would be the same in another run."""
    lines = [line.strip()[:200] for line in output.splitlines()]
    return [line for line in lines if re.search(r"\w.*[^:]$", line) and not re.search(r"\bPID\b|unix time", line)][-2:]


def python_command(python: str | None, address: str, *arguments: Any) -> list[str]:
    """The words that call `module:function` with literal arguments in an interpreter, by default this one."""
    names = ("torchtwin_cases", "torchtwin_oracle", "torchtwin_harness", "torchtwin_reports")
    packages = {name: found.origin for name in names if (found := importlib.util.find_spec(name))}
    path = [] if python else [str(folder) for folder in sys.path]
    return [python or sys.executable, "-c", _BOOTSTRAP, repr((packages, path, address, arguments))]


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def memory_share(group: int) -> float:
    """Of the processes in a group; 0 where there is no /proc."""
    pages = 0
    for pid in os.listdir("/proc") if os.path.isdir("/proc") else ():
        with suppress(OSError, IndexError):
            if pid.isdigit() and os.getpgid(int(pid)) == group:
                pages += int(Path("/proc", pid, "statm").read_text().split()[1])
    return pages / os.sysconf("SC_PHYS_PAGES")
