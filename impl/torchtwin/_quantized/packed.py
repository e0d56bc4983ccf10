"""The packed weights of dynamically quantized layers. PyTorch holds them in `ScriptObject`s, and pickles them so."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._quantized.huge_pages import settled
from torchtwin._quantized.tensor import QuantizedTensor

# As in kernels/int8_tiles.h.
_PANEL, _QUAD = 64, 4


class _Packed:
    """A linear layer's weight and bias. Calling it applies them."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        if weight.dim() != 2 or (bias is not None and (bias.shape != weight.shape[:1] or bias.dtype != torch.float32)):
            given = "none" if bias is None else f"{bias.dtype} of shape {tuple(bias.shape)}"
            raise RuntimeError(
                "linear_prepack: needs a matrix, and float32 for each of its rows or no bias, but got shape "
                f"{tuple(weight.shape)} and {given}"
            )
        self.shape, self.bias = weight.shape, None if bias is None else bias.detach()

    def weight(self) -> Tensor:
        raise NotImplementedError

    def __call__(self, input: Tensor, reduce_range: bool = True) -> Tensor:
        raise NotImplementedError

    def state(self) -> tuple[Tensor, Tensor | None]:
        return self.weight(), self.bias


class PackedInt8(_Packed):
    """Only the panels that the kernel reads are kept. `weight` takes them apart again."""

    def __init__(self, weight: Any, bias: Tensor | None) -> None:
        if weight.dtype is not torch.qint8 or weight.qscheme() is torch.per_channel_affine_float_qparams:
            raise RuntimeError(f"linear_prepack: needs a weight of qint8 with whole zero points, got {weight.dtype}")
        super().__init__(weight, bias)
        self._quantizer = quantizer = weight._quantizer
        if quantizer.axis:
            raise RuntimeError("linear_prepack: a weight's channels must be its rows, which are axis 0")
        rows, columns = self._rows, self._columns = weight.shape
        padded = weight._levels.new_zeros(rows + -rows % _PANEL, columns + -columns % _QUAD)
        padded[:rows, :columns] = weight._levels
        quads = padded.view(-1).view(torch.int32).view(len(padded) // _PANEL, _PANEL, padded.size(1) // _QUAD)
        self._panels = settled(quads.mT)
        table = padded.new_zeros(3, len(padded), dtype=torch.int32)
        table[0] = padded.sum(1, dtype=torch.int32)
        table[1].view(torch.float32)[:rows] = quantizer.scale
        table[2, :rows] = quantizer.zero_point
        self._table = table if table[2].any() else table[:2].clone()

    def weight(self) -> Tensor:
        count, quads, _ = self._panels.shape
        padded = self._panels.mT.reshape(-1).view(torch.int8).view(count * _PANEL, quads * _QUAD)
        levels = padded[: self._rows, : self._columns].clone(memory_format=torch.contiguous_format)
        return QuantizedTensor(levels, self._quantizer)

    def __call__(self, input: Tensor, reduce_range: bool = True) -> Tensor:
        return torch._dynamic_int8_linear(
            input, self._panels, self._table, self.bias, self._rows, self._columns, reduce_range
        )


class PackedFloat16(_Packed):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        if weight.dtype != torch.float32:
            raise RuntimeError(f"linear_prepack_fp16: needs a weight of float32, got {weight.dtype}")
        super().__init__(weight, bias)
        largest = torch.finfo(torch.float16).max
        self._weight = settled(weight.detach().clamp(-largest, largest).half())

    def weight(self) -> Tensor:
        return self._weight.float()

    def __call__(self, input: Tensor, reduce_range: bool = True) -> Tensor:
        return torch._float16_linear(input, self._weight, self.bias)


@dataclass(frozen=True)
class PackedCell:
    """The weights of one layer and direction of a recurrent stack: for its input, and for its state."""

    of_input: ScriptObject
    of_state: ScriptObject
    reduce_range: bool = True

    def state(self) -> tuple[Any, ...]:
        parts = [self.of_input, self.of_state]
        if isinstance(self.of_input.packed, PackedFloat16):
            return "quantized_fp16", [], [], [], parts
        return "quantized_dynamic", [part.packed.bias for part in parts], [], [int(self.reduce_range)], parts


_LINEAR = "__torch__.torch.classes.quantized.LinearPackedParamsBase"
_CELL = "__torch__.torch.classes.rnn.CellParamsBase"


class ScriptObject:
    """What PyTorch's C++ classes look like from Python. The only ones here are the packed weights."""

    __module__ = "torchtwin"

    def __init__(self, packed: Any) -> None:
        self.packed = packed

    def __getstate__(self) -> tuple[Any, str]:
        return self.packed.state(), _CELL if isinstance(self.packed, PackedCell) else _LINEAR

    def __setstate__(self, state: tuple[Any, str]) -> None:
        match state:
            case (Tensor() as weight, Tensor() | None as bias), name if name == _LINEAR:
                self.packed = (PackedInt8 if weight.is_quantized else PackedFloat16)(weight, bias)
            case (str(), _, _, list(flags), [ScriptObject() as first, ScriptObject() as second]), name if name == _CELL:
                self.packed = PackedCell(first, second, bool(flags and flags[0]))
            case _:
                raise NotImplementedError(
                    "load: of PyTorch's C++ objects, only packed linear and recurrent weights load"
                )


def linear_prepack(W: Tensor, B: Tensor | None = None) -> ScriptObject:
    return ScriptObject(PackedInt8(W, B))


def linear_prepack_fp16(W: Tensor, B: Tensor | None = None) -> ScriptObject:
    return ScriptObject(PackedFloat16(W, B))


def prepack(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> ScriptObject:
    """The one of those two that suits a layer's dtype."""
    if dtype not in (torch.qint8, torch.float16):
        raise RuntimeError(f"a dynamically quantized layer has weights of qint8 or float16, not {dtype}")
    return (linear_prepack if dtype is torch.qint8 else linear_prepack_fp16)(weight, bias)


def linear_unpack(W_prepack: ScriptObject) -> Any:
    return W_prepack.packed.state()


def linear_dynamic(X: Tensor, W_prepack: ScriptObject, reduce_range: bool = False) -> Any:
    return W_prepack.packed(X, reduce_range)


def linear_relu_dynamic(X: Tensor, W_prepack: ScriptObject, reduce_range: bool = False) -> Any:
    return W_prepack.packed(X, reduce_range).relu_()


#: The namespace `torch.ops.quantized`.
OPS = {
    **{function.__name__: function for function in (linear_prepack, linear_prepack_fp16, linear_relu_dynamic)},
    **dict.fromkeys(("linear_unpack", "linear_unpack_fp16"), linear_unpack),
    **dict.fromkeys(("linear_dynamic", "linear_dynamic_fp16"), linear_dynamic),
}
