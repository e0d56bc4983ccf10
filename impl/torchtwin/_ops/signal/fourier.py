"""Discrete Fourier transforms. The public ones check and pad for the three in ops/signal/fourier.cpp."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Final

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import along, wrap_dim
from torchtwin._ops.framework.row_major_out import written
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import DType, Ints

# A `scaling` is a place in this: a transform of n points is divided by 1, √n or n.
_NORMS: Final = ("backward", "ortho", "forward")


@derivative("_fft_c2c")
def _(grad: Tensor, dims: Ints, scaling: int, forward: bool) -> Tensor:
    return torch._fft_c2c(grad, dims, scaling, not forward)


@derivative("_fft_r2c")
def _(grad: Tensor, dims: Ints, scaling: int, input_shape: Ints) -> Tensor:
    return torch._fft_c2c(_resized(grad, dims[-1:], [input_shape[dims[-1]]]), dims, scaling, False).real


@derivative("_fft_c2r")
def _(grad: Tensor, dim: int, scaling: int, size: int, input_shape: Ints) -> Tensor:
    # Each bin but the first, and the last of an even size, stands for its mirror image too.
    counts = grad.new_ones(size // 2 + 1)
    counts[1 : (size + 1) // 2] = 2
    dim %= grad.dim()
    return _resized(torch._fft_r2c(grad, [dim], scaling) * along(counts, dim, grad.dim()), [dim], [input_shape[dim]])


def _resized(input: Tensor, dims: Ints, sizes: Ints) -> Tensor:
    """Cut, or padded with zeros, at the ends."""
    padding = [0] * (2 * input.dim())
    for dim, size in zip(dims, sizes):
        if size < input.size(dim):
            input = input.narrow(dim, 0, size)
        padding[-2 * (dim % input.dim()) - 1] = size - input.size(dim)
    return torch.constant_pad_nd(input, padding) if any(padding) else input


def _extents(name: str, shape: Ints, sizes: Ints | None, dims: Ints | None) -> tuple[list[int], list[int]]:
    """The dimensions to transform, and their lengths."""
    rank = len(shape)
    if dims is None:
        if sizes is not None and len(sizes) > rank:
            raise RuntimeError(f"{name}: got {len(sizes)} lengths for a tensor of {rank} dimensions")
        dims = range(0 if sizes is None else rank - len(sizes), rank)
    if dims and not rank:
        raise IndexError(f"{name}: a tensor without dimensions has no dimension {dims[0]}")
    dims = [wrap_dim(name, dim, rank) for dim in dims]
    if len(set(dims)) != len(dims) or (sizes is not None and len(sizes) != len(dims)):
        raise RuntimeError(f"{name}: needs different dimensions, and one length for each, got dim={dims}, s={sizes}")
    own = [shape[dim] for dim in dims]
    return dims, own if sizes is None else [kept if size == -1 else size for size, kept in zip(sizes, own)]


@lru_cache(maxsize=256)
def _planned(
    kind: str, name: str, shape: Ints, dtype: DType, sizes: Ints | None, given_dims: Ints | None, norm: str | None
) -> tuple[Ints, Ints | None, int, int]:
    """Checks a call, which takes longer than a short transform.

    Gives the dimensions, the input's new sizes in them if it needs any, the last one's length, and the scaling.
    """
    if dtype.to_real() not in (torch.float32, torch.float64):
        raise RuntimeError(f"{name}: needs single or double precision, got {dtype}")
    from_real, to_real = kind in ("rfft", "ihfft"), kind in ("irfft", "hfft")
    if from_real and dtype.is_complex:
        raise RuntimeError(f"{name}: needs a real tensor, got {dtype}")
    if norm is not None and norm not in _NORMS:
        raise RuntimeError(f"{name}: norm must be one of {_NORMS}, got {norm!r}")
    scaling = _NORMS.index(norm or "backward")
    dims, lengths = _extents(name, shape, sizes, given_dims)
    if not dims:
        if from_real or to_real:
            raise RuntimeError(f"{name}: needs at least one dimension to transform")
        return (), None, 0, scaling
    if to_real and (sizes is None or sizes[-1] == -1):
        lengths[-1] = 2 * (lengths[-1] - 1)
    if min(lengths) < 1:
        raise RuntimeError(f"{name}: a transform needs at least one point, got {lengths}")
    if any(size == 0 and dim not in dims for dim, size in enumerate(shape)):
        raise RuntimeError(f"{name}: needs at least one signal, got shape {tuple(shape)}")
    needed = (*lengths[:-1], lengths[-1] // 2 + 1 if to_real else lengths[-1])
    fits = needed == tuple(shape[dim] for dim in dims)
    return tuple(dims), None if fits else needed, lengths[-1], 2 - scaling if kind.startswith("i") else scaling


def _transform(kind: str, name: str, input: Tensor, sizes: Ints | None, dims: Ints | None, norm: str | None) -> Tensor:
    """`kind` is the name of the transform's one-dimensional form."""
    if not (input.is_floating_point() or input.is_complex()):
        input = input.to(torch.get_default_dtype())
    dims, needed, length, scaling = _planned(kind, name, input.shape, input.dtype, sizes, dims, norm)
    if needed:
        input = _resized(input, dims, needed)
    if kind == "rfft":
        return torch._fft_r2c(input, dims, scaling)
    if kind == "ihfft":
        halves = torch._fft_r2c(input, dims[-1:], scaling).conj_physical()
        return torch._fft_c2c(halves, dims[:-1], scaling, False) if dims[:-1] else halves
    # The layout follows the input's, which a cast can change. PyTorch casts for all but these two.
    if not input.is_complex() and name not in ("fft.fft", "fft.ifft"):
        input = input.to(input.dtype.to_complex())
    forward = kind in ("fft", "hfft")
    if kind in ("fft", "ifft"):
        return torch._fft_c2c(input, dims, scaling, forward) if dims else input.clone()
    input = torch._fft_c2c(input, dims[:-1], scaling, forward) if dims[:-1] else input
    return torch._fft_c2r(input.conj().resolve_conj() if forward else input, dims[-1], scaling, length)


def _declare(kind: str, summary: str) -> None:
    name = f"fft.{kind}"

    def one(
        input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None
    ) -> Tensor:
        if n is not None and n < 1:
            raise RuntimeError(f"{name}: a transform needs at least one point, got n={n}")
        result = _transform(kind, name, input, None if n is None else (n,), (dim,), norm)
        if out is None:
            return result
        return written(result, out, keeps_layout=kind in ("ifft", "ihfft") and not input.is_complex())

    def two(
        input: Tensor,
        s: Ints | None = None,
        dim: Ints = (-2, -1),
        norm: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        return written(_transform(kind, f"{name}2", input, s, dim, norm), out)

    def many(
        input: Tensor,
        s: Ints | None = None,
        dim: Ints | None = None,
        norm: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        return written(_transform(kind, f"{name}n", input, s, dim, norm), out)

    forms: dict[str, Callable[..., Tensor]] = {"": one, "2": two, "n": many}
    for (suffix, body), extent in zip(forms.items(), ("one dimension", "two dimensions", "any dimensions")):
        body.__doc__ = f"{summary}, over {extent}."
        op(name + suffix)(body)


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
