"""What ops on stacks of matrices share: their checks, their layout and their failures."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.through_numpy import tensor_of
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import DType


class LinAlgError(RuntimeError):
    """A matrix is singular or not positive definite, or an iteration on it did not converge."""

    __module__ = "torchtwin.linalg"


def require_matrices(name: str, matrices: Tensor, square: bool = False) -> None:
    if matrices.dim() < 2 or (square and matrices.size(-1) != matrices.size(-2)):
        raise RuntimeError(f"{name}: needs {'square ' * square}matrices, got shape {tuple(matrices.shape)}")


def require_factorable(name: str, matrices: Tensor, *others: Tensor, square: bool = False) -> None:
    """Matrices of a dtype that can be factored, which the other tensors share."""
    require_matrices(name, matrices, square)
    if matrices.dtype not in (torch.float32, torch.float64, torch.complex64, torch.complex128):
        raise NotImplementedError(f"{name}: needs float32, float64, complex64 or complex128, got {matrices.dtype}")
    for other in others:
        if other.dtype is not matrices.dtype:
            raise RuntimeError(f"{name}: needs tensors of one dtype, got {matrices.dtype} and {other.dtype}")


def require_inexact(name: str, tensor: Tensor) -> None:
    if not (tensor.is_floating_point() or tensor.is_complex()):
        raise RuntimeError(f"{name}: needs a floating or complex tensor, got {tensor.dtype}")


def require_system(name: str, matrices: Tensor, sides: Tensor, left: bool = True) -> None:
    """Square matrices A and right-hand sides B that fit AX = B, or XA = B."""
    require_factorable(name, matrices, sides, square=True)
    if sides.dim() < 2 or sides.size(-2 if left else -1) != matrices.size(-1):
        shapes = f"{tuple(matrices.shape)} and {tuple(sides.shape)}"
        raise RuntimeError(f"{name}: shapes {shapes} do not fit {'AX' if left else 'XA'} = B")


def require_success(name: str, info: Tensor, failure: str, error: type[Exception] = LinAlgError) -> None:
    """Raises for the first matrix whose code is not zero. `failure` has a place for the code."""
    if info.is_meta or not (info.any() if info.dim() else info.item()):
        return
    place, code = next((place, code) for place, code in enumerate(info.flatten().tolist()) if code)
    raise error(f"{name}: {f'matrix {place} of the batch' if info.dim() else 'the matrix'} {failure.format(code)}")


def are_vectors(sides: Tensor, matrices: Tensor) -> bool:
    """Whether right-hand sides are vectors, rather than matrices."""
    return sides.dim() == 1 or sides.shape == matrices.shape[:-1]


def with_batch(matrices: Tensor, batch: tuple[int, ...]) -> Tensor:
    return matrices if matrices.shape[:-2] == batch else matrices.expand(*batch, *matrices.shape[-2:])


def common_batch(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Both stacks, broadcast in all but their last two dimensions."""
    if first.shape[:-2] == second.shape[:-2]:
        return first, second
    batch = torch.broadcast_shapes(first.shape[:-2], second.shape[:-2])
    return with_batch(first, batch), with_batch(second, batch)


def column_major(matrices: Tensor) -> Tensor:
    """The layout that LAPACK leaves, and so PyTorch's results have."""
    return matrices.resolve_conj().mT.contiguous().mT


def matrices_of(array: Any, like: Tensor, dtype: DType | None = None) -> Tensor:
    """A NumPy stack as a column-major tensor."""
    return tensor_of(array, like, dtype, (*range(array.ndim - 2), array.ndim - 1, array.ndim - 2))


def blank_matrices(like: Tensor, rows: int, columns: int, dtype: DType | None = None) -> Tensor:
    """A result for a stack on the meta device."""
    return like.new_empty(*like.shape[:-2], columns, rows, dtype=dtype).mT.detach()


def blank_vectors(like: Tensor, dtype: DType) -> Tensor:
    """Likewise, with one number for each element of a matrix's diagonal."""
    return like.new_empty(*like.shape[:-2], min(like.shape[-2:]), dtype=dtype)


def identity(like: Tensor, rows: int | None = None, columns: int | None = None) -> Tensor:
    """One identity matrix, by default of the order of `like`."""
    rows = like.size(-1) if rows is None else rows
    return torch.eye(rows, rows if columns is None else columns, dtype=like.dtype, device=like.device)


def diagonal_of(matrices: Tensor) -> Tensor:
    return matrices.diagonal(0, -2, -1)


def needs_history(tensor: Tensor) -> bool:
    return tensor.requires_grad and torch.is_grad_enabled()


@op()
def _without_gradient(input: Tensor) -> Tensor:
    """Stays in the graph, but leaves the input's gradient undefined."""
    return input


@derivative("_without_gradient")
def _(grad: Tensor) -> None:
    return None
