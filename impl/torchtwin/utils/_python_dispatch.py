"""Modes that see every op below autograd, in backward too. Libraries import this path."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from torchtwin import Tensor
from torchtwin._names.gaps import missing_attribute
from torchtwin._transforms.stack import set_modes, state

__getattr__ = missing_attribute(__name__)


class TorchDispatchMode:
    """While entered, its `__torch_dispatch__` is called in place of every op on this thread. It is off meanwhile."""

    def __init__(self, _dispatch_key: Any = None) -> None:
        if _dispatch_key is not None:
            raise NotImplementedError("TorchDispatchMode: torchtwin has no dispatch keys")

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __torch_dispatch__")

    def __enter__(self) -> Any:
        set_modes([*state.modes, self])
        return self

    def __exit__(self, *_: object) -> None:
        set_modes(state.modes[:-1])


class BaseTorchDispatchMode(TorchDispatchMode):
    """A mode that lets every op run as it is."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **kwargs or {})


def _get_current_dispatch_mode() -> TorchDispatchMode | None:
    return state.modes[-1] if state.modes else None


def _get_current_dispatch_mode_stack() -> list[TorchDispatchMode]:
    return list(state.modes)


def is_in_torch_dispatch_mode() -> bool:
    return bool(state.modes)


@contextlib.contextmanager
def _disable_current_modes() -> Iterator[list[TorchDispatchMode]]:
    modes = set_modes([])
    try:
        yield modes
    finally:
        set_modes(modes)


def is_traceable_wrapper_subclass(t: object) -> bool:
    """Whether the tensor is of a subclass that can be taken apart into plain tensors."""
    return isinstance(t, Tensor) and hasattr(t, "__tensor_flatten__") and hasattr(t, "__tensor_unflatten__")


def return_and_correct_aliasing(func: Any, args: Any, kwargs: Any, out: Any) -> Any:
    """What a wrapper subclass should give for a call: the tensor that was written, if one was, or else `out`.

    A view is tied to its base after the handler has given it.
    """
    return args[0] if func._opname.endswith("_") and func._schema.is_mutable else out
