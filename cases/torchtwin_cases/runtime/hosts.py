"""The names of Python's own that a program uses beside the library's."""

from __future__ import annotations

import builtins
import importlib
from typing import Any

_PORTABLE = frozenset(
    {
        *("abs", "all", "any", "bool", "complex", "dict", "enumerate", "float", "int", "iter", "len", "list", "map"),
        *("max", "min", "next", "range", "reversed", "round", "slice", "sorted", "sum", "tuple", "zip"),
        *("getattr", "hasattr", "setattr", "delattr"),
        *("array", "contextlib", "io", "itertools", "math", "numpy", "operator"),
    }
)


def host_object(path: str) -> Any:
    """The builtin, or the member of a module, that `path` names."""
    first, *rest = path.split(".")
    found = getattr(builtins, first) if hasattr(builtins, first) else importlib.import_module(first)
    for name in rest:
        found = getattr(found, name) if hasattr(found, name) else importlib.import_module(f"{found.__name__}.{name}")
    return found


def is_portable(path: str) -> bool:
    """Whether the name means the same in another process than the library's, as `len` does and `gc.collect` not."""
    return path.partition(".")[0] in _PORTABLE or path.endswith(("Error", "Exception"))
