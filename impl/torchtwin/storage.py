"""Typed views of storage, which checkpoints use to name a dtype, and the methods that all storages share."""

from __future__ import annotations

import io
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torchtwin
from torchtwin import Tensor, UntypedStorage
from torchtwin._core.quantized_types import LEVEL_DTYPES

__all__ = ["TypedStorage", "UntypedStorage"]


def _converter(dtype: torchtwin.dtype) -> Callable[[Any], TypedStorage]:
    def convert(self: Any) -> TypedStorage:
        """A copy with each element cast to this dtype."""
        return TypedStorage(wrap_storage=self._elements().to(dtype, copy=True).untyped_storage(), dtype=dtype)

    return convert


class _Common:
    """What follows from `_elements`, the storage as a flat tensor, and `_wrapping`, which makes its like."""

    is_cuda = is_hpu = is_sparse = False

    @property
    def _cdata(self: Any) -> Any:
        """Other packages tell storages apart by it."""
        return id(self.untyped())

    def __len__(self: Any) -> Any:
        return self.size()

    def __iter__(self: Any) -> Iterator[Any]:
        return iter(self.tolist())

    def __setitem__(self: Any, index: Any, value: Any) -> None:
        self._elements()[index] = value

    def __repr__(self: Any) -> str:
        elements = "..." if self.device.type == "meta" else " " + "\n ".join(map(str, self))
        kind = "UntypedStorage(" if isinstance(self, UntypedStorage) else f"TypedStorage(dtype={self.dtype}, "
        return f"{elements}\n[torch.storage.{kind}device={self.device}) of size {len(self)}]"

    def _values(self: Any) -> Any:
        if self.device.type == "meta":
            raise NotImplementedError("a storage on the meta device has no values")
        return self._elements()

    def tolist(self: Any) -> Any:
        return self._values().tolist()

    def fill_(self: Any, value: Any) -> Any:
        self._elements().fill_(value)
        return self

    def copy_(self: Any, source: Any, non_blocking: Any = False) -> Any:
        """Copies the bytes of another storage, whatever its dtype."""
        if source.nbytes() != self.nbytes():
            raise RuntimeError(f"copy_: expected a storage of {self.nbytes()} bytes, got one of {source.nbytes()}")
        self.untyped()._elements().copy_(source.untyped()._elements(), non_blocking or False)
        return self

    def clone(self: Any) -> Any:
        return self._wrapping(self.untyped()._elements().clone().untyped_storage())

    __copy__ = clone

    def to(self: Any, *, device: Any, non_blocking: Any = False) -> Any:
        """The storage on a device: itself, if it is there already."""
        moved = self._elements().to(device, non_blocking=non_blocking).untyped_storage()
        return self if moved is self.untyped() else self._wrapping(moved)

    def cpu(self: Any) -> Any:
        return self.to(device="cpu")

    def cuda(self: Any, device: Any = None, non_blocking: Any = False) -> Any:
        """Raises, as it does in a CPU build of PyTorch."""
        return self.to(device="cuda")

    def get_device(self: Any) -> Any:
        return self.device.index

    def is_pinned(self: Any, device: Any = None) -> Any:
        return False

    def pin_memory(self: Any, device: Any = None) -> Any:
        """Raises, as it does in a CPU build of PyTorch."""
        return self._elements().pin_memory()

    def type(self: Any, dtype: Any = None, non_blocking: Any = False) -> Any:
        """The name of the storage's class, or the storage cast to a class such as `FloatStorage`, or to its name."""
        from torchtwin._tensor.storage_classes import _CLASS_OF_DTYPE

        names = {found: f"torch.{cls.__name__}" for found, cls in _CLASS_OF_DTYPE.items()}
        own: Any = getattr(self, "dtype", None)
        if dtype is None:
            return names.get(own, f"torch.storage.{type(self).__name__}")
        for wanted, cls in _CLASS_OF_DTYPE.items():
            if dtype is cls or dtype == names[wanted]:
                return self if wanted is own else _converter(wanted)(self)
        raise ValueError(f"type: expected a class such as torch.FloatStorage, or its name, got {dtype!r}")

    bfloat16 = _converter(torchtwin.bfloat16)
    bool = _converter(torchtwin.bool)
    byte = _converter(torchtwin.uint8)
    char = _converter(torchtwin.int8)
    complex_double = _converter(torchtwin.complex128)
    complex_float = _converter(torchtwin.complex64)
    double = _converter(torchtwin.float64)
    float = _converter(torchtwin.float32)
    float8_e4m3fn = _converter(torchtwin.float8_e4m3fn)
    float8_e4m3fnuz = _converter(torchtwin.float8_e4m3fnuz)
    float8_e5m2 = _converter(torchtwin.float8_e5m2)
    float8_e5m2fnuz = _converter(torchtwin.float8_e5m2fnuz)
    half = _converter(torchtwin.float16)
    int = _converter(torchtwin.int32)
    long = _converter(torchtwin.int64)
    short = _converter(torchtwin.int16)


