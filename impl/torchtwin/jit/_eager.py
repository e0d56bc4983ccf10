"""The compiler's entry points and markers. Code runs as the Python that it is."""

import contextlib
import copy
from collections.abc import Callable
from dataclasses import dataclass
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


def script(obj: T, optimize: None = None, example_inputs: Any = None) -> T:
    """A function or class unchanged; for a module, a second handle on the same parameters and children."""
    if not isinstance(obj, Module) or hasattr(obj, "save"):
        return obj
    handle = copy.copy(obj)
    vars(handle)["save"] = cannot_save
    return handle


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
    """As `script`. Nothing is recorded, so the examples are not run, and branches stay live."""
    return script(func)


def trace_module(mod: T, inputs: dict[str, Any], *options: Any, **named_options: Any) -> T:
    """As `trace`."""
    return trace(mod, inputs, *options, **named_options)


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
