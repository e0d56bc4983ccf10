"""Window functions: `signal.windows`, symmetric by default, and the older `*_window` forms, periodic by default."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, SupportsIndex

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import op
from torchtwin._ops.signatures import DType

Shape = Callable[[Tensor, float], Tensor]
"""From each point's offset from the middle, and half the window's span, to its weight."""

_BLACKMAN = (0.42, 0.5, 0.08)
_NUTTALL = (0.3635819, 0.4891775, 0.1365995, 0.0106411)


def _sampled(shape: Shape, length: int, symmetric: bool, dtype: DType) -> Tensor:
    """A periodic window is the symmetric one of one more point, without its last."""
    half = (length - (symmetric or length == 1)) / 2
    return shape(torch.arange(length, dtype=torch.float64) - half, half).to(dtype)


def _window(
    name: str,
    shape: Shape,
    length: int,
    symmetric: bool,
    *,
    dtype: DType | None = None,
    layout: Any = torch.strided,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """These windows are no factories of the registry, which would make a sparse one on request."""
    dtype = dtype or torch.get_default_dtype()
    if layout is not torch.strided:
        raise ValueError(f"signal.windows.{name}: the layout must be torch.strided, got {layout}")
    if length < 0 or dtype not in (torch.float32, torch.float64):
        raise ValueError(f"signal.windows.{name}: needs M ≥ 0 and float32 or float64, got M={length} and {dtype}")
    if length not in (0, 1) and not isinstance(length, SupportsIndex):
        raise TypeError(f"signal.windows.{name}: M must be an integer, got {length!r}")
    return _sampled(shape, length, symmetric, dtype).to(device).requires_grad_(requires_grad)


def _older(name: str, shape: Shape, length: int, periodic: bool, dtype: DType | None) -> Tensor:
    dtype = dtype or torch.get_default_dtype()
    if length < 0 or not dtype.is_floating_point:
        raise RuntimeError(f"{name}_window: needs a length ≥ 0 and a floating dtype, got {length} and {dtype}")
    return _sampled(shape, length, not periodic, dtype)


def _cosines(*weights: float) -> Shape:
    def shape(offsets: Tensor, half: float) -> Tensor:
        if half <= 0:
            return torch.ones_like(offsets)
        waves = (weight * (offsets * (k * math.pi / half)).cos() for k, weight in enumerate(weights))
        return sum(waves, torch.zeros_like(offsets))

    return shape


def _triangle(offsets: Tensor, half: float) -> Tensor:
    return 1 - offsets.abs() / (half or 1)


def _bessel(beta: float) -> Shape:
    def shape(offsets: Tensor, half: float) -> Tensor:
        heights = (1 - (offsets / (half or 1)) ** 2).sqrt() * beta
        return heights.i0() / heights.new_tensor(beta).i0()

    return shape


def _require_positive(name: str, argument: str, value: float) -> None:
    if value <= 0:
        raise ValueError(f"signal.windows.{name}: {argument} must be positive, got {value}")


def _declare(name: str, shape: Shape, summary: str, has_older_form: bool = False) -> None:
    def window(M: int, *, sym: bool = True, **options: Any) -> Tensor:
        return _window(name, shape, M, sym, **options)

    def older(window_length: int, periodic: bool = True, *, dtype: DType | None = None) -> Tensor:
        return _older(name, shape, window_length, periodic, dtype)

    window.__doc__ = older.__doc__ = summary
    op(f"signal.windows.{name}")(window)
    if has_older_form:
        op(f"{name}_window", factory=True)(older)


_declare("bartlett", _triangle, "A triangle that is zero at both ends.", True)
_declare("blackman", _cosines(*_BLACKMAN), "Blackman's sum of three cosines.", True)
_declare("hann", _cosines(0.5, 0.5), "A raised cosine that is zero at both ends.", True)
_declare("nuttall", _cosines(*_NUTTALL), "Nuttall's sum of four cosines, with the lowest side lobes.")
_declare("cosine", lambda offsets, half: (offsets * (math.pi / (2 * half + 1 or 1))).cos(), "Half a period of a sine.")


@op(factory=True)
def hamming_window(
    window_length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, *, dtype: DType | None = None
) -> Tensor:
    """alpha − beta cos(2πn / N)."""
    return _older("hamming", _cosines(alpha, beta), window_length, periodic, dtype)


@op(factory=True)
def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, *, dtype: DType | None = None
) -> Tensor:
    """Kaiser's window, which a larger beta makes narrower."""
    return _older("kaiser", _bessel(beta), window_length, periodic, dtype)


_declare("hamming", _cosines(0.54, 0.46), "A raised cosine that cancels its first side lobe.")


@op("signal.windows.")
def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Any) -> Tensor:
    """alpha − (1 − alpha) cos(2πn / N)."""
    return _window("general_hamming", _cosines(alpha, 1 - alpha), M, sym, **options)


@op("signal.windows.")
def general_cosine(M: int, *, a: Any, sym: bool = True, **options: Any) -> Tensor:
    """The sum of (−1)ᵏ a[k] cos(2πkn / N)."""
    if not hasattr(a, "__iter__"):
        raise TypeError(f"signal.windows.general_cosine: 'a' must be a list of weights, got {type(a).__name__}")
    if not (weights := tuple(a)):
        raise ValueError("signal.windows.general_cosine: 'a' needs at least one weight")
    return _window("general_cosine", _cosines(*weights), M, sym, **options)


@op("signal.windows.")
def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Any) -> Tensor:
    """Kaiser's window, which a larger beta makes narrower."""
    if beta < 0:
        raise ValueError(f"signal.windows.kaiser: beta must not be negative, got {beta}")
    return _window("kaiser", _bessel(beta), M, sym, **options)


@op("signal.windows.")
def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """A bell curve of height 1, whose standard deviation is `std` points."""
    _require_positive("gaussian", "std", std)
    return _window("gaussian", lambda offsets, _: (-((offsets / std) ** 2) / 2).exp(), M, sym, **options)


@op("signal.windows.")
def exponential(M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """exp(−|n − center| / tau)."""
    _require_positive("exponential", "tau", tau)
    if sym and center is not None:
        raise ValueError(f"signal.windows.exponential: center={center} needs sym=False")

    def shape(offsets: Tensor, half: float) -> Tensor:
        return (-(offsets if center is None else offsets + (half - center)).abs() / tau).exp()

    return _window("exponential", shape, M, sym, **options)
