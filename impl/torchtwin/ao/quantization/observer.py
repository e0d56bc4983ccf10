"""Observers watch the tensors that pass through them, and choose a scale and a zero point for those."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import torchtwin as torch
from torchtwin import Tensor, nn
from torchtwin._core.quantized_types import LEVEL_DTYPES

__all__ = [
    "MinMaxObserver",
    "ObserverBase",
    "PerChannelMinMaxObserver",
    "PlaceholderObserver",
    "default_dynamic_quant_observer",
    "default_float_qparams_observer",
    "default_observer",
    "default_per_channel_weight_observer",
    "default_placeholder_observer",
    "default_weight_observer",
]

_EPS = torch.finfo(torch.float32).eps


class _Recipe(functools.partial[Any]):
    def with_args(self, **kwargs: Any) -> _Recipe:
        return _Recipe(self, **kwargs)


class ObserverBase(nn.Module):
    """A subclass defines `forward`, which gives back its input, and `calculate_qparams`."""

    def __init__(self, dtype: torch.dtype, is_dynamic: bool = False) -> None:
        super().__init__()
        self.dtype, self.is_dynamic = dtype, is_dynamic

    @classmethod
    def with_args(cls, **kwargs: Any) -> Any:
        """What makes such an observer each time that it is called, as a `QConfig` wants it."""
        return _Recipe(cls, **kwargs)


class PlaceholderObserver(ObserverBase):
    """Watches nothing. It only names a dtype."""

    def __init__(
        self,
        dtype: torch.dtype = torch.float32,
        custom_op_name: str = "",
        compute_dtype: torch.dtype | None = None,
        quant_min: int | None = None,
        quant_max: int | None = None,
        qscheme: torch.qscheme | None = None,
        eps: float | None = None,
        is_dynamic: bool = False,
    ) -> None:
        super().__init__(dtype, is_dynamic or compute_dtype is not None)
        self.custom_op, self.quant_min, self.quant_max = custom_op_name, quant_min, quant_max
        self.qscheme, self.eps = qscheme or torch.per_tensor_affine, eps or _EPS

    def forward(self, x: Tensor) -> Tensor:
        return x

    def extra_repr(self) -> str:
        return f"dtype={self.dtype}, is_dynamic={self.is_dynamic}"


class MinMaxObserver(ObserverBase):
    """Spreads the levels over the range of all that it has seen."""

    _version = 3
    _schemes: tuple[torch.qscheme, ...] = (torch.per_tensor_affine, torch.per_tensor_symmetric)
    min_val: Tensor
    max_val: Tensor

    def __init__(
        self,
        dtype: torch.dtype = torch.quint8,
        qscheme: torch.qscheme = torch.per_tensor_affine,
        reduce_range: bool = False,
        quant_min: int | None = None,
        quant_max: int | None = None,
        factory_kwargs: dict[str, Any] | None = None,
        eps: float = _EPS,
        is_dynamic: bool = False,
    ) -> None:
        super().__init__(dtype)
        who = type(self).__name__
        is_reduced_around_128 = reduce_range and dtype is torch.quint8 and "symmetric" in str(qscheme)
        if qscheme not in self._schemes or is_dynamic or is_reduced_around_128:
            raise NotImplementedError(
                f"{who}: takes {self._schemes}, is not dynamic, and cannot reduce symmetric quint8"
            )
        limits = torch.iinfo(LEVEL_DTYPES.get(dtype, dtype))
        self.qscheme, self.reduce_range = qscheme, reduce_range
        self.has_customized_qrange = quant_min is not None and quant_max is not None
        low, high = (limits.min, limits.max) if quant_min is None or quant_max is None else (quant_min, quant_max)
        if not (low <= 0 <= high and low < high and high - low <= limits.max - limits.min):
            raise AssertionError(f"{who}: the levels from {low} to {high} must hold 0 and fit {dtype}")
        self.quant_min, self.quant_max = low >> reduce_range, high >> reduce_range
        made = nn.factory_kwargs(factory_kwargs)
        self.register_buffer("eps", torch.tensor([eps], **made))
        self.register_buffer("min_val", torch.tensor(0.0, **made))
        self.register_buffer("max_val", torch.tensor(0.0, **made))
        self.reset_min_max_vals()

    def reset_min_max_vals(self) -> None:
        self.min_val, self.max_val = self.eps.new_tensor(torch.inf), self.eps.new_tensor(-torch.inf)

    def _range(self, x: Tensor) -> Any:
        return x.aminmax()

    def forward(self, x_orig: Tensor) -> Tensor:
        if x_orig.numel():
            low, high = self._range(x_orig.detach().to(self.min_val.dtype))
            if self.min_val.numel():
                low, high = torch.minimum(low, self.min_val), torch.maximum(high, self.max_val)
            self.min_val, self.max_val = low, high
        return x_orig

    def calculate_qparams(self) -> tuple[Tensor, Tensor]:
        """The scales and the zero points, as vectors."""
        low, high = self.min_val.reshape(-1), self.max_val.reshape(-1)
        if not low.numel() or bool((low > high).any()):
            warnings.warn(f"{type(self).__name__} has seen nothing yet, so its scale is 1", stacklevel=2)
            return torch.tensor([1.0]), torch.tensor([0])
        if bool(low.isnan().any()):
            raise AssertionError(f"{type(self).__name__} has seen a NaN, which no scale can hold")
        steps = self.quant_max - self.quant_min
        if self.qscheme is torch.per_channel_affine_float_qparams:
            scale = (high - low) / steps
            scale = torch.where(scale > self.eps, scale, 1)
            return scale, -low / scale
        low, high = low.clamp_max(0), high.clamp_min(0)
        if self.qscheme in (torch.per_tensor_affine, torch.per_channel_affine):
            scale = torch.maximum((high - low) / steps, self.eps)
            return scale, (self.quant_min - (low / scale).round().int()).clamp(self.quant_min, self.quant_max)
        middle = (self.quant_min + self.quant_max) // 2 if self.has_customized_qrange else 128
        scale = torch.maximum(torch.maximum(-low, high) / (steps / 2), self.eps)
        return scale, torch.full(scale.shape, middle if self.dtype in (torch.quint8, torch.uint8) else 0)

    def extra_repr(self) -> str:
        return f"min_val={self.min_val}, max_val={self.max_val}"


class PerChannelMinMaxObserver(MinMaxObserver):
    """The same for each index of `ch_axis`."""

    _schemes = (torch.per_channel_affine, torch.per_channel_symmetric, torch.per_channel_affine_float_qparams)

    def __init__(
        self,
        ch_axis: int = 0,
        dtype: torch.dtype = torch.quint8,
        qscheme: torch.qscheme = torch.per_channel_affine,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(dtype, qscheme, *args, **kwargs)
        self.ch_axis = ch_axis

    def reset_min_max_vals(self) -> None:
        self.min_val, self.max_val = self.eps.new_empty(0), self.eps.new_empty(0)

    def _range(self, x: Tensor) -> Any:
        return x.movedim(self.ch_axis, 0).reshape(x.size(self.ch_axis), -1).aminmax(dim=1)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        for name in ("min_val", "max_val"):
            if prefix + name in state_dict:
                setattr(self, name, self.eps.new_empty(state_dict[prefix + name].shape))
        super()._load_from_state_dict(state_dict, prefix, *rest)


default_observer = MinMaxObserver.with_args(quant_min=0, quant_max=127)
default_placeholder_observer = PlaceholderObserver
default_weight_observer = MinMaxObserver.with_args(dtype=torch.qint8, qscheme=torch.per_tensor_symmetric)
default_per_channel_weight_observer = PerChannelMinMaxObserver.with_args(
    dtype=torch.qint8, qscheme=torch.per_channel_symmetric
)
default_float_qparams_observer = PerChannelMinMaxObserver.with_args(qscheme=torch.per_channel_affine_float_qparams)
default_dynamic_quant_observer = PlaceholderObserver.with_args(
    dtype=torch.quint8, quant_min=0, quant_max=255, is_dynamic=True
)
