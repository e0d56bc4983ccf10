"""Following the lines that a call runs, and telling the heap what each may touch before it does."""

from __future__ import annotations

import builtins
import functools
import importlib.util
import inspect
import os
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from torchtwin.autograd.grad_mode import set_grad_enabled

from .bytecode import LIBRARY, LOOK_UPS, UNGUARDED, Line, read_lines
from .heap import Heap
from .parts import finding_parts
from .recorder import Recorder
from .structures import Obstacle

_BY_NAME = ("getattr", "hasattr", "setattr", "delattr")
_INSPECTORS = {"id": id, "vars": vars}
_LAZY_FOLDERS = (os.path.join(LIBRARY, "_names"), os.path.join(LIBRARY, "_scripts"))


def _is_lazy_look_up(code: CodeType) -> bool:
    """Whether it is one of our look-ups of a name, which answers alike each time or adds the name to its module."""
    is_look_up = code.co_name in ("find", "__getattr__", "calling_line") and code.co_argcount <= 1
    return is_look_up and code.co_filename.startswith(_LAZY_FOLDERS)


def never_replayed(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, marked so that a compiled call that leads to it always runs its Python."""

    @functools.wraps(function, updated=("__dict__",) if hasattr(function, "__code__") else ())
    def marked(*args: Any, **kwargs: Any) -> Any:
        return finding_parts(None, function, *args, **kwargs)

    return marked


_MARKED = never_replayed(len).__code__
# Making one sets the mode. Only as a context or a decorator does it put that back after an error.
_SETS_MODE = set_grad_enabled.__init__.__code__
_RESTORES_MODE = set_grad_enabled.__enter__.__code__, set_grad_enabled.__call__.__code__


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
            # The stand-ins lead back here, so the heap's objects would live until the next collection.
            self._stand_ins.clear()
            self._heap.stand_ins.clear()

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
        if code is inspect.signature.__code__:
            self._tell(frame, self._heap.open_signature, *map(frame.f_locals.get, ("obj", "eval_str")))
        if code is inspect.signature.__code__ or _is_lazy_look_up(code):
            self._is_following = False
            return self._on_known_function
        if code is _MARKED:
            self._refuse("calls a function that is marked with compiler.disable", frame.f_back or frame)
        self._recorder.leaves_grad_mode += (code is _SETS_MODE) - (code in _RESTORES_MODE)
        self._tell(frame, self._heap.enter, code)
        return self._on_line

    def _on_known_function(self, frame: FrameType, event: str, arg: Any) -> Any:
        """One whose lines are not followed, since what it depends on is known."""
        if event == "return" and frame.f_code is not inspect.signature.__code__:
            self._tell(frame, self._heap.reach, (arg,))
        self._is_following = event == "return" and self._recorder.obstacle is None
        return self._on_known_function

    def _on_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        if self._recorder.obstacle is not None or self._thread is None:
            return None
        if event == "line" and (frame.f_code, frame.f_lineno, id(frame.f_globals)) not in self._seen:
            self._tell(frame, self._follow, frame)
        return self._on_line

    def _follow_inspection(self, frame: FrameType, line: Line) -> None:
        heap, variables = self._heap, frame.f_locals
        for name in line.inspectors:
            heap.expect(frame.f_builtins, name, _INSPECTORS[name])
            heap.entry(frame.f_globals, name)
        for variable in line.opened:
            if variable in line.assigned:
                raise Obstacle("uses .__dict__")
            heap.open_attributes(variables[variable])
        # The guards check the address of what the heap has reached.
        if any(variable in line.assigned or not heap.has(variables[variable]) for variable in line.identified):
            raise Obstacle("may call id")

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
        if line.opened or line.identified:
            self._follow_inspection(frame, line)
        elif not line.names_by_variable:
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
