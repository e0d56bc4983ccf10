"""Letting saved tensors be written: each is copied just before the first write to its memory."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from torchtwin import _C
from torchtwin._C import Tensor
from torchtwin._core.layouts import strided


class _Kept:
    """One state of one tensor, shared by the nodes that saved it."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.version = _C._detach(tensor), tensor._version


class _Keeper:
    """Only nodes hold a `_Kept`, so it leaves these tables with the graph. They have PyTorch's names."""

    def __init__(self) -> None:
        self.tid_to_weakhandle: weakref.WeakValueDictionary[Any, _Kept] = weakref.WeakValueDictionary()
        self.cloned: weakref.WeakKeyDictionary[_Kept, Tensor] = weakref.WeakKeyDictionary()
        self._by_storage: weakref.WeakKeyDictionary[Any, weakref.WeakSet[_Kept]] = weakref.WeakKeyDictionary()

    def pack(self, tensor: Tensor) -> _Kept:
        # An id may pass to a later tensor, so the key also says all that the tensor shows.
        shows = (
            ()
            if tensor.layout is not strided
            else (tensor.storage_offset(), tensor.stride(), tensor.is_conj(), tensor.is_neg())
        )
        key = id(tensor), id(_memory(tensor)), tensor._version, tensor.shape, tensor.dtype, shows
        kept = self.tid_to_weakhandle.get(key)
        if kept is None or kept in self.cloned:
            kept = self.tid_to_weakhandle[key] = _Kept(tensor)
            self._by_storage.setdefault(_memory(tensor), weakref.WeakSet()).add(kept)
        return kept

    def unpack(self, kept: _Kept) -> Tensor:
        if self not in _keepers.values():
            raise AssertionError("allow_mutation_on_saved_tensors: run backward in the context that made the graph")
        if kept in self.cloned:
            return self.cloned[kept]
        if kept.tensor._version != kept.version:
            raise RuntimeError("allow_mutation_on_saved_tensors: a saved tensor was written in a way that no op showed")
        return kept.tensor

    def before_write(self, tensor: Tensor) -> None:
        for kept in list(self._by_storage.pop(_memory(tensor), ())):
            self.cloned[kept] = kept.tensor.clone()


_keepers: dict[int, _Keeper] = {}


def _memory(tensor: Tensor) -> Any:
    return (tensor._values() if tensor.layout is not strided else tensor).untyped_storage()


def _before_write(tensor: Tensor) -> None:
    for keeper in list(_keepers.values()):
        keeper.before_write(tensor)


@contextlib.contextmanager
def allow_mutation_on_saved_tensors() -> Iterator[_Keeper]:
    """A context in which tensors that backward needs may be written. Forward and backward must both run inside it."""
    from torchtwin.autograd.graph import saved_tensors_hooks

    thread = threading.get_ident()
    if thread in _keepers:
        raise RuntimeError("allow_mutation_on_saved_tensors: it cannot be nested")
    keeper = _keepers[thread] = _Keeper()
    _C._observe_writes(_before_write)
    try:
        with saved_tensors_hooks(keeper.pack, keeper.unpack):
            yield keeper
    finally:
        del _keepers[thread]
        keeper.cloned.clear()
        if not _keepers:
            _C._observe_writes(None)
