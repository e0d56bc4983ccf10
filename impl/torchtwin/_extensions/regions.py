"""torchvision's pooling of regions of interest. A region is an image's number and a box, and is cut into bins.

All but `roi_pool` are linear, and weigh a pixel by its row's weight times its column's. The "ps" forms are
position-sensitive: each bin reads channels of its own.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import torchtwin as torch
from torchtwin import Tensor

from .defining import op

#: From a box's two edges along an axis, the number of bins and the axis's length, the weights as bins × length.
_Weigh = Callable[[Any, Any, int, int], Any]
_Pair = tuple[int, int]


def _regions(rois: Tensor, spatial_scale: float, shape: Sequence[int], dtype: torch.dtype) -> Iterator[tuple[int, Any]]:
    """Each one's image, and its box in pixels."""
    if len(shape) != 4 or rois.dim() != 2 or rois.size(1) != 5:
        raise RuntimeError(f"pooling regions needs 4-D images and K × 5 regions, got {shape} and {rois.shape}")
    if rois.dtype != dtype or not dtype.is_floating_point:
        raise RuntimeError(f"pooling regions needs one floating-point dtype, got {dtype} and {rois.dtype}")
    for image, *box in rois.detach().to(torch.promote_types(dtype, torch.float32)).numpy():
        if not 0 <= image < shape[0]:
            raise RuntimeError(f"a region names image {image}, but there are {shape[0]}")
        yield int(image), np.array(box) * spatial_scale


def _sampled(start: Any, end: Any, bins: int, length: int, *, ratio: int, shift: float, least: float) -> Any:
    """The mean of linear interpolations at evenly spread points. A point more than a pixel outside counts as zero."""
    real, weights = type(start), np.zeros((bins, length))
    start, end = start - real(shift), end - real(shift)
    size = max(end - start, real(least)) / real(bins)
    if not math.isfinite(size):
        return weights + math.nan
    count = ratio if ratio > 0 else max(math.ceil(size), 0)
    points = start + np.arange(bins, dtype=real)[:, None] * size + (np.arange(count, dtype=real) + 0.5) * size / count
    which, _ = inside = np.nonzero((points >= -1) & (points <= length))
    points = points[inside].clip(0, length - 1)
    below = points.astype(int)
    np.add.at(weights, (which, below), 1 - (points - below))
    np.add.at(weights, (which, np.minimum(below + 1, length - 1)), points - below)
    return weights / max(count, 1)


def _edges(start: Any, end: Any, bins: int, extra: int, limit: int) -> tuple[Any, Any]:
    """Where bins of whole pixels begin and end. `extra` is 1 if the box includes its far edge."""
    first, last = (int(math.copysign(abs(float(edge)) + 0.5, edge)) for edge in (start, end))
    real = type(start)
    cuts = np.arange(bins + 1, dtype=real) * (real(max(last - first + extra, 1)) / real(bins))
    begins, ends = np.floor(cuts[:-1]).astype(int) + first, np.ceil(cuts[1:]).astype(int) + first
    return begins.clip(0, limit), ends.clip(0, limit)


def _averaged(start: Any, end: Any, bins: int, length: int) -> Any:
    begins, ends = _edges(start, end, bins, 0, length - 1)
    inside = (np.arange(length) >= begins[:, None]) & (np.arange(length) < ends[:, None])
    return inside / np.maximum(ends - begins, 1)[:, None]


def _windows(
    rois: Tensor, scale: float, bins: _Pair, shape: Sequence[int], dtype: torch.dtype, weigh: _Weigh
) -> Iterator[tuple[int, Any, Tensor, Tensor]]:
    """For each region that touches a pixel: its number, the index of its pixels, and the row and column weights."""
    for number, (image, (left, top, right, bottom)) in enumerate(_regions(rois, scale, shape, dtype)):
        rows, columns = weigh(top, bottom, bins[0], shape[2]), weigh(left, right, bins[1], shape[3])
        used = [np.flatnonzero(weights.any(0)) for weights in (rows, columns)]
        if all(map(len, used)):
            down, across = (slice(int(places[0]), int(places[-1]) + 1) for places in used)
            weights = torch.tensor(rows[:, down], dtype=dtype), torch.tensor(columns[:, across], dtype=dtype)
            yield number, (image, slice(None), down, across), *weights


