"""`vmap`, as one call for each slice."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._names.gaps import gap
from torchtwin.utils._pytree import tree_flatten, tree_leaves, tree_map


def _dim_of_each_leaf(keyword: str, dims: Any, tree: Any) -> list[int | None]:
    """`dims` is nested as `tree` is, but may stop early: one entry then serves all the leaves below it."""
    entries, spec = tree_flatten(dims)
    if not all(dim is None or isinstance(dim, int) for dim in entries):
        raise ValueError(f"vmap: {keyword} may hold only ints and None, got {dims!r}")
    try:
        parts = spec.flatten_up_to(tree)
    except ValueError as error:
        raise ValueError(f"vmap: {keyword}={dims!r} does not fit the values; {error}") from None
    return [dim for dim, part in zip(entries, parts) for _ in tree_leaves(part)]


def _slices(args: tuple[Any, ...], in_dims: Any) -> list[tuple[Any, ...]]:
    """The arguments of each call."""
    leaves, spec = tree_flatten(args)
    columns = {}
    for place, (leaf, dim) in enumerate(zip(leaves, _dim_of_each_leaf("in_dims", in_dims, args))):
        if dim is not None:
            if not isinstance(leaf, Tensor) or not -leaf.ndim <= dim < leaf.ndim:
                raise ValueError(f"vmap: input {place} has no dimension {dim} to map over; give it None in in_dims")
            # Unlike those of `unbind`, these views may be written to.
            columns[place] = [leaf.select(dim, index) for index in range(leaf.shape[dim])]
    sizes = {len(column) for column in columns.values()}
    if len(sizes) != 1:
        raise ValueError(f"vmap: needs mapped dimensions, all of one size, but their sizes are {sorted(sizes)}")
    if sizes == {0}:
        raise gap("vmap over a dimension of size 0")
    return [
        spec.unflatten(columns[place][index] if place in columns else leaf for place, leaf in enumerate(leaves))
        for index in range(sizes.pop())
    ]


def require_no_draws(name: str, state: Tensor) -> None:
    """Raises unless the default generator is still in `state`."""
    if not torch.get_rng_state().equal(state):
        raise RuntimeError(f"{name}: the function draws random numbers, which randomness='error' forbids")


def _joined(results: tuple[Any, ...], dim: int | None) -> Any:
    first = results[0]
    if dim is None:
        same = (r is first or not isinstance(r, Tensor) or r.allclose(first, 0, 0, True) for r in results)
        if not all(same):
            raise ValueError("vmap: a result differs between slices, so its entry in out_dims cannot be None")
        return first
    if not isinstance(first, Tensor):
        raise ValueError(f"vmap: the function must give tensors, got a {type(first).__name__}")
    return torch.stack(results, dim)


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """`func` over a dimension of its arguments. It runs on one slice at a time, which meets any `chunk_size`."""
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(f"vmap: randomness is 'error', 'different' or 'same', not {randomness!r}")
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"vmap: chunk_size must be positive or None, got {chunk_size}")

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        state, results = torch.get_rng_state(), []
        for arguments in _slices(args, in_dims):
            if randomness == "same":
                torch.set_rng_state(state)
            # A result may be a tensor that the next call writes to.
            results.append(tree_map(lambda r: r.clone() if isinstance(r, Tensor) else r, func(*arguments, **kwargs)))
        if randomness == "error":
            require_no_draws("vmap", state)
        spec = tree_flatten(results[0])[1]
        lone = spec.is_leaf() and isinstance(out_dims, tuple) and len(out_dims) == 1
        dims = _dim_of_each_leaf("out_dims", out_dims[0] if lone else out_dims, results[0])
        return spec.unflatten(map(_joined, zip(*map(spec.flatten_up_to, results)), dims))

    return mapped
