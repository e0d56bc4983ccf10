"""PyTorch's values as expressions."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from torchtwin_cases.builder import Sym, lift
from torchtwin_cases.program import Call, Expr, Host, Lib
from torchtwin_cases.tensors import Data, carrier, dense_strides


class Uncapturable(Exception):
    """A value has no expression."""


def capture(value: Any) -> Expr:
    """An expression that makes `value` again. Tensors keep their layout, but not what they share."""
    if value is None or value is ... or type(value) in (bool, int, float, complex, str, bytes):
        return value
    if isinstance(value, torch.Tensor):
        return _tensor(value)
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        return Lib(str(value).removeprefix("torch."))
    if isinstance(value, torch.device):
        return str(value)
    if isinstance(value, list):
        return [capture(item) for item in value]
    if isinstance(value, tuple):
        return tuple(capture(item) for item in value)
    if isinstance(value, dict):
        return {key: capture(item) for key, item in value.items()}
    if isinstance(value, slice):
        return slice(capture(value.start), capture(value.stop), capture(value.step))
    if isinstance(value, range):
        return Call(Host("range"), (value.start, value.stop, value.step))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return Call(Host("numpy.array"), (value.tolist(), value.dtype.name))
    if type(value) is getattr(torch.nn, "LinearCrossEntropyOptions", None):  # earlier releases lack it
        names = value.__dataclass_fields__
        return Call(Lib("nn.LinearCrossEntropyOptions"), (), {name: capture(getattr(value, name)) for name in names})
    if type(value) is torch.nn.PairwiseDistance:
        return Call(Lib("nn.PairwiseDistance"), (value.norm, value.eps, value.keepdim))
    name = getattr(value, "__name__", "")
    for path, namespace in (("nn.functional.", torch.nn.functional), ("nn.", torch.nn), ("", torch)):
        if name and getattr(namespace, name, None) is value:
            return Lib(path + name)
    raise Uncapturable(f"a {type(value).__name__} has no expression")


def _tensor(tensor: Any) -> Expr:
    plain = tensor.detach()
    if tensor.layout == torch.sparse_coo:
        parts = _tensor(plain._indices()), _tensor(plain._values()), tuple(plain.shape)
        return lift(Sym(Lib("sparse_coo_tensor"))(*parts, requires_grad=tensor.requires_grad))
    if tensor.layout != torch.strided or tensor.device.type != "cpu" or tensor.is_nested or tensor.is_quantized:
        raise Uncapturable(f"a {tensor.layout} tensor on {tensor.device} has no expression")
    dtype, shape = str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape)
    strides: tuple[int, ...] | None = tuple(tensor.stride())
    offset = tensor.storage_offset()
    plain = plain.resolve_conj().resolve_neg()
    if tensor.is_conj() or tensor.is_neg() or not tensor.numel() or (strides == dense_strides(shape) and not offset):
        strides, offset = None, 0
    else:
        plain = plain.as_strided((plain.untyped_storage().nbytes() // plain.element_size(),), (1,), 0)
    storage = plain.to(getattr(torch, carrier(dtype)), copy=True).numpy().tobytes()
    return Data(dtype, shape, storage, strides, offset, tensor.requires_grad)
