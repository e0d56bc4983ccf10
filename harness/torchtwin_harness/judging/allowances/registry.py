"""The list of allowances, which a test holds to the manual."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

ALLOWANCES: dict[str, Callable[..., Any]] = {}


def allowance(rule: _Function) -> _Function:
    ALLOWANCES[rule.__name__] = rule
    return rule
