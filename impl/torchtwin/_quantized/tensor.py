"""The quantized tensor: a tensor of integers and their `Quantizer`.

It has no bytes of its own, so an op that is not listed here can only refuse it, and never takes levels for values.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._quantized.quantizer import Quantizer, in_usual_order
from torchtwin._transforms.subclasses import wrapper

_Rule = Callable[..., Any]
_RULES: dict[str, _Rule] = {}


def _refuse(name: str) -> NoReturn:
    raise NotImplementedError(f"{name} does not take a quantized tensor in torchtwin; dequantize() it first")


class QuantizedTensor(Tensor):
    _levels: Tensor
    _quantizer: Quantizer

    is_quantized = True

    def __new__(cls, levels: Tensor, quantizer: Quantizer) -> Any:
        made: Any = wrapper(
            cls, levels.shape, levels.stride(), levels.storage_offset(), None, levels.dtype, levels.device
        )
        made._levels, made._quantizer = levels, quantizer
        return made

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__name__.partition(".")[0]
        if name not in _RULES:
            _refuse(name)
        kwargs = dict(kwargs or {})
        if kwargs.get("out") is not None:
            _refuse(f"{name} with out=")
        first, *rest = args or (kwargs.pop("tensors" if "tensors" in kwargs else "input"),)
        if not isinstance(first, QuantizedTensor) and name not in _TAKE_OTHERS_FIRST:
            _refuse(name)
        return _RULES[name](func, first, *rest, **kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        _refuse(str(func))

    @property
    def dtype(self) -> torch.dtype:  # type: ignore[override]
        return self._quantizer.dtype

    @property
    def data(self) -> Tensor:  # type: ignore[override]
        return self.detach()

    def type(self, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        if dtype is not None:
            return self.to(dtype)
        return f"torch.quantized.{self.storage_type().__name__.replace('Storage', 'Tensor')}"

    def untyped_storage(self) -> torch.UntypedStorage:
        return self._levels.untyped_storage()

    def data_ptr(self) -> int:
        return self._levels.data_ptr()

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        state = copy.deepcopy(vars(self), memo)
        made = memo[id(self)] = QuantizedTensor(state["_levels"], state["_quantizer"])
        vars(made).update(state)
        return made


def quantize(op: str, values: Tensor, quantizer: Quantizer) -> QuantizedTensor:
    return QuantizedTensor(quantizer.levels(op, values), quantizer)


def _rule(names: str) -> Callable[[_Rule], _Rule]:
    """Declares what these functions and methods do. The rule gets the function, and then its arguments."""

    def declare(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return declare


@_rule("""
    __len__ dim element_size get_device is_complex is_conj is_contiguous is_floating_point is_inference is_neg
    is_tensor ndimension nelement numel size storage_offset stride
""")
def _ask_levels(func: Any, self: QuantizedTensor, *args: Any, **kwargs: Any) -> Any:
    return func(self._levels, *args, **kwargs)


_RULES["int_repr"] = lambda func, self: in_usual_order(self._levels).clone()
_RULES["qscheme"] = lambda func, self: self._quantizer.scheme
_FIELDS = {
    "q_scale": "scale",
    "q_zero_point": "zero_point",
    "q_per_channel_scales": "scale",
    "q_per_channel_zero_points": "zero_point",
    "q_per_channel_axis": "axis",
}


@_rule(" ".join(_FIELDS))
def _field(func: Any, self: QuantizedTensor) -> Any:
    name = func.__name__.partition(".")[0]
    if ("per_channel" in name) == (self._quantizer.axis is None):
        raise RuntimeError(f"{name}: the tensor's scheme is {self._quantizer.scheme}")
    return getattr(self._quantizer, _FIELDS[name])


def _values(operand: Any) -> Any:
    return operand._quantizer.values(operand._levels) if isinstance(operand, QuantizedTensor) else operand


@_rule("dequantize")
def _dequantize(func: Any, operand: Any) -> Any:
    return _values(operand) if isinstance(operand, Tensor) else tuple(item.dequantize() for item in operand)


_COMPARISONS = "eq ne lt le gt ge __eq__ __ne__ __lt__ __le__ __gt__ __ge__"
_TAKE_OTHERS_FIRST = {*_COMPARISONS.split(), "dequantize", "equal", "cat", "concat", "stack", "copy_"}


@_rule(f"{_COMPARISONS} item __float__ __int__ __bool__ argmax argmin argsort")
def _ask_values(func: Any, *args: Any, **kwargs: Any) -> Any:
    return func(*map(_values, args), **{name: _values(value) for name, value in kwargs.items()})


@_rule("equal")
def _equal(func: Any, a: Any, other: Any) -> bool:
    are_alike = a.is_quantized and other.is_quantized and a._quantizer.equals(other._quantizer)
    return bool(are_alike and torch.equal(a._levels, other._levels))


def _like(levels: Any, quantizer: Quantizer) -> Any:
    if isinstance(levels, Tensor):
        return QuantizedTensor(levels, quantizer)
    return type(levels)(QuantizedTensor(part, quantizer) for part in levels)


@_rule("clone contiguous cpu detach empty_like requires_grad_ resolve_conj resolve_neg")
def _keep_shape(func: Any, self: QuantizedTensor, *args: Any, **kwargs: Any) -> Any:
    levels = func(self._levels, *args, **kwargs)
    if levels.dtype != self._levels.dtype or levels.is_meta != self.is_meta:
        raise RuntimeError(f"{func.__name__}: a quantized tensor keeps its dtype and device; dequantize() it first")
    return self if levels is self._levels else QuantizedTensor(levels, self._quantizer)


@_rule("to")
def _to(func: Any, self: QuantizedTensor, *args: Any, **kwargs: Any) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, Tensor | torch.dtype) and getattr(value, "dtype", value) is not self.dtype:
            raise RuntimeError(f"to: a tensor of {self.dtype} keeps its dtype; use dequantize() or int_repr()")
        return self._levels.dtype if isinstance(value, Tensor | torch.dtype) else value

    return _keep_shape(func, self, *map(plain, args), **{name: plain(value) for name, value in kwargs.items()})


@_rule("""
    __getitem__ chunk expand expand_as flatten flip gather index_select movedim narrow permute ravel repeat reshape roll
    select split squeeze swapaxes t transpose unbind unflatten unsqueeze view
