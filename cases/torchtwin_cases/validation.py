"""What a record from a file must satisfy beyond the types of its fields, which `codec` checks."""

from __future__ import annotations

import inspect
import math
from typing import Any

import numpy as np

from .observations import Fields, Outcome, Raised
from .program import Assign, Attr, Delete, Operator, Probe, Rule, Var
from .runtime.probes import PROBES
from .suite import Case
from .tensors import Data, Recipe, TensorValue, carrier, dense_strides

_CARRIERS = {np.dtype(code).name: np.dtype(code).itemsize for code in "?bhiqBHIQefdFD"}
_MAX_RANK, _MAX_EXTENT = 64, 2**56  # NumPy's, with room for the size of an element


def problem(record: Any) -> tuple[str, str] | None:
    """The field at fault and what it needs, for a record whose fields have the right types."""
    match record:
        case Rule(terms=int(terms)) if not 0 <= terms < _MAX_EXTENT:
            return "terms", "a count"
        case Case(timeout=seconds) if seconds is not None and not 0 < seconds < 1e6:
            return "timeout", "a positive number of seconds, below a million"
        case Outcome(end=end, error=None) if end != "done":
            return "end", "an error beside it, unless it is done"
        case Raised(()):
            return "types", "the name of a class"
        case Fields(names, values) if len(names) != len(values):
            return "values", "a value for each name"
        case Operator(name, operands) if len(operands) != 2 and (name == "getitem" or not operands):
            return "operands", "two operands" if name == "getitem" else "an operand"
        case Assign(Attr() | Operator("getitem")) | Delete(Var() | Attr() | Operator("getitem")):
            return None
        case Assign() | Delete():
            return "place", "an attribute or an item"
        case Probe():
            return _of_probe(record)
        case Recipe(seed, count, low, high) if not (0 <= seed < 2**32 and count >= 0 and 0 <= high - low < 1e308):
            return "seed", "32 bits, beside a count and finite bounds in order"
        case Data() | TensorValue():
            return _of_tensor(record)
    return None


def elements(record: Any) -> int:
    """How many elements it takes to make a record, which may be far more than its file holds."""
    if type(record) is not Data:
        return 0
    return max(math.prod(filter(None, record.shape)), record.storage.count if type(record.storage) is Recipe else 0)


def _of_probe(probe: Probe) -> tuple[str, str] | None:
    if probe.name not in PROBES:
        return "name", f"one of {', '.join(PROBES)}"
    try:
        inspect.signature(PROBES[probe.name]).bind(None, *probe.args)
    except TypeError as error:
        return "args", f"the arguments of {probe.name}: {error}"
    return ("args", "a dict") if probe.name == "aliases" and type(probe.args[0]) is not dict else None


def _of_tensor(tensor: Data | TensorValue) -> tuple[str, str] | None:
    shape, strides = tensor.shape, tensor.strides
    if len(shape) > _MAX_RANK or min(shape, default=0) < 0 or math.prod(filter(None, shape)) > _MAX_EXTENT:
        return "shape", f"at most {_MAX_RANK} sizes, none negative, whose product can be counted"
    if isinstance(tensor, TensorValue) and tensor.data is None:
        return None
    if (width := _CARRIERS.get(carrier(tensor.dtype))) is None:
        return "dtype", "a name such as float32"
    count = math.prod(shape)
    if isinstance(tensor, TensorValue):
        return None if len(tensor.data or b"") == count * width else ("data", f"{count * width} bytes")
    held, rest = (tensor.storage.count, 0) if isinstance(tensor.storage, Recipe) else divmod(len(tensor.storage), width)
    steps = dense_strides(shape) if strides is None else strides
    if len(steps) != len(shape) or not all(0 <= step <= _MAX_EXTENT for step in (*steps, tensor.offset)):
        return "strides", "one for each size, and neither they nor the offset may be negative"
    needed = count and tensor.offset + 1 + sum((size - 1) * step for size, step in zip(shape, steps))
    if rest or needed > held or (strides is None and held != count):
        return "storage", f"{needed} elements of {tensor.dtype} for this shape, but has {held}"
    return None
