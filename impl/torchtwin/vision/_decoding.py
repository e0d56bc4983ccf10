"""An image file's pixels as torchvision's decoders give them, through Pillow."""

from __future__ import annotations

from typing import Any

import numpy as np

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._names.gaps import gap

from ._pillow import image_module

_UNCHANGED, _GRAY, _GRAY_ALPHA, _RGB, _RGBA = range(5)
#: The shares of red, green and blue in a PNG's gray, of 2¹⁵.
_GRAY_SHARES = 9794, 19234, 3740


def _deep_gray(image: Any, mode: int) -> Any:
    gray = np.array(image).astype(np.uint16)
    alpha = [np.full_like(gray, 65535)] * (mode in (_GRAY_ALPHA, _RGBA))
    return np.stack([gray] * (3 if mode in (_RGB, _RGBA) else 1) + alpha, -1)


def _pixels(image: Any, format: str, mode: int) -> Any:
    if image.mode.startswith("I"):
        return _deep_gray(image, mode)
    if mode == _UNCHANGED:
        pixels = np.array(image.convert("L") if image.mode == "1" else image)
        return 255 - pixels if (format, image.mode) == ("JPEG", "CMYK") else pixels
    if format == "PNG" and mode in (_GRAY, _GRAY_ALPHA):
        colour = np.array(image.convert("RGBA"))
        return np.stack([(colour[..., :3] @ _GRAY_SHARES >> 15).astype(np.uint8), colour[..., 3]][:mode], -1)
    return np.array(image.convert(("L", "LA", "RGB", "RGBA")[mode - 1]))


def decode(file: Any, mode: int, turns_upright: bool, formats: tuple[str, ...] | None = None) -> Tensor:
    """Channels × height × width, after the frames if a GIF has several. `mode` is an `ImageReadMode`'s value."""
    opener = image_module().open
    from PIL import ImageOps, ImageSequence

    try:
        with opener(file, formats=formats) as image:
            if image.format == "GIF":
                frames = np.stack([np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)])
                return torch.from_numpy(frames).permute(0, 3, 1, 2).squeeze(0)
            if image.format == "PNG" and image.mode[0] != "I" and ";16" in image.tile[0][3]:
                raise gap("decoding a 16-bit PNG with several channels", "Pillow would keep only 8 bits.")
            if mode == _GRAY:
                image.draft("L", None)  # A JPEG stores its gray as a channel.
            pixels = _pixels(ImageOps.exif_transpose(image) if turns_upright else image, image.format, mode)
    except (OSError, SyntaxError) as error:
        raise RuntimeError(f"decode_image: {error}") from error
    return torch.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1)
