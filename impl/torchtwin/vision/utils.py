"""Batches of images, laid out to be looked at."""

from __future__ import annotations

import os
from typing import IO, Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn import functional as F

from ._pillow import image_module

__all__ = ["make_grid", "save_image"]


def _stretched(images: Tensor, value_range: tuple[float, float] | None) -> Tensor:
    if not images.is_floating_point():
        raise RuntimeError(f"make_grid: normalize needs floating-point images, but got {images.dtype}")
    low, high = value_range or (float(images.min()), float(images.max()))
    return (images.clamp(low, high) - low) / max(high - low, 1e-5)


def make_grid(
    tensor: Tensor | list[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """One image that shows a batch, `nrow` to a row. Grey becomes RGB, and a lone image gets no border.

    `normalize` maps `value_range`, or the range of the batch (of each image, with `scale_each`), onto [0, 1].
    """
    if isinstance(tensor, list) and all(isinstance(image, Tensor) for image in tensor):
        tensor = torch.stack(tensor)
    if not isinstance(tensor, Tensor):
        raise TypeError(f"make_grid: needs a tensor or a list of tensors, but got a {type(tensor).__name__}")
    if not 2 <= tensor.dim() <= 4 or nrow < 1 or padding < 0:
        raise ValueError(f"make_grid: cannot lay out shape {tuple(tensor.shape)} with nrow={nrow}, padding={padding}")
    images = tensor.detach()[(None,) * (4 - tensor.dim())]
    if images.shape[1] == 1:
        images = images.repeat(1, 3, 1, 1)
    if normalize:
        if not isinstance(value_range, (tuple, type(None))):
            raise TypeError(f"make_grid: value_range must be a tuple (low, high), but is {value_range!r}")
        images = torch.cat([_stretched(part, value_range) for part in (images.split(1) if scale_each else [images])])
    count, channels, height, width = images.shape
    if count == 1:
        return images[0]
    columns = min(nrow, count)
    rows = -(-count // columns)
    cells = F.pad(images, (padding, 0, padding, 0, 0, 0, 0, rows * columns - count), value=pad_value)
    sheet = cells.unflatten(0, (rows, columns)).permute(2, 0, 3, 1, 4)
    sheet = sheet.reshape(channels, rows * (height + padding), columns * (width + padding))
    return F.pad(sheet, (0, padding, 0, padding), value=pad_value)


def save_image(
    tensor: Tensor | list[Tensor], fp: str | os.PathLike[str] | IO[bytes], format: str | None = None, **kwargs: Any
) -> None:
    """Writes `make_grid(tensor, **kwargs)` as an image file, with 0 as black and 1 as white."""
    grid = make_grid(tensor, **kwargs)
    if not grid.is_floating_point():
        raise RuntimeError(f"save_image: needs floating-point images in [0, 1], but got {grid.dtype}")
    levels = (grid * 255 + 0.5).clamp(0, 255).to(torch.uint8)
    image_module().fromarray(levels.permute(1, 2, 0).contiguous().numpy()).save(fp, format=format)