""")
def _rearrange(func: Any, self: QuantizedTensor, *args: Any, **kwargs: Any) -> Any:
    levels, quantizer = self._levels, self._quantizer
    if any(isinstance(value, torch.dtype) for value in (*args, *kwargs.values())):
        _refuse("a view as another dtype")
    moved = func(levels, *args, **kwargs)
    if quantizer.axis is None:
        return _like(moved, quantizer)
    # Each element's channel is sent the same way.
    count = levels.size(quantizer.axis)
    channels = torch.arange(count, dtype=torch.int32).view(-1, *[1] * (levels.dim() - quantizer.axis - 1))
    channels = func(channels.expand(levels.shape).contiguous(), *args, **kwargs)
    if isinstance(moved, Tensor):
        return QuantizedTensor(moved, _follow(func.__name__, quantizer, channels))
    return tuple(QuantizedTensor(part, _follow(func.__name__, quantizer, of)) for part, of in zip(moved, channels))


def _follow(op: str, quantizer: Quantizer, channels: Tensor) -> Quantizer:
    """The quantizer of a tensor whose elements come from these channels."""
    if channels.numel() == 0:
        return Quantizer(quantizer.dtype, 1.0, 0)
    first = int(channels.flatten()[0])
    if quantizer.scheme is torch.per_channel_affine and bool((channels == first).all()):
        return Quantizer(quantizer.dtype, float(quantizer.scale[first]), int(quantizer.zero_point[first]))
    for axis in range(channels.dim()):
        rows = channels.movedim(axis, 0).reshape(channels.size(axis), -1)
        if bool((rows == rows[:, :1]).all()):
            kept = rows[:, 0]
            return replace(quantizer, scale=quantizer.scale[kept], zero_point=quantizer.zero_point[kept], axis=axis)
    raise RuntimeError(f"{op}: the result would mix the channels of a tensor that is quantized per channel")


def _whole(op: str, tensor: Any) -> Quantizer:
    if not tensor.is_quantized or tensor._quantizer.axis is not None:
        raise RuntimeError(f"{op}: needs tensors that are quantized per tensor")
    quantizer: Quantizer = tensor._quantizer
    return quantizer


@_rule("max min sort topk")
def _choose(func: Any, self: QuantizedTensor, *args: Any, **kwargs: Any) -> Any:
    quantizer = _whole(func.__name__, self)
    if any(isinstance(value, Tensor) for value in (*args, *kwargs.values())):
        _refuse(f"{func.__name__} of two tensors")
    chosen = func(self._levels, *args, **kwargs)
    if isinstance(chosen, Tensor):
        return QuantizedTensor(chosen, quantizer)
    return type(chosen)((QuantizedTensor(chosen[0], quantizer), chosen[1]))


@_rule("relu relu_")
def _relu(func: Any, self: QuantizedTensor, inplace: bool = False) -> Any:
    quantizer = _whole("relu", self)
    if not inplace and func.__name__ == "relu":
        return QuantizedTensor(self._levels.clamp_min(quantizer.zero_point), quantizer)
    self._levels.clamp_min_(quantizer.zero_point)
    return self


@_rule("cat concat stack")
def _join(func: Any, tensors: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
    first, *others = (_whole(func.__name__, tensor) for tensor in tensors)
    if any(other.dtype is not first.dtype for other in others):
        raise RuntimeError(f"{func.__name__}: the quantized tensors must have one dtype")
    parts = [t._levels if t._quantizer.equals(first) else first.levels(func.__name__, _values(t)) for t in tensors]
    return QuantizedTensor(func(parts, *args, **kwargs), first)


@_rule("copy_")
def _copy(func: Any, self: Any, other: Any, non_blocking: bool = False) -> Any:
    """Floats are quantized as the tensor is. A quantized source brings its own scale."""
    if not self.is_quantized or (other.is_quantized and (other.dtype, other.qscheme()) != (self.dtype, self.qscheme())):
        raise RuntimeError(f"copy_: {other.dtype} goes only into a tensor that is quantized alike; dequantize() it")
    if not other.is_quantized:
        self._levels.copy_(self._quantizer.levels("copy_", other.expand(self.shape)))
    elif other._quantizer.axis is None or other.shape == self.shape:
        self._levels.copy_(other._levels)
        self._quantizer = other._quantizer
    else:
        raise RuntimeError(f"copy_: channels of shape {tuple(other.shape)} do not fit shape {tuple(self.shape)}")
    return self


@_rule("fill_")
def _fill(func: Any, self: QuantizedTensor, value: Any) -> Any:
    return self.copy_(torch.tensor(float(value), dtype=torch.float32))
