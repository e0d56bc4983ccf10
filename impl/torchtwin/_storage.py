"""The Python side of `UntypedStorage`."""

from __future__ import annotations

import io
import operator
import sys
from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor, UntypedStorage
from torchtwin._core.devices import CPU, META, device, names_meta
from torchtwin._core.dtypes import dtype
from torchtwin._tensor.extending import extends
from torchtwin.storage import _Common


def construct(source: Any = 0, *, device: Any = None) -> UntypedStorage:
    """`UntypedStorage(nbytes)`, or `UntypedStorage(bytes)`."""
    if not hasattr(source, "__len__"):
        return UntypedStorage._new(operator.index(source), device is not None and names_meta(device))
    return torch.tensor(list(source), dtype=torch.uint8, device=device or CPU).untyped_storage()


extends(UntypedStorage)(_Common)


@extends(UntypedStorage)
class StorageMethods(_Common):
    is_sparse_csr = False

    @staticmethod
    def from_buffer(
        buffer: Any, byte_order: str | None = None, count: int = -1, offset: int = 0, dtype: dtype | None = None
    ) -> UntypedStorage:
        """A copy of `count` elements of a buffer, from `offset` bytes in, brought to this machine's byte order."""
        if dtype is None or (byte_order is None and dtype.itemsize > 1):
            raise RuntimeError("from_buffer: needs a dtype, and a byte_order if that has more than one byte")
        if byte_order not in (None, "native", "little", "big"):
            raise ValueError(f"from_buffer: byte_order must be 'native', 'little' or 'big', got {byte_order!r}")
        if count == 0 or (offset == memoryview(buffer).nbytes and count < 0):
            return UntypedStorage()
        storage: UntypedStorage = (
            torch.frombuffer(bytearray(buffer), dtype=dtype, count=count, offset=offset).untyped_storage().clone()
        )
        if byte_order not in (None, "native", sys.byteorder):
            storage.byteswap(dtype)
        return storage

    @staticmethod
    def from_file(filename: Any, shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """A file's first bytes, mapped as `torch.from_file` maps them."""
        return torch.from_file(filename, shared, nbytes, dtype=torch.uint8, device=CPU).untyped_storage()

    @property
    def device(self: Any) -> device:
        return META if self._is_meta() else CPU

    def size(self: Any) -> int:
        return int(self.nbytes())

    @property
    def filename(self: Any) -> str | None:
        """The file that writes reach, if `from_file` shares one."""
        return getattr(getattr(self._lender(), "obj", None), "filename", None)

    def __sizeof__(self: Any) -> int:
        return object.__sizeof__(self) + int(self.nbytes())

    def element_size(self: Any) -> int:
        return 1

    def untyped(self: Any) -> Any:
        return self

    def new(self: Any) -> UntypedStorage:
        return UntypedStorage(device=self.device)

    def byteswap(self: Any, dtype: dtype) -> None:
        """Reverses the bytes of each number of this dtype, in place."""
        width = dtype.itemsize // 2 if dtype.is_complex else dtype.itemsize
        if self.nbytes() % width:
            raise RuntimeError(f"byteswap: {self.nbytes()} bytes are not whole elements of {dtype}")
        numbers = self._elements().view(self.nbytes() // width, width)
        numbers.copy_(numbers.flip(1))

    def is_shared(self: Any) -> bool:
        sharing = sys.modules.get("torchtwin._tensor.shared_memory")
        return self in getattr(sharing, "descriptors", ())

    def share_memory_(self: Any) -> Any:
        """Moves the bytes to where other processes can write them too."""
        from torchtwin._tensor.shared_memory import share

        if self._is_meta():
            raise RuntimeError("share_memory_: a storage on the meta device has no memory")
        share(self)
        return self

    def __getitem__(self: Any, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self._values()[index].item()
        if index.step not in (None, 1):
            raise RuntimeError(f"a slice of a storage must have the step 1, got {index.step}")
        return UntypedStorage._borrow(memoryview(self)[index])

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        return self.clone()

    def __reduce__(self: Any) -> Any:
        # Registering with `multiprocessing` ahead of time would slow every import, so its pickler is told by its frame.
        if sys._getframe(1).f_globals.get("__name__") == "multiprocessing.reduction":
            from torchtwin._tensor.shared_memory import send

            return send(self)
        if self._is_meta():
            return self._reduce_to_copy()
        # PyTorch reads this form too. Unlike in its own, tensors that share a storage still do when they are loaded.
        return operator.attrgetter("_untyped_storage"), (_Saved(self),)

    def _reduce_to_copy(self: Any) -> tuple[Any, ...]:
        return (_restore, (self.nbytes(),) if self._is_meta() else (bytes(self),))

    def _elements(self: Any) -> Tensor:
        return torch.empty(0, dtype=torch.uint8, device=self.device).set_(self)

    def _wrapping(self: Any, storage: UntypedStorage) -> UntypedStorage:
        return storage


class _Saved:
    """Is pickled as a checkpoint of the storage's bytes, and so comes back as a `TypedStorage`."""

    def __init__(self, storage: UntypedStorage) -> None:
        self.storage = storage

    def __reduce__(self) -> tuple[Any, ...]:
        typed = torch.TypedStorage(wrap_storage=self.storage, dtype=torch.uint8)
        torch.save(typed, stream := io.BytesIO(), _use_new_zipfile_serialization=False)
        return torch.storage._load_from_bytes, (stream.getvalue(),)


def _restore(contents: bytes | int) -> UntypedStorage:
    if isinstance(contents, int):
        return UntypedStorage._new(contents, True)
    storage = UntypedStorage._new(len(contents), False)
    memoryview(storage)[:] = contents
    return storage
