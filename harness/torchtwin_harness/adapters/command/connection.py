"""The command's process, and the lines that pass to and from it."""

from __future__ import annotations

import json
import os
import shlex
import signal
import subprocess
from contextlib import suppress
from typing import Any

PROTOCOL = 1


class Broken(Exception):
    """The command ended, or said what the protocol does not allow."""


class Connection:
    """The command is started by the process that first needs it, since workers are forks of the one that made this."""

    def __init__(self, command: str, device: str | None) -> None:
        self._command, self._device = command, device
        self._process: subprocess.Popen[bytes] | None = None
        self._owner = 0

    def start(self) -> dict[str, Any]:
        """Start the command, and give its answer to `hello`."""
        self._process = subprocess.Popen(shlex.split(self._command), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._owner = os.getpid()
        self.send({"request": "hello", "protocol": PROTOCOL, "device": self._device})
        hello = self.receive()
        if "error" in hello or "unsupported" in hello:
            raise Broken(f"it could not start: {hello.get('unsupported') or hello['error']}")
        if not isinstance(hello.get("value"), dict) or hello["value"].get("protocol") != PROTOCOL:
            raise Broken(f"it does not speak protocol {PROTOCOL}; it answered {hello!r:.200}")
        return dict(hello["value"])

    def stop(self) -> None:
        if self._process is not None:
            with suppress(BrokenPipeError), self._process:
                self._process.kill()
        self._process, self._owner = None, 0

    def send(self, message: dict[str, Any]) -> None:
        if self._owner != os.getpid():
            self.start()
        assert self._process and self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def receive(self) -> dict[str, Any]:
        assert self._process and self._process.stdout
        if not (line := self._process.stdout.readline()):
            code = self._process.wait()
            raise Broken(
                f"it was killed by {signal.Signals(-code).name}" if code < 0 else f"it exited with status {code}"
            )
        try:
            if isinstance(reply := json.loads(line), dict):
                return reply
        except ValueError:
            pass
        raise Broken(f"it wrote {line[:80]!r}, which is not a JSON object; standard output is for answers only")
