"""Following the lines that a call runs, and telling the heap what each may touch before it does."""

from __future__ import annotations

import builtins
import dataclasses
import dis
import functools
import importlib.util
import os
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from .heap import Heap
from .recorder import Recorder
from .structures import Obstacle

_LIBRARY = os.path.dirname(os.path.dirname(__file__)) + os.sep
# These read `__dict__` only for keys that they spell out, or that name the attribute being looked up.
_TIDY_FILES = (os.path.join(_LIBRARY, "nn", "modules", "module.py"), os.path.join(_LIBRARY, "_dynamo", "eval_frame.py"))
# A tensor's history, which no guard covers, and the ways to objects that no name leads to.
_UNGUARDED = frozenset(
    """grad _grad grad_fn grad_dtype is_leaf output_nr retains_grad _version _base _backward_hooks
    _post_accumulate_grad_hooks __dict__ __globals__ __builtins__ __closure__ __subclasses__ __traceback__ __defaults__
    __kwdefaults__ __reduce__ __reduce_ex__ __getstate__ gi_frame""".split()  # noqa: SIM905
)
_BY_NAME = ("getattr", "hasattr", "setattr", "delattr")
_LOOK_UPS = ("__getattribute__", "__getattr__", "__setattr__", "__delattr__")
_ATTRIBUTE_OPS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "STORE_ATTR", "DELETE_ATTR", "IMPORT_FROM"}
_GLOBAL_OPS = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL"}
_UNFOLLOWED_OPS = {"LOAD_BUILD_CLASS", "LOAD_NAME", "MATCH_CLASS", "GET_AWAITABLE"}


@dataclasses.dataclass
class _Line:
    attributes: set[str] = dataclasses.field(default_factory=set)
    globals: set[str] = dataclasses.field(default_factory=set)
    imports: list[str] = dataclasses.field(default_factory=list)
    names_by_variable: bool = False  # a local string may be an attribute's name
    obstacle: str | None = None


def _takes_variables(following: list[dis.Instruction]) -> bool:
    """Whether the call that these instructions start with has only variables and constants for arguments."""
    for instruction in following:
        if "CALL" in instruction.opname:
            return True
        if not instruction.opname.startswith(("LOAD_FAST", "LOAD_CONST", "LOAD_DEREF", "PUSH_NULL")):
            return False
    return False


@functools.lru_cache(2048)
def _read(code: CodeType, filename: str) -> tuple[dict[int | None, _Line], bool]:
    """What each line names, and whether the code catches errors. Equal code may come from different files."""
    number_at = {offset: number for start, end, number in code.co_lines() for offset in range(start, end, 2)}
    instructions = [item for item in dis.get_instructions(code) if item.opname != "EXTENDED_ARG"]
    is_tidy = filename in _TIDY_FILES
    lines: dict[int | None, _Line] = {}
    catches = False
    for place, item in enumerate(instructions):
        line, op, name = lines.setdefault(number_at[item.offset], _Line()), item.opname, item.argval
        if op in _ATTRIBUTE_OPS and not (is_tidy and name == "__dict__"):
            line.attributes.add(name)
            if name in _UNGUARDED or (op == "STORE_ATTR" and name in ("data", "requires_grad")):
                line.obstacle = f"uses .{name}"
            if name in _LOOK_UPS:
                line.names_by_variable = True
                if not _takes_variables(instructions[place + 1 :]):
                    line.obstacle = f"uses .{name}"
        elif op in _GLOBAL_OPS and not (
            (is_tidy and name == "vars") or (name == "id" and filename.startswith(_LIBRARY))
        ):
            line.globals.add(name)
        elif op == "LOAD_CONST" and type(name) is str and (is_tidy or line.names_by_variable):
            line.attributes.add(name)
        elif op == "IMPORT_NAME":
            line.imports.append("." * instructions[place - 2].argval + name)
        elif op in _UNFOLLOWED_OPS:
            line.obstacle = "defines or matches a class, or awaits"
        catches |= op == "SETUP_FINALLY" or (op == "PUSH_EXC_INFO" and "WITH" not in instructions[place + 1].opname)
    return lines, catches and not filename.startswith(_LIBRARY)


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
                if name in _UNGUARDED or name in _LOOK_UPS or (function.__name__ == "setattr" and name == "data"):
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
        if code in self._own_code:
            return None
        self._tell(frame, self._heap.enter, code)
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        if self._recorder.obstacle is not None or self._thread is None:
            return None
        if event == "line" and (frame.f_code, frame.f_lineno, id(frame.f_globals)) not in self._seen:
            self._tell(frame, self._follow, frame)
        return self._on_line

    def _follow(self, frame: FrameType) -> None:
        heap, code = self._heap, frame.f_code
        lines, catches = _read(code, code.co_filename)
        line = lines.get(frame.f_lineno) or _Line()
        self.catches_errors |= catches
        if line.obstacle:
            raise Obstacle(line.obstacle)
        if line.names_by_variable:
            strings = {value for value in frame.f_locals.values() if type(value) is str}
            if unguarded := strings & _UNGUARDED:
                raise Obstacle(f"uses .{min(unguarded)}")
            heap.name(strings)
        else:
            self._seen.add((code, frame.f_lineno, id(frame.f_globals)))
        heap.name(line.attributes)
        for name in line.globals:
            if not heap.entry(frame.f_globals, name):
                expected = [self._originals[name]] if name in _BY_NAME else []
                heap.entry(frame.f_builtins, name, *expected)
        for relative in line.imports:
            path = importlib.util.resolve_name(relative, frame.f_globals.get("__package__"))
            heap.name(path.split(".")[1:])
            if not (heap.entry(sys.modules, path) and heap.entry(sys.modules, path.partition(".")[0])):
                raise Obstacle(f"imports {path}")
