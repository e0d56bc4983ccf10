"""Tensors as plain data: what a program makes, and what a worker reads back."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

INTEGERS = ("uint8", "int8", "int16", "int32", "int64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
COMPLEXES = ("complex64", "complex128")
DTYPES = ("bool", *INTEGERS, *FLOATS, *COMPLEXES)

_LARGEST = {"float16": 65504.0, "bfloat16": 3.3895313892515355e38, "float32": 3.4028234663852886e38}
_STREAM = np.random.RandomState()  # reseeding one takes a tenth of the time of making one


def carrier(dtype: str) -> str:
    """The NumPy dtype that holds values of `dtype` without loss."""
    if dtype == "bfloat16" or dtype.startswith("float8"):
        return "float32"
    return "complex64" if dtype == "complex32" else dtype


def is_inexact(dtype: str) -> bool:
    """Whether `dtype` is a floating or a complex type."""
    return "float" in dtype or "complex" in dtype


def rounded(values: Any, dtype: str) -> np.ndarray:
    """`values` as the nearest values of `dtype`, held in its carrier."""
    with np.errstate(all="ignore"):
        array = np.asarray(values).astype(carrier(dtype))
        if dtype != "bfloat16":
            return array
        bits = array.reshape(-1).view(np.uint32)
        nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) & np.uint32(0xFFFF0000)
        return np.where(np.isnan(array), array, nearest_even.view(np.float32).reshape(array.shape))


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The strides of a row-major tensor."""
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= max(size, 1)
    return tuple(reversed(strides))


@dataclass(frozen=True)
class Recipe:
    """A large storage, as `count` uniform draws from NumPy's frozen legacy stream."""

    seed: int
    count: int
    low: float
    high: float

    def draw(self, dtype: str) -> np.ndarray:
        stream = _STREAM
        stream.seed(self.seed)
        if "complex" in dtype:
            return rounded(stream.uniform(self.low, self.high, 2 * self.count).view(np.complex128), dtype)
        values = stream.uniform(self.low, self.high, self.count)
        return rounded(values if "float" in dtype else np.floor(values), dtype)


@dataclass(frozen=True)
class Data:
    """An expression that makes a new leaf tensor. `storage` is in the dtype's carrier; no strides means row-major."""

    dtype: str
    shape: tuple[int, ...]
    storage: bytes | Recipe
    strides: tuple[int, ...] | None = None
    offset: int = 0
    requires_grad: bool = False

    @staticmethod
    def of(values: Any, dtype: str | None = None, *, requires_grad: bool = False) -> Data:
        """A row-major tensor of `values`. Without a dtype, an array keeps its own and Python floats are float32."""
        if dtype is None:
            dtype = np.asarray(values).dtype.name
            if not isinstance(values, np.ndarray | np.generic):
                dtype = {"float64": "float32", "complex128": "complex64"}.get(dtype, dtype)
        array = rounded(values, dtype)
        return Data(dtype, array.shape, array.tobytes(), requires_grad=requires_grad)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    def flat(self) -> np.ndarray:
        """The whole storage, gaps included. Do not write to it."""
        if isinstance(self.storage, Recipe):
            return self.storage.draw(self.dtype)
        return np.frombuffer(self.storage, carrier(self.dtype))

    def to(self, dtype: str) -> Data:
        """The tensor in another dtype. What is finite stays so, as the least number of a mask must."""
        if dtype == self.dtype or isinstance(self.storage, Recipe):
            return replace(self, dtype=dtype)
        values = self.flat()
        if limit := _LARGEST.get(dtype):
            values = np.where(np.isfinite(values), np.clip(values.astype(np.float64), -limit, limit), values)
        return replace(self, dtype=dtype, storage=rounded(values, dtype).tobytes())

    def array(self) -> np.ndarray:
        """The elements in the tensor's shape. Do not write to them."""
        flat = self.flat()
        if self.strides is None:
            return flat.reshape(self.shape)
        steps = [stride * flat.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(flat[self.offset :], self.shape, steps, writeable=False)


@dataclass(frozen=True)
class TensorValue:
    """A tensor as observed: row-major `data` in the dtype's carrier. None stands for what the target cannot tell."""

    dtype: str
    shape: tuple[int, ...]
    data: bytes | None
    strides: tuple[int, ...] | None = None
    requires_grad: bool | None = None
    layout: str = "strided"

    def array(self) -> np.ndarray:
        if self.data is None:
            raise ValueError("the values of this tensor were not read")
        return np.frombuffer(self.data, carrier(self.dtype)).reshape(self.shape)
