"""The dynamically quantized linear layer."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.ao.nn.quantized.modules._packed_module import PackedModule, blank_weight, observed, require_shape
from torchtwin.ao.nn.quantized.modules.linear import LinearPackedParams

__all__ = ["Linear"]


class Linear(PackedModule):
    """`nn.Linear` with a weight of qint8 or float16. With qint8, each input is rounded to 7 bits over its own range."""

    _version = 4
    _entry_names = ("scale", "zero_point")

    def __init__(self, in_features: int, out_features: int, bias_: bool = True, dtype: Any = torch.qint8) -> None:
        super().__init__()
        bias = torch.zeros(out_features, dtype=torch.float32) if bias_ else None
        self._start(blank_weight(out_features, in_features, dtype), bias, dtype)

    def _start(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        self.out_features, self.in_features = weight.shape
        # The first two belong to a static layer's output. They are only carried through state dicts.
        self.scale, self.zero_point, self.version = 1.0, 0, self._version
        self._packed_params = LinearPackedParams(dtype)
        self._packed_params.set_weight_bias(weight, bias)

    def forward(self, x: Tensor) -> Any:
        # Before version 4, inputs had all 8 bits.
        return self._modules["_packed_params"]._packed_params.packed(x, (self.version or 0) >= 4)

    def set_weight_bias(self, w: Tensor, b: Tensor | None) -> None:
        require_shape(w.shape, (self.out_features, self.in_features))
        self._packed_params.set_weight_bias(w, b)

    def _weight_bias(self) -> Any:
        return self._packed_params._weight_bias()

    def weight(self) -> Any:
        return self._weight_bias()[0]

    def bias(self) -> Any:
        return self._packed_params._packed_params.packed.bias

    def _entries(self) -> tuple[Any, ...]:
        return torch.tensor(self.scale), torch.tensor(self.zero_point)

    def _restore(self, *entries: Any) -> None:
        self.scale, self.zero_point = float(entries[0]), int(entries[1])

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        if prefix + "scale" in state_dict:
            self.version = rest[0].get("version", self._version)
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _get_name(self) -> str:
        return "DynamicQuantizedLinear"

    def extra_repr(self) -> str:
        dtype = self._packed_params.dtype
        scheme = f", qscheme={self.weight().qscheme()}" if dtype is torch.qint8 else ""
        return f"in_features={self.in_features}, out_features={self.out_features}, dtype={dtype}{scheme}"

    def _repr_children(self) -> list[str]:
        return []

    @classmethod
    def from_float(cls, mod: Any, use_precomputed_fake_quant: bool = False) -> Any:
        """The float layer, quantized as its `qconfig` says."""
        weight, dtype = observed(mod.weight, mod, (torch.qint8, torch.float16))
        made = cls(1, 1, dtype=dtype)
        made._start(weight, None if mod.bias is None else mod.bias.float(), dtype)
        return made
