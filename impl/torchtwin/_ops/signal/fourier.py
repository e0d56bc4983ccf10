"""Discrete Fourier transforms. Three private ops run on NumPy's, and the public ones pad, check and scale for them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any, Final

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import along, wrap_dim
from torchtwin._ops.framework.row_major_out import written
from torchtwin._ops.framework.through_numpy import array_of, blank_array, tensor_of
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import DType, Ints

# A `scaling` is a place in this: a transform of n points is divided by 1, √n or n.
_NORMS: Final = ("backward", "ortho", "forward")


def _layout(input: Tensor, dims: Ints, fixed: Ints = ()) -> list[int]:
    """PyTorch's order in memory: the batch, then the transformed dimensions, each as in the input, and then `fixed`."""
    by_stride = sorted(range(input.dim()), key=lambda dim: -input.stride(dim))
    return [*(d for d in by_stride if d not in (*dims, *fixed)), *(d for d in by_stride if d in dims), *fixed]


def _transformed(
    routine: str, input: Tensor, dims: Ints, scaling: int, dtype: DType, size: int | None = None
) -> Tensor:
    import numpy as np

    sizes = [size or input.size(dim) for dim in dims]
    # NumPy computes an unscaled transform in double precision, which takes four times as long. Scaling one back costs
    # a rounding, so small ones, whose results may be exact, are left as they are.
    if scaling == 0 and dtype.to_real() is torch.float32 and input.numel() > 4096:
        result = _transformed(routine, input, dims, 2, dtype, size)
        (torch.view_as_real(result) if dtype.is_complex else result).mul_(math.prod(sizes))
        return result
    norm = _NORMS[2 - scaling if routine.startswith("i") else scaling]
    signal = input if "r" in routine else input.to(dtype)  # NumPy would take real numbers to double precision
    if input.is_meta:
        shape = list(input.shape)
        shape[dims[-1]] = sizes[-1] // 2 + 1 if routine == "rfftn" else sizes[-1]
        array = blank_array(shape, dtype)
    else:
        with np.errstate(all="ignore"):
            array = getattr(np.fft, routine)(array_of(signal), sizes, dims, norm)
    return tensor_of(
        array, input, dtype, _layout(input, dims[:-1], dims[-1:]) if "r" in routine else _layout(input, dims)
    )


@op(kind="along linear")
def _fft_c2c(input: Tensor, dims: Ints, scaling: int, forward: bool) -> Tensor:
    if not dims:
        return input.clone()
    return _transformed("fftn" if forward else "ifftn", input, dims, scaling, input.dtype.to_complex())


@derivative("_fft_c2c")
def _(grad: Tensor, dims: Ints, scaling: int, forward: bool) -> Tensor:
    return _fft_c2c(grad, dims, scaling, not forward)


@cache
def _waves(length: int, scaling: int) -> Any:
    """The matrix that takes a real signal to its spectrum's real and imaginary parts, in turn."""
    import numpy as np

    return np.ascontiguousarray(np.fft.rfft(np.eye(length), norm=_NORMS[scaling])).view(np.float64)


@op(kind="along linear")
def _fft_r2c(input: Tensor, dims: Ints, scaling: int) -> Tensor:
    # Many short signals are sooner done as one product, but that would spread an infinity as NaN.
    if list(dims) == [input.dim() - 1] and input.size(-1) <= 32 and input.numel() > 4096 and not input.is_meta:
        parts = input.contiguous() @ torch.from_numpy(_waves(input.size(-1), scaling)).to(input.dtype)
        if math.isfinite(parts.sum()):
            spectra = torch.view_as_complex(parts.unflatten(-1, (-1, 2)))
            return tensor_of(array_of(spectra), input, spectra.dtype, _layout(input, (), dims))
    return _transformed("rfftn", input, dims, scaling, input.dtype.to_complex())


