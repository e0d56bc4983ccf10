"""The caller's side of a loader's worker processes."""

from __future__ import annotations

import multiprocessing
import os
import socket
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from .fetch import Fetching
from .transport import Packed
from .worker import Ended, Failure, serve

_GRACE_SECONDS = 1.0
# A worker's own children can keep its pipe and its sentinel open, so its death is also asked after.
_LIFE_CHECK_SECONDS = 1.0


class _Worker:
    def __init__(self, context: Any, *arguments: Any) -> None:
        self.connection, theirs = context.Pipe()
        self.files, their_files = socket.socketpair()
        self.files.setblocking(True)
        self.process = context.Process(target=serve, args=(theirs, their_files, *arguments), daemon=True)
        self.process.start()
        theirs.close()
        their_files.close()
        self.fresh = True  # it has had no request in this epoch
        self.ended = False

    def death(self) -> RuntimeError:
        self.process.join(_GRACE_SECONDS)
        code = self.process.exitcode
        how = f"was killed by signal {-code}" if code and code < 0 else f"exited with code {code}"
        return RuntimeError(f"DataLoader worker (pid {self.process.pid}) {how}; num_workers=0 may show the cause")


def _stop(workers: list[_Worker], owner: int) -> None:
    if os.getpid() != owner:  # a forked copy of the pool does not own the processes
        return
    for worker in workers:
        with suppress(OSError):
            worker.connection.send(None)
    deadline = time.monotonic() + _GRACE_SECONDS
    for worker in workers:
        worker.process.join(max(0, deadline - time.monotonic()))
        if worker.process.is_alive():
            worker.process.kill()
            worker.process.join()
        worker.connection.close()
        worker.files.close()


class Pool:
    """Workers that are dealt keys in turn. Each answers in order, so taking answers in turn keeps the sampler's."""

    def __init__(
        self, fetching: Fetching, count: int, base_seed: int, init: Callable[[int], Any] | None, context: Any
    ) -> None:
        self._workers: list[_Worker] = []
        self._awaited: deque[_Worker] = deque()  # one entry for each unanswered request, the oldest first
        self._keys: Iterator[Any] = iter(())
        self.close = weakref.finalize(self, _stop, self._workers, os.getpid())
        for number in range(count):
            self._workers.append(_Worker(context or multiprocessing, fetching, number, count, base_seed, init))

    def begin(self, keys: Iterator[Any], ahead: int, timeout: float) -> None:
        """Start an epoch with `ahead` requests for each worker, dropping what is left of the last one."""
        while self._awaited:
            self._receive(timeout, in_order=False)[1].close()
        self._keys = keys
        for worker in self._workers:
            worker.fresh, worker.ended = True, False
        for worker in self._workers * ahead:
            self._request(worker)

    def take(self, timeout: float, in_order: bool) -> Any:
        """The next batch. A worker's exception is raised in its place, and the epoch can go on after it."""
        while self._awaited:
            worker, message = self._receive(timeout, in_order)
            answer = message.unpack()
            worker.ended |= isinstance(answer, Ended)
            if worker.ended:
                continue
            self._request(worker)
            if isinstance(answer, Failure):
                raise answer.error()
            return answer
        raise StopIteration

    def _request(self, worker: _Worker) -> None:
        for key in self._keys:
            with suppress(OSError):  # its death is reported when its answer is due
                worker.connection.send((worker.fresh, key))
            worker.fresh = False
            self._awaited.append(worker)
            return

    def _receive(self, timeout: float, in_order: bool) -> tuple[_Worker, Packed]:
        if not self.close.alive:
            raise RuntimeError("DataLoader: the workers have been stopped after an error; iterate the loader anew")
        due = [self._awaited[0]] if in_order else list(dict.fromkeys(self._awaited))
        deadline = time.monotonic() + (timeout or float("inf"))
        while not (ready := wait([w.connection for w in due], min(deadline - time.monotonic(), _LIFE_CHECK_SECONDS))):
            for worker in self._workers:
                if not worker.process.is_alive():
                    raise self._fail(worker)
            if time.monotonic() >= deadline:
                raise RuntimeError(f"DataLoader timed out: no batch came within {timeout} seconds")
        worker = next(w for w in due if w.connection in ready)
        try:
            message = Packed.receive(worker.connection, worker.files)
        except (EOFError, OSError):
            raise self._fail(worker) from None
        except BaseException:
            self.close()  # half a message may have been read
            raise
        self._awaited.remove(worker)
        return worker, message

    def _fail(self, worker: _Worker) -> RuntimeError:
        error = worker.death()
        self.close()
        return error
