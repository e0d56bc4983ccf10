"""Turning samples into a batch."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from contextlib import suppress
from typing import Any

import torchtwin
from torchtwin import Tensor
from torchtwin._core.layouts import strided

CollateMap = dict[Any, Callable[..., Any]]


def _rebuilt(model: Any, parts: Any) -> Any:
    """A container like `model` that holds `parts`, a dict or a list. A plain tuple becomes a list."""
    if isinstance(model, tuple):
        return type(model)(*parts) if hasattr(model, "_fields") else parts
    with suppress(TypeError):
        if not isinstance(model, MutableMapping | MutableSequence):
            return type(model)(parts)
        # A copy keeps what the constructor would lose, such as a default factory.
        twin: Any = copy.copy(model)
        for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
            twin[key] = part
        return twin
    return parts


def _is_numpy_number(value: Any) -> bool:
    """Whether `value` is a NumPy array or scalar of numbers. If NumPy is not loaded, nothing is."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray | numpy.generic) and value.dtype.kind in "biufc"


def default_convert(data: Any) -> Any:
    """One sample, with its NumPy arrays and scalars as tensors."""
    if _is_numpy_number(data):
        return torchtwin.as_tensor(data)
    if isinstance(data, Mapping):
        return _rebuilt(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _rebuilt(data, [default_convert(item) for item in data])
    return data


def collate(batch: Sequence[Any], *, collate_fn_map: CollateMap | None = None) -> Any:
    """Batch samples of one structure. `collate_fn_map` says by type how to join their leaves."""
    first, joins = batch[0], collate_fn_map or {}
    join = joins.get(type(first)) or next((joins[kind] for kind in joins if isinstance(first, kind)), None)
    if join is not None:
        return join(batch, collate_fn_map=collate_fn_map)
    if Tensor in joins and _is_numpy_number(first):
        return collate([torchtwin.as_tensor(sample) for sample in batch], collate_fn_map=joins)
    if isinstance(first, Mapping):
        return _rebuilt(first, {key: collate([sample[key] for sample in batch], collate_fn_map=joins) for key in first})
    if isinstance(first, Sequence):
        lengths = set(map(len, batch))
        if len(lengths) > 1:
            raise RuntimeError(f"collate: the samples have lengths {sorted(lengths)}; pad them, or give a collate_fn")
        return _rebuilt(first, [collate(column, collate_fn_map=joins) for column in zip(*batch)])
    raise TypeError(
        f"collate: cannot batch a {type(first).__name__}; use tensors, numbers, strings, or give a collate_fn"
    )


def collate_tensor_fn(batch: Sequence[Tensor], *, collate_fn_map: CollateMap | None = None) -> Tensor:
    if batch[0].layout is not strided:
        raise RuntimeError("collate: cannot batch sparse tensors; give a collate_fn")
    return torchtwin.stack(batch)


def collate_float_fn(batch: Sequence[float], *, collate_fn_map: CollateMap | None = None) -> Tensor:
    return torchtwin.tensor(batch, dtype=torchtwin.float64)


def collate_int_fn(batch: Sequence[int], *, collate_fn_map: CollateMap | None = None) -> Tensor:
    return torchtwin.tensor(batch)


def collate_str_fn(batch: Sequence[Any], *, collate_fn_map: CollateMap | None = None) -> Sequence[Any]:
    return batch


default_collate_fn_map: CollateMap = {
    Tensor: collate_tensor_fn,
    float: collate_float_fn,
    int: collate_int_fn,
    str: collate_str_fn,
    bytes: collate_str_fn,
}


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack tensors, arrays and numbers along a new first dimension, inside the samples' own containers."""
    return collate(batch, collate_fn_map=default_collate_fn_map)
