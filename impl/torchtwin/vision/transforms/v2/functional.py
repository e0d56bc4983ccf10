"""The functions behind `v2`."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._names.lazy import namespace

from ..functional import InterpolationMode, center_crop, convert_image_dtype, normalize, pil_to_tensor, to_pil_image

__all__ = ["InterpolationMode", "center_crop", "normalize", "pil_to_tensor", "to_dtype", "to_image", "to_pil_image"]
__getattr__, __dir__ = namespace(__name__)


def to_image(inpt: Any) -> Tensor:
    """A Pillow image, a height × width × channels array or a tensor, as a plain tensor with its channels first."""
    if isinstance(inpt, Tensor):
        return inpt[None] if inpt.ndim == 2 else inpt
    if hasattr(inpt, "ndim"):
        return torch.atleast_3d(torch.from_numpy(inpt)).permute(2, 0, 1).contiguous()
    return pil_to_tensor(inpt)


def to_dtype(inpt: Tensor, dtype: torch.dtype = torch.float32, scale: bool = False) -> Tensor:
    """The image in another dtype; with `scale`, in that dtype's range too."""
    return convert_image_dtype(inpt, dtype) if scale else inpt.to(dtype)
