"""Weights that were trained on ImageNet, where torchvision publishes them."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, TypeVar

import torchtwin as torch
from torchtwin import Tensor, hub

from ..transforms import functional as F

_M = TypeVar("_M", bound=torch.nn.Module)
_FOLDER = "https://download.pytorch.org/models"


class Weights(enum.Enum):
    """A member's value is its file's name, and the side that images were resized to before their crop."""

    @property
    def url(self) -> str:
        return f"{_FOLDER}/{self.value[0]}"

    def get_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """The weights, from the cache of `hub` or downloaded into it."""
        kwargs.setdefault("weights_only", True)
        return hub.load_state_dict_from_url(self.url, *args, **kwargs)

    def transforms(self) -> _Preparation:
        """What turns an image into the input that these weights expect."""
        return _Preparation(self.value[1])

    @classmethod
    def verify(cls, obj: Any) -> Any:
        """The member that `obj` is or names; None for None."""
        if isinstance(obj, str):
            return cls[obj.removeprefix(f"{cls.__name__}.")]
        if obj is not None and not isinstance(obj, cls):
            raise TypeError(f"weights: expected a member of {cls.__name__} or its name, got {obj!r}")
        return obj


class _Preparation(torch.nn.Module):
    def __init__(self, side: int) -> None:
        super().__init__()
        self.resize_size, self.crop_size = [side], [224]
        self.mean, self.std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]

    def forward(self, img: Any) -> Tensor:
        img = F.center_crop(F.resize(img, self.resize_size), self.crop_size)
        pixels = F.convert_image_dtype(img if isinstance(img, Tensor) else F.pil_to_tensor(img), torch.float32)
        return F.normalize(pixels, self.mean, self.std)


def builder(
    name: str, choices: type[Weights], make: Callable[..., _M], *form: Any, trained: dict[str, Any] | None = None
) -> Callable[..., _M]:
    """A function such as `resnet18`, which calls `make(*form, **kwargs)`. With weights, `trained` joins `kwargs`."""

    def build(*, weights: Any = None, progress: bool = True, pretrained: bool = False, **kwargs: Any) -> _M:
        """The network, with weights if some are named. `pretrained=True` is the old way to name "IMAGENET1K_V1"."""
        weights = choices.verify(weights or ("IMAGENET1K_V1" if pretrained else None))
        if weights is not None and kwargs.get("num_classes", 1000) != 1000:
            raise ValueError(f"{name}: the weights have 1000 classes; load them, then replace the last layer")
        model = make(*form, **(kwargs | trained if weights and trained else kwargs))
        if weights is not None:
            model.load_state_dict(weights.get_state_dict(progress=progress, check_hash=True))
        return model

    build.__name__ = build.__qualname__ = name
    return build
