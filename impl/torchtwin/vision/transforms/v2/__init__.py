"""The newer transforms that turn one image into a model's input. There are no boxes, masks or videos."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor, nn
from torchtwin._names.gaps import gap
from torchtwin._names.lazy import namespace

from .. import (
    CenterCrop,
    Compose,
    InterpolationMode,
    Lambda,
    Normalize,
    PILToTensor,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    ToPILImage,
    ToTensor,
)
from . import functional

__all__ = [
    "CenterCrop",
    "Compose",
    "InterpolationMode",
    "Lambda",
    "Normalize",
    "PILToTensor",
    "RandomHorizontalFlip",
    "RandomVerticalFlip",
    "ToDtype",
    "ToImage",
    "ToPILImage",
    "ToTensor",
    "functional",
]
__getattr__, __dir__ = namespace(__name__)


class ToImage(nn.Module):
    """`functional.to_image`."""

    def forward(self, image: Any) -> Tensor:
        return functional.to_image(image)


class ToDtype(nn.Module):
    """`functional.to_dtype`. A Pillow image passes unchanged."""

    def __init__(self, dtype: torch.dtype, scale: bool = False) -> None:
        super().__init__()
        if isinstance(dtype, dict):
            raise gap("v2.ToDtype with a dtype for each kind of input")
        self.dtype, self.scale = dtype, scale

    def forward(self, image: Any) -> Any:
        if isinstance(image, (tuple, list, dict)):
            raise gap("v2.ToDtype of several inputs")
        return functional.to_dtype(image, self.dtype, self.scale) if isinstance(image, Tensor) else image

    def extra_repr(self) -> str:
        return f"scale={self.scale}"
