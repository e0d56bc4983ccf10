"""How a tensor meets subclasses, NumPy, DLPack, `copy` and `pickle`."""

from __future__ import annotations

import copy
import copyreg
from typing import Any

import torchtwin as torch
from torchtwin import _C
from torchtwin._C import Tensor
from torchtwin._core.layouts import is_compressed
from torchtwin._core.override_levels import DisableTorchFunctionSubclass
from torchtwin._tensor.extending import extends


def _as_class(result: Any, cls: type) -> Any:
    if isinstance(result, Tensor):
        return result if isinstance(result, cls) else result.as_subclass(cls)
    return type(result)(_as_class(item, cls) for item in result) if isinstance(result, (tuple, list)) else result


def _has_default_handler(cls: Any) -> bool:
    return getattr(cls.__torch_function__, "__func__", None) is vars(Tensor)["__torch_function__"].__func__


def _parts(tensor: Tensor) -> tuple[Any, ...]:
    """What `_assemble` needs. Views name one storage object, so a copy of several shares memory as they do."""
    if tensor.is_sparse:
        return tensor._indices(), tensor._values(), tuple(tensor.shape), tensor.is_coalesced()
    if is_compressed(tensor):
        return *torch._compressed_indices(tensor), tensor._values(), tuple(tensor.shape), tensor.is_sparse_csr
    geometry = tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
    return tensor.untyped_storage(), tensor.dtype, geometry, (tensor.is_conj(), tensor.is_neg())


def _assemble(cls: type, requires_grad: bool, *parts: Any) -> Tensor:
    if isinstance(parts[0], Tensor):
        tensor = (torch._sparse_assemble if len(parts) == 4 else torch._compressed_assemble)(*parts)
    else:
        storage, dtype, geometry, (conjugated, negated) = parts
        tensor = torch.empty(0, dtype=dtype, device=storage.device).set_(storage, *geometry)
        tensor = tensor.conj() if conjugated else tensor
        tensor = (tensor._neg_view() if negated else tensor).data
    return Tensor._make_subclass(cls, tensor, requires_grad)


@extends(Tensor)
class Protocols:
    __array_priority__ = 1000

    def __init_subclass__(cls, **options: Any) -> None:
        super(Tensor, cls).__init_subclass__(**options)  # type: ignore[misc]
        # The default handler would turn every result of `__torch_dispatch__` into this class.
        is_default = getattr(cls.__torch_function__, "__func__", None) is vars(Tensor)["__torch_function__"].__func__
        if "__torch_dispatch__" in vars(cls) and is_default:
            cls.__torch_function__ = _C._disabled_torch_function_impl  # type: ignore[method-assign]

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Runs the op on the tensors' own memory."""
        with _C._DisableTorchDispatch():
            return func(*args, **kwargs or {})

    @staticmethod
    def _make_wrapper_subclass(
        cls: Any,
        size: Any,
        strides: Any = None,
        storage_offset: int | None = None,
        memory_format: Any = None,
        dtype: Any = None,
        layout: Any = None,
        device: Any = None,
        pin_memory: bool = False,
        requires_grad: bool = False,
    ) -> Any:
        """An instance without memory of its own, whose `__torch_dispatch__` gives every op its meaning."""
        from torchtwin._transforms.subclasses import wrapper

        if layout not in (None, torch.strided) or pin_memory:
            raise NotImplementedError("_make_wrapper_subclass: a wrapper is strided, and its memory is not pinned")
        return wrapper(cls, size, strides, storage_offset or 0, memory_format, dtype, device).requires_grad_(
            requires_grad
        )

    @staticmethod
    def _make_subclass(cls: Any, data: Tensor, require_grad: bool = False) -> Any:
        made = _C._make_subclass(cls, data, False)
        made.requires_grad = require_grad
        return made

    def as_subclass(self: Any, cls: Any) -> Any:
        """A view of the tensor, with its history, that is an instance of `cls`."""
        view = _C._make_subclass(cls, self, True)
        if _C._is_transforming():
            from torchtwin._transforms.forward import share_tangents

            share_tangents(view, self)
        return view

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Were `==` refused between unrelated classes, Python would go on to compare identities, and say False.
        is_plain_comparison = func in (Tensor.__eq__, Tensor.eq, Tensor.ne) and all(map(_has_default_handler, types))
        if not is_plain_comparison and not all(issubclass(cls, kind) for kind in types):
            return NotImplemented
        with DisableTorchFunctionSubclass():
            return _as_class(func(*args, **kwargs or {}), cls)

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        import numpy as np

        array = self.numpy()
        return np.asarray(array, dtype) if copy is None else np.array(array, dtype, copy=copy)

    def __array_wrap__(self: Any, array: Any, context: Any = None, return_scalar: bool = False) -> Tensor:
        return torch.from_numpy(array.astype("uint8") if array.dtype == bool else array)

    def __dlpack__(
        self: Any, *, stream: Any = -1, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        from torchtwin._tensor.dlpack import export

        return export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self: Any) -> tuple[int, int]:
        from torchtwin._tensor.dlpack import device_of

        return device_of(self)

    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        from torchtwin.serialization._pickling import reduce_tensor

        return reduce_tensor(self)

    def storage(self: Any) -> Any:
        """The tensor's storage, seen as a flat run of its dtype."""
        return torch.TypedStorage(wrap_storage=self.untyped_storage(), dtype=self.dtype)

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        if not self.is_leaf:
            raise RuntimeError("deepcopy: only a leaf can be copied; detach() the tensor, or clone() it")
        if _C._is_hollow(self):
            made = memo[id(self)] = self.detach().clone().requires_grad_(self.requires_grad)
        else:
            # The storage's memo entry keeps it alive, so its id cannot pass to another one.
            made = memo[id(self)] = _assemble(type(self), self.requires_grad, *copy.deepcopy(_parts(self), memo))
        if self.grad is not None:
            made.grad = copy.deepcopy(self.grad, memo)
        vars(made).update(copy.deepcopy(vars(self), memo))
        for name in copyreg._slotnames(type(self)):  # type: ignore[attr-defined]
            if hasattr(self, name):
                setattr(made, name, copy.deepcopy(getattr(self, name), memo))
        return made
