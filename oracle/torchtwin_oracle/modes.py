"""Modes under which a user's own PyTorch code computes in float64, or draws its dropout masks on the CPU."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

_WIDER = dict.fromkeys((torch.float16, torch.bfloat16, torch.float32), torch.float64) | {
    torch.complex64: torch.complex128
}
_CASTS = (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16)
_DRAWS = (torch.rand, torch.randn, torch.rand_like, torch.randn_like)
# These tell of a tensor, or act on the tensor itself, and compute nothing from it.
_UNCHANGED = frozenset({"__get__", "__set__", "size", "dim", "numel", "stride", "backward", "register_hook", "grad"})
_DROPOUTS = (torch.nn.functional.dropout, torch.dropout)


class _Widening(TorchFunctionMode):
    def __init__(self, dtype: Any) -> None:
        super().__init__()
        self._dtype = dtype
        self._sources: dict[int, tuple[weakref.ref[Any], Any]] = {}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name in _UNCHANGED or (name == "view" and isinstance(args[-1], torch.dtype)):
            return function(*args, **kwargs)
        if function in _DRAWS:  # other dtypes draw other numbers
            return function(*args, **kwargs | {"dtype": self._dtype}).double()
        if name == "rms_norm" and len(args) < 4 and kwargs.get("eps") is None:  # its default goes with the dtype
            kwargs = kwargs | {"eps": torch.finfo(torch.float32).eps}
        written = int(name == "__setitem__" or (name.endswith("_") and not name.endswith("__")))
        operands, kwargs = tree_map(self._widen, (args[written:], kwargs))
        return (torch.Tensor.double if function in _CASTS else function)(*args[:written], *operands, **kwargs)

    def _widen(self, value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return _WIDER.get(value, value)
        if not isinstance(value, torch.Tensor) or value.dtype not in _WIDER:
            return value
        wide = value.to(_WIDER[value.dtype])
        self._sources[id(wide)] = weakref.ref(wide), value
        return wide

    def pack(self, tensor: Any) -> Any:
        """A graph keeps the narrow weight in place of its wide copy."""
        base = tensor if tensor._base is None else tensor._base
        if (known := self._sources.get(id(base))) and not base._version and known[0]() is base:
            return known[1], tensor.shape, tensor.stride(), tensor.storage_offset()
        return tensor.detach()

    def unpack(self, packed: Any) -> Any:
        if type(packed) is not tuple:
            return packed
        return packed[0].detach().to(_WIDER[packed[0].dtype]).as_strided(*packed[1:])


@contextmanager
def in_float64(dtype: str) -> Iterator[None]:
    """Every op computes in float64, whatever the code asks for, and draws what it would draw in `dtype`.

    Weights are widened op by op, so that a model needs no wide copy.
    """
    mode, default = _Widening(getattr(torch, dtype)), torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with mode, torch.autograd.graph.saved_tensors_hooks(mode.pack, mode.unpack):
            yield
    finally:
        torch.set_default_dtype(default)


class MasksFromCpu(TorchFunctionMode):
    """Dropout on another device, with the mask that the CPU draws from the same seed."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function not in _DROPOUTS:
            return function(*args, **kwargs)
        scaled_mask = function(torch.ones_like(args[0], device="cpu"), *args[1:], **kwargs)
        return args[0] * scaled_mask.to(args[0].device)
