"""`compile` and its markers. Nothing is compiled: the code runs eagerly."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from ._gaps import gap, missing_attribute
from .nn import Module

__getattr__ = missing_attribute(__name__)

T = TypeVar("T")

_MODES = (None, "default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


class _Compiled(Module):
    """Holds a module as `_orig_mod`, which gives state dicts the prefix that they have in PyTorch."""

    _orig_mod: Module

    def __init__(self, module: Module) -> None:
        super().__init__()
        self._orig_mod = module
        self.training = module.training

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._orig_mod(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not vars(self).get("_modules"):
            raise AttributeError(name)
        module = self._modules["_orig_mod"]
        return module if name == "_orig_mod" else getattr(module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_orig_mod" or name in vars(self) or not vars(self).get("_modules"):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)


def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | Callable[..., Any] | None = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """A function as it is, or a thin wrapper of a module. The options tune a compiler, and results do not need one."""
    if callable(backend):
        raise gap("compile with a custom backend", "No graph is captured to hand to it.")
    if mode not in _MODES:
        raise RuntimeError(f"compile: mode {mode!r} is none of {_MODES[1:]}")
    if model is None:
        return functools.partial(compile, disable=disable)
    return _Compiled(model) if isinstance(model, Module) and not disable else model


def is_compiling() -> bool:
    return False


is_dynamo_compiling = is_exporting = is_compiling


def allow_in_graph(fn: T) -> T:
    """A mark for the compiler, which leaves `fn` as it is."""
    return fn


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """A mark for the compiler, used bare or with arguments."""
    return allow_in_graph if fn is None else fn


def reset() -> None:
    """Drops compiled code, of which there is none."""
