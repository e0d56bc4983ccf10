"""Checks of a collective's arguments, and tensors as the bytes that MPI moves."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Sequence
from typing import Any

from torchtwin._C import Tensor
from torchtwin.distributed._process_group import ProcessGroup
from torchtwin.distributed._world import get_group_rank, member_of


def group_for(call: str, group: Any) -> ProcessGroup | None:
    """None, with a warning, for a rank that is not in the group and so does nothing."""
    found = member_of(group)
    if found is None:
        warnings.warn(f"{call}: this rank is not in the group, so the call does nothing", stacklevel=3)
    return found


def rank_in(call: str, group: ProcessGroup, rank: int | None, group_rank: int | None) -> int:
    """The rank in the group, which the program gives either so or as a rank of the default group."""
    if (rank is None) == (group_rank is None):
        raise ValueError(f"{call}: needs either a global rank or a rank in the group, got {rank} and {group_rank}")
    if rank is not None and group.group_desc != "default_pg":
        return get_group_rank(group, operator.index(rank))
    found = operator.index(rank if group_rank is None else group_rank)  # type: ignore[arg-type]
    if not 0 <= found < group.size():
        raise RuntimeError(f"{call}: a group of {group.size()} has no rank {found}")
    return found


def check_tensors(call: str, *tensors: object) -> None:
    """They must be dense, and of one dtype."""
    dtypes = set()
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{call}: needs a tensor, got {type(tensor).__name__}")
        if tensor.is_meta or tensor.is_quantized or str(tensor.layout) != "torch.strided":
            raise RuntimeError(f"{call}: needs a plain tensor on the CPU, got a {tensor.layout} one on {tensor.device}")
        dtypes.add(tensor.dtype)
    if len(dtypes) > 1:
        raise ValueError(f"{call}: the tensors must have one dtype, got {sorted(map(str, dtypes))}")


def check_list(call: str, group: ProcessGroup, tensors: Any, like: Tensor, has_its_shape: bool = True) -> None:
    """There must be one for each rank."""
    if not isinstance(tensors, list):
        raise TypeError(f"{call}: needs a list of tensors, got {type(tensors).__name__}")
    check_tensors(call, like, *tensors)
    if len(tensors) != group.size():
        raise RuntimeError(f"{call}: needs a tensor for each of {group.size()} ranks, got {len(tensors)}")
    if has_its_shape and any(tensor.shape != like.shape for tensor in tensors):
        shapes = [tuple(tensor.shape) for tensor in tensors]
        raise RuntimeError(f"{call}: each tensor of the list must have the shape {tuple(like.shape)}, got {shapes}")


def contents(tensor: Tensor) -> str:
    """What the ranks must agree on."""
    return f"{tensor.numel()} {str(tensor.dtype).removeprefix('torch.')}"


def _is_plain(tensor: Tensor) -> bool:
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def flat(tensor: Tensor) -> Tensor:
    """The elements in a row, outside autograd: the tensor's own memory if they lie so there, and else a copy."""
    data = tensor.data
    return data.view(-1) if _is_plain(data) else data.new_empty(data.shape).copy_(data).view(-1)


def write_back(tensor: Tensor, row: Tensor) -> None:
    """Completes a write into `flat(tensor)`."""
    if not _is_plain(tensor):
        tensor.data.copy_(row.view(tensor.shape))


def joined(tensors: Sequence[Tensor]) -> Tensor:
    """A copy of all their elements in one row."""
    row = tensors[0].data.new_empty(sum(tensor.numel() for tensor in tensors))
    for tensor, part in zip(tensors, row.split([tensor.numel() for tensor in tensors])):
        part.view(tensor.shape).copy_(tensor.data)
    return row


def spread(row: Tensor, tensors: Sequence[Tensor]) -> None:
    """The reverse of `joined`."""
    for tensor, part in zip(tensors, row.split([tensor.numel() for tensor in tensors])):
        tensor.data.copy_(part.view(tensor.shape))


def memory(row: Tensor) -> memoryview:
    """A contiguous tensor's bytes. Its storage cannot be resized while they are held."""
    start = row.storage_offset() * row.itemsize
    return memoryview(row.untyped_storage())[start : start + row.nbytes]
