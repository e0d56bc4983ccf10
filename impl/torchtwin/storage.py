"""Typed views of storage, which checkpoints use to name a dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torchtwin
from torchtwin import Tensor, UntypedStorage

__all__ = ["TypedStorage", "UntypedStorage"]


class TypedStorage:
    """An `UntypedStorage` read as a flat run of one dtype. It is made from a length, from values, or by wrapping."""

    dtype: torchtwin.dtype
    # Set by `load(map_location="meta")`: tensors rebuilt on this storage get no data.
    _is_meta = False

    def __init__(
        self,
        contents: int | Sequence[Any] = 0,
        /,
        *,
        wrap_storage: UntypedStorage | None = None,
        dtype: torchtwin.dtype | None = None,
    ) -> None:
        self.dtype = dtype or getattr(type(self), "dtype", None) or torchtwin.get_default_dtype()
        if wrap_storage is not None:
            self._untyped_storage = wrap_storage
        elif isinstance(contents, int):
            self._untyped_storage = torchtwin.empty(contents, dtype=self.dtype).untyped_storage()
        else:
            self._untyped_storage = torchtwin.tensor(contents, dtype=self.dtype).untyped_storage()

    @property
    def device(self) -> torchtwin.device:
        return torchtwin.device("meta" if self._is_meta else "cpu")

    def untyped(self) -> UntypedStorage:
        return self._untyped_storage

    def nbytes(self) -> int:
        return self._untyped_storage.nbytes()

    def data_ptr(self) -> int:
        return self._untyped_storage.data_ptr()

    def element_size(self) -> int:
        return self.dtype.itemsize

    def size(self) -> int:
        return self.nbytes() // self.element_size()

    def tolist(self) -> list[Any]:
        return self._elements().tolist()

    def cpu(self) -> TypedStorage:
        return self

    def __len__(self) -> int:
        return self.size()

    def __getitem__(self, index: int) -> Any:
        return self._elements()[index].item()

    def __setitem__(self, index: int | slice, value: Any) -> None:
        self._elements()[index] = value

    def __repr__(self) -> str:
        return f"TypedStorage(dtype={self.dtype}, size={self.size()})"

    def _elements(self) -> Tensor:
        return torchtwin.empty(0, dtype=self.dtype).set_(self._untyped_storage, 0, (self.size(),), (1,))
