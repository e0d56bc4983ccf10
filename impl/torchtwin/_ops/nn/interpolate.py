"""The public forms of interpolation and grid sampling, over their native kernels."""

from __future__ import annotations

import math
import warnings
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import Ints

_SMOOTH_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "lanczos": 2, "trilinear": 3}
_GRID_MODES = ("bilinear", "nearest", "bicubic")
_GRID_BORDERS = ("zeros", "border", "reflection")


def _per_dimension(name: str, value: Any, rank: int) -> list[Any]:
    if not isinstance(value, list | tuple):
        return [value] * rank
    if len(value) != rank:
        raise ValueError(f"interpolate: the input has {rank} dimensions after its channels, but {name} is {value}")
    return list(value)


def _check_mode(rank: int, mode: str, align_corners: bool | None, antialias: bool) -> None:
    blocky = mode in ("nearest", "nearest-exact", "area")
    if blocky and align_corners is not None:
        raise ValueError(f"interpolate: mode {mode!r} has no align_corners")
    if antialias and not rank == _SMOOTH_RANKS.get(mode) == 2:
        raise ValueError("interpolate: antialias needs a batch of images, and mode bilinear, bicubic or lanczos")
    if not (1 <= rank <= 3 if blocky else rank == _SMOOTH_RANKS.get(mode)):
        raise NotImplementedError(f"interpolate: there is no mode {mode!r} for an input of {rank + 2} dimensions")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("interpolate: mode 'lanczos' needs antialias=True, and no align_corners")


@op("nn.functional.")
def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the dimensions after the channels, to `size` or by `scale_factor`.

    The modes are nearest, nearest-exact, area, linear, bilinear, trilinear, bicubic and lanczos.
    """
    rank = input.dim() - 2
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: needs exactly one of size and scale_factor")
    if size is None:
        factors = [float(factor) for factor in _per_dimension("scale_factor", scale_factor, rank)]
        sizes = [math.floor(length * factor) for length, factor in zip(input.shape[2:], factors)]
        if any(abs(length) >= 2**63 for length in sizes):
            raise RuntimeError(f"interpolate: scale_factor {scale_factor} gives a size that does not fit in 64 bits")
    elif recompute_scale_factor:
        raise ValueError("interpolate: recompute_scale_factor needs a scale_factor, not a size")
    else:
        sizes, factors = _per_dimension("size", size, rank), []
    _check_mode(rank, mode, align_corners, antialias)
    if mode == "area":
        return getattr(torch.nn.functional, f"adaptive_avg_pool{rank}d")(input, sizes)
    return torch._interpolate(
        input, sizes, [] if recompute_scale_factor else factors, mode, bool(align_corners), antialias
    )


def _deprecated(name: str) -> None:
    warnings.warn(f"nn.functional.{name} is deprecated: use interpolate", stacklevel=3)


@op("nn.functional.")
def upsample(
    input: Tensor, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners: bool | None = None
) -> Tensor:
    """A deprecated name for `interpolate`."""
    _deprecated("upsample")
    return interpolate(input, size, scale_factor, mode, align_corners)


@op("nn.functional.")
def upsample_nearest(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """A deprecated form of `interpolate`."""
    _deprecated("upsample_nearest")
    return interpolate(input, size, scale_factor)


@op("nn.functional.")
def upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """A deprecated form of `interpolate`, with aligned corners."""
    _deprecated("upsample_bilinear")
    return interpolate(input, size, scale_factor, "bilinear", True)


def _aligned(name: str, align_corners: bool | None) -> bool:
    if align_corners is None:
        warnings.warn(
            f"{name}: align_corners is taken as False; code for PyTorch 1.2 or older needs True", stacklevel=3
        )
    return bool(align_corners)


@op("nn.functional.")
def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Reads images or volumes at the grid's points, which are (x, y) or (x, y, z) and span the input in [−1, 1]."""
    for name, value, choices in (("mode", mode, _GRID_MODES), ("padding_mode", padding_mode, _GRID_BORDERS)):
        if value not in choices:
            raise ValueError(f"grid_sample: {name} must be one of {choices}, but is {value!r}")
    numbers = _GRID_MODES.index(mode), _GRID_BORDERS.index(padding_mode)
    return torch.grid_sampler(input, grid, *numbers, _aligned("grid_sample", align_corners))


@op()
def affine_grid_generator(theta: Tensor, size: Ints, align_corners: bool) -> Tensor:
    """`nn.functional.affine_grid` without its checks."""
    if len(size) not in (4, 5):
        raise RuntimeError(f"affine_grid_generator: size needs 4 or 5 entries, but is {size}")
    return _grid_points(theta, size, align_corners).bmm(theta.transpose(1, 2)).unflatten(1, size[2:])


@derivative("affine_grid_generator")
def _(grad: Tensor, size: Ints, align_corners: bool) -> Tensor:
    return grad.flatten(1, -2).mT.bmm(_grid_points(grad, size, align_corners))


def _grid_points(model: Tensor, size: Ints, align_corners: bool) -> Tensor:
    """For each sample, the homogeneous coordinates of the output's pixels, as rows."""
    batch, _, *extent = size
    points = model.new_ones(*extent, len(extent) + 1)
    for axis, length in enumerate(reversed(extent)):
        ticks = torch.linspace(-1, 1, length, dtype=model.dtype, device=model.device) * (length > 1)
        points[..., axis] = (ticks if align_corners else ticks * (length - 1) / length).view(-1, *[1] * axis)
    return points.flatten(0, -2).expand(batch, -1, -1)


@op("nn.functional.")
def affine_grid(theta: Tensor, size: Ints, align_corners: bool | None = None) -> Tensor:
    """The grid that makes `grid_sample` apply a batch of affine maps and give an output of `size`."""
    aligned, rank = _aligned("affine_grid", align_corners), len(size) - 2
    if not theta.is_floating_point():
        raise ValueError(f"affine_grid: theta must be floating, but is {theta.dtype}")
    if rank not in (2, 3):
        raise NotImplementedError(f"affine_grid: size must be that of a batch of images or volumes, but is {size}")
    if theta.dim() != 3 or theta.shape[1:] != (rank, rank + 1):
        raise ValueError(f"affine_grid: theta needs shape (N, {rank}, {rank + 1}), but has {tuple(theta.shape)}")
    if min(size) <= 0:
        raise ValueError(f"affine_grid: size must be positive, but is {size}")
    return affine_grid_generator(theta, size, aligned)
