"""The holder of a quantized linear layer's weight."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._quantized.packed import prepack
from torchtwin.ao.nn.quantized.modules._packed_module import PackedModule, blank_weight, require_shape

__all__ = ["LinearPackedParams"]


class LinearPackedParams(PackedModule):
    """A weight and a bias, packed. Its state dict has them unpacked, as a pair."""

    _version = 3
    _entry_names = ("dtype", "_packed_params")

    def __init__(self, dtype: torch.dtype = torch.qint8) -> None:
        super().__init__()
        self.dtype = dtype
        self.set_weight_bias(blank_weight(1, 1, dtype), None)

    def set_weight_bias(self, weight: Tensor, bias: Tensor | None) -> None:
        self._packed_params = prepack(weight, bias, self.dtype)

    def _weight_bias(self) -> Any:
        return self._packed_params.packed.state()

    def _entries(self) -> tuple[Any, ...]:
        return self.dtype, self._weight_bias()

    def _restore(self, *entries: Any) -> None:
        match entries:
            case dtype, (Tensor() as weight, Tensor() | None as bias):
                require_shape(weight.shape, self._packed_params.packed.shape)
                self._packed_params, self.dtype = prepack(weight, bias, dtype), dtype
            case _:
                raise RuntimeError("expected a weight and a bias")

    def forward(self, x: Tensor) -> Tensor:
        return x

    def __repr__(self) -> str:
        return repr(self._weight_bias())
