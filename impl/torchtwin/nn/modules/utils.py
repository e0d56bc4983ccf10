"""Small conversions that layers share, at the import path that PyTorch gives them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

__all__ = ["consume_prefix_in_state_dict_if_present"]


def _repeated(count: int, value: Any) -> tuple[Any, ...]:
    """An iterable as a tuple; anything else `count` times."""
    return tuple(value) if isinstance(value, Iterable) else (value,) * count


def _ntuple(n: int, name: str = "parse") -> partial[tuple[Any, ...]]:
    convert: Any = partial(_repeated, n)
    convert.__name__ = name
    return convert


_single, _pair, _triple, _quadruple = (partial(_repeated, count) for count in (1, 2, 3, 4))


def _reverse_repeat_tuple(t: Iterable[Any], n: int) -> tuple[Any, ...]:
    return tuple(item for item in tuple(t)[::-1] for _ in range(n))


def _settings(layer: object, names: str) -> str:
    """`name=value` for each of the space-separated attribute names, as a layer's repr shows them."""
    return ", ".join(f"{name}={getattr(layer, name)}" for name in names.split())


def _changed_settings(layer: object, **defaults: Any) -> str:
    """`, name=value` for each attribute that differs from its default."""
    return "".join(f", {_settings(layer, name)}" for name, value in defaults.items() if getattr(layer, name) != value)


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Strip `prefix` in place from the keys that have it, such as the `module.` of a DataParallel checkpoint."""
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)
    metadata = getattr(state_dict, "_metadata", {})
    for key in [key for key in metadata if key and f"{key}.".startswith(prefix)]:
        metadata[key[len(prefix) :]] = metadata.pop(key)
