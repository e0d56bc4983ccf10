"""Transforms that do the same to every image. Each is the function of its name in `functional`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor, nn

from . import functional
from ._geometry import Extent, Fill, InterpolationMode, _height_width, _interpolation, _margins, _numbers

Step = Callable[[Any], Any]


class _Described:
    """Prints as the call that would make it."""

    def __repr__(self) -> str:
        names = [name for name in inspect.signature(type(self).__init__).parameters if name in vars(self)]
        shown = (f"{name}={getattr(vars(self)[name], 'value', vars(self)[name])}" for name in names)
        return f"{type(self).__name__}({', '.join(shown)})"


class _Layer(_Described, nn.Module):
    """A transform that may also stand in a model."""


class Compose:
    """Applies `transforms` in order."""

    def __init__(self, transforms: Sequence[Step]) -> None:
        self.transforms = transforms

    def __call__(self, img: Any) -> Any:
        for step in self.transforms:
            img = step(img)
        return img

    def __repr__(self) -> str:
        return "\n    ".join([f"{type(self).__name__}(", *map(str, self.transforms)]) + "\n)"


class Lambda(_Described):
    def __init__(self, lambd: Step) -> None:
        if not callable(lambd):
            raise TypeError(f"Lambda: needs a callable, but got {lambd!r}")
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)


class ToTensor(_Described):
    def __call__(self, pic: Any) -> Tensor:
        return functional.to_tensor(pic)


class PILToTensor(_Described):
    def __call__(self, pic: Any) -> Tensor:
        return functional.pil_to_tensor(pic)


class ToPILImage(_Described):
    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def __call__(self, pic: Any) -> Any:
        return functional.to_pil_image(pic, self.mode)


class ConvertImageDtype(_Layer):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(self, image: Tensor) -> Tensor:
        return functional.convert_image_dtype(image, self.dtype)


class Normalize(_Layer):
    def __init__(self, mean: Fill | Tensor, std: Fill | Tensor, inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def forward(self, tensor: Tensor) -> Tensor:
        return functional.normalize(tensor, self.mean, self.std, self.inplace)


class Grayscale(_Layer):
    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def forward(self, img: Any) -> Any:
        return functional.rgb_to_grayscale(img, self.num_output_channels)


class Resize(_Layer):
    def __init__(
        self,
        size: Extent,
        interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        _numbers("Resize: size", size, (1, 2))
        self.size, self.interpolation = size, _interpolation(interpolation)
        self.max_size, self.antialias = max_size, antialias

    def forward(self, img: Any) -> Any:
        return functional.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class Pad(_Layer):
    def __init__(self, padding: Extent, fill: Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        _margins(padding, fill, padding_mode)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def forward(self, img: Any) -> Any:
        return functional.pad(img, self.padding, self.fill, self.padding_mode)


class _Crop(_Layer):
    def __init__(self, size: Extent) -> None:
        super().__init__()
        self.size = _height_width(size)


class CenterCrop(_Crop):
    def forward(self, img: Any) -> Any:
        return functional.center_crop(img, self.size)


class FiveCrop(_Crop):
    def forward(self, img: Any) -> tuple[Any, ...]:
        return functional.five_crop(img, self.size)


class TenCrop(_Crop):
    def __init__(self, size: Extent, vertical_flip: bool = False) -> None:
        super().__init__(size)
        self.vertical_flip = vertical_flip

    def forward(self, img: Any) -> tuple[Any, ...]:
        return functional.ten_crop(img, self.size, self.vertical_flip)
