"""Weak references to tensors, whose `==` does not suit the standard library's weak containers."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from torchtwin._names.lazy import namespace

__all__ = ["TensorWeakRef", "WeakIdKeyDictionary", "WeakIdRef", "WeakTensorKeyDictionary"]
__getattr__, __dir__ = namespace(__name__)

TensorWeakRef = weakref.ref


class WeakIdRef(weakref.ref):
    """Equals another that refers to the same living object."""

    __slots__ = ("_hash",)

    def __init__(self, key: Any, callback: Callable[[Any], object] | None = None) -> None:
        self._hash = id(key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, WeakIdRef) and self() is not None and self() is other())

    __ne__ = object.__ne__


class WeakIdKeyDictionary(MutableMapping[Any, Any]):
    """Tells keys apart by identity, and drops an entry when its key dies."""

    def __init__(self, dict: Any = None) -> None:
        self.data: Any = {}
        owner = weakref.ref(self)

        def drop(key: WeakIdRef) -> None:
            if (alive := owner()) is not None:
                alive.data.pop(key, None)

        self._drop = drop
        self.update(() if dict is None else dict)

    def __getitem__(self, key: Any) -> Any:
        return self.data[WeakIdRef(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.data[WeakIdRef(key, self._drop)] = value

    def __delitem__(self, key: Any) -> None:
        del self.data[WeakIdRef(key)]

    def __contains__(self, key: object) -> bool:
        return bool(type(key).__weakrefoffset__) and WeakIdRef(key) in self.data

    def __iter__(self) -> Iterator[Any]:
        return (key for reference in self.data.copy() if (key := reference()) is not None)

    def __len__(self) -> int:
        return len(self.data)

    def copy(self) -> WeakIdKeyDictionary:
        return type(self)(self)

    __copy__ = copy


WeakTensorKeyDictionary = WeakIdKeyDictionary
