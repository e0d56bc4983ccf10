"""Layers between images and their sliding windows."""

from __future__ import annotations

from torchtwin import Tensor
from torchtwin.nn import functional as F
from torchtwin.nn._types import Ints
from torchtwin.nn.modules.module import Module
from torchtwin.nn.modules.utils import _settings

__all__ = ["Fold", "Unfold"]


class Unfold(Module):
    """Lays each window of an image out as a column."""

    def __init__(self, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1) -> None:
        super().__init__()
        self.kernel_size, self.dilation, self.padding, self.stride = kernel_size, dilation, padding, stride

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)

    def extra_repr(self) -> str:
        return _settings(self, "kernel_size dilation padding stride")


class Fold(Module):
    """Adds columns back into the windows of an image."""

    def __init__(
        self, output_size: Ints, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
    ) -> None:
        super().__init__()
        self.output_size, self.kernel_size, self.dilation, self.padding, self.stride = (
            output_size,
            kernel_size,
            dilation,
            padding,
            stride,
        )

    def forward(self, input: Tensor) -> Tensor:
        return F.fold(input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)

    def extra_repr(self) -> str:
        return _settings(self, "output_size kernel_size dilation padding stride")
