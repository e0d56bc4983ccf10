"""The questions that a `Probe` can ask, by name."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..layouts import relaid
from ..program import FULL_SEEDS
from ..tensors import Data, rounded
from .adapter import Adapter
from .ranks import ranks


def identities(adapter: Adapter, values: dict[str, Any]) -> list[list[str]]:
    """The groups of names that are one object. None is in no group."""
    return _groups({name: id(value) for name, value in values.items() if value is not None})


def aliases(adapter: Adapter, values: dict[str, Any]) -> list[list[str]]:
    """The groups of names whose tensors share a storage. A list stands for each of its items."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value := adapter.contents(value), list | tuple):
            flat.update({f"{name}[{index}]": item for index, item in enumerate(value)})
        else:
            flat[name] = value
    return _groups({name: adapter.memory(value) for name, value in flat.items() if adapter.is_tensor(value)})


def version(adapter: Adapter, tensor: Any) -> int | None:
    """The tensor's count of writes in place, or None for None."""
    return None if tensor is None else adapter.version_of(tensor)


def attribute(adapter: Adapter, owner: Any, name: str) -> Any:
    """The attribute, or None for an owner that is None, such as an undefined gradient."""
    return None if owner is None else adapter.get_attribute(owner, name)


def upstream(adapter: Adapter, like: Any, seed: int, layout: str | None = None) -> Any:
    """A random gradient for a tensor, of small multiples of 1/16, which every floating dtype holds exactly.

    The seeds in `FULL_SEEDS` give values with all the digits of a dtype, so that a pass which drops some shows.
    """
    form = adapter.read(like, values=False)
    count = math.prod(form.shape)
    pool = _pool(seed)
    values = np.resize(pool if "complex" in form.dtype else pool.real, count).reshape(form.shape)
    data = Data.of(values, form.dtype)
    return adapter.make(relaid(data, layout) if layout else data)


@cache
def _pool(seed: int) -> np.ndarray:
    stream = np.random.RandomState(seed)
    size = 2 * 1021  # a prime number of pairs, so that the pool's repeats line up with no dimension
    pool = stream.randint(4, 33, size) * stream.choice([-1, 1], size) / 16
    for dtype, seeds in FULL_SEEDS.items():
        pool = rounded(pool + stream.random(size) / 16, dtype).astype(float) if seed in seeds else pool
    return np.asarray(pool).view(np.complex128)


def numpy(adapter: Adapter, tensor: Any) -> np.ndarray:
    """The tensor's values as an array, so that a program can check a property with no help from the library."""
    return adapter.read(tensor).array()


def live_tensors(adapter: Adapter) -> int:
    """How many tensors there are. Only differences mean anything."""
    return adapter.count_tensors()


def native_bytes(adapter: Adapter) -> int:
    """How much native memory is in use. Only differences mean anything."""
    return adapter.count_bytes()


def _groups(keys: dict[str, int | None]) -> list[list[str]]:
    groups: dict[int, list[str]] = {}
    for name, key in keys.items():
        if key is not None:
            groups.setdefault(key, []).append(name)
    return [names for names in groups.values() if len(names) > 1]


PROBES: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (identities, aliases, version, attribute, upstream, numpy, live_tensors, native_bytes, ranks)
}
