"""`vmap`: the function runs once, on tensors that look like one sample and hold them all.

tensordict replaces the three stages of a call with its own, and builds those from the helpers here. So these have the
names and arguments that it expects. A level's number is its depth among the running transforms, from 1.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._transforms.batched import BatchLevel
from torchtwin._transforms.stack import state
from torchtwin.utils._pytree import TreeSpec, _broadcast_to_and_flatten, tree_flatten, tree_unflatten

__all__ = ["Tensor", "_broadcast_to_and_flatten", "tree_flatten", "tree_unflatten", "vmap"]

_Dims = Sequence[int | None]
_thread = threading.local()


def _dim_of_each_leaf(keyword: str, dims: Any, spec: TreeSpec) -> list[int | None]:
    """`dims` is nested as the values are, but may stop early: one entry then serves all the leaves below it."""
    if dims is None or isinstance(dims, int):
        return [dims] * spec.num_leaves
    if type(dims) is tuple and spec.type is tuple and len(dims) == spec.num_children:
        return [
            dim for part, child in zip(dims, spec.children_specs) for dim in _dim_of_each_leaf(keyword, part, child)
        ]
    entries, own_spec = tree_flatten(dims)
    if not all(dim is None or isinstance(dim, int) for dim in entries):
        raise ValueError(f"vmap: {keyword} may hold only ints and None, got {dims!r}")
    try:
        parts = own_spec.flatten_up_to(spec.unflatten(range(spec.num_leaves)))
    except ValueError as error:
        raise ValueError(f"vmap: {keyword} has {dims!r}, which does not fit the values; {error}") from None
    by_place = {place: dim for dim, part in zip(entries, parts) for place in tree_flatten(part)[0]}
    return [by_place[place] for place in range(spec.num_leaves)]


def _batch_size(leaves: Sequence[Any], dims: Sequence[int | None]) -> int:
    sizes = set()
    for place, (leaf, dim) in enumerate(zip(leaves, dims)):
        if dim is not None:
            if not isinstance(leaf, Tensor) or not -leaf.ndim <= dim < leaf.ndim:
                raise ValueError(f"vmap: input {place} has no dimension {dim} to map over; give it None in in_dims")
            sizes.add(leaf.size(dim))
    if len(sizes) != 1:
        raise ValueError(f"vmap: needs mapped dimensions, all of one size, but their sizes are {sorted(sizes)}")
    return sizes.pop()


def _get_name(func: Any) -> str:
    return getattr(func, "__name__", None) or repr(func)


def _add_batch_dim(tensor: Tensor, batch_dim: int, level: int) -> Any:
    return state.levels[level - 1].wrap(tensor.movedim(batch_dim, 0) if batch_dim else tensor)


def _remove_batch_dim(tensor: Tensor, level: int, batch_size: int, out_dim: int) -> Any:
    samples = state.levels[level - 1].samples(tensor)
    return samples.movedim(0, out_dim) if out_dim else samples


def _maybe_remove_batch_dim(name: str, result: Any, level: int, batch_size: int, out_dim: int | None) -> Any:
    if out_dim is None:
        if state.levels[level - 1].owns(result):
            raise ValueError("vmap: a result differs between samples, so its entry in out_dims cannot be None")
        return result
    if not isinstance(result, Tensor):
        raise ValueError(f"vmap: the function must give tensors, got a {type(result).__name__}")
    return _remove_batch_dim(result, level, batch_size, out_dim)


def _process_batched_inputs(in_dims: Any, args: Any, func: Any) -> tuple[int, _Dims, list[Any], TreeSpec]:
    if not isinstance(in_dims, (int, tuple)):
        raise ValueError(f"vmap: in_dims must be an int or a tuple, got {in_dims!r}")
    leaves, spec = tree_flatten(args)
    dims = _dim_of_each_leaf("in_dims", in_dims, spec)
    return _batch_size(leaves, dims), dims, leaves, spec


def _create_batched_inputs(dims: _Dims, leaves: Sequence[Any], level: int, spec: TreeSpec) -> Any:
    return spec.unflatten(
        [leaf if dim is None else _add_batch_dim(leaf, dim, level) for leaf, dim in zip(leaves, dims)]
    )


def _dim_of_each_result(out_dims: Any, spec: TreeSpec) -> _Dims:
    is_lone = spec.is_leaf() and isinstance(out_dims, tuple) and len(out_dims) == 1
    return _dim_of_each_leaf("out_dims", out_dims[0] if is_lone else out_dims, spec)


def _unwrap_batched(results: Any, out_dims: Any, level: int, batch_size: int, func: Any) -> Any:
    leaves, spec = tree_flatten(results)
    pairs = zip(leaves, _dim_of_each_result(out_dims, spec))
    return spec.unflatten([_maybe_remove_batch_dim("", leaf, level, batch_size, dim) for leaf, dim in pairs])


_own_wrapping = _create_batched_inputs


def _new_level(size: int, randomness: str) -> BatchLevel:
    if _create_batched_inputs is _own_wrapping:
        return BatchLevel(size, randomness)
    # tensordict keeps batched tensors from one call to the next, by their level's number, so levels are reused.
    level: BatchLevel = vars(_thread).setdefault(str(len(state.levels)), BatchLevel(size))
    level.size, level.randomness = size, randomness
    return level


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """`func` over a dimension of its arguments. It runs once, or with `chunk_size` once for each so many samples."""
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(f"vmap: randomness is 'error', 'different' or 'same', not {randomness!r}")
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"vmap: chunk_size must be positive or None, got {chunk_size}")

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        size, dims, leaves, spec = _process_batched_inputs(in_dims, args, func)

        def run(values: Sequence[Any], count: int) -> Any:
            with _new_level(count, randomness):
                level = len(state.levels)
                results = func(*_create_batched_inputs(dims, values, level, spec), **kwargs)
                return _unwrap_batched(results, out_dims, level, count, func)

        if chunk_size is None or chunk_size >= size:
            return run(leaves, size)
        start, chunks = torch.get_rng_state(), []
        for first in range(0, size, chunk_size):
            if randomness == "same":
                torch.set_rng_state(start)
            count = min(chunk_size, size - first)
            part = [leaf if dim is None else leaf.narrow(dim, first, count) for leaf, dim in zip(leaves, dims)]
            results, result_spec = tree_flatten(run(part, count))
            chunks.append(results)
        columns = zip(zip(*chunks), _dim_of_each_result(out_dims, result_spec))
        return result_spec.unflatten(parts[0] if dim is None else torch.cat(parts, dim) for parts, dim in columns)

    return mapped
