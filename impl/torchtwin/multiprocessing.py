"""Python's `multiprocessing`, plus `spawn`. A tensor that is sent moves to shared memory."""

from __future__ import annotations

import multiprocessing as _standard
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing import *  # noqa: F403
from multiprocessing import connection
from typing import Any

from torchtwin._names.lazy import namespace

__all__ = [
    "ProcessContext",
    "ProcessExitedException",
    "ProcessRaisedException",
    "get_all_sharing_strategies",
    "get_sharing_strategy",
    "set_sharing_strategy",
    "spawn",
    "start_processes",
]
__all__ += _standard.__all__
__getattr__, __dir__ = namespace(__name__)

_PATIENCE = 30  # seconds between asking a process to end and killing it


class _ProcessException(Exception):
    """One of the processes of `spawn` failed."""

    def __init__(self, msg: str, error_index: int, error_pid: int) -> None:
        super().__init__(msg)
        self.msg, self.error_index, self.error_pid = msg, error_index, error_pid

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).__new__, (type(self), self.msg), vars(self)


class ProcessRaisedException(_ProcessException):
    """It raised; the message holds its traceback."""


class ProcessExitedException(_ProcessException):
    """It exited with a status other than 0, or was ended by a signal."""

    def __init__(
        self, msg: str, error_index: int, error_pid: int, exit_code: int, signal_name: str | None = None
    ) -> None:
        super().__init__(msg, error_index, error_pid)
        self.exit_code, self.signal_name = exit_code, signal_name


def _end_with_parent() -> None:
    """Interrupts this process once its parent has gone, and kills it if that does not end it."""
    parent: Any = _standard.parent_process()
    launcher = os.getppid()
    # Forked siblings hold the parent's end of the sentinel open.
    while parent.is_alive() and os.getppid() == launcher:
        parent.join(1)
    is_deaf = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM if is_deaf else signal.SIGINT)
    time.sleep(_PATIENCE)
    os.kill(os.getpid(), signal.SIGKILL)


def _work(fn: Callable[..., object], index: int, args: tuple[Any, ...], errors: Any) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        fn(index, *args)
    except Exception:
        # Short enough for the pipe's buffer, since the parent reads it only after the exit.
        errors.send(traceback.format_exc()[-8000:])
        raise SystemExit(1) from None


class ProcessContext:
    """The running processes of `spawn(join=False)`."""

    def __init__(self, processes: list[Any], errors: list[Any], /) -> None:
        self.processes, self._errors = processes, errors

    def pids(self) -> list[int]:
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Waits for one to end, and tells whether all have.

        If one failed, it ends the others and raises. They get `grace_period` seconds to finish first.
        """
        if running := {process.sentinel: process for process in self.processes if process.exitcode is None}:
            for sentinel in connection.wait(list(running), timeout):
                running[sentinel].join()
        for index, process in enumerate(self.processes):
            if process.exitcode:
                self._end_all(grace_period)
                raise self._failure(index)
        return all(process.exitcode == 0 for process in self.processes)

    def _end_all(self, grace_period: float | None) -> None:
        self._wait(grace_period or 0)
        for process in self.processes:
            process.terminate()
        self._wait(_PATIENCE if grace_period is None else grace_period)
        for process in self.processes:
            process.kill()
            process.join()

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for process in self.processes:
            process.join(max(deadline - time.monotonic(), 0))

    def _failure(self, index: int) -> Exception:
        pid, code = self.processes[index].pid, self.processes[index].exitcode
        try:
            return ProcessRaisedException(f"process {index} raised:\n{self._errors[index].recv()}", index, pid)
        except EOFError:
            name = {-known: known.name for known in signal.Signals}.get(code)
            cause = f"was ended by {name}" if name else f"ended with exit code {code}"
            return ProcessExitedException(f"process {index} {cause}", index, pid, code, name)


def start_processes(
    fn: Callable[..., object],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Runs `fn(index, *args)` in `nprocs` processes, and waits for them unless `join` is false."""
    context: Any = _standard.get_context(start_method)
    running = ProcessContext([], [])
    for index in range(nprocs):
        reader, writer = context.Pipe(duplex=False)
        with writer:
            process = context.Process(target=_work, args=(fn, index, args, writer), daemon=daemon)
            process.start()
        running.processes.append(process)
        running._errors.append(reader)
    while join and not running.join():
        pass
    return None if join else running


spawn = start_processes
_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """Kept, and changes nothing: scripts set it so that batches hold no descriptors, and ours never do."""
    global _strategy
    if new_strategy not in get_all_sharing_strategies():
        raise AssertionError(f"set_sharing_strategy: {new_strategy!r} is neither 'file_descriptor' nor 'file_system'")
    _strategy = new_strategy
