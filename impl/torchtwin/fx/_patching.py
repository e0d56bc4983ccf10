"""What is replaced while a tracer runs: calls and members of modules, and the functions that are to be leaves."""

from __future__ import annotations

import builtins
import contextlib
import functools
import threading
from collections.abc import Callable, Container, Iterator
from typing import Any

import torchtwin
from torchtwin.nn import Module

from .._transforms.operators import OpOverload, OpOverloadPacket
from .proxy import _find_proxy

#: The globals and names that `wrap` has marked.
marked: dict[tuple[int, str], dict[str, Any]] = {}

_MISSING = object()
_lock = threading.RLock()  # The patches are the process's, so threads take turns at tracing.


class _Current(threading.local):
    tracer: Any = None


current = _Current()


def _leaf(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def leaf(*args: Any, **kwargs: Any) -> Any:
        proxy = _find_proxy((args, kwargs))
        if proxy is None:
            return function(*args, **kwargs)
        result = proxy.tracer.create_proxy("call_function", function, args, kwargs)
        result.node.meta["is_wrapped"] = True
        return result

    leaf._fx_leaf = leaf  # type: ignore[attr-defined]
    return leaf


class Patches(contextlib.ExitStack):
    """Undoes its replacements when it is left."""

    def __init__(self) -> None:
        super().__init__()
        self._searched: set[int] = set()

    def make_leaf(self, names: dict[str, Any], name: str) -> None:
        function = names.get(name, getattr(builtins, name, _MISSING))
        if function is _MISSING or getattr(function, "_fx_leaf", None) is function:
            return
        if name in names:
            self.callback(names.__setitem__, name, function)
        else:
            self.callback(names.pop, name)
        names[name] = _leaf(function)

    def make_leaves(self, names: dict[str, Any], ids: Container[int]) -> None:
        """Of the public functions among these globals, those with one of the `ids`."""
        if id(names) not in self._searched:
            self._searched.add(id(names))
            for name, value in list(names.items()):
                if id(value) in ids and not name.startswith("_") and not isinstance(value, type):
                    self.make_leaf(names, name)


def _record_operators(cls: type, patches: Patches) -> None:
    """A call of something in `ops` is one node, and not the calls that carry it out."""
    call = vars(cls)["__call__"]

    def recorded(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
        proxy = _find_proxy((args, kwargs))
        if proxy is None:
            return call(operator, *args, **kwargs)
        return proxy.tracer.create_proxy("call_function", operator, args, kwargs)

    patches.callback(setattr, cls, "__call__", call)
    cls.__call__ = recorded  # type: ignore[method-assign]


def _subclasses(cls: type) -> Iterator[type]:
    subclass: type
    for subclass in type.__subclasses__(cls):
        yield subclass
        yield from _subclasses(subclass)


def restore_native_search(find: Any) -> None:
    """Setting `Module.__getattr__`, even back to `find`, makes Python drop the native search for members."""
    for cls in _subclasses(Module):
        if cls.__getattr__ is find and cls.__getattribute__ is object.__getattribute__:  # type: ignore[attr-defined]
            torchtwin._find_members_natively(cls)


@contextlib.contextmanager
def _modules_report() -> Iterator[None]:
    call, find = Module.__call__, Module.__getattr__

    def reported_call(module: Module, /, *args: Any, **kwargs: Any) -> Any:
        if current.tracer is None:
            return call(module, *args, **kwargs)
        return current.tracer._module_called(module, functools.partial(call, module), args, kwargs)

    def reported_member(module: Module, name: str) -> Any:
        value = find(module, name)
        return value if current.tracer is None else current.tracer._member_read(name, value)

    Module.__call__, Module.__getattr__ = reported_call, reported_member  # type: ignore[method-assign]
    try:
        yield
    finally:
        Module.__call__, Module.__getattr__ = call, find  # type: ignore[method-assign]
        restore_native_search(find)


@contextlib.contextmanager
def reporting_to(tracer: Any) -> Iterator[Patches]:
    """While entered, modules on this thread report to `tracer`, and marked functions are leaves."""
    with _lock, Patches() as patches:
        if current.tracer is None:
            patches.enter_context(_modules_report())
            _record_operators(OpOverload, patches)
            _record_operators(OpOverloadPacket, patches)
        patches.callback(setattr, current, "tracer", current.tracer)
        current.tracer = tracer
        for (_, name), names in list(marked.items()):
            patches.make_leaf(names, name)
        yield patches
