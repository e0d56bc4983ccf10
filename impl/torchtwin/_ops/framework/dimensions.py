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


def sliced(input: Tensor, dim: int, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    """`input[start:end:step]` along `dim`."""
    return input[(slice(None),) * wrap_dim("slice", dim, input.dim()) + (slice(start, end, step),)]


def along(vector: Tensor, dim: int, rank: int) -> Tensor:
    """A vector, ready to broadcast along dimension `dim` of a tensor of `rank` dimensions."""
    return vector.reshape([vector.numel() if d == dim else 1 for d in range(rank)])
