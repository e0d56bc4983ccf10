"""Adding members to a native type."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import TypeVar

_C = TypeVar("_C", bound=type)
_BOOKKEEPING = {"__dict__", "__weakref__", "__module__", "__doc__", "__annotations__"}


def extends(native: type) -> Callable[[_C], _C]:
    """Copies the decorated class's members onto `native`. In the stubs it is a base of `native` instead."""

    def copy_members(source: _C) -> _C:
        for name, member in vars(source).items():
            if name not in _BOOKKEEPING:
                setattr(native, name, member)
            if isinstance(member, FunctionType):
                member.__qualname__ = f"{native.__name__}.{name}"
        return source

    return copy_members
