"""The future of an operation."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from torchtwin.futures import Future


class WorkFuture(Future):
    """Waiting for it advances its operation, so a callback may wait for one on the thread that polls."""

    def __init__(self, work: Any) -> None:
        super().__init__()
        self.work = work

    def wait(self) -> Any:
        if (work := self.work) is not None:
            with suppress(Exception):  # the future has it too
                work.wait()
        return super().wait()
