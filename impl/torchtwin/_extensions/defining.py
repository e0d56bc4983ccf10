"""How the modules here declare an op."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from torchtwin import library

_F = TypeVar("_F", bound=Callable[..., Any])


def op(name: str, mutates: tuple[str, ...] = ()) -> Callable[[_F], _F]:
    """Makes a function the CPU's kernel of a new op. The package adds derivatives and shape rules as it loads."""

    def define(kernel: _F) -> _F:
        library.custom_op(name, kernel, mutates_args=mutates, device_types="cpu")
        return kernel

    return define
