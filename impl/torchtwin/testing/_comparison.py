"""Asserting that tensors, numbers and containers of them are close."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._core.layouts import strided

# Relative and absolute, by the dtype of a number's parts. Other dtypes are compared exactly.
_TOLERANCES = {
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float32: (1.3e-6, 1e-5),
    torch.float64: (1e-7, 1e-7),
}
_OLDER_TOLERANCES = {torch.float16: (1e-3, 1e-3), torch.float32: (1e-4, 1e-5), torch.float64: (1e-5, 1e-8)}
_NUMBERS = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}


def _loosest(table: Mapping[torch.dtype, tuple[float, float]], *tensors: Tensor) -> tuple[float, float]:
    relatives, absolutes = zip(*(table.get(tensor.dtype.to_real(), (0.0, 0.0)) for tensor in tensors))
    return max(relatives), max(absolutes)


def _is_numpy(value: object, kind: str) -> bool:
    return "numpy" in sys.modules and isinstance(value, getattr(sys.modules["numpy"], kind))


def _number_dtype(value: Any) -> torch.dtype | None:
    value = value.item() if _is_numpy(value, "generic") else value
    return next((dtype for kind, dtype in _NUMBERS.items() if isinstance(value, kind)), None)


def _is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _worst(errors: Tensor, close: Tensor) -> str:
    place = int(errors.masked_fill(close, -1).argmax())
    index = tuple(int(i) for i in torch.unravel_index(torch.tensor(place), errors.shape)) if errors.dim() else ()
    return f"{errors[index].item():.6g}" + (f" at {index}" if index else "")


@dataclass(frozen=True)
class _Comparison:
    allow_subclasses: bool
    tolerance: tuple[float, float] | None
    equal_nan: bool
    properties: tuple[str, ...]  # those that two tensors must share
    check_stride: bool

    def complaints(self, actual: Any, expected: Any, place: str = "") -> Iterator[str]:
        where = f"\n\nThis is item {place}." if place else ""
        if isinstance(actual, Mapping) and isinstance(expected, Mapping):
            if actual.keys() != expected.keys():
                yield f"Only one mapping has the keys {sorted(actual.keys() ^ expected.keys(), key=repr)}.{where}"
            for key in expected:
                if key in actual:
                    yield from self.complaints(actual[key], expected[key], f"{place}[{key!r}]")
        elif _is_sequence(actual) and _is_sequence(expected):
            if len(actual) != len(expected):
                yield f"The sequence has {len(actual)} items, expected {len(expected)}.{where}"
            for index, pair in enumerate(zip(actual, expected)):
                yield from self.complaints(*pair, f"{place}[{index}]")
        elif complaint := self._of_leaves(actual, expected):
            yield complaint + where

    def _of_leaves(self, actual: Any, expected: Any) -> str | None:
        if actual is None and expected is None:
            return None
        kinds = _number_dtype(actual), _number_dtype(expected)
        if None not in kinds and kinds.count(torch.bool) != 1:
            if "dtype" in self.properties and type(actual) is not type(expected) and kinds[0] is not kinds[1]:
                return f"The number is of {type(actual).__name__}, expected {type(expected).__name__}."
            if actual == expected:
                return None
            return self._of_values(torch.tensor(actual, dtype=kinds[0]), torch.tensor(expected, dtype=kinds[1]))
        related = isinstance(actual, type(expected)) or isinstance(expected, type(actual))
        comparable = isinstance(actual, Tensor) or _is_numpy(actual, "ndarray")
        if not (comparable and related and (self.allow_subclasses or type(actual) is type(expected))):
            raise TypeError(f"assert_close: cannot compare {type(actual).__name__} with {type(expected).__name__}")
        return self._of_tensors(torch.as_tensor(actual), torch.as_tensor(expected))

    def _of_tensors(self, actual: Tensor, expected: Tensor) -> str | None:
        for name in self.properties:
            if getattr(actual, name) != getattr(expected, name):
                return f"The {name} is {getattr(actual, name)}, expected {getattr(expected, name)}."
        if actual.layout is not strided or expected.layout is not strided:
            actual, expected = actual.to_dense(), expected.to_dense()
        elif self.check_stride and actual.stride() != expected.stride():
            return f"The strides are {actual.stride()}, expected {expected.stride()}."
        if actual.is_quantized or expected.is_quantized:
            if not (actual.is_quantized and expected.is_quantized and actual.qscheme() is expected.qscheme()):
                return "The tensors are not quantized by one scheme."
            actual, expected = actual.dequantize(), expected.dequantize()
        return None if actual.is_meta or expected.is_meta else self._of_values(actual.detach(), expected.detach())

    def _of_values(self, actual: Tensor, expected: Tensor) -> str | None:
        rtol, atol = self.tolerance or _loosest(_TOLERANCES, actual, expected)
        dtype = torch.promote_types(actual.dtype, expected.dtype)
        actual, expected = actual.to(dtype), expected.to(dtype)
        close = torch.isclose(actual, expected, rtol, atol, self.equal_nan) if rtol or atol else actual == expected
        if self.equal_nan:
            close |= (actual != actual) & (expected != expected)
        if close.all():
            return None
        wide = torch.promote_types(dtype, torch.float64)
        errors = (actual.to(wide) - expected.to(wide)).abs()
        heading = f"{int((~close).sum())} of {close.numel()} elements are not close."
        if actual.dim() == 0:
            heading = f"Got {actual.item()}, expected {expected.item()}."
        return (
            f"{heading}\nLargest absolute error: {_worst(errors, close)}, with atol={atol}"
            f"\nLargest relative error: {_worst(errors / expected.to(wide).abs(), close)}, with rtol={rtol}"
        )


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raises AssertionError unless |actual − expected| ≤ atol + rtol |expected| throughout.

    Both may be tensors, arrays, numbers, or sequences and mappings of them. The default tolerances go by dtype.
    """
    __tracebackhide__ = True
    if (rtol is None) != (atol is None):
        raise ValueError(f"assert_close: give both rtol and atol or neither, got rtol={rtol} and atol={atol}")
    checked = {"shape": True, "layout": check_layout, "device": check_device, "dtype": check_dtype}
    properties = tuple(name for name, wanted in checked.items() if wanted)
    tolerance = None if rtol is None or atol is None else (rtol, atol)
    comparison = _Comparison(allow_subclasses, tolerance, equal_nan, properties, check_stride)
    if complaint := next(comparison.complaints(actual, expected), None):
        raise AssertionError(msg(complaint) if callable(msg) else msg or complaint)


def assert_allclose(
    actual: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = True,
    msg: str = "",
) -> None:
    """The older form of `assert_close`, which is looser and does not compare dtypes."""
    warnings.warn("assert_allclose is outdated; use assert_close", FutureWarning, stacklevel=2)
    actual = torch.as_tensor(actual)
    expected = expected if isinstance(expected, Tensor) else torch.tensor(expected, dtype=actual.dtype)
    if rtol is None and atol is None:
        rtol, atol = _loosest(_OLDER_TOLERANCES, actual, expected)
    assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=equal_nan, check_dtype=False, msg=msg)
