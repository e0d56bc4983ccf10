"""Noise in the shape of a data set."""

from __future__ import annotations

from typing import Any

import torchtwin as torch

from ..transforms.functional import to_pil_image
from .vision import VisionDataset, _Transform

__all__ = ["FakeData"]


class FakeData(VisionDataset):
    """Random images and labels. Each is seeded by its index plus `random_offset`, not by the global stream."""

    def __init__(
        self,
        size: int = 1000,
        image_size: tuple[int, ...] = (3, 224, 224),
        num_classes: int = 10,
        transform: _Transform = None,
        target_transform: _Transform = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(None, None, transform, target_transform)
        self.size, self.image_size, self.num_classes, self.random_offset = size, image_size, num_classes, random_offset

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if index >= self.size:
            raise IndexError(f"FakeData: index {index} is past its {self.size} images")
        generator = torch.Generator().manual_seed(int(index) + self.random_offset)
        noise = torch.randn(self.image_size, generator=generator)
        label = torch.randint(self.num_classes, (1,), generator=generator)[0]
        image, target = self._transformed(to_pil_image(noise), label)
        return image, target.item() if isinstance(target, torch.Tensor) and target.dim() == 0 else target

    def __len__(self) -> int:
        return self.size
