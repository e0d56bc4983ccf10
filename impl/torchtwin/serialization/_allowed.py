"""What a checkpoint may name, and how it may call that, under `weights_only`."""

import codecs
import contextlib
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any

import torchtwin
from torchtwin import Tensor

from .. import _utils
from .._tensor.storage_classes import _CLASS_OF_DTYPE, TypedStorage
from ._names import FORMAT_NAMES, Name, pytorch_name

_BUILT_INS = (set, complex, bytes, bytearray)

STANDARD: dict[Name, Any] = {
    **FORMAT_NAMES,
    **{("torch.cuda", cls.__name__): cls for cls in _CLASS_OF_DTYPE.values()},
    **{(module, cls.__name__): cls for module in ("builtins", "__builtin__") for cls in _BUILT_INS},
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


def is_usual_call(function: Any, args: tuple[Any, ...]) -> bool:
    """Whether a standard name is called with the types that `save` gives it.

    Others can take unbounded time or memory: an expanded tensor that is unpacked, or a list of shared lists in a
    message.
    """
    match getattr(function, "__name__", ""), args:
        case "_rebuild_tensor" | "_rebuild_tensor_v2" | "_rebuild_tensor_v3", (TypedStorage(), int(), size, stride, *_):
            return _holds(size, int) and _holds(stride, int)
        case "_rebuild_qtensor", (TypedStorage(), int(), size, stride, tuple(), int(), _):
            return _holds(size, int) and _holds(stride, int)
        case "_rebuild_meta_tensor_no_storage", (torchtwin.dtype(), size, stride, int()):
            return _holds(size, int) and _holds(stride, int)
        case "_rebuild_sparse_tensor", (torchtwin.layout(), (Tensor(), Tensor(), Tensor(), size)):
            return _holds(size, int)
        case "_rebuild_sparse_tensor", (torchtwin.layout(), (Tensor(), Tensor(), size, *coalesced)):
            return _holds(size, int) and _holds(coalesced, bool | None)
        case "_rebuild_from_type_v2", (rebuild, type(), tuple(inner), _):
            return any(rebuild is plain for plain in _utils._PLAIN_REBUILDERS) and is_usual_call(rebuild, inner)
        case "Parameter" | "_rebuild_parameter" | "_rebuild_parameter_with_state", (Tensor(), int(), *_) | (Tensor(),):
            return True
        case "OrderedDict", (list(pairs) | tuple(pairs),):
            return _holds(pairs, list | tuple)
        case "set" | "Size" | "Counter" | "OrderedDict", () | (list() | tuple() | dict(),):
            return True
        case "encode", (str(), "latin1" | "latin-1"):
            return True
        case "bytes" | "bytearray", () | (bytes(),) | (str(), "latin1" | "latin-1"):
            return True
        case "complex" | "device" | "TorchVersion" | "_get_layout", _:
            return _holds(args, str | int | float)
    return False


def _holds(items: Any, kind: Any) -> bool:
    return isinstance(items, list | tuple) and all(isinstance(item, kind) for item in items)


def added_by_name() -> dict[str, Any]:
    named = {}
    for entry in _added:
        if isinstance(entry, tuple):
            named[entry[1]] = entry[0]
        else:
            named[".".join(pytorch_name(entry) or (entry.__module__, entry.__qualname__))] = entry
    return named
