"""Operations in flight, and how they advance.

An operation is a generator that starts MPI requests and yields them. Nothing blocks inside MPI, which would spin and
be deaf to Ctrl-C. Whoever waits polls, and sleeps once the wait grows long; while nobody waits, a thread does.
"""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Generator
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from torchtwin import _C
from torchtwin.distributed import _stalls
from torchtwin.distributed._kinds import DistBackendError
from torchtwin.distributed._stalls import Need, Notice

if TYPE_CHECKING:
    from torchtwin.distributed._peers import Peers

#: Yields requests with the number of bytes that they move, and returns the operation's result.
Steps = Generator[tuple[list[Any], int], None, Any]

_SPIN = 300e-6  # seconds of polling before the first sleep
_SLOWEST_LINK = 1e8  # bytes a second: polling goes on for as long as a transfer should take, since it drives it
_LONGEST_SLEEP = 0.01
_PATIENCE = 1.0  # seconds before a rank asks why it waits
_INQUIRY = 0.1  # and between later inquiries

lock = threading.RLock()
#: Set once MPI has started.
peers: Peers | None = None
#: Operations that were given up. MPI may still write into their buffers, and can no longer be finalized.
abandoned: list[Work] = []

_running: list[Work] = []
_threads: set[int] = set()  # those that have issued an operation
_waiters = 0
_unattended = threading.Event()
_helper: threading.Thread | None = None
_last_listened = 0.0


