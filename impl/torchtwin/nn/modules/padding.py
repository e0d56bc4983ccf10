"""Layers that pad the last one, two or three dimensions."""

from __future__ import annotations

from torchtwin import Tensor
from torchtwin.nn import functional as F
from torchtwin.nn._types import Ints
from torchtwin.nn.modules.module import Module
from torchtwin.nn.modules.utils import _repeated, _settings

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _PadNd(Module):
    """`padding` is one amount for all sides, or a pair for each dimension, the last dimension first."""

    _rank: int
    _mode: str

    def __init__(self, padding: Ints) -> None:
        super().__init__()
        self.padding = _repeated(2 * self._rank, padding)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ReflectionPadNd(_PadNd):
    _mode = "reflect"


class _ReplicationPadNd(_PadNd):
    _mode = "replicate"


class _CircularPadNd(_PadNd):
    _mode = "circular"

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() - self._rank not in (1, 2):
            raise ValueError(
                f"{type(self).__name__}: needs {self._rank + 1} or {self._rank + 2} dimensions, "
                f"but the shape is {tuple(input.shape)}"
            )
        return super().forward(input)


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: Ints, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, "constant", self.value)

    def extra_repr(self) -> str:
        return _settings(self, "padding value")


class _ZeroPadNd(_ConstantPadNd):
    def __init__(self, padding: Ints) -> None:
        super().__init__(padding, 0.0)

    extra_repr = _PadNd.extra_repr


class ConstantPad1d(_ConstantPadNd):
    """Pads a sequence with `value`."""

    _rank = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads an image with `value`."""

    _rank = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads a volume with `value`."""

    _rank = 3


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Pads a sequence with zeros."""


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Pads an image with zeros."""


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Pads a volume with zeros."""


class ReflectionPad1d(_ReflectionPadNd):
    """Pads a sequence with its mirror image, not repeating the edge."""

    _rank = 1


class ReflectionPad2d(_ReflectionPadNd):
    """Pads an image with its mirror image, not repeating the edge."""

    _rank = 2


class ReflectionPad3d(_ReflectionPadNd):
    """Pads a volume with its mirror image, not repeating the edge."""

    _rank = 3


class ReplicationPad1d(_ReplicationPadNd):
    """Pads a sequence by repeating its edge."""

    _rank = 1


class ReplicationPad2d(_ReplicationPadNd):
    """Pads an image by repeating its edge."""

    _rank = 2


class ReplicationPad3d(_ReplicationPadNd):
    """Pads a volume by repeating its edge."""

    _rank = 3


class CircularPad1d(_CircularPadNd):
    """Pads a sequence by wrapping around."""

    _rank = 1


class CircularPad2d(_CircularPadNd):
    """Pads an image by wrapping around."""

    _rank = 2


class CircularPad3d(_CircularPadNd):
    """Pads a volume by wrapping around."""

    _rank = 3
