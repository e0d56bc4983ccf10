"""What a checkpoint may name under `weights_only`."""

import codecs
import contextlib
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any

from .._storage_classes import _CLASS_OF_DTYPE
from ._names import FORMAT_NAMES, Name, pytorch_name

BUILT_INS = (set, complex, bytes, bytearray)

STANDARD: dict[Name, Any] = {
    **FORMAT_NAMES,
    **{("torch.cuda", cls.__name__): cls for cls in _CLASS_OF_DTYPE.values()},
    **{(module, cls.__name__): cls for module in ("builtins", "__builtin__") for cls in BUILT_INS},
    ("collections", "OrderedDict"): OrderedDict,
    ("collections", "Counter"): Counter,
    ("_codecs", "encode"): codecs.encode,
}

_added: list[Any] = []


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let checkpoints use these classes and functions. A pair `(object, "module.name")` gives the name in the file."""
    _added.extend(entry for entry in safe_globals if entry not in _added)


def get_safe_globals() -> list[Any]:
    """What has been added to the standard list."""
    return list(_added)


def clear_safe_globals() -> None:
    """Go back to the standard list."""
    _added.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """`add_safe_globals`, for the length of a `with` block."""
    new = [entry for entry in safe_globals if entry not in _added]
    add_safe_globals(new)
    try:
        yield
    finally:
        _added[:] = [entry for entry in _added if entry not in new]


def added_by_name() -> dict[str, Any]:
    named = {}
    for entry in _added:
        if isinstance(entry, tuple):
            named[entry[1]] = entry[0]
        else:
            named[".".join(pytorch_name(entry) or (entry.__module__, entry.__qualname__))] = entry
    return named
