"""The `__torch_function__` protocol: handlers on argument types, and modes that see every op."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, cast

from torchtwin import _C
from torchtwin._C import Tensor
from torchtwin._core.override_levels import _OFF, _ON
from torchtwin._names.lazy import namespace

__all__ = [
    "BaseTorchFunctionMode",
    "TorchFunctionMode",
    "get_default_nowrap_functions",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
    "is_tensor_method_or_property",
    "resolve_name",
    "wrap_torch_function",
]
__getattr__, __dir__ = namespace(__name__)

_F = TypeVar("_F", bound=Callable[..., Any])


class _Modes(threading.local):
    def __init__(self) -> None:
        self.stack: list[TorchFunctionMode] = []

    def push(self, mode: TorchFunctionMode) -> None:
        self.stack.append(mode)
        _C._set_function_modes_depth(len(self.stack))

    def push_beneath(self, mode: TorchFunctionMode) -> None:
        """Adds a mode that is asked after all the others, and may outlive them."""
        self.stack.insert(0, mode)
        _C._set_function_modes_depth(len(self.stack))

    def remove(self, mode: TorchFunctionMode) -> None:
        self.stack = [other for other in self.stack if other is not mode]
        _C._set_function_modes_depth(len(self.stack))

    def pop(self) -> TorchFunctionMode:
        _C._set_function_modes_depth(len(self.stack) - 1)
        return self.stack.pop()


_modes = _Modes()


class TorchFunctionMode:
    """While entered, its `__torch_function__` is called in place of every op on this thread."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __torch_function__")

    def __enter__(self) -> Any:
        _modes.push(self)
        return self

    def __exit__(self, *_: object) -> None:
        _modes.pop()


class BaseTorchFunctionMode(TorchFunctionMode):
    """A mode that lets every op run as it is."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **kwargs or {})


def _with_handlers(values: Iterable[Any]) -> list[Any]:
    """One value of each type that has a handler: from left to right, but subclasses before their bases."""
    found: list[Any] = []
    if _C._overrides() != _ON:
        return found
    for value in values:
        kind = type(value)
        handler = getattr(kind, "__torch_function__", _C._disabled_torch_function_impl)
        if kind is Tensor or handler is _C._disabled_torch_function_impl or any(kind is type(v) for v in found):
            continue
        found.insert(next((i for i, other in enumerate(found) if isinstance(value, type(other))), len(found)), value)
    return found


def _one_level(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from value if isinstance(value, (tuple, list)) else (value,)


def _ask(func: Any, relevant: Iterable[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    handlers = _with_handlers(relevant)
    types = tuple(map(type, handlers))
    if _modes.stack:
        mode = _modes.pop()
        try:
            result = mode.__torch_function__(func, types, args, kwargs)
        finally:
            _modes.push(mode)
        if result is not NotImplemented:
            return result
    for value in handlers:
        result = value.__torch_function__(func, types, args, kwargs)
        if result is not NotImplemented:
            return result
    names = ", ".join(kind.__name__ for kind in types) or "the active mode"
    raise TypeError(f"{getattr(func, '__name__', func)}: no __torch_function__ took the call; asked {names}")


def _dispatch(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Where the binder sends a call that has a handler or a mode."""
    if func.__qualname__ == "is_tensor" and len(args) == 1:
        return isinstance(args[0], Tensor)
    if func.__qualname__ == "einsum" and len(args) == 2 and isinstance(args[1], (tuple, list)) and not _modes.stack:
        args = (args[0], *args[1])  # Handlers get the operands one by one, however they were given.
    if func.__qualname__ not in ("tensor", "as_tensor", "asarray"):
        return _ask(func, _one_level((*args, *kwargs.values())), args, kwargs)
    # To these a tensor of any class is only data.
    return _ask(func, (), args, kwargs) if _modes.stack else _C._disabled_torch_function_impl(func, (), args, kwargs)


def _shown_to_subclasses(method: _F) -> _F:
    """Lets a subclass's handler take the calls of a method of `Tensor` that is not an op."""

    @functools.wraps(method)
    def shown(self: Any, *args: Any, **kwargs: Any) -> Any:
        if type(self) is not Tensor and _with_handlers((self,)):
            return _ask(shown, (self,), (self, *args), kwargs)
        return method(self, *args, **kwargs)

    return cast(_F, shown)


def _property_shown_to_subclasses(plain: Any) -> property:
    """The same for the getter of a property."""

    @functools.wraps(plain.fget)
    def get(self: Any) -> Any:
        if type(self) is not Tensor and _with_handlers((self,)):
            return _ask(shown.__get__, (self,), (self,), {})
        return plain.fget(self)

    shown = property(get, plain.fset)
    return shown


def _dispatch_data(tensor: Tensor) -> Any:
    """Where `.data` is sent for a subclass that has a handler."""
    return _ask(vars(Tensor)["data"].__get__, (tensor,), (tensor,), {})


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether a mode is active, or one of the values has a handler."""
    return (bool(_modes.stack) and _C._overrides() != _OFF) or bool(_with_handlers(relevant_args))


def has_torch_function_variadic(*relevant_args: Any) -> bool:
    """`has_torch_function` of the arguments."""
    return has_torch_function(relevant_args)


has_torch_function_unary = has_torch_function_variadic


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Hands a call of `public_api` to the active mode, or to the handlers of `relevant_args`."""
    return _ask(public_api, relevant_args, args, kwargs)


def wrap_torch_function(dispatcher: Callable[..., Iterable[Any]]) -> Callable[[Any], Any]:
    """A decorator that lets handlers take a function's calls. `dispatcher` picks out the arguments to ask."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def overridable(*args: Any, **kwargs: Any) -> Any:
            relevant = tuple(dispatcher(*args, **kwargs))
            if has_torch_function(relevant):
                return _ask(overridable, relevant, args, kwargs)
            return function(*args, **kwargs)

        return overridable

    return decorate


def get_default_nowrap_functions() -> set[Any]:
    """The getters whose results a handler must leave as they are, since they are tensors that already exist."""
    return {vars(Tensor)[name].__get__ for name in ("_base", "grad", "_grad")}


def is_tensor_method_or_property(func: Any) -> bool:
    """Whether a handler's `func` is a member of `Tensor`."""
    name = getattr(func, "__name__", "")
    return isinstance(func, _C.Method) or name == "__get__" or getattr(Tensor, name, None) is func


def is_tensor_like(inp: object) -> bool:
    """Whether the object is a tensor or has a handler."""
    return hasattr(inp, "__torch_function__")


def resolve_name(f: Any) -> str | None:
    """An op's name in PyTorch, such as "torch.Tensor.add"; None for anything else."""
    return f"torch.{f.__qualname__}" if isinstance(f, (_C.Function, _C.Method)) else None
