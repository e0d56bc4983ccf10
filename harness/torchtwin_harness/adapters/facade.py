"""PyTorch's API in front of a library that has another, so that programs and findings' scripts run on it unchanged."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from torchtwin_cases import Adapter, Data, Unmapped, Unsupported
from torchtwin_cases.observations import Opaque
from torchtwin_cases.tensors import DTYPES, is_inexact

_OTHER_NAMES = {"half": "float16", "float": "float32", "double": "float64", "int": "int32", "long": "int64"}
BINARY_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@"},
    **{"and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>"},
}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


@dataclass(frozen=True)
class DType:
    name: str

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    @property
    def is_floating_point(self) -> bool:
        return "float" in self.name

    @property
    def is_complex(self) -> bool:
        return "complex" in self.name


class Namespace:
    """`torch`, or a name within it. Its attributes are the adapter's lookups."""

    def __init__(self, adapter: Facade, path: str) -> None:
        self._adapter, self._path = adapter, path
        self.__name__ = path or type(adapter).__name__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)
        if (self._path, name) == ("", "empty"):  # how a finding's script makes an input with no elements
            return lambda shape, dtype: self._adapter.make(Data.of(np.zeros(shape), dtype.name))
        return self._adapter.lookup(f"{self._path}.{name}".lstrip("."))


class Forwarding:
    """Turns each of Python's operators into a call of `_method` with the operator's special name."""

    __array_ufunc__ = None
    __hash__ = object.__hash__

    def _method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise Unmapped("copying and pickling have no spelling")


def _forwarder(name: str) -> Callable[..., Any]:
    return lambda self, *args: self._method(name, *args)


for _name in (*(f"{side}{name}" for name in BINARY_OPERATORS for side in ("", "r", "i")), *COMPARISONS):
    setattr(Forwarding, f"__{_name}__", _forwarder(f"__{_name}__"))
for _name in ("neg", "pos", "abs", "invert", "getitem", "setitem"):
    setattr(Forwarding, f"__{_name}__", _forwarder(f"__{_name}__"))


class Readable(Forwarding):
    """What a tensor can tell from its adapter's `read` alone."""

    _adapter: Facade

    @property
    def shape(self) -> tuple[int, ...]:
        return self._adapter.read(self, values=False).shape

    @property
    def dtype(self) -> DType:
        return DType(self._adapter.read(self, values=False).dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def dim(self) -> int:
        return self.ndim

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def numel(self) -> int:
        return math.prod(self.shape)

    def is_floating_point(self) -> bool:
        return self.dtype.is_floating_point

    def is_complex(self) -> bool:
        return self.dtype.is_complex

    def numpy(self) -> np.ndarray:
        return self._adapter.read(self).array()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def item(self) -> Any:
        return self.numpy().item()

    def as_strided(self, size: Any, stride: Any, storage_offset: int = 0) -> Any:
        """How a finding's script lays out an input. It is the adapter's work, so programs cannot reach it."""
        storage = self._adapter.read(self)
        return self._adapter.make(Data(storage.dtype, tuple(size), storage.data or b"", tuple(stride), storage_offset))

    def __len__(self) -> int:
        return len(np.broadcast_to(0, self.shape))

    def __iter__(self) -> Iterator[Any]:
        # Python would index until an IndexError, which not every library raises.
        return (self._method("__getitem__", index) for index in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __repr__(self) -> str:
        return f"tensor({np.array2string(self.numpy(), separator=', ', floatmode='unique')}, dtype={self.dtype})"


class Facade(Adapter):
    """An adapter whose `module` is made up. A subclass gives `find`, `make` and `read`."""

    def __init__(self, device: str | None = None) -> None:
        super().__init__(Namespace(self, ""), device)

    def find(self, path: str) -> Any:
        """The library's counterpart of a name that is not a dtype or a way to make a tensor from data."""
        raise NotImplementedError

    def lookup(self, path: str, package: str = "torch") -> Any:
        if package != "torch":
            raise Unsupported(f"{package} is missing")
        if (dtype := _OTHER_NAMES.get(path, path)) in DTYPES:
            return DType(dtype)
        if path in ("tensor", "from_numpy"):
            return self._tensor
        return self.find(path) if path else self.module

    def get_attribute(self, owner: Any, name: str) -> Any:
        if name == "as_strided" and self.is_tensor(owner):
            return owner.__getattr__(name)
        return super().get_attribute(owner, name)

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, Readable)

    def describe(self, value: Any) -> Any:
        return Opaque(value.name) if isinstance(value, DType) else super().describe(value)

    def _tensor(self, data: Any, dtype: DType | None = None, requires_grad: bool = False, **others: Any) -> Any:
        if others or np.asarray(data).dtype.kind not in "biufc":
            raise Unmapped("tensor() takes only numbers, a dtype and requires_grad here")
        made = Data.of(data, dtype.name if dtype else None, requires_grad=requires_grad)
        if requires_grad and not is_inexact(made.dtype):
            raise Unsupported(f"a tensor of {made.dtype} has no gradient")
        return self.make(made)