class TypedStorage(_Common):
    """An `UntypedStorage` read as a flat run of one dtype. It is made from a length, from values, or by wrapping."""

    dtype: torchtwin.dtype

    def __init__(
        self,
        contents: int | Sequence[Any] | None = None,
        /,
        *,
        wrap_storage: UntypedStorage | None = None,
        dtype: torchtwin.dtype | None = None,
        device: Any = None,
    ) -> None:
        self.dtype = self._chosen(dtype)
        if wrap_storage is not None:
            if contents is not None or device is not None or not isinstance(wrap_storage, UntypedStorage):
                raise RuntimeError("TypedStorage: wrap_storage takes an UntypedStorage, and no contents or device")
            self._untyped_storage = wrap_storage
        elif isinstance(contents, Sequence):
            self._untyped_storage = torchtwin.tensor(
                contents, dtype=self.dtype, device=device or "cpu"
            ).untyped_storage()
        elif contents is None or hasattr(contents, "__index__"):
            self._untyped_storage = UntypedStorage(operator.index(contents or 0) * self.dtype.itemsize, device=device)
        else:
            raise TypeError(f"TypedStorage: expected a length or a sequence, got {type(contents).__name__}")

    @classmethod
    def _chosen(cls, dtype: torchtwin.dtype | None) -> torchtwin.dtype:
        own = getattr(cls, "dtype", None)
        if own and dtype not in (None, own):
            raise RuntimeError(f"a {cls.__name__} holds {own}, not {dtype}; use TypedStorage")
        return dtype or own or torchtwin.get_default_dtype()

    @classmethod
    def from_buffer(cls, *args: Any, **kwargs: Any) -> TypedStorage:
        """A copy of a buffer's elements, with the arguments of `UntypedStorage.from_buffer`."""
        kwargs["dtype"] = cls._chosen(kwargs.get("dtype"))
        return cls(wrap_storage=UntypedStorage.from_buffer(*args, **kwargs), dtype=kwargs["dtype"])

    _from_buffer = from_buffer

    @classmethod
    def from_file(cls, filename: Any, shared: bool = False, size: int = 0) -> TypedStorage:
        """A file's first elements, mapped as `torch.from_file` maps them."""
        if cls is TypedStorage:
            raise RuntimeError("from_file: call it on a class that has a dtype, such as FloatStorage")
        return cls(wrap_storage=UntypedStorage.from_file(filename, shared, size * cls.dtype.itemsize))

    @property
    def device(self) -> torchtwin.device:
        return self._untyped_storage.device

    @property
    def filename(self) -> str | None:
        return self._untyped_storage.filename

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

    def resizable(self) -> bool:
        return self._untyped_storage.resizable()

    def resize_(self, size: int) -> TypedStorage:
        self._untyped_storage.resize_(size * self.element_size())
        return self

    def is_shared(self) -> bool:
        return self._untyped_storage.is_shared()

    def share_memory_(self) -> TypedStorage:
        self._untyped_storage.share_memory_()
        return self

    def __getitem__(self, index: int) -> Any:
        if isinstance(index, slice):
            raise RuntimeError("a typed storage cannot be sliced; slice its untyped()")
        return self._values()[index].item()

    def _elements(self) -> Tensor:
        dtype = LEVEL_DTYPES.get(self.dtype, self.dtype)
        return torchtwin.empty(0, dtype=dtype, device=self.device).set_(self._untyped_storage)

    def _wrapping(self, storage: UntypedStorage) -> TypedStorage:
        return TypedStorage(wrap_storage=storage, dtype=self.dtype)


def _load_from_bytes(b: bytes) -> Any:
    """How a plain pickle rebuilds a storage."""
    return torchtwin.load(io.BytesIO(b), weights_only=True, mmap=False)
