"""Reading image files into tensors, through Pillow."""

from __future__ import annotations

import enum
import io
import os

from torchtwin import Tensor
from torchtwin._names.lazy import namespace

from ._decoding import decode

__all__ = ["ImageReadMode", "decode_image", "read_image"]
__getattr__, __dir__ = namespace(__name__)


class ImageReadMode(enum.Enum):
    """The channels to give."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = RGB_ALPHA


def decode_image(
    input: Tensor | str | os.PathLike[str],
    mode: ImageReadMode | str = "UNCHANGED",
    apply_exif_orientation: bool = False,
) -> Tensor:
    """The channels × height × width pixels of an image file, from its path or from a uint8 tensor of its bytes."""
    wanted = ImageReadMode[mode.upper()] if isinstance(mode, str) else mode
    file = io.BytesIO(input.numpy().tobytes()) if isinstance(input, Tensor) else input
    return decode(file, wanted.value, apply_exif_orientation)


def read_image(
    path: str | os.PathLike[str], mode: ImageReadMode | str = "UNCHANGED", apply_exif_orientation: bool = False
) -> Tensor:
    """`decode_image` of a path."""
    return decode_image(path, mode, apply_exif_orientation)
