"""The constructors from before `torch.tensor`: `Tensor(2, 3)`, `FloatTensor([...])`, `Tensor.new` and `Tensor.type`."""

from __future__ import annotations

import warnings
from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor
from torchtwin._core import dtypes
from torchtwin._core.dtypes import dtype
from torchtwin._core.size import Size
from torchtwin._tensor.extending import extends
from torchtwin.overrides import _shown_to_subclasses


def _build(dtype: dtype, args: tuple[Any, ...], device: Any, size: Any = None) -> Tensor:
    if size is not None:
        if args:
            raise TypeError("a tensor is made from its size or from other arguments, not from both")
        return torch.empty(size, dtype=dtype, device=device)
    if not args:
        return torch.empty(0, dtype=dtype, device=device)
    first = args[0]
    if len(args) > 1 or isinstance(first, Size) or not (isinstance(first, Tensor) or hasattr(first, "__len__")):
        return torch.empty(*args, dtype=dtype, device=device)
    if isinstance(first, Tensor):
        if first.dtype is not dtype:
            raise TypeError(f"expected a tensor of {dtype}, got one of {first.dtype}")
        return first._alias()
    if hasattr(first, "untyped"):
        return torch.empty(0, dtype=dtype, device=device).set_(first)
    return torch.as_tensor(first, dtype, device)


def construct(*args: Any, size: Any = None, device: Any = None) -> Tensor:
    """`Tensor(...)`: sizes, data, a storage, or another tensor of any dtype."""
    is_alias = len(args) == 1 and isinstance(args[0], Tensor)
    return _build(args[0].dtype if is_alias else torch.get_default_dtype(), args, device, size)


class _TensorType(type):
    """A class such as `FloatTensor`: it makes tensors of one dtype, and they count as its instances."""

    dtype: dtype
    layout = torch.strided
    is_cuda = is_sparse = False

    def __init__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> None:
        if bases:
            raise TypeError(f"{bases[0].__name__} cannot be subclassed; subclass Tensor")

    def __call__(cls, *args: Any, size: Any = None, device: Any = None) -> Any:
        return _build(cls.dtype, args, device, size)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor) and value.dtype is cls.dtype and not value.is_sparse and not value.is_meta


def _tensor_type(word: str, dtype: dtype) -> Any:
    made = _BY_DTYPE[dtype] = _TensorType(f"{word}Tensor", (), {"dtype": dtype, "__module__": "torchtwin"})
    return made


_BY_DTYPE: dict[dtype, _TensorType] = {}
BoolTensor = _tensor_type("Bool", dtypes.bool)
ByteTensor = _tensor_type("Byte", dtypes.uint8)
CharTensor = _tensor_type("Char", dtypes.int8)
ShortTensor = _tensor_type("Short", dtypes.int16)
IntTensor = _tensor_type("Int", dtypes.int32)
LongTensor = _tensor_type("Long", dtypes.int64)
HalfTensor = _tensor_type("Half", dtypes.float16)
BFloat16Tensor = _tensor_type("BFloat16", dtypes.bfloat16)
FloatTensor = _tensor_type("Float", dtypes.float32)
DoubleTensor = _tensor_type("Double", dtypes.float64)
_tensor_type("ComplexFloat", dtypes.complex64)
_tensor_type("ComplexDouble", dtypes.complex128)


def _dtype_of(kind: Any) -> dtype:
    if kind is Tensor or kind == "torch.Tensor":
        return torch.get_default_dtype()
    for found, tensor_type in _BY_DTYPE.items():
        if kind is tensor_type or kind == f"torch.{tensor_type.__name__}":
            return found
    if not isinstance(kind, dtype):
        raise ValueError(f"type: expected a dtype or a tensor type such as 'torch.FloatTensor', got {kind!r}")
    return kind


def set_default_tensor_type(t: Any) -> None:
    """The older spelling of `set_default_dtype`."""
    torch.set_default_dtype(_dtype_of(t))


def typename(obj: Any) -> str:
    """A tensor's type, such as "torch.FloatTensor", or any other object's dotted class name."""
    if isinstance(obj, Tensor):
        return str(obj.type())
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    module = getattr(obj, "__module__", None)
    return f"{module}.{named.__qualname__}" if module and module != "builtins" else str(named.__qualname__)


@extends(Tensor)
class Legacy:
    @_shown_to_subclasses
    def new(self: Any, *args: Any, size: Any = None, device: Any = None) -> Tensor:
        """Like `Tensor(...)`, in this tensor's dtype."""
        return _build(self.dtype, args, device or self.device, size)

    @property
    def volatile(self: Any) -> bool:
        warnings.warn("volatile is always False; use no_grad()", stacklevel=2)
        return False

    def storage_type(self: Any) -> Any:
        """The class such as `FloatStorage` that holds this dtype."""
        from torchtwin._tensor.storage_classes import _CLASS_OF_DTYPE

        return _CLASS_OF_DTYPE[self.dtype]

    def resize(self: Any, *sizes: int) -> Any:
        """An old name of `reshape`."""
        return self.reshape(*sizes)

    def resize_as(self: Any, tensor: Tensor) -> Any:
        """An old name of `reshape_as`."""
        return self.reshape_as(tensor)

    def type(self: Any, dtype: Any = None, non_blocking: bool = False) -> Any:
        """The name of the tensor's type, or the tensor cast to the one given."""
        if dtype is not None:
            return self.to(_dtype_of(dtype), non_blocking)
        name = _BY_DTYPE[self.dtype].__name__ if self.dtype in _BY_DTYPE else f"{self.dtype._name.title()}Tensor"
        return f"torch.{'sparse.' if self.is_sparse else 'meta.' if self.is_meta else ''}{name}"
