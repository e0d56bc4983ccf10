"""Runs a function of a program on several ranks: forks of this process, in one process group on loopback."""

from __future__ import annotations

import builtins
import os
import pickle
import select
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NoReturn

from .adapter import Adapter, Unsupported

_GROUP_TIMEOUT = timedelta(seconds=60)
_LONGEST_SILENCE = 15.0  # seconds after one rank's end within which the next must end, well inside the group's timeout


@dataclass
class Rank:
    """What one rank noted, and how it ended. The function fills it in, and the program reads it afterwards."""

    notes: dict[str, bytes] = field(default_factory=dict)
    #: By label, when an exception was raised, its nearest class of Python's own, and its message.
    errors: dict[str, tuple[float, str, str]] = field(default_factory=dict)

    def note(self, label: str, value: Any) -> None:
        self.notes[label] = pickle.dumps(value)

    @contextmanager
    def attempt(self, label: str) -> Iterator[None]:
        try:
            yield
        except Unsupported:
            raise
        except Exception as error:
            self.keep(label, error)

    def keep(self, label: str, error: BaseException) -> None:
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins" or kind is Unsupported)
        self.errors[label] = time.monotonic(), kind.__name__, str(error)

    def noted(self, label: str) -> Any:
        return pickle.loads(self.notes[label]) if label in self.notes else None

    def repeat(self, label: str = "end") -> None:
        """Raises what that attempt raised, or by default what ended the rank."""
        if label in self.errors:
            _, kind, message = self.errors[label]
            raise getattr(builtins, kind, Unsupported)(message)


class Ranks(list[Rank]):
    def repeat_first(self) -> None:
        """Raises the error that ended the first rank to fail; those of the others follow from it."""
        if failed := [rank for rank in self if "end" in rank.errors]:
            min(failed, key=lambda rank: rank.errors["end"]).repeat()


def ranks(adapter: Adapter, count: int, function: Callable[[int, Rank], object]) -> Ranks:
    """Calls `function(rank, notes)` in each of `count` processes. One that dies or hangs has that as its error."""
    if adapter.is_remote or adapter.device or not adapter.lookup("distributed.is_available")():
        raise Unsupported("ranks are forks of the worker, with torch.distributed on the CPU")
    start = adapter.lookup("distributed.init_process_group")
    children: dict[int, tuple[int, int]] = {}  # by the pipe that it reports through, a rank and its process
    with tempfile.TemporaryDirectory() as folder:
        release, hold = os.pipe()
        try:
            for rank in range(count):
                report, inlet = os.pipe()
                if not (pid := os.fork()):
                    os.close(hold)
                    arguments = "gloo", f"file://{folder}/meeting", _GROUP_TIMEOUT, count, rank
                    _be_rank(adapter, lambda: start(*arguments), function, rank, inlet, release)  # noqa: B023
                os.close(inlet)
                children[report] = rank, pid
            return _collect(children)
        finally:
            for descriptor in (hold, release, *children):
                os.close(descriptor)
            for _, pid in children.values():
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _be_rank(
    adapter: Adapter, start: Callable[[], object], function: Callable[..., object], rank: int, inlet: int, release: int
) -> NoReturn:
    notes = Rank()
    try:
        try:
            os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if os.uname().sysname == "Darwin" else "lo"
            with suppress(Unsupported):
                adapter.lookup("set_num_threads")(1)  # the threads of a pool do not survive a fork
            start()
            function(rank, notes)
        except BaseException as error:
            notes.keep("end", error)
        with open(inlet, "wb", closefd=False) as report:
            report.write(len(message := pickle.dumps(notes)).to_bytes(8, "little") + message)
        if "end" not in notes.errors:  # a peer may still be reading what this rank sent
            os.read(release, 1)
    finally:
        os._exit(0)


def _collect(children: dict[int, tuple[int, int]]) -> Ranks:
    outcomes, pending = Ranks(Rank() for _ in children), set(children)
    patience = 2 * _LONGEST_SILENCE
    while pending and patience > 0:
        # Counting short waits leaves out time for which the whole machine, or the harness, was stopped.
        patience -= 0.25
        for report in select.select(list(pending), [], [], 0.25)[0]:
            pending.remove(report)
            rank, patience = children[report][0], _LONGEST_SILENCE
            with open(report, "rb", closefd=False) as file:
                message = file.read(int.from_bytes(file.read(8), "little"))
            if message:
                outcomes[rank] = pickle.loads(message)
            else:
                outcomes[rank].keep("end", ChildProcessError(f"the process of rank {rank} died"))
    for report in pending:
        outcomes[children[report][0]].keep("end", TimeoutError(f"rank {children[report][0]} hung"))
    return outcomes
