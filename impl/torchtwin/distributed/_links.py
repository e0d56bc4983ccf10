"""Tells a host that is cut off from one whose ranks are busy, on Linux and where MPI runs over TCP.

A host's kernel acknowledges packets whatever its processes do. So this reads how MPI's own connections fare, and needs
no heartbeat, which a rank that holds the GIL would miss. Other networks report a lost host through MPI.
"""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

#: Seconds for which a host may acknowledge nothing.
SILENCE = 60.0

_TRIES = 3  # unanswered packets in a row that are more than bad luck
_KEEPALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 127}


@dataclass(frozen=True)
class _Connection:
    descriptor: int
    inode: str
    local: str  # addresses as the kernel prints them
    remote: str
    unanswered: int


def _connections() -> Iterator[_Connection]:
    """This process's TCP sockets."""
    descriptors = {}
    with suppress(OSError):
        for entry in os.scandir("/proc/self/fd"):
            with suppress(OSError):
                descriptors[os.readlink(entry.path)] = int(entry.name)
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/net/{table}") as rows:
            for _, local, remote, _, _, _, resent, _, probes, inode, *_ in map(str.split, rows):
                if (descriptor := descriptors.get(f"socket:[{inode}]")) is not None:
                    yield _Connection(descriptor, inode, local[:-5], remote[:-5], int(resent, 16) + int(probes))


def own_addresses() -> set[str]:
    return {connection.local for connection in _connections()}


def _keep_alive(descriptor: int) -> None:
    """Has the kernel probe an idle connection, and keep it longer than UCX asks, which crashes when it loses one."""
    with suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as line:
        line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            line.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


class Links:
    """The connections to other hosts, given each rank's addresses."""

    def __init__(self, addresses: Mapping[int, set[str]], own: set[str]) -> None:
        self._ranks_at: dict[str, list[int]] = {}
        for rank, theirs in addresses.items():
            for address in theirs - own:  # every host has loopback, and some have the same bridge for containers
                self._ranks_at.setdefault(address, []).append(rank)
        self._silent_since: dict[tuple[str, str], float] = {}
        self._kept: set[str] = set()
        self._looked = 0.0
        self.cut_off()

    def cut_off(self) -> set[int]:
        """The ranks whose host has been silent for too long. Only time for which this is called steadily counts."""
        now = time.monotonic()
        if self._ranks_at and now > self._looked + 1:
            if now > self._looked + 10:
                self._silent_since.clear()
            self._looked = now
            self._look(now)
        lost = {address for (_, address), since in self._silent_since.items() if self._looked - since > SILENCE}
        return {rank for address in lost for rank in self._ranks_at[address]}

    def _look(self, now: float) -> None:
        """A silent connection that the kernel has given up, and so no longer lists, stays silent."""
        for connection in _connections():
            if connection.remote in self._ranks_at:
                key = connection.inode, connection.remote
                if connection.unanswered >= _TRIES:
                    self._silent_since.setdefault(key, now)
                else:
                    self._silent_since.pop(key, None)
                if connection.inode not in self._kept:
                    self._kept.add(connection.inode)
                    _keep_alive(connection.descriptor)
