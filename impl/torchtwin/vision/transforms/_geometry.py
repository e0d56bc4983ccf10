"""Resizing, cropping, flipping and padding. Each takes a tensor or a Pillow image, and returns the same kind."""

from __future__ import annotations

import enum
import warnings
from collections.abc import Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn import functional as F

from .._pillow import image_module, is_image
from ._pixels import get_dimensions

Extent = int | Sequence[int]
Fill = float | Sequence[float]


class InterpolationMode(enum.Enum):
    """How `resize` fills in. BOX, HAMMING and LANCZOS are for Pillow images only."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


# In the order of Pillow's own constants.
_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")


def _interpolation(mode: InterpolationMode | int) -> InterpolationMode:
    if isinstance(mode, int) and 0 <= mode < len(_PILLOW_FILTERS):
        return InterpolationMode(_PILLOW_FILTERS[mode])
    if not isinstance(mode, InterpolationMode):
        raise TypeError(f"interpolation must be an InterpolationMode or one of Pillow's filters, but is {mode!r}")
    return mode


def _numbers(name: str, value: Extent, lengths: tuple[int, ...]) -> list[int]:
    if isinstance(value, (int, float)):
        return [int(value)]
    if not isinstance(value, Sequence) or isinstance(value, str):
        raise TypeError(f"{name} must be an int or a sequence of them, but is {value!r}")
    if len(value) not in lengths:
        raise ValueError(f"{name} must hold {' or '.join(map(str, lengths))} numbers, but is {value!r}")
    return list(value)


def _height_width(size: Extent) -> tuple[int, int]:
    sides = _numbers("size", size, (1, 2))
    return sides[0], sides[-1]


def _resized_shape(height: int, width: int, size: Extent, max_size: int | None) -> tuple[int, int]:
    sides = _numbers("resize: size", size, (1, 2))
    if max_size is not None and (len(sides) == 2 or max_size <= sides[0]):
        raise ValueError(f"resize: max_size={max_size} needs one smaller size for the short edge, but size is {size}")
    if len(sides) == 2:
        return sides[0], sides[1]
    short, long = sides[0], sides[0] * max(height, width) // min(height, width)
    if max_size is not None and long > max_size:
        short, long = max_size * short // long, max_size
    return (long, short) if height >= width else (short, long)


def resize(
    img: Any,
    size: Extent,
    interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """Scales to (height, width), or so that the short edge is `size` and the long one at most `max_size`."""
    mode, (_, height, width) = _interpolation(interpolation).value, get_dimensions(img)
    shape = _resized_shape(height, width, size, max_size)
    if shape == (height, width):
        return img
    if is_image(img):
        if antialias is False:
            warnings.warn("resize: Pillow always antialiases; pass a tensor for antialias=False", stacklevel=2)
        return img.resize(shape[::-1], _PILLOW_FILTERS.index(mode.removesuffix("-exact")))
    smooth = mode in ("bilinear", "bicubic")
    planes = img.reshape(1, -1, height, width)
    planes = planes if img.dtype in (torch.float32, torch.float64) else planes.float()
    planes = F.interpolate(planes, shape, mode=mode, antialias=smooth and bool(antialias))
    if not img.is_floating_point():
        planes = (planes.clamp(0, 255) if img.dtype == torch.uint8 else planes).round()
    return planes.to(img.dtype).reshape(*img.shape[:-2], *shape)


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """The given window, with zeros where it reaches outside the image."""
    _, rows, columns = get_dimensions(img)
    if is_image(img):
        return img.crop((left, top, left + width, top + height))
    inside = img[..., max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    if min(top, left, rows - top - height, columns - left - width) >= 0:
        return inside
    above, before = min(max(-top, 0), height), min(max(-left, 0), width)
    return F.pad(inside, (before, width - before - inside.shape[-1], above, height - above - inside.shape[-2]))


def center_crop(img: Any, output_size: Extent) -> Any:
    """The middle of the image, with zeros around it if it is too small."""
    shape = _height_width(output_size)
    spare = (have - want for have, want in zip(get_dimensions(img)[1:], shape))
    top, left = (round(extra / 2) if extra >= 0 else -(-extra // 2) for extra in spare)
    # Padding comes first, so that the result is a view of the padded image, as torchvision's is.
    rows, columns = (max(pair) for pair in zip(get_dimensions(img)[1:], shape))
    return crop(crop(img, min(top, 0), min(left, 0), rows, columns), max(top, 0), max(left, 0), *shape)


def resized_crop(
    img: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Extent,
    interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Any:
    """`crop`, then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def five_crop(img: Any, size: Extent) -> tuple[Any, ...]:
    """The top left, top right, bottom left and bottom right corners, and the centre."""
    (height, width), (_, rows, columns) = _height_width(size), get_dimensions(img)
    if height > rows or width > columns:
        raise ValueError(f"five_crop: {height} × {width} does not fit in an image of {rows} × {columns}")
    corners = [crop(img, top, left, height, width) for top in (0, rows - height) for left in (0, columns - width)]
    return (*corners, center_crop(img, size))


