"""Workers for objects that live in this process, such as a lambda, which no other process could import."""

from __future__ import annotations

import os
import socket
import sys
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from torchtwin_cases.runtime.adapter import Adapter
from torchtwin_cases.runtime.interpreter import run

from . import serve, wire
from .targets import TargetSpec
from .worker import Worker, memory_share


class _Fork:
    """As much of `subprocess.Popen` as a worker uses."""

    def __init__(self, pid: int, output: int) -> None:
        self.pid, self.stdout = pid, open(output, "rb", 0)  # noqa: SIM115
        self._code: int | None = None

    def wait(self) -> int:
        if self._code is None:
            self._code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self._code


class ForkedWorker(Worker):
    """A copy of this process, which serves an adapter as any worker does."""

    def __init__(self, name: str, adapter: Adapter, timeout: float) -> None:
        super().__init__(TargetSpec(name), timeout)
        self._adapter = adapter

    def _spawn(self, theirs: socket.socket) -> Any:
        # OpenMP keeps a pool for each thread that has used it, and a fork would wait on that pool's lost threads.
        with ThreadPoolExecutor(1) as unused_thread, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            return unused_thread.submit(self._fork, theirs).result()

    def _start(self) -> None:
        super()._start()
        assert self._process is not None
        self._inherited_memory = memory_share(self._process.pid)

    def _fork(self, theirs: socket.socket) -> _Fork:
        output, inlet = os.pipe()
        if pid := os.fork():
            os.close(inlet)
            return _Fork(pid, output)
        try:
            assert self._control is not None
            self._control.close()
            os.setsid()
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(inlet, 1)
            os.dup2(inlet, 2)
            sys.stdout = sys.stderr = open(2, "w", 1, closefd=False)  # noqa: SIM115
            serve.host(theirs.detach(), lambda: self._adapter)
        finally:
            os._exit(1)


class LocalWorker(Worker):
    """This process itself, for a device whose driver does not survive a fork. A crash or a hang is then the user's."""

    def __init__(self, name: str, adapter: Adapter) -> None:
        super().__init__(TargetSpec(name))
        self._adapter, self._hello = adapter, serve.introduction(adapter)

    def run_packed(self, programs: Sequence[bytes], timeouts: Sequence[float | None] | None = None) -> list[bytes]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return [wire.pack_outcome(run(wire.unpack(program), self._adapter)) for program in programs]
