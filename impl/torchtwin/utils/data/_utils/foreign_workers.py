"""What loaders that run their own workers, such as torchdata's, import for that. Ours need none of it."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from typing import Any, NoReturn

from .worker import Failure


@dataclass(frozen=True)
class _IterableDatasetStopIteration:
    worker_id: int


@dataclass(frozen=True)
class _ResumeIteration:
    seed: int | None = None


class ManagerWatchdog:
    """Tells a worker whether the process that started it still lives."""

    def __init__(self) -> None:
        self._parent = os.getppid()

    def is_alive(self) -> bool:
        return os.getppid() == self._parent


class ExceptionWrapper:
    """Carries the exception that is being handled to another thread or process."""

    def __init__(self, exc_info: Any = None, where: str = "in background") -> None:
        self._failure = Failure.of((exc_info or sys.exc_info())[1], where)
        self.exc_type, self.exc_msg, self.where = self._failure.kind, self._failure.text, where

    def reraise(self) -> NoReturn:
        raise self._failure.error()
