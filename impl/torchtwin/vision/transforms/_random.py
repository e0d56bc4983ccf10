"""Transforms that draw what they do. They use the global generator, except where they say otherwise."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import Any

import torchtwin as torch

from . import functional
from ._fixed import Compose, Step, _Crop, _Layer
from ._geometry import Extent, Fill, InterpolationMode, _interpolation

_Window = tuple[int, int, int, int]


def _placed(height: int, width: int, rows: int, columns: int) -> _Window:
    top, left = (int(torch.randint(spare + 1, (1,))) for spare in (rows - height, columns - width))
    return top, left, height, width


def _between(low: float, high: float) -> torch.Tensor:
    return torch.empty(1).uniform_(low, high)


class _Chance(_Layer):
    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = p


class RandomHorizontalFlip(_Chance):
    """Swaps left and right with probability `p`."""

    def forward(self, img: Any) -> Any:
        return functional.hflip(img) if torch.rand(1) < self.p else img


class RandomVerticalFlip(_Chance):
    """Swaps top and bottom with probability `p`."""

    def forward(self, img: Any) -> Any:
        return functional.vflip(img) if torch.rand(1) < self.p else img


class RandomApply(_Chance):
    """Applies all of `transforms` with probability `p`, and otherwise none."""

    def __init__(self, transforms: Sequence[Step], p: float = 0.5) -> None:
        super().__init__(p)
        self.transforms = transforms

    def forward(self, img: Any) -> Any:
        return Compose(self.transforms)(img) if torch.rand(1) <= self.p else img


class RandomChoice(Compose):
    """Applies one of `transforms`, picked by Python's `random` with the weights `p`."""

    def __init__(self, transforms: Sequence[Step], p: Sequence[float] | None = None) -> None:
        super().__init__(transforms)
        self.p = p

    def __call__(self, *args: Any) -> Any:
        (step,) = random.choices(self.transforms, self.p)
        return step(*args)


class RandomOrder(Compose):
    """Applies `transforms` in an order shuffled by Python's `random`."""

    def __call__(self, img: Any) -> Any:
        steps = list(self.transforms)
        random.shuffle(steps)
        return Compose(steps)(img)


class RandomCrop(_Crop):
    """A window of `size` at a random place, after any padding."""

    def __init__(
        self,
        size: Extent,
        padding: Extent | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__(size)
        self.padding, self.pad_if_needed, self.fill, self.padding_mode = padding, pad_if_needed, fill, padding_mode

    @staticmethod
    def get_params(img: Any, output_size: tuple[int, int]) -> _Window:
        """Draws (top, left, height, width)."""
        (height, width), (_, rows, columns) = output_size, functional.get_dimensions(img)
        if height > rows or width > columns:
            raise ValueError(f"RandomCrop: {height} × {width} does not fit in an image of {rows} × {columns}")
        return (0, 0, rows, columns) if (height, width) == (rows, columns) else _placed(height, width, rows, columns)

    def forward(self, img: Any) -> Any:
        if self.padding is not None:
            img = functional.pad(img, self.padding, self.fill, self.padding_mode)
        short = [max(want - have, 0) for want, have in zip(self.size[::-1], functional.get_image_size(img))]
        if self.pad_if_needed and any(short):
            img = functional.pad(img, short, self.fill, self.padding_mode)
        return functional.crop(img, *self.get_params(img, self.size))


class RandomResizedCrop(_Crop):
    """A window with a random share of the area (`scale`) and aspect (`ratio`), resized to `size`."""

    def __init__(
        self,
        size: Extent,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(size)
        if not isinstance(scale, Sequence) or not isinstance(ratio, Sequence):
            raise TypeError(f"RandomResizedCrop: scale and ratio are pairs (low, high), but got {scale} and {ratio}")
        self.scale, self.ratio = scale, ratio
        self.interpolation, self.antialias = _interpolation(interpolation), antialias

    @staticmethod
    def get_params(img: Any, scale: Sequence[float], ratio: Sequence[float]) -> _Window:
        """Draws (top, left, height, width). After ten misfits, takes the largest allowed central window."""
        _, rows, columns = functional.get_dimensions(img)
        log_ratios = torch.tensor(ratio).log().tolist()
        for _ in range(10):
            area, aspect = rows * columns * float(_between(*scale)), float(_between(*log_ratios).exp())
            height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < height <= rows and 0 < width <= columns:
                return _placed(height, width, rows, columns)
        height, width = min(rows, round(columns / min(ratio))), min(columns, round(rows * max(ratio)))
        return (rows - height) // 2, (columns - width) // 2, height, width

    def forward(self, img: Any) -> Any:
        window = self.get_params(img, self.scale, self.ratio)
        return functional.resized_crop(img, *window, self.size, self.interpolation, self.antialias)
