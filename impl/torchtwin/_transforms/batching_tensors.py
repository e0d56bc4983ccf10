"""Batching rules of the views, copies, indexing and products that no kind describes."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._transforms.batched import BatchLevel
from torchtwin._transforms.batching import along, each_sample, in_format, padded, reduction, rule, shifted
from torchtwin._transforms.described import Args, Op
from torchtwin._transforms.stack import refusal


@rule("unsqueeze", "stack", "_lift")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    return along(level, op, args, adds=1)


@rule("cat")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    tensors = args[0]
    if len({tensor.ndim for tensor in tensors}) > 1:
        dtype = op.sketch(args).dtype
        tensors = [tensor.to(dtype) for tensor in tensors if tensor.shape != (0,)]
    return along(level, op, (tensors, args[1]))


@rule("view")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    input, size = args
    if op.names[1] == "dtype":
        op.sketch(args)
        return level.wrap(input.value.view(size))
    return level.wrap(op.call(input.value, (level.size, *(size if level.size else op.sketch(args).shape))))


@rule("expand")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    size = op.sketch(args).shape
    return level.wrap(padded(args[0].value, len(size)).expand(level.size, *size))


@rule("permute")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    return level.wrap(op.call(args[0].value, (0, *shifted(op, args[1], args[0].ndim))))


@rule("t")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    if args[0].ndim == 2:
        return level.wrap(args[0].value.transpose(1, 2))
    op.sketch(args)
    return args[0]._alias()


@rule("squeeze")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    input = args[0]
    if not input.ndim:
        op.sketch(args)
        return input._alias()
    dims = shifted(op, args[1], input.ndim) if op.dimensions else tuple(range(1, input.ndim + 1))
    return level.wrap(input.value.squeeze(dims))


@rule("as_strided")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    input, size, stride, offset = args
    samples = input.value
    if level.size > 1 and any(n > 1 and step > samples.stride(0) for n, step in zip(input.shape, input.stride())):
        raise refusal("vmap: as_strided needs the mapped dimension to be the outermost in memory")
    op.sketch(args)
    return level.wrap(op.call(samples, (level.size, *size), (samples.stride(0), *stride), offset))


@rule("clone", "_cast")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    result: Any = in_format(level, op, (args[0].value, *args[1:]))
    return args[0] if result.value is args[0].value else result


@rule("copy_", "fill_")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    input, source = args[:2]
    if level.owns(source):
        if source.ndim > (input.ndim if op.name == "copy_" else 0):
            op.sketch(args)
        return input.value.copy_(padded(source.value, input.ndim))
    if isinstance(source, Tensor) and source.ndim > input.ndim:
        op.sketch(args)
    return op.call(input.value, *args[1:])


@rule("repeat")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    op.sketch(args)
    return level.wrap(op.call(padded(args[0].value, len(args[1])), (1, *args[1])))


@rule("max", "min")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    if op.dimensions:
        return reduction(level, op, args)
    op.sketch(args)
    return args[0].amax() if op.name == "max" else args[0].amin()


@rule("_is_all_true")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    return op.call(args[0].value)


@rule("any", "all")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    # These alone reduce nothing if they are given no dimensions.
    return level.wrap(op.call(args[0].value, *args[1:])) if args[1] == () else reduction(level, op, args)


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _coordinates(level: BatchLevel, op: Op, args: Args) -> tuple[list[Any], int, int]:
    """Indices of the batch, their rank in one sample, and how many dimensions stand before theirs in its result."""
    if any(_is_mask(index) and level.owns(index) for index in args[1]):
        raise refusal("vmap: indexing by a mask has a dynamic shape, which would differ between samples")
    op.sketch(args)
    indices = [part for index in args[1] for part in (index.nonzero(as_tuple=True) if _is_mask(index) else [index])]
    places = [place for place, index in enumerate(indices) if index is not None]
    rank = max(indices[place].ndim for place in places)
    before = places[0] if places[-1] - places[0] < len(places) else 0
    return [padded(index.value, rank) if level.owns(index) else index for index in indices], rank, before


def _sample_numbers(level: BatchLevel, rank: int) -> Tensor:
    return padded(torch.arange(level.size, device="cpu"), rank)


def _moved(tensor: Tensor, start: int, count: int, to: int) -> Tensor:
    return tensor.movedim(tuple(range(start, start + count)), tuple(range(to, to + count))) if count else tensor


@rule("_index")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    indices, rank, before = _coordinates(level, op, args)
    if not level.owns(args[0]):
        return level.wrap(op.call(args[0], indices).movedim(before, 0))
    picked = op.call(args[0].value, (_sample_numbers(level, rank), *indices))
    return level.wrap(_moved(picked, 1 + rank, before, 1))


@rule("index_put_")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    input, (*skipped, last), values, accumulate = args
    is_one_mask = _is_mask(last) and level.owns(last) and all(index is None for index in skipped)
    if is_one_mask and values.numel() == 1 and not accumulate:
        if last.shape != input.shape[len(skipped) :][: last.ndim]:
            raise IndexError(f"a mask of shape {tuple(last.shape)} does not match a tensor of {tuple(input.shape)}")
        mask = last.bool().view(*last.shape, *[1] * (input.ndim - len(skipped) - last.ndim))
        return input.masked_fill_(mask, values.view(()))
    indices, rank, before = _coordinates(level, op, args)
    whole = rank + input.ndim - sum(index is not None for index in indices)
    spread = _moved(padded(level.samples(values.to(input.dtype)), whole), 1, before, 1 + rank)
    return op.call(input.value, (_sample_numbers(level, rank), *indices), spread, accumulate)


@rule("index_put")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    return level.wrap(level.samples(args[0]).clone()).index_put_(*args[1:])


@rule("index_select")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    input, dim, index = args
    if not input.ndim or index.ndim > 1:
        return each_sample(level, op, args)
    dim = shifted(op, dim, input.ndim) % (input.ndim + 1)
    if not level.owns(index):
        return level.wrap(op.call(input.value, dim, index))
    if not level.owns(input):
        picked = op.call(input, dim - 1, index.value.flatten())
        return level.wrap(picked.unflatten(dim - 1, (level.size, index.numel())).movedim(dim - 1, 0))
    shape = [*input.value.shape[:dim], index.numel(), *input.value.shape[dim + 1 :]]
    return level.wrap(input.value.gather(dim, _along_one(index, dim, shape)))


def _along_one(index: Any, dim: int, shape: Any) -> Tensor:
    """A batch of vectors as an index for each element of this shape."""
    spread: Tensor = index.value.reshape([n if d in (0, dim) else 1 for d, n in enumerate(shape)]).expand(shape)
    return spread


@rule("index_add", "index_add_", "index_copy", "index_copy_", "index_fill", "index_fill_")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    input, dim, index, source, *rest = args
    fills = op.name.startswith("index_fill")
    if not input.ndim or (level.owns(source) if fills else source.ndim != input.ndim):
        return each_sample(level, op, args)
    dim = shifted(op, dim, input.ndim) % (input.ndim + 1)
    if not level.owns(index):
        return level.wrap(op.call(level.samples(input), dim, index, source if fills else level.samples(source), *rest))
    if not op.name.startswith("index_add") or rest != [1]:
        return each_sample(level, op, args)
    op.sketch(args)
    add: Any = Tensor.scatter_add_ if op.writes else Tensor.scatter_add
    source = level.samples(source)
    return level.wrap(add(level.samples(input), dim, _along_one(index, dim, source.shape), source))


def product(level: BatchLevel, left: Any, right: Any) -> Tensor:
    """The samples of `left @ right`."""
    left_rank, right_rank = left.ndim, right.ndim
    if not level.owns(right) and right_rank <= 2:
        return torch.matmul(left.value, right)
    if not level.owns(left) and left_rank <= 2 and right_rank == 1:
        return torch.matmul(right.value, left.t())
    rank = max(left_rank, right_rank, 2)
    if right_rank == 1:
        right = level.wrap(right.value.unsqueeze(-1))
    a = padded(left.value, rank) if level.owns(left) else left.unsqueeze(0) if left_rank == 1 else left
    result = torch.matmul(a, padded(right.value, rank) if level.owns(right) else right)
    if left_rank == 1:
        result = result.squeeze(-2)
    return result.squeeze(-1) if right_rank == 1 else result


@rule("matmul", "mm", "bmm", "mv", "dot")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    if op.function is not None:
        return op.run_body(args)
    op.sketch(args)
    return level.wrap(product(level, *args))
