"""`FloatStorage` and its kin: a `TypedStorage` for each dtype."""

from typing import Any

import torchtwin
from torchtwin import UntypedStorage
from torchtwin.storage import TypedStorage


def is_storage(obj: object) -> bool:
    """Whether `obj` is a storage, typed or not."""
    return isinstance(obj, TypedStorage | UntypedStorage)


class _StorageType(type):
    """Any typed storage of the class's dtype counts as its instance."""

    dtype: torchtwin.dtype

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, TypedStorage) and value.dtype is cls.dtype and value.device.type == "cpu"


_CLASS_OF_DTYPE: dict[torchtwin.dtype, type[TypedStorage]] = {}


def _storage_class(prefix: str, dtype: torchtwin.dtype) -> type[TypedStorage]:
    members = {"dtype": dtype, "__module__": "torchtwin", "__doc__": f"A `TypedStorage` of {dtype}."}
    made: Any = _StorageType(f"{prefix}Storage", (TypedStorage,), members)
    _CLASS_OF_DTYPE[dtype] = made
    return _CLASS_OF_DTYPE[dtype]


BFloat16Storage = _storage_class("BFloat16", torchtwin.bfloat16)
BoolStorage = _storage_class("Bool", torchtwin.bool)
ByteStorage = _storage_class("Byte", torchtwin.uint8)
CharStorage = _storage_class("Char", torchtwin.int8)
ComplexDoubleStorage = _storage_class("ComplexDouble", torchtwin.complex128)
ComplexFloatStorage = _storage_class("ComplexFloat", torchtwin.complex64)
DoubleStorage = _storage_class("Double", torchtwin.float64)
FloatStorage = _storage_class("Float", torchtwin.float32)
HalfStorage = _storage_class("Half", torchtwin.float16)
IntStorage = _storage_class("Int", torchtwin.int32)
LongStorage = _storage_class("Long", torchtwin.int64)
QInt8Storage = _storage_class("QInt8", torchtwin.qint8)
QInt32Storage = _storage_class("QInt32", torchtwin.qint32)
QUInt8Storage = _storage_class("QUInt8", torchtwin.quint8)
ShortStorage = _storage_class("Short", torchtwin.int16)
Storage = FloatStorage