@derivative("_fft_r2c")
def _(grad: Tensor, dims: Ints, scaling: int, input_shape: Ints) -> Tensor:
    return _fft_c2c(_resized(grad, dims[-1:], [input_shape[dims[-1]]]), dims, scaling, False).real


@op(kind="along linear")
def _fft_c2r(input: Tensor, dim: int, scaling: int, size: int) -> Tensor:
    return _transformed("irfftn", input, [dim], scaling, input.dtype.to_real(), size)


@derivative("_fft_c2r")
def _(grad: Tensor, dim: int, scaling: int, size: int) -> Tensor:
    # Each bin but the first, and the last of an even size, stands for its mirror image too.
    counts = grad.new_ones(size // 2 + 1)
    counts[1 : (size + 1) // 2] = 2
    return _fft_r2c(grad, [dim], scaling) * along(counts, dim, grad.dim())


def _resized(input: Tensor, dims: Ints, sizes: Ints) -> Tensor:
    """Cut, or padded with zeros, at the ends."""
    padding = [0] * (2 * input.dim())
    for dim, size in zip(dims, sizes):
        if size < input.size(dim):
            input = input.narrow(dim, 0, size)
        padding[-2 * dim - 1] = size - input.size(dim)
    return torch.constant_pad_nd(input, padding) if any(padding) else input


def _extents(name: str, input: Tensor, sizes: Ints | None, dims: Ints | None) -> tuple[list[int], list[int]]:
    """The dimensions to transform, and their lengths."""
    rank = input.dim()
    if dims is None:
        if sizes is not None and len(sizes) > rank:
            raise RuntimeError(f"{name}: got {len(sizes)} lengths for a tensor of {rank} dimensions")
        dims = range(0 if sizes is None else rank - len(sizes), rank)
    own = [input.size(dim) for dim in dims]
    dims = [wrap_dim(name, dim, rank) for dim in dims]
    if len(set(dims)) != len(dims) or (sizes is not None and len(sizes) != len(dims)):
        raise RuntimeError(f"{name}: needs different dimensions, and one length for each, got dim={dims}, s={sizes}")
    return dims, own if sizes is None else [kept if size == -1 else size for size, kept in zip(sizes, own)]


def _transform(kind: str, name: str, input: Tensor, sizes: Ints | None, dims: Ints | None, norm: str | None) -> Tensor:
    """`kind` is the name of the transform's one-dimensional form."""
    if not (input.is_floating_point() or input.is_complex()):
        input = input.to(torch.get_default_dtype())
    if input.dtype.to_real() not in (torch.float32, torch.float64):
        raise RuntimeError(f"{name}: needs single or double precision, got {input.dtype}")
    from_real, to_real = kind in ("rfft", "ihfft"), kind in ("irfft", "hfft")
    if from_real and input.is_complex():
        raise RuntimeError(f"{name}: needs a real tensor, got {input.dtype}")
    if norm is not None and norm not in _NORMS:
        raise RuntimeError(f"{name}: norm must be one of {_NORMS}, got {norm!r}")
    forward, scaling = not kind.startswith("i"), _NORMS.index(norm or "backward")
    scaling = scaling if forward else 2 - scaling
    dims, lengths = _extents(name, input, sizes, dims)
    if (from_real or to_real) and not dims:
        raise RuntimeError(f"{name}: needs at least one dimension to transform")
    if to_real and (sizes is None or sizes[-1] == -1):
        lengths[-1] = 2 * (lengths[-1] - 1)
    if min(lengths, default=1) < 1:
        raise RuntimeError(f"{name}: a transform needs at least one point, got {lengths}")
    input = _resized(input, dims, [*lengths[:-1], lengths[-1] // 2 + 1] if to_real else lengths)
    if dims and input.numel() == 0:
        raise RuntimeError(f"{name}: needs at least one signal, got shape {tuple(input.shape)}")
    if kind == "rfft":
        return _fft_r2c(input, dims, scaling)
    if kind == "ihfft":
        halves = _fft_r2c(input, dims[-1:], scaling).conj_physical()
        return _fft_c2c(halves, dims[:-1], scaling, False) if dims[:-1] else halves
    # The layout follows the input's, which a cast can change. PyTorch casts for all but these two.
    if name not in ("fft.fft", "fft.ifft"):
        input = input.to(input.dtype.to_complex())
    if not to_real:
        return _fft_c2c(input, dims, scaling, forward)
    input = _fft_c2c(input, dims[:-1], scaling, forward) if dims[:-1] else input
    return _fft_c2r(input.conj().resolve_conj() if forward else input, dims[-1], scaling, lengths[-1])


def _declare(kind: str, summary: str) -> None:
    def one(
        input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None
    ) -> Tensor:
        if n is not None and n < 1:
            raise RuntimeError(f"fft.{kind}: a transform needs at least one point, got n={n}")
        result = _transform(kind, f"fft.{kind}", input, None if n is None else [n], [dim], norm)
        return written(result, out, keeps_layout=kind in ("ifft", "ihfft") and not input.is_complex())

    def two(
        input: Tensor,
        s: Ints | None = None,
        dim: Ints = (-2, -1),
        norm: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        return written(_transform(kind, f"fft.{kind}2", input, s, dim, norm), out)

    def many(
        input: Tensor,
        s: Ints | None = None,
        dim: Ints | None = None,
        norm: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        return written(_transform(kind, f"fft.{kind}n", input, s, dim, norm), out)

    forms: dict[str, Callable[..., Tensor]] = {"": one, "2": two, "n": many}
    for (suffix, body), extent in zip(forms.items(), ("one dimension", "two dimensions", "any dimensions")):
        body.__doc__ = f"{summary}, over {extent}."
        op(f"fft.{kind}{suffix}")(body)


_declare("fft", "The discrete Fourier transform")
_declare("ifft", "The inverse discrete Fourier transform")
_declare("rfft", "The transform of a real signal, without the negative frequencies of its last dimension")
_declare("irfft", "The real signal that has this half spectrum")
_declare("hfft", "The real spectrum of a Hermitian signal, of which half is given")
_declare("ihfft", "Half of the Hermitian signal that has this real spectrum")


def _frequencies(name: str, n: int, d: float, dtype: DType | None, start: int, end: int) -> Tensor:
    dtype = dtype or torch.get_default_dtype()
    if n < 0 or not (dtype.is_floating_point or dtype.is_complex):
        raise RuntimeError(f"{name}: needs n ≥ 0 and a floating or complex dtype, got n={n} and {dtype}")
    return (torch.arange(start, end, dtype=torch.float64) / (n * d)).to(dtype)


@op("fft.", factory=True, out=True)
def fftfreq(n: int, d: float = 1.0, *, dtype: DType | None = None) -> Tensor:
    """The frequency of each bin of `fft`, for n samples that are `d` apart."""
    return _frequencies("fft.fftfreq", n, d, dtype, -(n // 2), (n + 1) // 2).roll(-(n // 2))


@op("fft.", factory=True, out=True)
def rfftfreq(n: int, d: float = 1.0, *, dtype: DType | None = None) -> Tensor:
    """The frequency of each bin of `rfft`, for n samples that are `d` apart."""
    return _frequencies("fft.rfftfreq", n, d, dtype, 0, n // 2 + 1)


def _shifted(input: Tensor, dims: Ints | None, direction: int) -> Tensor:
    dims = range(input.dim()) if dims is None else dims
    return input.roll([direction * (input.size(dim) // 2) for dim in dims], list(dims))


@op("fft.")
def fftshift(input: Tensor, dim: Ints | None = None) -> Tensor:
    """Rolls a spectrum so that frequency zero is in the middle."""
    return _shifted(input, dim, 1)


@op("fft.")
def ifftshift(input: Tensor, dim: Ints | None = None) -> Tensor:
    """Undoes `fftshift`."""
    return _shifted(input, dim, -1)
