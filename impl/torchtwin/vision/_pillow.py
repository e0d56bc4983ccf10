"""Pillow, which is optional."""

from __future__ import annotations

import sys
from typing import Any


def image_module() -> Any:
    """`PIL.Image`."""
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError("images need Pillow: pip install 'torchtwin[vision]'") from error
    return Image


def is_image(value: object) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)
