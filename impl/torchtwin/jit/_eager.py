"""`script` and the compiler's markers. Code runs as the Python that it is."""

import contextlib
import copy
import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, Final, NoReturn, TypeVar

from torchtwin.nn import Module

from .._names.gaps import gap

__all__ = ["Final"]

T = TypeVar("T")


def cannot_save(*args: Any, **kwargs: Any) -> NoReturn:
    raise gap(
        "compiling Python to a TorchScript archive",
        "Use jit.trace, or save the module's state_dict.",
    )


def is_scripted(module: object) -> bool:
    """Whether it is a module that `script` gave."""
    return isinstance(module, Module) and vars(module).get("save") is cannot_save


def _replica(module: Module, made: dict[int, Module]) -> Any:
    """A tree of modules with flags, attributes and hooks of its own, on the same tensors."""
    if id(module) not in made:
        twin = made[id(module)] = object.__new__(type(module))
        for name, value in vars(module).items():
            if getattr(value, "__self__", None) is module and isinstance(value, MethodType):
                value = MethodType(value.__func__, twin)
            vars(twin)[name] = copy.copy(value) if isinstance(value, dict | list | set) else value
        for name, child in module._modules.items():
            twin._modules[name] = child if child is None else _replica(child, made)
    return made[id(module)]


def script(obj: T, optimize: None = None, example_inputs: Any = None) -> T:
    """For a module, a copy on the same parameters and buffers, with its own mode.

    Functions and modules run as Python. A trace that calls one keeps its branches and loops.
    """
    if isinstance(obj, FunctionType):
        return _keeping_control_flow(obj)  # type: ignore[return-value]
    from ._module import ScriptModule  # it imports this module

    if not isinstance(obj, Module) or isinstance(obj, ScriptModule) or is_scripted(obj):
        return obj
    replica: T = _replica(obj, {})
    vars(replica)["save"] = cannot_save
    return replica


def _keeping_control_flow(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def scripted(*args: Any, **kwargs: Any) -> Any:
        if not is_tracing():
            return function(*args, **kwargs)
        return tracing.recorder.call_whole(function, function, args, kwargs, tries=True)

    return scripted


script_if_tracing = script


class TracerWarning(Warning):
    """Something that the traced code does will not be repeated by the trace."""


class _Tracing(threading.local):
    recorder: Any = None


tracing = _Tracing()


def optimized_execution(should_optimize: bool) -> contextlib.nullcontext[None]:
    """A block with the compiler's optimizations on or off."""
    return contextlib.nullcontext()


def is_scripting() -> bool:
    return False


def is_tracing() -> bool:
    """Whether `trace` is recording what this thread does."""
    return tracing.recorder is not None and bool(tracing.recorder.is_listening)


def export(fn: T) -> T:
    """A mark for the compiler, which leaves `fn` as it is."""
    return fn


unused = interface = script_method = export


def ignore(drop: Any = False) -> Any:
    """A mark for the compiler, used bare or with its argument."""
    return drop if callable(drop) else export


def annotate(the_type: Any, the_value: T) -> T:
    """The value; the type is for the compiler."""
    return the_value


def Attribute(value: T, type: Any) -> T:
    """The value itself, as a scripted module would hold it."""
    return value


@dataclass(frozen=True)
class _Done:
    value: Any

    def wait(self) -> Any:
        return self.value


def fork(func: Callable[..., Any], *args: Any, **kwargs: Any) -> _Done:
    """Call `func` now, and keep its result for `wait`."""
    return _Done(func(*args, **kwargs))


def wait(future: _Done) -> Any:
    """The result of a `fork`."""
    return future.wait()
