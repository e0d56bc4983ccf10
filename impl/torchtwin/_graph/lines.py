"""Following the lines that a call runs, and telling the heap what each may touch before it does."""

from __future__ import annotations

import builtins
import functools
import importlib.util
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import torchtwin as torch

from .bytecode import LOOK_UPS, UNGUARDED, Line, read_lines
from .heap import Heap
from .recorder import Recorder
from .structures import Obstacle

_BY_NAME = ("getattr", "hasattr", "setattr", "delattr")
# A lazy namespace's `__getattr__`. It fails in the same way each time, or adds a name to its module, which guards see.
_LAZY_LOOK_UP = torch.__getattr__.__code__  # type: ignore[attr-defined]


def never_replayed(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, marked so that a compiled call that leads to it always runs its Python."""

    @functools.wraps(function, updated=("__dict__",) if hasattr(function, "__code__") else ())
    def marked(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    return marked


_MARKED = never_replayed(len).__code__


class Follower:
    """Traces this thread while it is entered. Only one may be at a time, since `getattr` and its kin are replaced."""

    lock = threading.Lock()

    def __init__(self, heap: Heap, recorder: Recorder) -> None:
        self.catches_errors = False
        self._heap, self._recorder = heap, recorder
        self._seen: set[tuple[CodeType, int | None, int]] = set()
        self._thread: int | None = threading.get_ident()
        self._originals = {name: getattr(builtins, name) for name in _BY_NAME}
        self._stand_ins = {name: self._stand_in(function) for name, function in self._originals.items()}
        self._own_code = {function.__code__ for function in (*self._stand_ins.values(), Recorder.__call__)}
        heap.stand_ins.update(self._stand_ins.values())

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._tracer = sys.gettrace()
        vars(builtins).update(self._stand_ins)
        sys.settrace(self._on_call)
        try:
            return function(*args, **kwargs)
        finally:
            sys.settrace(self._tracer)
            vars(builtins).update(self._originals)
            self._thread = None

    def _stand_in(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def by_name(target: Any, name: Any, /, *rest: Any) -> Any:
            # The tracer is off while an op or the heap's own code runs, and on other threads.
            if self._is_following and self._thread == threading.get_ident() and sys.gettrace() is not None:
                sys.settrace(None)
                if name in UNGUARDED or name in LOOK_UPS or (function.__name__ == "setattr" and name == "data"):
                    self._refuse(f"uses .{name}", sys._getframe(1))
                elif isinstance(name, str):
                    self._tell(sys._getframe(1), self._heap.name, (name,))
                sys.settrace(self._on_call)
            return function(target, name, *rest)

        self._is_following = True
        return by_name

    def _refuse(self, reason: str, frame: FrameType) -> None:
        self._recorder.refuse(f"{frame.f_code.co_filename}:{frame.f_lineno} {reason}")

    def _tell(self, frame: FrameType, method: Callable[..., Any], *args: Any) -> None:
        self._is_following = False
        try:
            method(*args)
        except Obstacle as obstacle:
            self._refuse(str(obstacle), frame)
        except Exception as error:  # an object with odd hooks, or one that another thread is changing
            self._refuse(f"uses an object that cannot be examined ({type(error).__name__})", frame)
        self._is_following = self._recorder.obstacle is None

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        code = frame.f_code
        if self._recorder.obstacle is not None:
            sys.settrace(self._tracer)
            self._is_following = False
            return None
        if code in self._own_code or not self._is_following:
            return None
        if code is _LAZY_LOOK_UP:
            self._is_following = False
            return self._on_lazy_look_up
        if code is _MARKED:
            self._refuse("calls a function that is marked with compiler.disable", frame.f_back or frame)
        self._tell(frame, self._heap.enter, code)
        return self._on_line

    def _on_lazy_look_up(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "return":
            self._tell(frame, self._heap.reach, (arg,))
        return self._on_lazy_look_up

    def _on_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        if self._recorder.obstacle is not None or self._thread is None:
            return None
        if event == "line" and (frame.f_code, frame.f_lineno, id(frame.f_globals)) not in self._seen:
            self._tell(frame, self._follow, frame)
        return self._on_line

    def _follow(self, frame: FrameType) -> None:
        heap, code = self._heap, frame.f_code
        lines, catches = read_lines(code, code.co_filename)
        line = lines.get(frame.f_lineno) or Line()
        self.catches_errors |= catches
        if line.obstacle:
            raise Obstacle(line.obstacle)
        if line.names_by_variable:
            strings = {value for value in frame.f_locals.values() if type(value) is str}
            if unguarded := strings & UNGUARDED:
                raise Obstacle(f"uses .{min(unguarded)}")
            heap.name(strings)
        for variable in line.opened:
            if variable in line.assigned:
                raise Obstacle("uses .__dict__")
            heap.open_attributes(frame.f_locals[variable])
        if not (line.names_by_variable or line.opened):
            self._seen.add((code, frame.f_lineno, id(frame.f_globals)))
        heap.name(line.attributes)
        for name, *steps in line.paths:
            if not heap.entry(frame.f_globals, name, steps):
                if name in _BY_NAME:
                    heap.expect(frame.f_builtins, name, self._originals[name])
                else:
                    heap.entry(frame.f_builtins, name, steps)
        for relative in line.imports:
            path = importlib.util.resolve_name(relative, frame.f_globals.get("__package__"))
            heap.name(path.split(".")[1:])
            if not (heap.entry(sys.modules, path) and heap.entry(sys.modules, path.partition(".")[0])):
                raise Obstacle(f"imports {path}")