def _pool_by_position(input: Tensor, rois: Tensor, scale: float, bins: _Pair, weigh: _Weigh) -> tuple[Tensor, Tensor]:
    """The result, and the channel that each of its elements read."""
    if input.size(1) % math.prod(bins):
        raise RuntimeError(f"{input.size(1)} channels cannot be shared among {bins[0]} × {bins[1]} bins")
    result = input.new_zeros(len(rois), input.size(1) // math.prod(bins), *bins)
    for number, window, rows, columns in _windows(rois, scale, bins, input.shape, input.dtype, weigh):
        result[number] = torch.einsum("cijyx,iy,jx->cij", input[window].unflatten(0, (-1, *bins)), rows, columns)
    return result, torch.arange(input.size(1), dtype=torch.int32).view(result.shape[1:]).repeat(len(rois), 1, 1, 1)


def _spread_by_position(grad: Tensor, rois: Tensor, scale: float, bins: _Pair, weigh: _Weigh, *shape: int) -> Tensor:
    result = grad.new_zeros(shape)
    for number, window, rows, columns in _windows(rois, scale, bins, shape, grad.dtype, weigh):
        result[window] += torch.einsum("cij,iy,jx->cijyx", grad[number], rows, columns).flatten(0, 2)
    return result


def _sampling(ratio: int, aligned: bool = True) -> _Weigh:
    return functools.partial(_sampled, ratio=ratio, shift=0.5 if aligned else 0, least=-math.inf if aligned else 1)


@op("torchvision::roi_align")
def roi_align(
    input: Tensor,
    rois: Tensor,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    bins, weigh = (pooled_height, pooled_width), _sampling(sampling_ratio, aligned)
    result = input.new_zeros(len(rois), input.size(1), *bins)
    for number, window, rows, columns in _windows(rois, spatial_scale, bins, input.shape, input.dtype, weigh):
        result[number] = ((input[window] @ columns.T).mT @ rows.T).mT
    return result


@op("torchvision::_roi_align_backward")
def _roi_align_backward(
    grad: Tensor,
    rois: Tensor,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    batch_size: int,
    channels: int,
    height: int,
    width: int,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    bins, weigh = (pooled_height, pooled_width), _sampling(sampling_ratio, aligned)
    result = grad.new_zeros(batch_size, channels, height, width)
    for number, window, rows, columns in _windows(rois, spatial_scale, bins, result.shape, grad.dtype, weigh):
        result[window] += (grad[number].mT @ rows).mT @ columns
    return result


@op("torchvision::ps_roi_align")
def ps_roi_align(
    input: Tensor, rois: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int, sampling_ratio: int
) -> tuple[Tensor, Tensor]:
    return _pool_by_position(input, rois, spatial_scale, (pooled_height, pooled_width), _sampling(sampling_ratio))


@op("torchvision::_ps_roi_align_backward")
def _ps_roi_align_backward(
    grad: Tensor,
    rois: Tensor,
    channel_mapping: Tensor,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int,
    batch_size: int,
    channels: int,
    height: int,
    width: int,
) -> Tensor:
    bins, weigh = (pooled_height, pooled_width), _sampling(sampling_ratio)
    return _spread_by_position(grad, rois, spatial_scale, bins, weigh, batch_size, channels, height, width)


@op("torchvision::ps_roi_pool")
def ps_roi_pool(
    input: Tensor, rois: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int
) -> tuple[Tensor, Tensor]:
    return _pool_by_position(input, rois, spatial_scale, (pooled_height, pooled_width), _averaged)


@op("torchvision::_ps_roi_pool_backward")
def _ps_roi_pool_backward(
    grad: Tensor,
    rois: Tensor,
    channel_mapping: Tensor,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    batch_size: int,
    channels: int,
    height: int,
    width: int,
) -> Tensor:
    bins = pooled_height, pooled_width
    return _spread_by_position(grad, rois, spatial_scale, bins, _averaged, batch_size, channels, height, width)


@op("torchvision::roi_pool")
def roi_pool(
    input: Tensor, rois: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int
) -> tuple[Tensor, Tensor]:
    """Each bin's maximum and its place in the image; 0 and -1 for an empty bin."""
    result = input.new_zeros(len(rois), input.size(1), pooled_height, pooled_width)
    places = torch.full(result.shape, -1, dtype=torch.int32)
    for number, (image, (left, top, right, bottom)) in enumerate(
        _regions(rois, spatial_scale, input.shape, input.dtype)
    ):
        height, width = input.shape[2:]
        axes = _edges(top, bottom, pooled_height, 1, height), _edges(left, right, pooled_width, 1, width)
        # A bin that is shorter than the longest repeats its last pixel.
        rows, columns = (
            np.minimum(begins[:, None] + np.arange(max((ends - begins).max(), 1)), ends[:, None] - 1).clip(0)
            for begins, ends in axes
        )
        pixels = torch.from_numpy(rows[:, None, :, None] * width + columns[None, :, None, :]).flatten(2)
        largest, which = input[image].flatten(1)[:, pixels].max(-1)
        is_filled = torch.from_numpy(np.outer(*(ends > begins for begins, ends in axes)))
        result[number] = largest.where(is_filled, 0)
        places[number] = pixels[None].take_along_dim(which[..., None], -1)[..., 0].where(is_filled, -1)
    return result, places


@op("torchvision::_roi_pool_backward")
def _roi_pool_backward(
    grad: Tensor,
    rois: Tensor,
    argmax: Tensor,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    batch_size: int,
    channels: int,
    height: int,
    width: int,
) -> Tensor:
    planes = rois[:, 0].long().view(-1, 1, 1, 1) * channels + torch.arange(channels).view(-1, 1, 1)
    places, is_filled = planes * (height * width) + argmax, argmax >= 0
    result = grad.new_zeros(batch_size, channels, height, width)
    result.view(-1).index_add_(0, places[is_filled], grad[is_filled])
    return result


@op("torchvision::qroi_align")
def qroi_align(
    input: Tensor,
    rois: Tensor,
    input_scale: float,
    input_zero_point: int,
    rois_scale: float,
    rois_zero_point: int,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    """Of the integers that quantized tensors store. The result has the input's scale, which therefore cancels."""
    if len(input) != 1:
        raise RuntimeError(f"roi_align: a quantized input must be one image, got {len(input)}")
    regions = (rois.float() - rois_zero_point) * rois_scale
    regions[:, 0] = 0
    bins, limits = (pooled_height, pooled_width), torch.iinfo(input.dtype)
    pooled = roi_align(input.float() - input_zero_point, regions, spatial_scale, *bins, sampling_ratio, aligned)
    return (pooled.round() + input_zero_point).clamp(limits.min, limits.max).to(input.dtype)
