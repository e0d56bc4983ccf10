"""The element types, and their numeric limits."""

from __future__ import annotations

import builtins
from typing import Any


class dtype:
    """An element type. There is one object for each."""

    __module__ = "torchtwin"
    __slots__ = ("_name", "is_complex", "is_floating_point", "is_signed", "itemsize")

    def __init__(self, name: str, itemsize: builtins.int) -> None:
        self._name = name
        self.itemsize = itemsize
        self.is_floating_point = "float" in name
        self.is_complex = name.startswith("complex")
        self.is_signed = name not in ("bool", "float8_e8m0fnu") and "uint" not in name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name

    def to_real(self) -> dtype:
        """The dtype of a complex dtype's parts; any other dtype itself."""
        return {complex32: float16, complex64: float32, complex128: float64}.get(self, self)

    def to_complex(self) -> dtype:
        """The complex dtype whose parts can hold this one."""
        if not (self.is_floating_point or self.is_complex):
            raise RuntimeError(f"to_complex: {self} has no complex counterpart")
        return {float16: complex32, float64: complex128}.get(self.to_real(), complex64)


# In the order of `DType` in base/dtype.h.
ALL = (
    bool := dtype("bool", 1),
    uint8 := dtype("uint8", 1),
    int8 := dtype("int8", 1),
    int16 := dtype("int16", 2),
    int32 := dtype("int32", 4),
    int64 := dtype("int64", 8),
    float16 := dtype("float16", 2),
    bfloat16 := dtype("bfloat16", 2),
    float32 := dtype("float32", 4),
    float64 := dtype("float64", 8),
    complex64 := dtype("complex64", 8),
    complex128 := dtype("complex128", 16),
    complex32 := dtype("complex32", 4),
    uint16 := dtype("uint16", 2),
    uint32 := dtype("uint32", 4),
    uint64 := dtype("uint64", 8),
    float8_e4m3fn := dtype("float8_e4m3fn", 1),
    float8_e5m2 := dtype("float8_e5m2", 1),
    float8_e4m3fnuz := dtype("float8_e4m3fnuz", 1),
    float8_e5m2fnuz := dtype("float8_e5m2fnuz", 1),
    float8_e8m0fnu := dtype("float8_e8m0fnu", 1),
)
short, int, long = int16, int32, int64
half, float, double = float16, float32, float64
chalf, cfloat, cdouble = complex32, complex64, complex128

# Bits of fraction, the smallest normal exponent, the largest value, and the decimal resolution.
_FLOAT_FORMATS = {
    float8_e4m3fn: (3, -6, 448.0, 1.0),
    float8_e5m2: (2, -14, 57344.0, 1.0),
    float8_e4m3fnuz: (3, -7, 240.0, 1.0),
    float8_e5m2fnuz: (3, -15, 57344.0, 1.0),  # It has 2 bits of fraction, but PyTorch reports the `eps` of 3.
    float8_e8m0fnu: (0, -127, 2.0**127, 1.0),
    float16: (10, -14, 65504.0, 1e-3),
    bfloat16: (7, -126, (2 - 2.0**-7) * 2.0**127, 1e-2),
    float32: (23, -126, (2 - 2.0**-23) * 2.0**127, 1e-6),
    float64: (52, -1022, (2 - 2.0**-52) * 2.0**1023, 1e-15),
}


class _Limits:
    dtype: str

    def __eq__(self, other: object) -> builtins.bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> builtins.int:
        return hash(self.dtype)


class finfo(_Limits):
    """The limits of a floating-point or complex dtype, by default the default one."""

    def __init__(self, type: Any = None) -> None:
        from torchtwin._C import get_default_dtype

        given = float64 if type is builtins.float else type or get_default_dtype()
        if not isinstance(given, dtype) or given.to_real() not in _FLOAT_FORMATS:
            raise TypeError(f"finfo: expected a floating-point dtype, got {given}; iinfo describes integers")
        real = given.to_real()
        fraction, exponent, self.max, self.resolution = _FLOAT_FORMATS[real]
        self.min = -self.max if real.is_signed else 2.0**exponent
        self.eps: builtins.float = 2.0**-fraction
        self.tiny: builtins.float = 2.0**exponent
        self.smallest_normal = self.tiny
        self.bits = 8 * real.itemsize
        self.dtype = real._name

    def __repr__(self) -> str:
        names = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
        return f"finfo({', '.join(f'{name}={getattr(self, name):g}' for name in names)}, dtype={self.dtype})"


class iinfo(_Limits):
    """The limits of an integer dtype."""

    def __init__(self, type: Any) -> None:
        given = int64 if type is builtins.int else type
        if not isinstance(given, dtype) or "int" not in given._name:
            raise TypeError(f"iinfo: expected an integer dtype, got {given}; finfo describes floats")
        self.bits = 8 * given.itemsize
        self.max: builtins.int = 2 ** (self.bits - given.is_signed) - 1
        self.min = -self.max - 1 if given.is_signed else 0
        self.dtype = given._name

    def __repr__(self) -> str:
        return f"iinfo(min={self.min:g}, max={self.max:g}, dtype={self.dtype})"
