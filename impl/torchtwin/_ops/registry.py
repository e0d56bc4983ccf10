"""Declaring ops in Python. docs/adding-an-op.md is the guide."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from torchtwin import _C
from torchtwin._ops.framework.derivatives import derivative
from torchtwin._ops.framework.promotion import COMMON, INT_TO_FLOAT, Promotion, promoting

__all__ = ["COMMON", "INT_TO_FLOAT", "alias", "derivative", "exported", "op"]

_F = TypeVar("_F", bound=Callable[..., Any])

# In step with `Form` in ops/framework/registry.h.
FUNCTION, METHOD, INPLACE, INPLACE_FUNCTION, OUT, OUT_CASTS, FACTORY = 1, 2, 4, 8, 16, 48, 64


def op(
    name: str | None = None,
    *,
    function: bool = True,
    method: bool = False,
    inplace: bool = False,
    inplace_function: bool = False,
    out: bool | Literal["cast"] = False,
    factory: bool = False,
    promotion: Promotion | None = None,
    returns: str = "",
    aliases: tuple[str, ...] = (),
    kind: str = "",
) -> Callable[[_F], _F]:
    """Registers a function as an op, under its own name unless one is given. "linalg." prefixes its own."""
    forms = FUNCTION * function | METHOD * method | INPLACE * inplace | INPLACE_FUNCTION * inplace_function
    forms |= FACTORY * factory | (OUT_CASTS if out == "cast" else OUT * out)

    def declare(body: _F) -> _F:
        full_name = name if name and not name.endswith(".") else (name or "") + body.__name__
        runs = body if promotion is None else promoting(body, promotion)
        declared: _F = _C._declare(full_name, runs, body, forms, returns, aliases, kind)
        return declared

    return declare


def alias(new: str, old: str) -> None:
    """Gives one form of an op another name: alias("special.erf", "erf"), alias("Tensor.det", "linalg.det")."""
    _C._alias(new, old)


def exported(namespace: str) -> dict[str, Any]:
    """The functions of a namespace, such as "linalg", or "" for the top level."""
    entries = ((key.rpartition("."), function) for key, function in _C._registry().items())
    return {name: function for (prefix, _, name), function in entries if prefix == namespace}
