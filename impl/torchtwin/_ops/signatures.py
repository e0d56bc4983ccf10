"""The annotations that the binder understands, and how it reads a Python op's parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from torchtwin._C import Tensor
from torchtwin._core.dtypes import dtype

Number: TypeAlias = Any
"""A Python number. Typed loosely, since which operations suit it depends on the tensor beside it."""
Operand: TypeAlias = Any
"""A tensor or a number."""
DType: TypeAlias = dtype
Ints: TypeAlias = Sequence[int]
Floats: TypeAlias = Sequence[float]
Tensors: TypeAlias = Sequence[Tensor]

# In the order of `Kind` in core/convert.h.
KINDS = (
    "Any", "Tensor", "Operand", "Number", "int", "float", "bool", "str", "DType", "memory_format", "Ints", "Floats",
    "Tensors", "None",
)  # fmt: skip
_VARIADIC = 0x04 | 0x08

Parameter: TypeAlias = tuple[str, int, bool, bool, tuple[Any, ...]]
"""Name, kind, whether None is accepted, whether it is keyword-only, and the default in a tuple of at most one."""


def parameters(function: Callable[..., Any]) -> list[Parameter] | None:
    """The function's parameters, or None if it has `*args` or `**kwargs`."""
    code = function.__code__
    if code.co_flags & _VARIADIC:
        return None
    positional = code.co_varnames[: code.co_argcount]
    defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ())), **function.__kwdefaults__ or {})
    found = []
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        annotation = str(function.__annotations__.get(name))
        base = annotation.removesuffix(" | None")
        kind = KINDS.index(base) if base in KINDS[:-1] else 0
        default = (defaults[name],) if name in defaults else ()
        found.append((name, kind, base != annotation, name not in positional, default))
    return found
