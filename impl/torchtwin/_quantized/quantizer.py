"""The map between floats and the integer levels that stand for them: value = (level − zero point) × scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._core.quantized_types import LEVEL_DTYPES


@dataclass(frozen=True, eq=False)
class Quantizer:
    dtype: torch.dtype
    #: Two numbers, or with an axis two vectors: float64 and int64, or both float32.
    scale: Any
    zero_point: Any
    axis: int | None = None

    @staticmethod
    def per_channel(op: str, dtype: Any, scales: Tensor, zero_points: Tensor, axis: int, shape: Any) -> Quantizer:
        if not 0 <= axis < len(shape):
            raise RuntimeError(f"{op}: axis {axis} is not one of the {len(shape)} dimensions, counted from 0")
        if not scales.is_floating_point() or not scales.shape == zero_points.shape == (shape[axis],):
            raise RuntimeError(
                f"{op}: needs {shape[axis]} floating-point scales and as many zero points, got {scales.dtype} of shape "
                f"{tuple(scales.shape)} and shape {tuple(zero_points.shape)}"
            )
        kinds = (torch.float32, torch.float32) if zero_points.is_floating_point() else (torch.float64, torch.int64)
        return Quantizer(dtype, scales.detach().to(kinds[0]), zero_points.detach().to(kinds[1]), axis)

    @property
    def scheme(self) -> torch.qscheme:
        if self.axis is None:
            return torch.per_tensor_affine
        is_float = self.zero_point.is_floating_point()
        return torch.per_channel_affine_float_qparams if is_float else torch.per_channel_affine

    def equals(self, other: Quantizer) -> bool:
        if (self.dtype, self.scheme, self.axis) != (other.dtype, other.scheme, other.axis):
            return False
        same = torch.equal if self.axis is not None else lambda a, b: a == b
        return bool(same(self.scale, other.scale) and same(self.zero_point, other.zero_point))

    def levels(self, op: str, values: Tensor) -> Tensor:
        """The nearest level to each value, with ties to the even one."""
        if values.dtype != torch.float32 or self.dtype not in LEVEL_DTYPES:
            raise RuntimeError(
                f"{op}: turns float32 into qint8, quint8 or qint32, not {values.dtype} into {self.dtype}"
            )
        limits = torch.iinfo(LEVEL_DTYPES[self.dtype])
        scale, zero = self._broadcast(values.dim())
        if not zero.is_floating_point() and bool(((zero < limits.min) | (zero > limits.max)).any()):
            raise RuntimeError(f"{op}: a zero point of {self.dtype} must lie in [{limits.min}, {limits.max}]")
        values, factor = in_usual_order(values.detach()), scale.reciprocal()
        if self.axis is None and limits.bits == 8 and self.zero_point:
            # Here alone, PyTorch rounds the product and the sum as one.
            scaled = values.double().mul_(factor).add_(zero).float()
        else:
            scaled = (values * factor).add_(zero.float())
        scaled = scaled.double() if limits.bits == 32 else scaled
        return scaled.nan_to_num_(limits.max).round_().clamp_(limits.min, limits.max).to(LEVEL_DTYPES[self.dtype])

    def values(self, levels: Tensor) -> Tensor:
        scale, zero = self._broadcast(levels.dim())
        if self.scheme is torch.per_channel_affine:
            return ((in_usual_order(levels).double() - zero) * self.scale.view(zero.shape)).float()
        return in_usual_order(levels).float().sub_(zero.float()).mul_(scale)

    def _broadcast(self, rank: int) -> tuple[Tensor, Tensor]:
        if self.axis is None:
            return torch.tensor(self.scale, dtype=torch.float32), torch.tensor(self.zero_point)
        shape = (-1, *[1] * (rank - self.axis - 1))
        return self.scale.float().view(shape), self.zero_point.view(shape)


def in_usual_order(tensor: Tensor) -> Tensor:
    """The tensor if it is contiguous or channels-last, and otherwise a contiguous copy."""
    order = {4: torch.channels_last, 5: torch.channels_last_3d}.get(tensor.dim())
    return tensor if order and tensor.is_contiguous(memory_format=order) else tensor.contiguous()
