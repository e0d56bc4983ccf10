"""`vmap`: the function runs once, on tensors that look like one sample and hold them all."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._transforms.batched import BatchLevel
from torchtwin.utils._pytree import TreeSpec, tree_flatten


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


def _unbatched(level: BatchLevel, result: Any, dim: int | None) -> Any:
    if dim is None:
        if level.owns(result):
            raise ValueError("vmap: a result differs between samples, so its entry in out_dims cannot be None")
        return result
    if not isinstance(result, Tensor):
        raise ValueError(f"vmap: the function must give tensors, got a {type(result).__name__}")
    samples = level.samples(result)
    return samples.movedim(0, dim) if dim else samples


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
        if not isinstance(in_dims, (int, tuple)):
            raise ValueError(f"vmap: in_dims must be an int or a tuple, got {in_dims!r}")
        leaves, spec = tree_flatten(args)
        dims = _dim_of_each_leaf("in_dims", in_dims, spec)
        size = _batch_size(leaves, dims)
        leaves = [leaf.movedim(dim, 0) if dim else leaf for leaf, dim in zip(leaves, dims)]

        def run(values: Sequence[Any], count: int) -> tuple[list[Any], TreeSpec, list[int | None]]:
            with BatchLevel(count, randomness) as level:
                samples = [value if dim is None else level.wrap(value) for value, dim in zip(values, dims)]
                results, result_spec = tree_flatten(func(*spec.unflatten(samples), **kwargs))
                is_lone = result_spec.is_leaf() and isinstance(out_dims, tuple) and len(out_dims) == 1
                places = _dim_of_each_leaf("out_dims", out_dims[0] if is_lone else out_dims, result_spec)
                return [_unbatched(level, result, dim) for result, dim in zip(results, places)], result_spec, places

        if chunk_size is None or chunk_size >= size:
            results, result_spec, _ = run(leaves, size)
            return result_spec.unflatten(results)
        start, chunks = torch.get_rng_state(), []
        for first in range(0, size, chunk_size):
            if randomness == "same":
                torch.set_rng_state(start)
            part = [x if dim is None else x[first : first + chunk_size] for x, dim in zip(leaves, dims)]
            results, result_spec, places = run(part, min(chunk_size, size - first))
            chunks.append(results)
        columns = zip(zip(*chunks), places)
        return result_spec.unflatten(parts[0] if dim is None else torch.cat(parts, dim) for parts, dim in columns)

    return mapped
