"""Copies that turn, shift or repeat a tensor."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import wrap_dim
from torchtwin._ops.registry import op
from torchtwin._ops.signatures import Ints


def _flipped(name: str, input: Tensor, dim: int) -> Tensor:
    if input.dim() <= dim:
        raise RuntimeError(f"{name}: expected at least {dim + 1} dimensions, got shape {tuple(input.shape)}")
    return input.flip(dim)


@op(method=True)
def flipud(input: Tensor) -> Tensor:
    """Reverses the first dimension."""
    return _flipped("flipud", input, 0)


@op(method=True)
def fliplr(input: Tensor) -> Tensor:
    """Reverses the second dimension."""
    return _flipped("fliplr", input, 1)


@op(method=True)
def rot90(input: Tensor, k: int = 1, dims: Ints = (0, 1)) -> Tensor:
    """Makes `k` quarter turns, from the first of `dims` toward the second."""
    if len(dims) != 2 or input.dim() < 2 or len({wrap_dim("rot90", d, input.dim()) for d in dims}) < 2:
        raise RuntimeError(f"rot90: expected two different dimensions of shape {tuple(input.shape)}, got {dims}")
    if k % 2:
        return input.flip(dims[k % 4 == 1]).transpose_(*dims)
    return input.flip(dims) if k % 4 else input.clone(memory_format=torch.contiguous_format)


@op(method=True)
def roll(input: Tensor, shifts: Ints, dims: Ints | None = None) -> Tensor:
    """Shifts elements along each of `dims`, or along the flattened tensor, bringing round those that fall off."""
    if len(shifts) != len(dims or [0]):
        raise RuntimeError(f"roll: expected one shift for each dimension, got shifts {shifts} and dims {dims}")
    if not dims:
        return roll(input.reshape(-1), shifts, (0,)).view(input.shape)
    if input.numel() == 0:
        return input.clone()
    # Any other layout decides the result's as it does in `cat`.
    if 0 < input.dim() <= 64 and input.is_contiguous() and (input.dim() < 4 or input.stride(1) != 1):
        return torch._rolled(input, shifts, dims)
    for shift, dim in zip(shifts, dims):
        size = input.size(dim)
        head, tail = input.split([-shift % size, size - -shift % size], dim)
        input = torch.cat([tail, head], dim)
    return input


@op(method=True)
def tile(input: Tensor, dims: Ints) -> Tensor:
    """As `repeat`, but leading dimensions that have no count are kept as they are."""
    return input.repeat((1,) * (input.dim() - len(dims)) + tuple(dims))


def _check_length(length: int, output_size: int | None) -> None:
    if output_size not in (None, length):
        raise RuntimeError(f"repeat_interleave: the counts add up to {length}, but output_size is {output_size}")


@op("repeat_interleave")
def _repeated_indices(repeats: Tensor, *, output_size: int | None = None) -> Tensor:
    """Each index of `repeats`, as many times as it says."""
    if repeats.dim() != 1:
        raise RuntimeError(f"repeat_interleave: the counts must be a vector, got shape {tuple(repeats.shape)}")
    if repeats.dtype not in (torch.int32, torch.int64):
        raise NotImplementedError(f"repeat_interleave: the counts must be of int64 or int32, got {repeats.dtype}")
    if repeats.is_meta and output_size is not None:
        return repeats.new_empty(output_size)
    indices = torch._repeated_indices(repeats)
    if len(repeats):
        _check_length(len(indices), output_size)
    return indices


@op("repeat_interleave", method=True)
def _repeat_each(input: Tensor, repeats: Tensor, dim: int | None = None, *, output_size: int | None = None) -> Tensor:
    """Repeats each slice along `dim`, or each element, as many times as its count says."""
    if dim is None:
        input, dim = input.flatten(), 0
    if repeats.dim() > 1 or repeats.numel() not in (1, input.size(dim)):
        raise RuntimeError(f"repeat_interleave: expected 1 or {input.size(dim)} counts, got {tuple(repeats.shape)}")
    indices = torch.repeat_interleave(repeats.expand(input.size(dim)), output_size=output_size)
    return input.index_select(dim, indices)


@op("repeat_interleave", method=True)
def _repeat_all(input: Tensor, repeats: int, dim: int | None = None, *, output_size: int | None = None) -> Tensor:
    """Repeats each slice along `dim`, or each element, this many times."""
    if dim is None:
        input, dim = input.flatten(), 0
    dim = wrap_dim("repeat_interleave", dim, input.dim())
    if repeats < 0:
        raise RuntimeError(f"repeat_interleave: the count must not be negative, got {repeats}")
    _check_length(input.size(dim) * repeats, output_size)
    copies = input.unsqueeze(dim + 1).expand(*input.shape[: dim + 1], repeats, *input.shape[dim + 1 :])
    return copies.clone(memory_format=torch.contiguous_format).flatten(dim, dim + 1)
