"""Finding one's way in what a program observed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from torchtwin_cases.observations import Fields
from torchtwin_cases.tensors import TensorValue

Path = tuple[Any, ...]


def at(value: Any, path: Path) -> Any:
    """The part of a snapshot that `path` leads to, or None."""
    try:
        for key in path:
            value = (value.values if isinstance(value, Fields) else value)[key]
    except (LookupError, TypeError):
        return None
    return value


def as_tensor(value: Any) -> TensorValue | None:
    """A tensor as it is, and a Python float or complex number as one."""
    if type(value) in (float, complex):
        return TensorValue(np.asarray(value).dtype.name, (), np.asarray(value).tobytes(), layout="number")
    return value if isinstance(value, TensorValue) else None


def tensors(value: Any, path: Path = ()) -> Iterator[tuple[Path, TensorValue]]:
    """Each tensor in a snapshot whose values were read, with the path to it."""
    value = value.values if isinstance(value, Fields) else value
    if type(value) in (list, dict):
        for key, item in value.items() if type(value) is dict else enumerate(value):
            yield from tensors(item, (*path, key))
    elif (tensor := as_tensor(value)) and tensor.data is not None:
        yield path, tensor
