"""Contexts that are decorators too. Libraries import this path."""

from __future__ import annotations

from typing import Any

from torchtwin._names.gaps import missing_attribute
from torchtwin.autograd.grad_mode import _Mode

__getattr__ = missing_attribute(__name__)


class _DecoratorContextManager:
    """A subclass has `__enter__` and `__exit__`, and if it takes arguments, `clone`. Each call enters a clone."""

    __call__: Any = _Mode.__call__

    def clone(self) -> Any:
        return type(self)()
