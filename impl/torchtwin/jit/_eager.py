"""The compiler's entry points and markers. Code runs as the Python that it is."""

import contextlib
import copy
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import MethodType
from typing import Any, Final, NoReturn, TypeVar

from torchtwin.nn import Module

from .._names.gaps import gap

__all__ = ["Final"]

T = TypeVar("T")


def cannot_save(*args: Any, **kwargs: Any) -> NoReturn:
    raise gap(
        "compiling Python to a TorchScript archive",
        "Only a module from jit.load can be saved as one; save this one's state_dict instead.",
    )


def _is_exported(module: Module) -> bool:
    from ._module import ScriptModule  # it imports this module

    return isinstance(module, ScriptModule) or vars(module).get("save") is cannot_save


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
    """A function or class unchanged. For a module, a copy on the same parameters and buffers, with its own mode."""
    if not isinstance(obj, Module) or _is_exported(obj):
        return obj
    replica: T = _replica(obj, {})
    vars(replica)["save"] = cannot_save
    return replica


def _traced(module: Any, methods: Iterable[str]) -> Any:
    """As `script`, but calls go to a hidden second copy, which so stays in the mode that it was traced in."""
    if not isinstance(module, Module) or _is_exported(module):
        return module
    shown, hidden = script(module), _replica(module, {})
    for outer, inner in zip(shown.modules(), hidden.modules()):
        vars(inner).update(_parameters=outer._parameters, _buffers=outer._buffers)
        vars(outer).update(forward=inner, _forward_pre_hooks=OrderedDict(), _forward_hooks=OrderedDict())
    vars(shown).update({name: getattr(hidden, name) for name in methods if name != "forward"})
    return shown


def trace(
    func: T,
    example_inputs: Any = None,
    optimize: None = None,
    check_trace: bool = True,
    check_inputs: Any = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    example_kwarg_inputs: dict[str, Any] | None = None,
) -> T:
    """As `script`, in the module's present mode for good. The examples are not run, and branches stay live."""
    is_forward = isinstance(func, MethodType) and func.__name__ == "forward" and isinstance(func.__self__, Module)
    traced: T = _traced(func.__self__ if is_forward else func, ())  # type: ignore[attr-defined]
    return traced


def trace_module(mod: T, inputs: dict[str, Any], *options: Any, **named_options: Any) -> T:
    """As `trace`, for each method that `inputs` names."""
    traced: T = _traced(mod, inputs)
    return traced


class TracerWarning(Warning):
    """Never given; scripts name it in their filters."""


def optimized_execution(should_optimize: bool) -> contextlib.nullcontext[None]:
    """A block with the compiler's optimizations on or off."""
    return contextlib.nullcontext()


def is_scripting() -> bool:
    return False


def is_tracing() -> bool:
    return False


def export(fn: T) -> T:
    """A mark for the compiler, which leaves `fn` as it is."""
    return fn


unused = interface = script_method = script_if_tracing = export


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
