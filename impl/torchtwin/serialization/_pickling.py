"""Turns an object into the pickle that PyTorch would write for it."""

import copyreg
import io
import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torchtwin
from torchtwin import Tensor
from torchtwin.nn import Parameter

from .. import _C, _utils
from .._names.gaps import gap
from .._tensor.storage_classes import _CLASS_OF_DTYPE, TypedStorage, is_storage
from ._names import CONSTANTS, pytorch_name

Reduction = tuple[Callable[..., Any], tuple[Any, ...]]


def reduce_plain(tensor: Tensor) -> Reduction:
    """How to rebuild a tensor's data, without its class or attributes."""
    if _C._is_hollow(tensor):
        raise gap(f"saving the wrapper subclass {type(tensor).__name__}", "Save the tensors inside it.")
    if tensor.is_sparse:
        parts = tensor._indices(), tensor._values(), tensor.size(), tensor.is_coalesced()
        return _utils._rebuild_sparse_tensor, (tensor.layout, parts)
    if tensor.layout is not torchtwin.strided:
        compressed = *torchtwin._compressed_indices(tensor), tensor.values(), tensor.size()
        return _utils._rebuild_sparse_tensor, (tensor.layout, compressed)
    geometry = tuple(tensor.shape), tuple(tensor.stride()), tensor.requires_grad
    if tensor.is_meta:
        return _utils._rebuild_meta_tensor_no_storage, (tensor.dtype, *geometry)
    storage = TypedStorage(wrap_storage=tensor.untyped_storage(), dtype=tensor.dtype)
    args: tuple[Any, ...] = (storage, tensor.storage_offset(), *geometry, OrderedDict())
    bits = {name: True for name, is_set in (("conj", tensor.is_conj()), ("neg", tensor.is_neg())) if is_set}
    metadata = (bits,) if bits else ()
    if tensor.dtype in _CLASS_OF_DTYPE:
        return _utils._rebuild_tensor_v2, (*args, *metadata)
    return _utils._rebuild_tensor_v3, (*args, tensor.dtype, *metadata)


def reduce_tensor(tensor: Tensor) -> Reduction:
    """How to rebuild a tensor with its class and attributes. Its gradient and hooks are not saved."""
    if tensor.is_quantized:
        return _reduce_quantized(tensor)
    state = _attributes(tensor)
    if isinstance(tensor, Parameter):
        args: tuple[Any, ...] = tensor.data, tensor.requires_grad, OrderedDict()
        return (_utils._rebuild_parameter_with_state, (*args, state)) if state else (_utils._rebuild_parameter, args)
    rebuild, plain = reduce_plain(tensor)
    if type(tensor) is Tensor and not state:
        return rebuild, plain
    return _utils._rebuild_from_type_v2, (rebuild, type(tensor), plain, state)


def _reduce_quantized(tensor: Any) -> Reduction:
    quantizer = tensor._quantizer
    parameters: tuple[Any, ...] = torchtwin.per_tensor_affine, quantizer.scale, quantizer.zero_point
    if quantizer.axis is not None:
        parameters = torchtwin.per_channel_affine, *parameters[1:], quantizer.axis
    geometry = tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
    plain: Reduction = _utils._rebuild_qtensor, (tensor.storage(), *geometry, parameters, False, OrderedDict())
    return (
        (_utils._rebuild_parameter, (tensor.detach(), False, OrderedDict())) if isinstance(tensor, Parameter) else plain
    )


def _attributes(tensor: Tensor) -> Any:
    custom = getattr(type(tensor), "__getstate__", None)
    if custom is not getattr(Tensor, "__getstate__", None) and custom is not None:
        return custom(tensor)
    names = copyreg._slotnames(type(tensor))  # type: ignore[attr-defined]
    slots = {name: getattr(tensor, name) for name in names if hasattr(tensor, name)}
    attributes = getattr(tensor, "__dict__", None) or None
    return (attributes, slots) if slots else attributes


def _reduce(obj: Any) -> Reduction | None:
    if isinstance(obj, Tensor):
        is_ours = type(obj).__reduce_ex__ in (Tensor.__reduce_ex__, Parameter.__reduce_ex__)
        return reduce_tensor(obj) if is_ours else None
    if isinstance(obj, torchtwin.layout):
        return _utils._get_layout, ("torch." + str(obj).rpartition(".")[2],)
    return None


_PLAIN = frozenset({int, float, str, bool, bytes, tuple, list, dict, type(None)})


def dumps(obj: object, refer_to: Callable[[Any], tuple[Any, ...]], pickle_module: Any, protocol: int) -> bytes:
    """Pickle `obj`, leaving its storages to `refer_to`."""
    # Only the pickler that is written in Python lets a class go under another name than its own.
    base: Any = pickle._Pickler if pickle_module.Pickler is pickle.Pickler else pickle_module.Pickler
    if not issubclass(base, pickle._Pickler):
        raise gap(f"saving with {pickle_module.__name__}", "Use pickle or dill.")

    class Pickler(base):
        def persistent_id(self, obj: Any) -> tuple[Any, ...] | None:
            return refer_to(obj) if type(obj) not in _PLAIN and is_storage(obj) else None

        def save(self, obj: Any, save_persistent_id: bool = True) -> None:
            if type(obj) in _PLAIN or id(obj) in self.memo:
                super().save(obj, save_persistent_id)
            elif reduction := _reduce(obj):
                self.save_reduce(*reduction, obj=obj)
            elif (callable(obj) or isinstance(obj, CONSTANTS)) and (name := pytorch_name(obj)):
                self.write(pickle.GLOBAL + "{}\n{}\n".format(*name).encode())
                self.memoize(obj)
            else:
                super().save(obj, save_persistent_id)

    buffer = io.BytesIO()
    Pickler(buffer, protocol).dump(obj)
    return buffer.getvalue()
