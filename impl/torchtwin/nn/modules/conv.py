"""Convolution layers. Those that differ only in rank share a body."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchtwin import Tensor
from torchtwin.nn import functional as F
from torchtwin.nn import init
from torchtwin.nn._types import Device, DType, Ints
from torchtwin.nn.modules._members import add_parameters
from torchtwin.nn.modules.lazy import LazyModuleMixin
from torchtwin.nn.modules.module import Module
from torchtwin.nn.modules.utils import _changed_settings, _repeated, _reverse_repeat_tuple, _settings

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
]


_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    """The settings and parameters of any convolution. Window settings have one entry for each dimension."""

    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: tuple[int, ...],
        padding: Any,
        dilation: tuple[int, ...],
        transposed: bool,
        output_padding: tuple[int, ...],
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.padding, self.dilation = kernel_size, stride, padding, dilation
        self.transposed, self.output_padding, self.padding_mode = transposed, output_padding, padding_mode
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"{self._get_name()}: padding_mode {padding_mode!r} is none of {_PADDING_MODES}")
        self._reversed_padding_repeated_twice = self._sides()
        add_parameters(self, device, dtype, weight=self._weight_shape(), bias=(out_channels,) if bias else None)
        self.reset_parameters()

    def _weight_shape(self) -> tuple[int, ...]:
        if self.groups <= 0 or self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"{self._get_name()}: {self.in_channels} input and {self.out_channels} output channels "
                f"do not both divide into {self.groups} groups"
            )
        whole, grouped = (self.out_channels, self.in_channels)[:: -1 if self.transposed else 1]
        return whole, grouped // self.groups, *self.kernel_size

    def _sides(self) -> tuple[int, ...]:
        """The padding as `F.pad` takes it."""
        if not isinstance(self.padding, str):
            return _reverse_repeat_tuple(self.padding, 2)
        if self.padding == "valid":
            return (0, 0) * len(self.kernel_size)
        if self.padding != "same":
            raise ValueError(f"{self._get_name()}: padding must be 'same', 'valid' or sizes, but is {self.padding!r}")
        if set(self.stride) != {1}:
            raise ValueError(f"{self._get_name()}: padding='same' needs stride 1, but it is {self.stride}")
        totals = [gap * (size - 1) for gap, size in zip(self.dilation, self.kernel_size)]
        return tuple(side for total in reversed(totals) for side in (total // 2, total - total // 2))

    def reset_parameters(self) -> None:
        if self.weight.is_contiguous():
            init._reset_affine(self.weight, self.bias)
        else:
            # The same seed gives the same weights in any memory format.
            fresh = self.weight.detach().contiguous()
            init._reset_affine(fresh, self.bias)
            self.weight.detach().copy_(fresh)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * len(self.kernel_size), (1,) * len(self.kernel_size)
        return (
            f"{self.in_channels}, {self.out_channels}, {_settings(self, 'kernel_size stride')}"
            + _changed_settings(self, padding=zeros, dilation=ones, output_padding=zeros, groups=1)
            + ", bias=False" * (self.bias is None)
            + _changed_settings(self, padding_mode="zeros")
        )


class _Conv(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        size, step, gap, extra = (_repeated(self._rank, value) for value in (kernel_size, stride, dilation, 0))
        border = padding if isinstance(padding, str) else _repeated(self._rank, padding)
        super().__init__(
            in_channels, out_channels, size, step, border, gap, False, extra, groups, bias, padding_mode, device, dtype
        )

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode), 0
        convolve = (F.conv1d, F.conv2d, F.conv3d)[self._rank - 1]
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class _ConvTransposeNd(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        if padding_mode != "zeros":
            raise ValueError(f"{self._get_name()}: padding_mode must be 'zeros', but is {padding_mode!r}")
        window = kernel_size, stride, padding, dilation, output_padding
        size, step, border, gap, extra = (_repeated(self._rank, value) for value in window)
        super().__init__(
            in_channels, out_channels, size, step, border, gap, True, extra, groups, bias, padding_mode, device, dtype
        )

    def _padding_to_reach(self, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        """The output padding that gives this size, which may include the batch and channel dimensions."""
        if len(output_size) not in (self._rank, input.dim()):
            raise ValueError(
                f"{self._get_name()}: output_size needs {self._rank} or {input.dim()} sizes: {output_size}"
            )
        window = zip(input.shape[-self._rank :], self.kernel_size, self.stride, self.padding, self.dilation)
        least = [(length - 1) * step - 2 * border + gap * (size - 1) + 1 for length, size, step, border, gap in window]
        extra = tuple(wanted - length for wanted, length in zip(output_size[-self._rank :], least))
        if not all(0 <= amount < step for amount, step in zip(extra, self.stride)):
            most = [length + step - 1 for length, step in zip(least, self.stride)]
            raise ValueError(f"{self._get_name()}: output_size {output_size} must lie between {least} and {most}")
        return extra

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding if output_size is None else self._padding_to_reach(input, output_size)
        convolve = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[self._rank - 1]
        return convolve(input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation)


class _LazyConvXdMixin(LazyModuleMixin, _ConvNd):
    def _defer_parameters(self, bias: bool, device: Device, dtype: DType) -> None:
        add_parameters(self, device, dtype, lazy=True, weight=(), bias=() if bias else None)

    def reset_parameters(self) -> None:
        if self.in_channels and not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        if input.dim() - self._rank not in (1, 2):
            raise RuntimeError(
                f"{self._get_name()}: needs {self._rank + 1} or {self._rank + 2} dimensions, "
                f"but the shape is {tuple(input.shape)}"
            )
        self.in_channels = input.size(-self._rank - 1)
        if self.has_uninitialized_params():
            self.weight.materialize(self._weight_shape())
            if self.bias is not None:
                self.bias.materialize((self.out_channels,))
            self.reset_parameters()


class _LazyConv(_LazyConvXdMixin):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(0, out_channels, kernel_size, stride, padding, dilation, groups, False, padding_mode)
        self._defer_parameters(bias, device, dtype)


class _LazyConvTranspose(_LazyConvXdMixin):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        window = kernel_size, stride, padding, output_padding
        super().__init__(0, out_channels, *window, groups, False, dilation, padding_mode)
        self._defer_parameters(bias, device, dtype)


class Conv1d(_Conv):
    """Slides learned filters over a sequence."""

    _rank = 1


class Conv2d(_Conv):
    """Slides learned filters over an image."""

    _rank = 2


class Conv3d(_Conv):
    """Slides learned filters over a volume."""

    _rank = 3


class ConvTranspose1d(_ConvTransposeNd):
    """The adjoint of Conv1d, which enlarges a sequence."""

    _rank = 1


class ConvTranspose2d(_ConvTransposeNd):
    """The adjoint of Conv2d, which enlarges an image."""

    _rank = 2


class ConvTranspose3d(_ConvTransposeNd):
    """The adjoint of Conv3d, which enlarges a volume."""

    _rank = 3


class LazyConv1d(_LazyConv, Conv1d):
    """A Conv1d that takes `in_channels` from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConv, Conv2d):
    """A Conv2d that takes `in_channels` from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConv, Conv3d):
    """A Conv3d that takes `in_channels` from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvTranspose, ConvTranspose1d):
    """A ConvTranspose1d that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvTranspose, ConvTranspose2d):
    """A ConvTranspose2d that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvTranspose, ConvTranspose3d):
    """A ConvTranspose3d that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose3d
