"""The tags for plain values, which both ends of the protocol read and write alike."""

from __future__ import annotations

import base64
import builtins
import math
from collections.abc import Callable
from functools import cache
from typing import Any

from torchtwin_cases import Unsupported


def tagged(tag: str, value: Any = None) -> dict[str, Any]:
    return {"$": tag, "value": value}


def to_base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def from_base64(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


def encode_number(value: int | float | complex) -> Any:
    if isinstance(value, int):
        return value if abs(value) < 2**53 else tagged("int", str(value))
    if isinstance(value, float):  # tagged, as many parsers cannot tell 2.0 from 2
        return tagged("float", value if math.isfinite(value) else repr(float(value)))
    return tagged("complex", [encode_number(value.real), encode_number(value.imag)])


#: By tag, what makes the value from its decoded content.
PLAIN: dict[str, Callable[[Any], Any]] = {
    "int": int,
    "float": float,
    "complex": lambda parts: complex(*parts),
    "bytes": from_base64,
    "tuple": tuple,
    "dict": dict,
    "slice": lambda bounds: slice(*bounds),
    "ellipsis": lambda _: ...,
}


def describe_class(kind: type, message: object) -> dict[str, str]:
    """An exception or a warning as it travels: by its nearest built-in class, and its own if that is another."""
    builtin = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    own = {} if builtin is kind else {"class": kind.__name__}
    return {"type": builtin.__name__, "message": str(message), **own}


def refusal(error: Exception) -> dict[str, Any]:
    """The answer that stands for an exception."""
    if isinstance(error, Unsupported):
        return {"unsupported": str(error)}
    return {"error": describe_class(type(error), error)}


def exception(description: dict[str, str]) -> Any:
    """The built-in exception or warning of that type, or else a RuntimeError."""
    name, message = description.get("type", "RuntimeError"), description.get("message", "")
    kind: Any = getattr(builtins, name, None)
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        kind, message = RuntimeError, f"{name}: {message}"
    return (_subclass(description["class"], kind.__name__) if "class" in description else kind)(message)


@cache
def _subclass(name: str, base: str) -> type:
    return type(name, (getattr(builtins, base),), {})
