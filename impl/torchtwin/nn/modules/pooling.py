"""Pooling layers. Those that differ only in rank share a body."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchtwin import Tensor
from torchtwin.nn import functional as F
from torchtwin.nn._types import Floats, Ints
from torchtwin.nn.modules.module import Module
from torchtwin.nn.modules.utils import _repeated, _settings

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "FractionalMaxPool2d",
    "FractionalMaxPool3d",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]


class _Pool(Module):
    """`_function` names the function in `nn.functional`, and `_shown` the settings in the repr."""

    _function: str
    _shown = ""

    def _pool(self, *args: Any, **kwargs: Any) -> Any:
        return getattr(F, self._function)(*args, **kwargs)

    def _per_dimension(self, value: Any) -> Any:
        return None if value is None else _repeated(int(self._function[-2]), value)

    def extra_repr(self) -> str:
        return _settings(self, self._shown)


class _MaxPoolNd(_Pool):
    _shown = "kernel_size stride padding dilation ceil_mode"

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation, self.return_indices, self.ceil_mode = padding, dilation, return_indices, ceil_mode

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return self._pool(input, *window, self.ceil_mode, self.return_indices)


class _MaxUnpoolNd(_Pool):
    _shown = "kernel_size stride padding"

    def __init__(self, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0) -> None:
        super().__init__()
        window = kernel_size, kernel_size if stride is None else stride, padding
        self.kernel_size, self.stride, self.padding = map(self._per_dimension, window)

    def forward(self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        return self._pool(input, indices, self.kernel_size, self.stride, self.padding, output_size)


class _AvgPoolNd(_Pool):
    _shown = "kernel_size stride padding"

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, kernel_size if stride is None else stride, padding
        self.ceil_mode, self.count_include_pad, self.divisor_override = ceil_mode, count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return self._pool(input, *window, self.ceil_mode, self.count_include_pad, self.divisor_override)


class _LPPoolNd(_Pool):
    _shown = "norm_type kernel_size stride ceil_mode"

    def __init__(
        self, norm_type: float, kernel_size: Ints, stride: Ints | None = None, ceil_mode: bool = False
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size, self.stride, self.ceil_mode = norm_type, kernel_size, stride, ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        return self._pool(input, float(self.norm_type), self.kernel_size, self.stride, self.ceil_mode)


class _AdaptiveMaxPoolNd(_Pool):
    _shown = "output_size"

    def __init__(self, output_size: int | Sequence[int | None], return_indices: bool = False) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices

    def forward(self, input: Tensor) -> Any:
        return self._pool(input, self.output_size, self.return_indices)


class _AdaptiveAvgPoolNd(_Pool):
    _shown = "output_size"

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return self._pool(input, self.output_size)


class _FractionalMaxPoolNd(_Pool):
    def __init__(
        self,
        kernel_size: Ints,
        output_size: Ints | None = None,
        output_ratio: Floats | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        settings = kernel_size, output_size, output_ratio
        self.kernel_size, self.output_size, self.output_ratio = map(self._per_dimension, settings)
        self.return_indices = return_indices
        self.register_buffer("_random_samples", _random_samples)
        name = type(self).__name__
        if min(self.kernel_size) <= 0:
            raise ValueError(f"{name}: kernel_size must be positive, but is {kernel_size}")
        if (output_size is None) == (output_ratio is None):
            raise ValueError(f"{name}: needs exactly one of output_size and output_ratio")
        if not all(0 < ratio < 1 for ratio in self.output_ratio or ()):
            raise ValueError(f"{name}: output_ratio must lie between 0 and 1, but is {output_ratio}")

    def forward(self, input: Tensor) -> Any:
        settings = self.kernel_size, self.output_size, self.output_ratio, self.return_indices
        return self._pool(input, *settings, _random_samples=self._random_samples)


class MaxPool1d(_MaxPoolNd):
    """The maximum of each window of a sequence."""

    _function = "max_pool1d"


class MaxPool2d(_MaxPoolNd):
    """The maximum of each window of an image."""

    _function = "max_pool2d"


class MaxPool3d(_MaxPoolNd):
    """The maximum of each window of a volume."""

    _function = "max_pool3d"


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts maxima back at their indices in a sequence of zeros."""

    _function = "max_unpool1d"


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts maxima back at their indices in an image of zeros."""

    _function = "max_unpool2d"


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts maxima back at their indices in a volume of zeros."""

    _function = "max_unpool3d"


class AvgPool1d(_AvgPoolNd):
    """The mean of each window of a sequence."""

    _function = "avg_pool1d"

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(*(self._per_dimension(value) for value in (kernel_size, stride, padding)))
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad

    def forward(self, input: Tensor) -> Tensor:
        return self._pool(input, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad)


class AvgPool2d(_AvgPoolNd):
    """The mean of each window of an image."""

    _function = "avg_pool2d"


class AvgPool3d(_AvgPoolNd):
    """The mean of each window of a volume."""

    _function = "avg_pool3d"


class LPPool1d(_LPPoolNd):
    """The p-norm of each window of a sequence."""

    _function = "lp_pool1d"


class LPPool2d(_LPPoolNd):
    """The p-norm of each window of an image."""

    _function = "lp_pool2d"


class LPPool3d(_LPPoolNd):
    """The p-norm of each window of a volume."""

    _function = "lp_pool3d"


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Max pooling of a sequence to a given size."""

    _function = "adaptive_max_pool1d"


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Max pooling of an image to a given size."""

    _function = "adaptive_max_pool2d"


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Max pooling of a volume to a given size."""

    _function = "adaptive_max_pool3d"


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Average pooling of a sequence to a given size."""

    _function = "adaptive_avg_pool1d"


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Average pooling of an image to a given size."""

    _function = "adaptive_avg_pool2d"


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Average pooling of a volume to a given size."""

    _function = "adaptive_avg_pool3d"


class FractionalMaxPool2d(_FractionalMaxPoolNd):
    """Max pooling of an image at randomly spaced windows."""

    _function = "fractional_max_pool2d"


class FractionalMaxPool3d(_FractionalMaxPoolNd):
    """Max pooling of a volume at randomly spaced windows."""

    _function = "fractional_max_pool3d"
