"""Making quantized tensors. What they can do is in `_quantized/tensor.py`, which loads on first use."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._core.quantized_types import LEVEL_DTYPES
from torchtwin._ops.registry import op
from torchtwin._ops.signatures import Tensors


@op(kind="memory")
def quantize_per_tensor(input: Tensor, scale: float, zero_point: int, dtype: Any) -> Tensor:
    """The nearest multiples of `scale`, stored as integers of which `zero_point` stands for 0."""
    from torchtwin._quantized.tensor import Quantizer, quantize

    return quantize("quantize_per_tensor", input, Quantizer(dtype, float(scale), int(zero_point)))


@op("quantize_per_tensor", kind="memory")
def _by_tensors(input: Tensor, scale: Tensor, zero_point: Tensor, dtype: Any) -> Tensor:
    return quantize_per_tensor(input, float(scale), int(zero_point), dtype)


@op("quantize_per_tensor", kind="memory")
def _each(tensors: Tensors, scales: Tensor, zero_points: Tensor, dtype: Any) -> tuple[Tensor, ...]:
    return tuple(_by_tensors(tensor, scales[i], zero_points[i], dtype) for i, tensor in enumerate(tensors))


@op(kind="memory")
def quantize_per_channel(input: Tensor, scales: Tensor, zero_points: Tensor, axis: int, dtype: Any) -> Tensor:
    """As `quantize_per_tensor`, with a scale and a zero point for each index of `axis`."""
    from torchtwin._quantized.tensor import Quantizer, quantize

    name = "quantize_per_channel"
    return quantize(name, input, Quantizer.per_channel(name, dtype, scales, zero_points, axis, input.shape))


def _fitted(name: str, input: Tensor, lowest: int, highest: int, reduce_range: bool) -> tuple[float, int]:
    if input.numel() == 0:
        raise RuntimeError(f"{name}: an empty tensor has no range")
    scale, zero_point = torch._choose_scale_and_zero(input, lowest >> reduce_range, highest >> reduce_range).tolist()
    if scale != scale:
        raise RuntimeError(f"{name}: the tensor has an infinity or a NaN, which no scale can hold")
    return scale, int(zero_point)


@op(kind="values")
def _choose_qparams_per_tensor(input: Tensor, reduce_range: bool = False) -> Any:
    """The scale and zero point that spread the tensor's range, and 0, over quint8 or half of it."""
    return _fitted("_choose_qparams_per_tensor", input, 0, 255, reduce_range)


@op(kind="memory")
def quantize_per_tensor_dynamic(input: Tensor, dtype: Any, reduce_range: bool) -> Tensor:
    """`quantize_per_tensor` with the scale and zero point that fit the tensor's range."""
    if dtype is torch.float16:
        return input.contiguous().half()
    if dtype is not torch.qint8 and dtype is not torch.quint8:
        raise RuntimeError(f"quantize_per_tensor_dynamic: the dtype must be qint8, quint8 or float16, got {dtype}")
    limits = torch.iinfo(LEVEL_DTYPES[dtype])
    fitted = _fitted("quantize_per_tensor_dynamic", input, limits.min, limits.max, reduce_range)
    return quantize_per_tensor(input.contiguous(), *fitted, dtype)


def _dtype_over(name: str, levels: Tensor) -> Any:
    for dtype, stored in LEVEL_DTYPES.items():
        if levels.dtype is stored:
            return dtype
    raise RuntimeError(f"{name}: needs a tensor of int8, uint8 or int32, got {levels.dtype}")


@op(kind="memory")
def _make_per_tensor_quantized_tensor(input: Tensor, scale: float, zero_point: int) -> Tensor:
    """The quantized tensor whose `int_repr` equals the input."""
    from torchtwin._quantized.tensor import QuantizedTensor, Quantizer, in_usual_order

    dtype = _dtype_over("_make_per_tensor_quantized_tensor", input)
    return QuantizedTensor(in_usual_order(input).clone(), Quantizer(dtype, float(scale), int(zero_point)))


@op(kind="memory")
def _make_per_channel_quantized_tensor(input: Tensor, scale: Tensor, zero_point: Tensor, axis: int) -> Tensor:
    """The tensor, quantized per channel, whose `int_repr` equals the input."""
    from torchtwin._quantized.tensor import QuantizedTensor, Quantizer

    name = "_make_per_channel_quantized_tensor"
    quantizer = Quantizer.per_channel(name, _dtype_over(name, input), scale, zero_point, axis, input.shape)
    return QuantizedTensor(input.clone(memory_format=torch.contiguous_format), quantizer)


@op(method=True)
def dequantize(input: Tensor) -> Tensor:
    """The values that a quantized tensor stands for, or those of any other, in float32."""
    return input.float()


@op("dequantize")
def _dequantize_each(tensors: Tensors) -> tuple[Tensor, ...]:
    return tuple(tensor.dequantize() for tensor in tensors)


def _declare_question(name: str, answer: str) -> None:
    def question(input: Tensor) -> Any:
        raise NotImplementedError(f"{name}: needs a quantized tensor, got one of {input.dtype}")

    question.__doc__ = f"A quantized tensor's {answer}."
    op(name, function=name != "qscheme", method=True, kind="memory")(question)


_declare_question("int_repr", "integers, as a plain copy")
_declare_question("qscheme", "scheme")
_declare_question("q_scale", "one scale")
_declare_question("q_zero_point", "one zero point")
_declare_question("q_per_channel_scales", "scale for each channel")
_declare_question("q_per_channel_zero_points", "zero point for each channel")
_declare_question("q_per_channel_axis", "dimension of channels")
