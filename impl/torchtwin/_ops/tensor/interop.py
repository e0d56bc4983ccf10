"""Exchanging data with NumPy, DLPack, files, and Python's buffers and functions."""

from __future__ import annotations

import warnings
from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor, UntypedStorage
from torchtwin._ops.registry import op
from torchtwin._ops.signatures import DType


def _is_array(data: object) -> bool:
    return hasattr(data, "__array_interface__") and hasattr(data, "__len__")


@op()
def as_tensor(data: Any, dtype: DType | None = None, device: Any = None) -> Tensor:
    """A tensor of `data`, which shares its memory and history where it can."""
    if _is_array(data):
        data = torch.from_numpy(data)
    elif hasattr(data, "__dlpack__") and not isinstance(data, Tensor):
        data = torch.from_dlpack(data)
    if isinstance(data, Tensor):
        return data if dtype is None and device is None and data.is_quantized else data.to(device, dtype)
    return torch.tensor(data, dtype=dtype, device=device)


@op()
def frombuffer(buffer: Any, *, dtype: DType, count: int = -1, offset: int = 0, requires_grad: bool = False) -> Tensor:
    """A 1-dim tensor on a buffer's memory, from `offset` bytes in."""
    try:
        memory = memoryview(buffer).cast("B")
    except TypeError as error:
        raise ValueError(f"frombuffer: {type(buffer).__name__} does not offer a contiguous buffer") from error
    if count == 0 or not 0 <= offset < len(memory):
        raise ValueError(f"frombuffer: count {count} and offset {offset} leave nothing of {len(memory)} bytes")
    length = len(memory) - offset if count < 0 else count * dtype.itemsize
    if length % dtype.itemsize or offset + length > len(memory):
        raise ValueError(f"frombuffer: {length} bytes from {offset} of {len(memory)} are not whole elements of {dtype}")
    if memory.readonly:
        warnings.warn("frombuffer: the buffer is read-only, so the tensor must not be written", stacklevel=2)
    storage = UntypedStorage._borrow(memory[offset : offset + length])
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage).requires_grad_(requires_grad)


@op()
def asarray(
    obj: Any,
    *,
    dtype: DType | None = None,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """A tensor of `obj`. `copy=None` shares memory where it can, and `copy=False` raises where it cannot."""
    shared: Tensor | None = obj if isinstance(obj, Tensor) else None
    if shared is None and _is_array(obj):
        shared = torch.from_numpy(obj)
        if not obj.ndim:  # it counts as a number, and is copied
            if copy is False:
                raise ValueError("asarray: copy=False, but an array without dimensions is always copied")
            copy = True
    elif copy is False and hasattr(obj, "__array_interface__") and getattr(obj, "shape", None) == ():
        raise RuntimeError("asarray: copy=False, but a NumPy scalar is always copied")
    elif shared is None and (hasattr(obj, "__dlpack__") or type(obj).__name__ == "PyCapsule"):
        shared = torch.from_dlpack(obj)
    elif isinstance(obj, (bytes, bytearray, memoryview, UntypedStorage)) or hasattr(obj, "buffer_info"):
        shared = frombuffer(obj, dtype=dtype or torch.get_default_dtype())
    if shared is None:
        result = torch.tensor(obj, dtype=dtype, device=device)
    else:
        result = shared.to(device, dtype, copy=bool(copy))
    if copy is False and result is not shared:
        raise ValueError(f"asarray: copy=False, but this {type(obj).__name__} cannot be used without a copy")
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.requires_grad_() if requires_grad else result.detach()


@op(factory=True)
def from_file(filename: Any, shared: bool | None = None, size: int = 0, *, dtype: DType | None = None) -> Tensor:
    """The first `size` elements of a mapped file. With `shared`, writes reach the file, which grows to fit."""
    import mmap
    import os

    class MappedFile(mmap.mmap):
        filename: str | None

    dtype = dtype or torch.get_default_dtype()
    if size <= 0:
        return torch.empty(size, dtype=dtype)
    nbytes = size * dtype.itemsize
    try:
        with open(filename, "a+b" if shared else "rb") as file:
            if shared and os.fstat(file.fileno()).st_size < nbytes:
                file.truncate(nbytes)
            memory = MappedFile(file.fileno(), nbytes, access=mmap.ACCESS_WRITE if shared else mmap.ACCESS_COPY)
    except (OSError, ValueError) as error:
        raise RuntimeError(f"from_file: cannot map {nbytes} bytes of {filename}: {error}") from error
    memory.filename = os.fspath(filename) if shared else None
    return frombuffer(memory, dtype=dtype)


def _mapped_by_python(name: str, function: Any, input: Tensor, *others: Tensor) -> Tensor:
    if any(tensor.requires_grad for tensor in (input, *others)):
        raise RuntimeError(f"{name}: a Python function cannot be differentiated; call detach() first")
    if any(other.dtype is not input.dtype for other in others):
        raise TypeError(f"{name}: expected tensors of {input.dtype}, got {[other.dtype for other in others]}")
    columns = (tensor.expand_as(input).reshape(-1).tolist() for tensor in (input, *others))
    results = list(map(function, *columns))
    if any(isinstance(result, str | None) for result in results):
        raise TypeError(f"{name}: the function must return numbers")
    return input.copy_(input.new_tensor(results).view(input.shape))


@op(function=False, method=True)
def apply_(input: Tensor, callable: Any) -> Tensor:
    """Replaces each element by `callable(element)`."""
    return _mapped_by_python("apply_", callable, input)


@op(function=False, method=True)
def map_(input: Tensor, other: Tensor, callable: Any) -> Tensor:
    """Replaces each element by `callable(element, other's element)`."""
    return _mapped_by_python("map_", callable, input, other)


@op(function=False, method=True)
def map2_(input: Tensor, x: Tensor, y: Tensor, callable: Any) -> Tensor:
    """Replaces each element by `callable(element, x's element, y's element)`."""
    return _mapped_by_python("map2_", callable, input, x, y)
