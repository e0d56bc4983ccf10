"""How vmap runs an op that draws random numbers, as its `randomness` says."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._transforms import batching
from torchtwin._transforms.batched import BatchLevel
from torchtwin._transforms.described import Args, Op, decompositions, tensors_in


def draw(level: BatchLevel, op: Op, args: Args) -> Any:
    """Every level is asked, whether or not it has batched an argument."""
    is_batched = any(level.owns(tensor) for tensor in tensors_in(args))
    if op.name == "_blocked_attention":
        return _attend(level, op, args, is_batched)
    if level.randomness == "error":
        raise RuntimeError(f"vmap: {op.name} draws random numbers; pass randomness='same' or 'different' to allow that")
    if level.is_looping or (level.randomness == "same" and not is_batched):
        return level.passing_on(op.call, *args)
    return level.passing_on(_same if level.randomness == "same" else _different, level, op, args)


def _attend(level: BatchLevel, op: Op, args: Args, is_batched: bool) -> Any:
    query, key, value, mask, *options = args
    if op.named(args)["dropout"]:
        return decompositions[op.name](*args)
    if not is_batched:
        return level.passing_on(op.call, *args)
    mask = None if mask is None else mask.expand(len(query), *mask.shape[1:])
    return level.passing_on(batching.folded, level, op, (query, key, value, mask, *options))


def _takes_only_shape(op: Op, args: Args) -> bool:
    """Whether the values of the first argument make no difference."""
    is_constant = op.name == "bernoulli" and args[1] is not None
    return op.writes or op.name.endswith("_like") or op.name == "_trials" or is_constant


def _same(level: BatchLevel, op: Op, args: Args) -> Any:
    if not _takes_only_shape(op, args) or any(level.owns(tensor) for tensor in tensors_in(args[1:])):
        raise RuntimeError(f"vmap: with randomness='same', {op.name} cannot take values that differ between samples")
    model = args[0]
    drawn = op.call(level.samples(model).new_empty(model.shape), *args[1:])
    return model.copy_(drawn) if op.writes else drawn


def _different(level: BatchLevel, op: Op, args: Args) -> Any:
    named = op.named(args)
    if op.writes:
        batching.require_batched_target(level, op, args[0])
    if "size" in named:
        return level.wrap(op.call(*op.replaced(args, size=(level.size, *named["size"]))))
    if op.name == "randperm":
        return level.wrap(torch.stack([op.call(*args) for _ in range(level.size or 1)])[: level.size])
    rank = max(tensor.ndim for tensor in tensors_in(args))
    given = [batching.padded(level.samples(x), rank) if isinstance(x, Tensor) else x for x in args]
    if op.writes:
        op.call(*given)
        return args[0]
    return batching.in_format(level, op, given)
