"""A group of ranks, and MPI's collectives on it, in bytes. A group of one needs no MPI."""

from __future__ import annotations

import os
import sys
import zlib
from array import array
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from datetime import timedelta
from itertools import accumulate
from typing import Any

from torchtwin import _C
from torchtwin.distributed import _progress
from torchtwin.distributed._kinds import DistBackendError
from torchtwin.distributed._progress import Steps, Work
from torchtwin.distributed._stalls import Need, by_rank

#: For each rank of a group, how long its part of a buffer is and where it starts, in bytes.
Parts = tuple[Sequence[int], Sequence[int]]

_HEADER = 96  # bytes of a collective's description
_LONGEST = 1 << 30  # bytes in one broadcast, since an MPI before version 4 counts in 32 bits

_made: Counter[tuple[int, ...]] = Counter()  # how many groups have had these ranks


def packed(counts: Sequence[int]) -> Parts:
    """Parts that follow each other."""
    return counts, [0, *accumulate(counts[:-1])]


def _keep_out_of_graphs(call: str) -> None:
    """A graph holds ops alone, so one that stood for this call would leave the other ranks out."""
    if (jit := sys.modules.get("torchtwin.jit")) and jit.is_tracing():
        raise RuntimeError(f"jit.trace cannot record {call}; trace the module inside, or the code around the call")
    recorder = _C._set_recorder(None)
    _C._set_recorder(recorder)
    if recorder is not None:
        recorder.refuse("it communicates with other ranks")


