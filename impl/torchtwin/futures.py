"""Values that another thread, or a later step, will supply."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from torchtwin._names.lazy import namespace

__all__ = ["Future", "collect_all", "wait_all"]
__getattr__, __dir__ = namespace(__name__)

_T = TypeVar("_T")
_S = TypeVar("_S")


class Future(Generic[_T]):
    """A result or an error, which is set once. Callbacks run in order, on the thread that sets it."""

    def __init__(self, *, devices: Sequence[Any] | None = None) -> None:
        if devices:
            raise ValueError(f"Future: devices names accelerators, and there are none; got {devices}")
        self._lock, self._is_done = threading.Lock(), threading.Event()
        self._callbacks: list[Callable[[Future[_T]], object]] = []
        self._outcome: tuple[Any, BaseException | None] = None, None

    def done(self) -> bool:
        return self._is_done.is_set()

    def wait(self) -> _T:
        """The result, once there is one."""
        self._is_done.wait()
        return self.value()

    def value(self) -> _T:
        """The result of a future that is done."""
        if not self.done():
            raise RuntimeError("Future.value: the future is not done; call wait()")
        result, error = self._outcome
        if error is not None:
            raise error
        return result

    def set_result(self, result: _T) -> None:
        self._finish(result, None)

    def set_exception(self, result: BaseException) -> None:
        """Makes `wait` and `value` raise this."""
        if not isinstance(result, Exception):
            raise AssertionError(f"Future.set_exception: expected an Exception, got {type(result).__name__}")
        self._finish(None, result)

    def add_done_callback(self, callback: Callable[[Future[_T]], object]) -> None:
        """Calls it with this future once that is done, which may be now. Its errors are logged."""
        with self._lock:
            if not self.done():
                return self._callbacks.append(callback)
        self._call(callback)

    def then(self, callback: Callable[[Future[_T]], _S]) -> Future[_S]:
        """The future of what the callback makes of this one. Its error becomes a RuntimeError there."""
        following: Future[_S] = Future()

        def run(finished: Future[_T]) -> None:
            try:
                result = callback(finished)
            except Exception as cause:
                error = RuntimeError(f"Future.then: the callback raised {type(cause).__name__}: {cause}")
                error.__cause__ = cause
                following.set_exception(error)
            else:
                following.set_result(result)

        self.add_done_callback(run)
        return following

    def _finish(self, result: Any, error: BaseException | None) -> None:
        with self._lock:
            if self.done():
                raise RuntimeError("Future: a result or an error can be set only once")
            self._outcome, callbacks, self._callbacks = (result, error), self._callbacks, []
            self._is_done.set()
        for callback in callbacks:
            self._call(callback)

    def _call(self, callback: Callable[[Future[_T]], object]) -> None:
        try:
            callback(self)
        except Exception:
            logging.getLogger(__name__).exception("Future: a callback failed")


def collect_all(futures: Sequence[Future[Any]]) -> Future[list[Future[Any]]]:
    """A future of the list of these, which is done when they all are."""
    members, collected = list(futures), Future[list[Future[Any]]]()
    if any(member is None for member in members):
        raise RuntimeError("collect_all: None is not a future")
    countdown = list(range(len(members) + 1))

    def count(_: object) -> None:
        if countdown.pop() == 0:  # one step, so only one thread gets the zero
            collected.set_result(members)

    for member in members:
        member.add_done_callback(count)
    count(None)
    return collected


def wait_all(futures: Sequence[Future[Any]]) -> list[Any]:
    """Their results, once all are done."""
    return [future.wait() for future in collect_all(futures).wait()]
