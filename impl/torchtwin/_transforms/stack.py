"""What is active on this thread, and which calls the binder is therefore asked to hand over."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from torchtwin import _C

# In step with `Watch` in core/interception.h.
EVERY_OP, RANDOM_OPS, OBSERVED = 1, 2, 4

_L = TypeVar("_L", bound="Level")
_ranks = itertools.count(1)


class HollowError(RuntimeError):
    """Something needed the values or the memory of one sample. An op answers it by running once for each."""


class State(threading.local):
    def __init__(self) -> None:
        self.levels: list[Any] = []  # the outermost first
        self.modes: list[Any] = []
        self.observers: list[Any] = []
        self.open_ops = 0  # Python ops and backward passes that are running on wrapped tensors


state = State()


def refusal(message: str) -> RuntimeError:
    """The error for what vmap cannot do. Inside an op it is one that the op will answer."""
    return (HollowError if state.open_ops else RuntimeError)(message)


def refresh() -> None:
    """To be called after any change to the state."""
    watches = (EVERY_OP if state.modes else 0) | (OBSERVED if state.observers else 0)
    for level in state.levels:
        if level.is_active:
            watches |= level.watches
    _C._watch(watches)


def set_modes(modes: list[Any]) -> list[Any]:
    """Replaces the stack of dispatch modes, and gives the one before."""
    before, state.modes = state.modes, modes
    refresh()
    return before


class Level:
    """One running vmap, or one scope of forward mode. An op is interpreted by the innermost level first."""

    watches = 0
    rank = 0  # higher for an inner level, and 0 outside its `with`
    is_active = True  # false while the level passes an op on to those outside it
    tapes = 0  # how many reverse-mode transforms are running inside it

    def __enter__(self: _L) -> _L:
        self.rank = next(_ranks)
        state.levels.append(self)
        refresh()
        return self

    def __exit__(self, *_: object) -> None:
        self.rank = 0
        state.levels.remove(self)
        refresh()

    def passing_on(self, function: Callable[..., Any], *args: Any) -> Any:
        """Calls the function as if this level were not there."""
        return self._call_as(False, function, args)

    def taking_part(self, function: Callable[..., Any], *args: Any) -> Any:
        """Calls the function under this level, from within `passing_on`."""
        return self._call_as(True, function, args)

    def _call_as(self, is_active: bool, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        was_active, self.is_active = self.is_active, is_active
        refresh()
        try:
            return function(*args)
        finally:
            self.is_active = was_active
            refresh()


def unwatched(function: Callable[..., Any], *args: Any) -> Any:
    """Calls an op's kernel, past every interpreter."""
    watches, skipped = _C._watch(0), _C._skip_handlers(True)
    try:
        return function(*args)
    finally:
        _C._watch(watches)
        _C._skip_handlers(skipped)


def observe(name: str, args: tuple[Any, ...]) -> Callable[[], None]:
    """The binder and the engine report the start of an op here, and call the result at its end."""
    end: Callable[[], None] = state.observers[-1].begin(name, args)
    return end