def ten_crop(img: Any, size: Extent, vertical_flip: bool = False) -> tuple[Any, ...]:
    """`five_crop` of the image, then of its mirror image."""
    return five_crop(img, size) + five_crop(vflip(img) if vertical_flip else hflip(img), size)


def hflip(img: Any) -> Any:
    """Swaps left and right."""
    get_dimensions(img)
    return img.transpose(image_module().Transpose.FLIP_LEFT_RIGHT) if is_image(img) else img.flip(-1)


def vflip(img: Any) -> Any:
    """Swaps top and bottom."""
    get_dimensions(img)
    return img.transpose(image_module().Transpose.FLIP_TOP_BOTTOM) if is_image(img) else img.flip(-2)


def _margins(padding: Extent, fill: Fill, padding_mode: str) -> list[int]:
    """Left, top, right and bottom, after checking all of `pad`'s arguments."""
    margins = _numbers("pad: padding", padding, (1, 2, 4))
    if not isinstance(fill, (int, float, tuple, list)):
        raise TypeError(f"pad: fill must be a number, or one for each channel, but is {fill!r}")
    if padding_mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ValueError(f"pad: padding_mode must be constant, edge, reflect or symmetric, but is {padding_mode!r}")
    return margins * (4 // len(margins))


def _sources(size: int, before: int, after: int, mode: str) -> Tensor:
    """For each place along a padded axis, the place that it copies."""
    places = torch.arange(-before, size + after)
    if mode == "edge" or size == 1:
        return places.clamp(0, size - 1)
    period = 2 * size if mode == "symmetric" else 2 * size - 2
    places = places % period
    return torch.minimum(places, period - places - int(mode == "symmetric"))


def _framed(img: Any, margins: list[int], fill: Fill) -> Any:
    (left, top, right, bottom), bands = margins, len(img.getbands())
    colour = [fill] * bands if isinstance(fill, (int, float)) else list(fill) * (bands if len(fill) == 1 else 1)
    if len(colour) != bands:
        raise ValueError(f"pad: the image has {bands} channels, but fill is {fill}")
    ink = colour[0] if img.mode == "F" else int(colour[0]) if bands == 1 else tuple(map(int, colour))
    frame = image_module().new(img.mode, (left + img.width + right, top + img.height + bottom), ink)
    frame.paste(img, (left, top))
    return frame


def pad(img: Any, padding: Extent, fill: Fill = 0, padding_mode: str = "constant") -> Any:
    """Adds a border: one width, (horizontal, vertical), or (left, top, right, bottom). A negative one crops."""
    left, top, right, bottom = margins = _margins(padding, fill, padding_mode)
    _, height, width = get_dimensions(img)
    if padding_mode == "constant" and not is_image(img):
        if not isinstance(fill, (int, float)):
            raise TypeError(f"pad: a tensor takes one number as fill, but got {fill!r}")
        return F.pad(img, (left, right, top, bottom), value=float(fill))
    if min(margins) < 0 and (is_image(img) or padding_mode == "symmetric"):
        cut = [max(-margin, 0) for margin in margins]
        inner = crop(img, cut[1], cut[0], height - cut[1] - cut[3], width - cut[0] - cut[2])
        return pad(inner, [max(margin, 0) for margin in margins], fill, padding_mode)
    if padding_mode == "constant":
        padded = _framed(img, margins, fill)
    else:
        rows, columns = _sources(height, top, bottom, padding_mode), _sources(width, left, right, padding_mode)
        if not is_image(img):
            if padding_mode == "reflect" and (max(top, bottom) >= height or max(left, right) >= width):
                raise RuntimeError(
                    f"pad: cannot reflect {height} × {width} by {padding}; it must be less than the size"
                )
            return img.index_select(-2, rows).index_select(-1, columns)
        import numpy as np

        pixels = np.asarray(img)[rows.numpy()][:, columns.numpy()]
        layout = "1;8" if img.mode == "1" else img.mode
        padded = image_module().frombytes(img.mode, (len(columns), len(rows)), pixels.tobytes(), "raw", layout)
    if img.mode == "P":
        padded.putpalette(img.getpalette())
    return padded
