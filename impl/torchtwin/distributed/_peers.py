"""What this rank knows of the others: their notices (see `_stalls`), and whether they live and can be reached."""

from __future__ import annotations

import os
import pickle
import time
from collections import Counter
from collections.abc import Hashable
from typing import Any

from torchtwin.distributed._links import Links, own_addresses
from torchtwin.distributed._stalls import Notice

_NOTICES = 0  # a tag
_MOURNING = 0.5  # seconds before a death is reported, so that the dead rank's own error comes first


def _host() -> str | None:
    """What processes that see each other's ids have in common."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read() + os.readlink("/proc/self/ns/pid")
    except OSError:
        return None


def _lives(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()[0] != b"Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Peers:
    """The ranks of MPI's world. Making it is a collective call, and its methods need the lock of `_progress`."""

    def __init__(self, mpi: Any) -> None:
        self.mpi, self.comm = mpi, mpi.COMM_WORLD.Dup()
        self.comm.Set_errhandler(mpi.ERRORS_RETURN)
        self.rank: int = self.comm.rank
        self.size: int = self.comm.size
        self.counts: Counter[Hashable] = Counter()
        self.notices: dict[int, Notice] = {}
        host = _host()
        processes = enumerate(self.comm.allgather((host, os.getpid())))
        self._neighbours = {rank: pid for rank, (where, pid) in processes if host and where == host}
        self.spans_hosts = len(self._neighbours) < self.size
        addresses = own_addresses() if self.spans_hosts else set()  # MPI has made connections by now
        self._links = Links(dict(enumerate(self.comm.allgather(addresses))), addresses)
        self._missed_since: dict[int, float] = {}
        self._sending: list[Any] = []
        self._arriving: list[tuple[int, bytearray, Any]] = []

    def tell(self, notice: Notice | None) -> None:
        """Sends all others a notice, or withdraws the last."""
        message = pickle.dumps(notice)
        living = (rank for rank in range(self.size) if rank != self.rank and rank not in self._missed_since)
        self._sending += [self.comm.Isend(message, rank, _NOTICES) for rank in living]

    def has_told_all(self) -> bool:
        self._sending = [request for request in self._sending if not request.Test()]
        return not self._sending

    def listen(self) -> None:
        """Brings `notices` up to date."""
        self.has_told_all()
        status = self.mpi.Status()
        while message := self.comm.Improbe(self.mpi.ANY_SOURCE, _NOTICES, status):
            content = bytearray(status.count)
            self._arriving.append((status.source, content, message.Irecv(content)))
        arriving, self._arriving = self._arriving, []
        for source, content, request in arriving:
            if any(source == earlier[0] for earlier in self._arriving) or not request.Test():
                self._arriving.append((source, content, request))
            elif notice := pickle.loads(content):
                self.notices[source] = notice
            else:
                self.notices.pop(source, None)

    def find_the_dead(self) -> None:
        now = time.monotonic()
        for rank, pid in self._neighbours.items():
            has_ended = rank in self.notices and self.notices[rank].state == "ended"
            if not _lives(pid) and now - self._missed_since.setdefault(rank, now) > _MOURNING and not has_ended:
                self.notices[rank] = Notice("died", {})
        self.notices |= dict.fromkeys(self._links.cut_off(), Notice("cut off", {}))
