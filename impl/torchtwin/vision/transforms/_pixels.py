"""Conversions between kinds of image, and changes to pixel values."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor

from .._pillow import image_module, is_image

_COLOUR_MODES = {2: ("LA",), 3: ("RGB", "YCbCr", "HSV"), 4: ("RGBA", "CMYK", "RGBX")}
_GREY_MODES = {"uint8": "L", "int16": "I;16" if sys.byteorder == "little" else "I;16B", "int32": "I", "float32": "F"}


def get_dimensions(img: Any) -> list[int]:
    """[channels, height, width] of a Pillow image, or of a tensor that ends in (C, H, W) or is (H, W)."""
    if is_image(img):
        return [len(img.getbands()), img.height, img.width]
    if not isinstance(img, Tensor) or img.dim() < 2:
        kind = f"shape {tuple(img.shape)}" if isinstance(img, Tensor) else f"a {type(img).__name__}"
        raise TypeError(f"an image is a Pillow image or a tensor of at least 2 dimensions, but got {kind}")
    return [1, *img.shape][-3:]


def get_image_size(img: Any) -> list[int]:
    """[width, height]."""
    return get_dimensions(img)[:0:-1]


def get_image_num_channels(img: Any) -> int:
    return get_dimensions(img)[0]


def _channels_first(pixels: Tensor) -> Tensor:
    return (pixels.unsqueeze(-1) if pixels.dim() == 2 else pixels).permute(2, 0, 1)


def pil_to_tensor(pic: Any) -> Tensor:
    """A Pillow image's pixels as they are, in a new (C, H, W) tensor."""
    import numpy as np

    if not is_image(pic):
        raise TypeError(f"pil_to_tensor: needs a Pillow image, but got a {type(pic).__name__}")
    # Pillow stores a set bit as the byte 255, which is no valid bool.
    return _channels_first(torch.from_numpy(np.array(pic.convert("L")) != 0 if pic.mode == "1" else np.array(pic)))


def to_tensor(pic: Any) -> Tensor:
    """A Pillow image or an (H, W, C) array as a (C, H, W) tensor. Bytes are scaled to [0, 1]."""
    import numpy as np

    if is_image(pic):
        array = np.array(pic.convert("L") if pic.mode == "1" else pic)
        pixels = torch.from_numpy(array.astype(np.int16) if pic.mode.startswith("I;16") else array)
    elif not isinstance(pic, np.ndarray):
        raise TypeError(f"to_tensor: needs a Pillow image or a NumPy array, but got a {type(pic).__name__}")
    elif pic.ndim in (2, 3):
        pixels = torch.from_numpy(pic)
    else:
        raise ValueError(f"to_tensor: an array must be (H, W) or (H, W, C), but has shape {pic.shape}")
    pixels = _channels_first(pixels).contiguous()
    return pixels.to(torch.get_default_dtype()) / 255 if pixels.dtype == torch.uint8 else pixels


def to_pil_image(pic: Any, mode: str | None = None) -> Any:
    """A (C, H, W) tensor or an (H, W, C) array as a Pillow image. Floats in [0, 1] become bytes, unless `mode` is F."""
    import numpy as np

    if isinstance(pic, Tensor):
        pic = (pic.permute(1, 2, 0) if pic.dim() == 3 else pic).detach().numpy()
    if not isinstance(pic, np.ndarray):
        raise TypeError(f"to_pil_image: needs a tensor or a NumPy array, but got a {type(pic).__name__}")
    channels = pic.shape[2] if pic.ndim == 3 else 1
    if pic.ndim not in (2, 3) or not 1 <= channels <= 4:
        raise ValueError(f"to_pil_image: needs one image of 1 to 4 channels, but (H, W, C) is {pic.shape}")
    if pic.dtype.kind == "f" and mode != "F":
        pic = (pic * 255).astype(np.uint8)
    if pic.dtype.name not in (_GREY_MODES if channels == 1 else ["uint8"]):
        raise TypeError(f"to_pil_image: Pillow has no mode for {channels} channels of {pic.dtype}")
    modes = _COLOUR_MODES.get(channels) or (_GREY_MODES[pic.dtype.name],)
    if mode is not None and mode not in modes:
        raise ValueError(f"to_pil_image: these pixels fit the modes {', '.join(modes)}, but not {mode}")
    return image_module().frombytes(mode or modes[0], (pic.shape[1], pic.shape[0]), pic.tobytes())


def convert_image_dtype(image: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Changes dtype and keeps brightness: white is 1 in floats, and the largest value in integers."""
    if not isinstance(image, Tensor):
        raise TypeError(f"convert_image_dtype: needs a tensor, but got a {type(image).__name__}")
    if image.dtype == dtype or (image.is_floating_point() and dtype.is_floating_point):
        return image.to(dtype)
    if image.is_floating_point():
        if (image.dtype, dtype) in (
            (torch.float32, torch.int32),
            (torch.float32, torch.int64),
            (torch.float64, torch.int64),
        ):
            raise RuntimeError(f"convert_image_dtype: {image.dtype} has too few digits to hold white in {dtype}")
        # Just short of the number of levels, so that each gets an equal share of [0, 1].
        return (image * (_levels(dtype) - 1e-3)).to(dtype)
    if dtype.is_floating_point:
        return image.to(dtype) / float(_levels(image.dtype) - 1)
    before, after = _levels(image.dtype), _levels(dtype)
    return (image // (before // after)).to(dtype) if before > after else image.to(dtype) * (after // before)


def _levels(dtype: torch.dtype) -> int:
    return 2 if dtype == torch.bool else torch.iinfo(dtype).max + 1


def normalize(
    tensor: Tensor, mean: Sequence[float] | float | Tensor, std: Sequence[float] | float | Tensor, inplace: bool = False
) -> Tensor:
    """(tensor − mean) / std, with one mean and deviation for each channel."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
        raise TypeError(f"normalize: needs a floating-point tensor, but got {getattr(tensor, 'dtype', type(tensor))}")
    if tensor.dim() < 3:
        raise ValueError(f"normalize: needs the shape (..., C, H, W), but got {tuple(tensor.shape)}")
    centre, spread = (torch.as_tensor(value, dtype=tensor.dtype) for value in (mean, std))
    if not spread.all():
        raise ValueError(f"normalize: std {std} holds a zero in {tensor.dtype}")
    centre, spread = (value.view(-1, 1, 1) if value.dim() == 1 else value for value in (centre, spread))
    return (tensor if inplace else tensor.clone()).sub_(centre).div_(spread)


def rgb_to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """Luma by the weights of ITU-R 601, in one channel or three."""
    channels = get_image_num_channels(img)
    if num_output_channels not in (1, 3):
        raise ValueError(f"rgb_to_grayscale: num_output_channels must be 1 or 3, but is {num_output_channels}")
    if is_image(img):
        return img.convert("L") if num_output_channels == 1 else img.convert("L").convert("RGB")
    if img.dim() < 3 or channels not in (1, 3):
        raise TypeError(f"rgb_to_grayscale: needs 1 or 3 channels, but got shape {tuple(img.shape)}")
    if channels == 3:
        red, green, blue = img.split(1, -3)
        luma = (red * 0.2989 + green * 0.587 + blue * 0.114).to(img.dtype)
    else:
        luma = img.clone()
    return luma if num_output_channels == 1 else luma.expand(img.shape)
