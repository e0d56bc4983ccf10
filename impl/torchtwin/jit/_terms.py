"""Expressions of TorchScript, as text."""

from __future__ import annotations

import math
from typing import Any

import torchtwin

from .._names.gaps import gap
from ._codes import dtype_code, memory_format_code


class Term(str):
    """An expression. For a tensor it knows the `dtype` and `ndim` of the trace; for a size both are None."""

    dtype: Any = None
    ndim: Any = None

    @staticmethod
    def of(text: str, dtype: Any = None, ndim: int | None = None) -> Term:
        term = Term(text)
        term.dtype, term.ndim = dtype, ndim
        return term


def is_tensor(value: Any) -> bool:
    return isinstance(value, Term) and value.ndim is not None


def unsaveable(what: str) -> NotImplementedError:
    return gap(f"writing {what} as TorchScript", "The trace still runs; save the module's state_dict instead.")


def quoted(text: str) -> str:
    plain = (chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(plain)}"'


def literal(value: Any) -> str:
    match value:
        case Term():
            return value
        case None | bool():
            return repr(value)
        case int():
            return int.__repr__(value)
        case float():
            return float.__repr__(value) if math.isfinite(value) else f'float("{float(value)}")'
        case complex():
            return f"complex({literal(value.real)}, {literal(value.imag)})"
        case str():
            return quoted(value)
        case list() | tuple():
            return f"[{', '.join(map(literal, value))}]" if value else "annotate(List[int], [])"
        case torchtwin.dtype():
            return str(dtype_code(value))
        case torchtwin.memory_format():
            return str(memory_format_code(value))
        case torchtwin.device():
            return f"torch.device({quoted(str(value))})"
    if type(value).__module__ == "numpy" and value.ndim == 0:
        return literal(value.item())
    raise unsaveable(f"an argument of type {type(value).__name__}")


def op(name: str, /, *args: Any, **kwargs: Any) -> Term:
    """A call of one of ATen's operators."""
    arguments = [*map(literal, args), *(f"{key}={literal(value)}" for key, value in kwargs.items())]
    return Term(f"torch.{name}({', '.join(arguments)})")


def integer(value: Any) -> Any:
    return Term(f"int({value})") if is_tensor(value) else value if isinstance(value, Term | None) else int(value)


def real(value: Any) -> Any:
    return Term(f"float({value})") if isinstance(value, Term) else value if value is None else float(value)


def integers(values: Any, count: int = 1) -> list[Any]:
    """A list of ints. A single one is repeated `count` times."""
    items = list(values) if isinstance(values, tuple | list) else [values]
    return [integer(item) for item in (items * count if len(items) == 1 else items)]


def as_tensor(value: Any, like: Term | None = None) -> Term:
    """A number as a 0-dim tensor: of a wide dtype, or of the one that it would have beside `like`."""
    if is_tensor(value):
        return value
    number = 1 if isinstance(value, Term) else value
    if like is not None:
        dtype = torchtwin.result_type(torchtwin.empty((1,) * like.ndim, dtype=like.dtype), number)
    else:
        dtype = torchtwin.tensor(number).dtype
    return Term.of(op("scalar_tensor", value, dtype=dtype), dtype, 0)