class ProcessGroup:
    """Made by `init_process_group` and `new_group`. All of its members make it at the same time."""

    def __init__(
        self, ranks: Sequence[int], own: int, backend: str, timeout: timedelta, name: str, description: str
    ) -> None:
        self.ranks, self.backend, self.group_name, self.group_desc = tuple(ranks), backend, name, description
        self.bound_device_id = None
        self._rank, self._size = self.ranks.index(own), len(self.ranks)
        self._others = tuple(rank for rank in self.ranks if rank != own)
        self._timeout, self._pid = timeout.total_seconds(), os.getpid()
        self._queue: deque[Work] = deque()
        _made[self.ranks] += 1
        self._key = zlib.crc32(repr(self.ranks).encode()), _made[self.ranks]
        self.comm: Any = self._connect() if self._others else None

    def rank(self) -> int:
        return self._rank

    def size(self) -> int:
        return self._size

    def name(self) -> str:
        return "mpi" if self.backend == "mpi" else "gloo"

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout.total_seconds()

    def __reduce__(self) -> Any:
        raise TypeError("a ProcessGroup cannot be pickled or copied")

    def _connect(self) -> Any:
        """The members first greet each other, since the call that makes a communicator blocks."""
        peers = _progress.peers
        assert peers is not None
        tag = 1 + sum(self._key) % 32000

        def greet() -> Steps:
            starts = peers.comm.Irecv, peers.comm.Isend
            yield [start(bytearray(), rank, tag) for start in starts for rank in self._others], 0

        call = "init_process_group" if self.group_desc == "default_pg" else f"new_group({list(self.ranks)})"
        self._issue(call, greet(), False, self._timeout)
        with _progress.lock:
            everyone = peers.comm.Get_group()
            members = everyone.Incl(self.ranks)
            comm = peers.comm.Create_group(members)
            members.Free()
            everyone.Free()
            comm.Set_errhandler(peers.mpi.ERRORS_RETURN)
        self._bytes, self._in_place = peers.mpi.BYTE, peers.mpi.IN_PLACE
        return comm

    def release(self) -> None:
        """Frees the communicator, of which MPI has only so many, unless an operation still uses it."""
        with _progress.lock:
            if self.comm is not None and not self._queue and _progress.peers is not None:
                self.comm.Free()

    def count(self, call: str, *key: Hashable) -> int:
        """Notes that this rank issues one more operation of a kind, and tells how many that makes."""
        _keep_out_of_graphs(call)
        if not self._others:
            return 0
        if _progress.peers is None:
            where = "while the process exits" if self._pid == os.getpid() else "in a forked child of the rank"
            raise DistBackendError(f"{call}: cannot be called {where}")
        _progress.peers.counts[self.key(*key)] += 1
        return _progress.peers.counts[self.key(*key)]

    def key(self, *kind: Hashable) -> Hashable:
        return (*self._key, *kind)

    def _issue(self, call: str, steps: Steps, is_async: bool, timeout: float) -> Work:
        with _progress.lock:
            need = Need(self._others, (self.key(),), self.count(call))
        return _progress.issue(Work(call, steps, need, timeout, self._queue), is_async)

    def run(self, call: str, steps: Steps, is_async: bool, timeout: timedelta | None = None) -> Work | None:
        """Issues a collective. `call` describes it, and nothing moves unless all ranks describe theirs alike."""
        where = "" if self.group_desc == "default_pg" else f" in group {list(self.ranks)}"
        seconds = timeout.total_seconds() if timeout else self._timeout
        work = self._issue(call + where, self._agreed(call, steps), is_async, seconds)
        return work if is_async else None

    def _agreed(self, call: str, steps: Steps) -> Steps:
        if self._others:
            own = call.encode()
            own = (own if len(own) <= _HEADER else b"%s... %08x" % (own[: _HEADER - 12], zlib.crc32(own))).ljust(
                _HEADER
            )
            calls = bytearray(_HEADER * self._size)
            yield [self.comm.Iallgather(own, calls)], 0
            if calls != own * self._size:
                texts = (calls[at : at + _HEADER].decode().rstrip() for at in range(0, len(calls), _HEADER))
                doings = ((rank, f"called {text}") for rank, text in zip(self.ranks, texts))
                raise DistBackendError(f"the ranks called different collectives: {by_rank(doings)}")
        return (yield from steps)

    # What follows are steps of collectives. Each leaves this rank's own part to the caller.

    def broadcast_bytes(self, data: memoryview, root: int) -> Steps:
        if self._others:
            for start in range(0, len(data), _LONGEST):
                yield [self.comm.Ibcast(data[start : start + _LONGEST], root)], len(data)

    def share_bytes(self, data: memoryview, parts: Parts) -> Steps:
        """Each rank holds its part, and gets the others."""
        if self._others and len(data):
            yield [self.comm.Iallgatherv(self._in_place, [data, parts, self._bytes])], len(data)

    def gather_bytes(self, own: memoryview, data: memoryview | None, parts: Parts, root: int) -> Steps:
        if self._others and root == self._rank:
            yield [self.comm.Igatherv(self._in_place, [data, parts, self._bytes], root)], sum(parts[0])
        elif self._others:
            yield [self.comm.Igatherv([own, self._bytes], None, root)], sum(parts[0])

    def scatter_bytes(self, own: memoryview, data: memoryview | None, parts: Parts, root: int) -> Steps:
        if self._others and root == self._rank:
            yield [self.comm.Iscatterv([data, parts, self._bytes], self._in_place, root)], sum(parts[0])
        elif self._others:
            yield [self.comm.Iscatterv(None, [own, self._bytes], root)], sum(parts[0])

    def exchange_bytes(self, sent: memoryview, sent_parts: Parts, received: memoryview, parts: Parts) -> Steps:
        """Each rank sends a part to each other."""
        if self._others:
            out, into = (
                [data, ([0 if rank == self._rank else count for rank, count in enumerate(counts)], starts), self._bytes]
                for data, (counts, starts) in ((sent, sent_parts), (received, parts))
            )
            yield [self.comm.Ialltoallv(out, into)], len(received)

    def share_counts(self, count: int) -> Steps:
        """Returns every rank's number."""
        counts = array("q", [count] * self._size)
        yield from self.share_bytes(memoryview(counts).cast("B"), packed([8] * self._size))
        return counts.tolist()

    def exchange_counts(self, sent: Sequence[int]) -> Steps:
        """Returns the number that each rank has for this one."""
        out, into, parts = array("q", sent), array("q", sent), packed([8] * self._size)
        yield from self.exchange_bytes(memoryview(out).cast("B"), parts, memoryview(into).cast("B"), parts)
        return into.tolist()
