"""The functions that a checkpoint's pickle calls to rebuild tensors. The file format fixes their names and this path.

Their arguments come from a file, so each is checked before it reaches memory.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torchtwin
from torchtwin import Tensor

from ._core.layouts import LAYOUTS
from ._core.quantized_types import LEVEL_DTYPES
from ._names.gaps import gap
from .storage import TypedStorage

# An expanded tensor can claim any number of elements, and checking sparse indices reads them all.
_MAX_EXPANDED_INDICES = 2**26


def _check_geometry(offset: int, size: Sequence[int], stride: Sequence[int], capacity: int) -> None:
    where = f"size {size}, stride {stride} and offset {offset}"
    if not (isinstance(size, tuple | list) and isinstance(stride, tuple | list) and len(size) == len(stride)):
        raise RuntimeError(f"load: a tensor needs one stride for each size, but has {where}")
    if not all(isinstance(number, int) and 0 <= number < 2**63 for number in (offset, *size, *stride)):
        raise RuntimeError(f"load: a tensor has {where}, which must all be non-negative 64-bit integers")
    needed = offset + sum((length - 1) * step for length, step in zip(size, stride)) + 1
    if all(size) and needed > capacity:
        raise RuntimeError(f"load: a tensor of {where} needs {needed} elements, but its storage has {capacity}")


def _rebuild_tensor_v3(
    storage: TypedStorage,
    storage_offset: int,
    size: Sequence[int],
    stride: Sequence[int],
    requires_grad: bool,
    backward_hooks: object,
    dtype: torchtwin.dtype,
    metadata: dict[str, bool] | None = None,
) -> Tensor:
    if not isinstance(storage, TypedStorage):
        raise RuntimeError(f"load: a tensor needs a storage, but was given a {type(storage).__name__}")
    _check_geometry(storage_offset, size, stride, storage.nbytes() // dtype.itemsize)
    tensor = torchtwin.empty(0, dtype=dtype, device=storage.device).set_(
        storage.untyped(), storage_offset, size, stride
    )
    if metadata and metadata.get("conj"):
        tensor = tensor.conj().detach()
    if metadata and metadata.get("neg"):
        tensor = torchtwin._neg_view(tensor).detach()
    return tensor.requires_grad_(requires_grad)


def _rebuild_tensor_v2(
    storage: TypedStorage,
    storage_offset: int,
    size: Sequence[int],
    stride: Sequence[int],
    requires_grad: bool = False,
    backward_hooks: object = None,
    metadata: dict[str, bool] | None = None,
) -> Tensor:
    return _rebuild_tensor_v3(storage, storage_offset, size, stride, requires_grad, None, storage.dtype, metadata)


def _rebuild_tensor(storage: TypedStorage, storage_offset: int, size: Sequence[int], stride: Sequence[int]) -> Tensor:
    return _rebuild_tensor_v2(storage, storage_offset, size, stride)


def _rebuild_meta_tensor_no_storage(
    dtype: torchtwin.dtype, size: Sequence[int], stride: Sequence[int], requires_grad: bool
) -> Tensor:
    return torchtwin.empty_strided(size, stride, dtype=dtype, device="meta", requires_grad=requires_grad)


def _get_layout(name: str) -> torchtwin.layout:
    layouts = {str(layout): layout for layout in LAYOUTS}
    if name not in layouts:
        raise gap(f"the layout {name}")
    return layouts[name]


def _require_held(indices: Tensor) -> None:
    if indices.numel() > max(_MAX_EXPANDED_INDICES, indices.untyped_storage().nbytes()):
        raise RuntimeError(f"load: a sparse tensor claims {indices.numel()} indices, far more than the file holds")


def _rebuild_compressed(layout: torchtwin.layout, data: tuple[Any, ...]) -> Tensor:
    if len(data) != 4 or not all(isinstance(part, Tensor) for part in data[:3]):
        raise RuntimeError(f"load: a {layout} tensor needs two tensors of indices, its values and its size")
    compressed, plain, values, size = data
    _require_held(compressed)
    _require_held(plain)
    tensor = torchtwin.sparse_compressed_tensor(
        compressed, plain, values.detach(), size, layout=layout, check_invariants=False
    )
    torchtwin._require_entries_inside("load", tensor)
    return tensor.requires_grad_(values.requires_grad)


def _rebuild_sparse_tensor(layout: torchtwin.layout, data: tuple[Any, ...]) -> Tensor:
    if layout in (torchtwin.sparse_csr, torchtwin.sparse_csc):
        return _rebuild_compressed(layout, data)
    indices, values, size, *coalesced = data
    if layout != torchtwin.sparse_coo or indices.dim() != 2 or indices.shape[0] > len(size):
        raise RuntimeError(f"load: indices of shape {tuple(indices.shape)} do not suit a sparse tensor of size {size}")
    _require_held(indices)
    if indices.numel() and not indices.is_meta:
        for row, length in zip(indices, size):
            if int(row.min()) < 0 or int(row.max()) >= length:
                raise RuntimeError(f"load: a sparse tensor of size {tuple(size)} has an index out of range")
    is_coalesced = coalesced[0] if coalesced else None
    return torchtwin.sparse_coo_tensor(indices, values, size, is_coalesced=is_coalesced, check_invariants=False)


def _rebuild_qtensor(
    storage: TypedStorage,
    storage_offset: int,
    size: Sequence[int],
    stride: Sequence[int],
    quantizer_params: tuple[Any, ...],
    requires_grad: bool,
    backward_hooks: object,
) -> Tensor:
    from ._quantized.tensor import QuantizedTensor, Quantizer

    if storage.dtype not in LEVEL_DTYPES:
        raise RuntimeError(f"load: a quantized tensor cannot have a storage of {storage.dtype}")
    levels = _rebuild_tensor_v3(storage, storage_offset, size, stride, requires_grad, None, LEVEL_DTYPES[storage.dtype])
    match quantizer_params:
        case torchtwin.per_tensor_affine, float(scale), int(zero_point):
            return QuantizedTensor(levels, Quantizer(storage.dtype, scale, zero_point))
        case torchtwin.qscheme(), Tensor() as scales, Tensor() as zero_points, int(axis):
            if all(part.is_contiguous() for part in (scales, zero_points)) or scales.numel() <= storage.nbytes():
                quantizer = Quantizer.per_channel("load", storage.dtype, scales, zero_points, axis, size)
                return QuantizedTensor(levels, quantizer)
    raise RuntimeError("load: a quantized tensor has no valid scale and zero point")


def _restore_attributes(tensor: Tensor, state: Any) -> Tensor:
    custom = getattr(type(tensor), "__setstate__", None)
    if custom is not getattr(Tensor, "__setstate__", None) and custom is not None:
        custom(tensor, state)
        return tensor
    # A class with `__slots__` gives a pair: its dictionary and its slots.
    for attributes in state if isinstance(state, tuple) else (state,):
        for name, value in (attributes or {}).items():
            if name.startswith("__"):
                raise RuntimeError(f"load: a checkpoint may not set {name!r} on a tensor")
            setattr(tensor, name, value)
    return tensor


def _rebuild_parameter(data: Tensor, requires_grad: bool, backward_hooks: object) -> Tensor:
    return torchtwin.nn.Parameter(data, requires_grad)


def _rebuild_parameter_with_state(data: Tensor, requires_grad: bool, backward_hooks: object, state: Any) -> Tensor:
    return _restore_attributes(torchtwin.nn.Parameter(data, requires_grad), state)


def _rebuild_from_type_v2(
    rebuild: Callable[..., Tensor], cls: type[Tensor], args: tuple[Any, ...], state: Any
) -> Tensor:
    if rebuild not in _PLAIN_REBUILDERS or not issubclass(cls, Tensor):
        raise RuntimeError(f"load: {rebuild!r} and {cls!r} do not describe a tensor")
    tensor = rebuild(*args)
    if cls is not Tensor:
        tensor = tensor.detach().as_subclass(cls).requires_grad_(tensor.requires_grad)
    return _restore_attributes(tensor, state)


_PLAIN_REBUILDERS = (
    _rebuild_tensor,
    _rebuild_tensor_v2,
    _rebuild_tensor_v3,
    _rebuild_meta_tensor_no_storage,
    _rebuild_sparse_tensor,
    _rebuild_qtensor,
)
