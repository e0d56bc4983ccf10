"""The Python side of `UntypedStorage`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor, UntypedStorage
from torchtwin._core.devices import CPU, META, device, names_meta
from torchtwin._tensor.extending import extends


def construct(source: int | Sequence[int] = 0, *, device: Any = None) -> UntypedStorage:
    """`UntypedStorage(nbytes)`, or `UntypedStorage(bytes)`."""
    if isinstance(source, int):
        return UntypedStorage._new(source, device is not None and names_meta(device))
    return torch.tensor(list(source), dtype=torch.uint8, device=device or CPU).untyped_storage()


def _bytes(storage: UntypedStorage) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


@extends(UntypedStorage)
class StorageMethods:
    @staticmethod
    def from_file(filename: Any, shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """A file's first bytes, mapped as `torch.from_file` maps them."""
        return torch.from_file(filename, shared, nbytes, dtype=torch.uint8, device=CPU).untyped_storage()

    @property
    def device(self: Any) -> device:
        return META if self._is_meta() else CPU

    def size(self: Any) -> int:
        return int(self.nbytes())

    __len__ = size

    def __sizeof__(self: Any) -> int:
        return object.__sizeof__(self) + int(self.nbytes())

    def element_size(self: Any) -> int:
        return 1

    def untyped(self: Any) -> Any:
        return self

    def cpu(self: Any) -> Any:
        return _bytes(self).cpu().untyped_storage()

    def is_shared(self: Any) -> bool:
        sharing = sys.modules.get("torchtwin._tensor.shared_memory")
        return self in getattr(sharing, "descriptors", ())

    def share_memory_(self: Any) -> Any:
        """Moves the bytes to where other processes can write them too."""
        from torchtwin._tensor.shared_memory import share

        share(self)
        return self

    def tolist(self: Any) -> Any:
        return _bytes(self).tolist()

    def __iter__(self: Any) -> Iterator[int]:
        return iter(self.tolist())

    def __getitem__(self: Any, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return _bytes(self)[index].item()
        if index.step not in (None, 1):
            raise RuntimeError(f"a slice of a storage must have the step 1, got {index.step}")
        return UntypedStorage._borrow(memoryview(self)[index])

    def __setitem__(self: Any, index: int | slice, value: int) -> None:
        _bytes(self)[index] = value

    def fill_(self: Any, value: int) -> Any:
        _bytes(self).fill_(value)
        return self

    def copy_(self: Any, source: UntypedStorage, non_blocking: bool = False) -> Any:
        if source.nbytes() != self.nbytes():
            raise RuntimeError(f"copy_: expected a storage of {self.nbytes()} bytes, got one of {source.nbytes()}")
        _bytes(self).copy_(_bytes(source), non_blocking)
        return self

    def clone(self: Any) -> UntypedStorage:
        return _bytes(self).clone().untyped_storage()

    __copy__ = clone

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        return self.clone()

    def __reduce__(self: Any) -> Any:
        # Registering with `multiprocessing` ahead of time would slow every import, so its pickler is told by its frame.
        if sys._getframe(1).f_globals.get("__name__") == "multiprocessing.reduction":
            from torchtwin._tensor.shared_memory import send

            return send(self)
        return self._reduce_to_copy()

    def _reduce_to_copy(self: Any) -> tuple[Any, ...]:
        return (_restore, (self.nbytes(),) if self._is_meta() else (bytes(self),))

    def __repr__(self: Any) -> str:
        return f"[torch.storage.UntypedStorage(device={self.device}) of size {self.nbytes()}]"


def _restore(contents: bytes | int) -> UntypedStorage:
    if isinstance(contents, int):
        return UntypedStorage._new(contents, True)
    storage = UntypedStorage._new(len(contents), False)
    memoryview(storage)[:] = contents
    return storage
