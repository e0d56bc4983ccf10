"""Reading the `dim` arguments of ops written in Python."""

from __future__ import annotations

from collections.abc import Sequence

from torchtwin import Tensor


def wrap_dim(name: str, dim: int, rank: int) -> int:
    """A dimension that may be negative, as an index. A 0-dim tensor accepts 0 and -1."""
    bound = max(rank, 1)
    if not -bound <= dim < bound:
        raise IndexError(f"{name}: dimension {dim} is out of range; expected {-bound} to {bound - 1}")
    return dim % bound


def reduced_dims(name: str, dim: int | Sequence[int] | None, rank: int) -> tuple[int, ...]:
    """The dimensions that a reduction's argument names, where none means all."""
    given = (dim,) if isinstance(dim, int) else dim or range(rank)
    return tuple(wrap_dim(name, d, rank) for d in given)


def with_kept_dims(result: Tensor, shape: Sequence[int], dims: Sequence[int]) -> Tensor:
    """The result of reducing `dims` of a tensor of `shape`, ready to broadcast against that tensor."""
    return result.reshape([1 if d in dims else size for d, size in enumerate(shape)])
