"""The contexts that turn recording on and off. Each is a decorator too, of functions and of generators."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from torchtwin import _C

__all__ = ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled", "set_multithreading_enabled"]


_F = TypeVar("_F", bound=Callable[..., Any])
_GENERATOR = 0x20
_multithreading = threading.local()


def _stepped(steps: Generator[Any, Any, Any], context: Callable[[], _Mode]) -> Generator[Any, Any, Any]:
    """Runs a generator with the context entered only while the generator itself runs."""
    resume: Callable[[Any], Any] = steps.send
    argument = None
    while True:
        try:
            with context():
                produced = resume(argument)
        except StopIteration as stop:
            return stop.value
        try:
            resume, argument = steps.send, (yield produced)
        except GeneratorExit:
            with context():
                steps.close()
            raise
        except BaseException as error:
            resume, argument = steps.throw, error


class _Mode:
    mode: bool
    prev: bool

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        # `@no_grad` without parentheses.
        first = args[0] if args else kwargs.get("mode")
        return cls()(first) if callable(first) else super().__new__(cls)

    def __enter__(self) -> None:
        self.prev = _C._set_grad_enabled(self.mode)

    def __exit__(self, *_: object) -> None:
        _C._set_grad_enabled(self.prev)

    def clone(self) -> Any:
        """A context like this one that has not been entered."""
        twin = object.__new__(type(self))
        twin.mode = self.mode
        return twin

    def __call__(self, function: _F, /) -> _F:
        def plain(*args: Any, **kwargs: Any) -> Any:
            with self.clone():
                return function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            return (yield from _stepped(function(*args, **kwargs), self.clone))

        inner: Any = function
        while isinstance(inner, functools.partial):
            inner = inner.func
        is_generator = getattr(getattr(inner, "__code__", None), "co_flags", 0) & _GENERATOR
        wrapper: Any = functools.wraps(function)(generator if is_generator else plain)
        decorated: _F = wrapper
        return decorated


class no_grad(_Mode):
    """Nothing is recorded for backward."""

    mode = False


class enable_grad(_Mode):
    """Recording is on, even inside `no_grad`."""

    mode = True


class set_grad_enabled(_Mode):
    """Turns recording on or off at once; as a context, until its end."""

    _is_applied = False

    def __init__(self, mode: bool) -> None:
        self.mode = mode
        super().__enter__()
        self._is_applied = True

    def __enter__(self) -> None:
        before = _C._set_grad_enabled(self.mode)
        self.prev = self.prev if self._is_applied else before

    def __call__(self, function: _F, /) -> _F:
        _C._set_grad_enabled(self.prev)
        return super().__call__(function)


class set_multithreading_enabled(_Mode):
    """Whether backward may use a thread for each device. With the CPU alone it runs on the caller's either way."""

    def __init__(self, mode: bool) -> None:
        self.mode, self.prev = mode, _is_multithreading_enabled()
        _multithreading.is_enabled = mode

    def __enter__(self) -> None:
        _multithreading.is_enabled = self.mode

    def __exit__(self, *_: object) -> None:
        _multithreading.is_enabled = self.prev

    def clone(self) -> Any:
        return type(self)(self.mode)

    def __call__(self, function: _F, /) -> _F:
        self.__exit__()
        return super().__call__(function)


def _is_multithreading_enabled() -> bool:
    """What `set_multithreading_enabled` last set on this thread."""
    return getattr(_multithreading, "is_enabled", True)


class inference_mode(_Mode):
    """Like `no_grad`, but tensors made inside can never enter a graph, nor be written outside."""

    def __init__(self, mode: Any = True) -> None:
        self.mode = mode

    def __enter__(self) -> None:
        self._was_inference = _C._set_inference_mode(self.mode)
        self.prev = _C._set_grad_enabled(not self.mode)

    def __exit__(self, *_: object) -> None:
        _C._set_inference_mode(self._was_inference)
        super().__exit__()
