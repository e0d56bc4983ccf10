"""Notices a worker's host that is gone. One that is cut off closes no connection, so its silence has to be timed."""

from __future__ import annotations

import socket
from typing import Any

import pytest

#: Seconds for which a host's kernel may leave us unanswered. A worker that is merely busy does not count.
SILENCE = 30

# The far end has its own numbers for the options. It times us too, so that it is free for the next run.
_SET_OPTIONS = """
import socket
for level, name, value in channel.receive():
    if hasattr(socket, name):
        channel.gateway._io.sock.setsockopt(getattr(socket, level), getattr(socket, name), value)
"""


def _socket_options() -> list[tuple[str, str, int]]:
    pause = max(SILENCE // 6, 1)
    tcp = {"TCP_KEEPIDLE": pause, "TCP_KEEPINTVL": pause, "TCP_KEEPCNT": 5, "TCP_USER_TIMEOUT": SILENCE * 1000}
    return [("SOL_SOCKET", "SO_KEEPALIVE", 1), *(("IPPROTO_TCP", name, value) for name, value in tcp.items())]


class Hosts:
    """The pytest plugin that keeps track of which workers are left."""

    def __init__(self) -> None:
        self._specs: list[Any] = []
        self._lost: list[Any] = []
        #: What ended a worker on this host. Nothing replaces it, since the cause is not the network.
        self.crashed: object = None

    @property
    def lost(self) -> list[str]:
        return [spec.socket or str(spec).partition("ssh=")[2].partition("//")[0] or str(spec) for spec in self._lost]

    @property
    def left(self) -> list[str]:
        return [str(spec) for spec in self._specs if not any(spec is lost for lost in self._lost)]

    def has_lost(self, node: Any) -> bool:
        return node is not None and any(node.gateway.spec is lost for lost in self._lost)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        self._specs = list(specs)
        for spec in specs:
            if spec.ssh:  # of two values for one option, ssh takes the first
                spec.ssh += f" -o ServerAliveInterval={max(SILENCE // 6, 1)} -o ServerAliveCountMax=6"

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        if gateway.spec.socket:
            for level, name, value in _socket_options():
                if hasattr(socket, name):
                    gateway._io.sock.setsockopt(getattr(socket, level), getattr(socket, name), value)
            channel = gateway.remote_exec(_SET_OPTIONS)
            channel.send(_socket_options())
            channel.waitclose()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error in (None, "keyboard-interrupt"):
            return
        if node.gateway.spec.popen:
            self.crashed = error
        else:
            self._lost.append(node.gateway.spec)