class Work:
    """An operation that may not have finished. Those of one `queue` run one after the other, as MPI requires."""

    def __init__(self, call: str, steps: Steps, need: Need, timeout: float, queue: deque[Work] | None = None) -> None:
        self._call, self._steps, self._need, self._timeout, self._queue = call, steps, need, timeout, queue
        self._requests: list[Any] = []
        self._moved = self._busy_until = time.monotonic()
        self._is_done = False
        self._value: Any = None
        self._error: BaseException | None = None
        self._future: Any = None
        self._status: Any = None  # of a message that is received

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Blocks until the operation has finished, and raises if it failed."""
        if not self._is_done:
            _wait(self, timeout.total_seconds() if timeout else self._timeout)
        if self._error is not None:
            raise self._error
        return True

    def is_completed(self) -> bool:
        advance()
        return self._is_done

    def is_success(self) -> bool:
        return self._error is None

    def exception(self) -> BaseException | None:
        return self._error

    def synchronize(self) -> None:
        """Does nothing, since a CPU has no streams."""

    def result(self) -> Any:
        """The tensors that the operation wrote."""
        if not self._is_done:
            raise RuntimeError(f"result: {self._call} has not finished; call wait() first")
        return self.wait() and self._value

    def source_rank(self) -> int:
        """The sender of a received message, by its rank in the group."""
        if self._status is None or not self._is_done:
            raise RuntimeError(f"source_rank: needs a finished recv, but this is {self._call}")
        return int(self._status.source)

    _source_rank = source_rank

    def get_future(self) -> Any:
        """A future of `result()`."""
        from torchtwin.distributed._futures import WorkFuture

        with lock:
            if self._future is None:
                self._future = WorkFuture(self)
                if self._is_done:
                    self._settle_future()
        return self._future

    def _settle_future(self) -> None:
        self._future.work = None
        if self._error is None:
            self._future.set_result(self._value)
        else:
            self._future.set_exception(self._error)

    def _step(self) -> None:
        """Goes as far as it can without waiting."""
        try:
            while self._have_finished():
                self._requests, count = next(self._steps)
                self._moved = time.monotonic()
                self._busy_until = self._moved + _SPIN + count / _SLOWEST_LINK
        except StopIteration as end:
            self._value, self._is_done = end.value, True
        except Exception as error:
            self._error, self._is_done = error, True
        except BaseException:
            self._abandon(DistBackendError(f"{self._call} was interrupted"))
            raise

    def _have_finished(self) -> bool:
        if self._status is not None and self._requests:
            return bool(self._requests[0].Test(self._status))
        return not self._requests or bool(self._requests[0].Testall(self._requests))

    def _abandon(self, error: BaseException) -> None:
        if not self._is_done:
            self._error, self._is_done = error, True
            abandoned.append(self)


def issue(work: Work, is_async: bool) -> Work:
    """Starts the operation, and waits for it unless `is_async`."""
    with lock:
        _threads.add(threading.get_ident())
        if work._queue is not None:
            work._queue.append(work)
        _running.append(work)
    advance()
    if not is_async:
        work.wait()
    elif _running:
        _call_helper()
    return work


def advance() -> None:
    global _last_listened
    settled = []
    with lock:
        # It lets a step write into any tensor, whichever thread runs it and in whatever mode that tensor was made.
        mode = _C._set_inference_mode(True)
        try:
            for work in _running.copy():
                if _advance(work) and work._future is not None:
                    settled.append(work)
        finally:
            _C._set_inference_mode(mode)
        if peers is not None and time.monotonic() > _last_listened + _PATIENCE:
            _last_listened = time.monotonic()
            peers.listen()
    for work in settled:  # a future's callbacks may wait for other operations
        work._settle_future()


def _advance(work: Work) -> bool:
    """Whether the operation has now finished."""
    queue = work._queue
    if queue and queue[0] is not work:
        if queue[0] not in abandoned:
            return False
        work._abandon(DistBackendError(f"{work._call}: the group is unusable since this error: {queue[0]._error}"))
    if not work._is_done:
        work._step()
    if work._is_done:
        _running.remove(work)
        if queue and (queue[0] is not work or work not in abandoned):  # one that was given up blocks its queue
            queue.remove(work)
    return work._is_done


def _pause(started: float) -> None:
    now = time.monotonic()
    if any(now < work._busy_until for work in _running):
        os.sched_yield()
    else:
        idle = now - max([started, *(work._moved for work in _running)])
        time.sleep(min(idle / 32, _LONGEST_SLEEP))


def _wait(work: Work, timeout: float) -> None:
    global _waiters
    started = time.monotonic()
    work._busy_until = max(work._busy_until, started + _SPIN)
    inquiry, notice = started + min(_PATIENCE, timeout / 4), None
    with lock:
        _waiters += 1
    try:
        advance()
        while not work._is_done:
            if (now := time.monotonic()) > inquiry and peers is not None:
                inquiry = now + _INQUIRY
                with lock:
                    if notice is None:
                        peers.tell(notice := _notice(work, _is_only_thread(work)))
                    _inquire(work, notice, timeout if now - started > timeout else None)
            _pause(started)
            advance()
    finally:
        with lock:
            _waiters -= 1
            if notice is not None and peers is not None:
                peers.tell(None)
        if _running:
            _call_helper()


def _is_only_thread(waited_for: Work) -> bool:
    """Whether no other thread or callback may issue an operation meanwhile. Daemons that never have do not count."""
    current = threading.current_thread()
    others = (thread for thread in threading.enumerate() if thread is not current)
    has_callbacks = any(work._future is not None for work in _running if work is not waited_for)
    return not has_callbacks and not any(not thread.daemon or thread.ident in _threads for thread in others)


def _notice(work: Work, is_blocked: bool) -> Notice:
    assert peers is not None
    return Notice("blocked" if is_blocked else "waits", dict(peers.counts), work._call, work._need)


def _inquire(work: Work, notice: Notice, expired: float | None) -> None:
    """Gives the operation up if it can never finish, or if it has had its `expired` seconds."""
    assert peers is not None
    peers.listen()
    peers.find_the_dead()
    problem = _stalls.diagnosis(peers.rank, notice, peers.notices)
    if problem is None and expired is not None:
        silent = _stalls.silent(work._need, peers.notices) or list(work._need.peers)
        problem = (
            f"{work._call} on rank {peers.rank} timed out after {expired:g} s with no answer from "
            f"{_stalls.named(silent)}: slow, stuck or cut off. The group's `timeout` sets this limit"
        )
    if problem is not None:
        work._abandon(DistBackendError(problem))


def _call_helper() -> None:
    global _helper
    _unattended.set()
    if _helper is None:
        _helper = threading.Thread(target=_help, name="torchtwin.distributed", daemon=True)
        _helper.start()


def _help() -> None:
    """Advances operations while the program computes. It shares cores with the program, so it polls sparingly."""
    inquiry = 0.0
    while _unattended.wait():
        idle = time.monotonic() - max((work._moved for work in _running.copy()), default=0)
        time.sleep(min(max(idle / 8, 0.001), _LONGEST_SLEEP))
        with lock:
            if _waiters or not _running:
                _unattended.clear()
                continue
            if (now := time.monotonic()) > inquiry:
                inquiry = now + _PATIENCE
                _inquire_for_futures(now)
        advance()


def _inquire_for_futures(now: float) -> None:
    """A program that waits on a future does not come to `_wait`."""
    for work in _running:
        if work._future is not None and (idle := now - work._moved) > min(_PATIENCE, work._timeout):
            _inquire(work, _notice(work, is_blocked=False), work._timeout if idle > work._timeout else None)


def halt() -> None:
    """Drops what is in flight, so that no thread calls MPI again."""
    global peers
    with lock:
        abandoned.extend(_running)
        _running.clear()
        peers = None


def _after_fork() -> None:
    """A forked child, such as a loader's worker, shares MPI's memory with its parent and must leave it alone."""
    global lock, peers
    lock, peers = threading.RLock(), None
    abandoned.extend(_running)
    _running.clear()


os.register_at_fork(after_in_child=_after_fork)
