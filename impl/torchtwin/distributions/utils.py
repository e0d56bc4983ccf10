"""Conversions that distributions share, and that user-defined ones import from this path."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Number
from typing import Any, Generic, TypeVar, overload

import torchtwin as torch
from torchtwin import Tensor

__all__ = [
    "broadcast_all",
    "clamp_probs",
    "euler_constant",
    "lazy_property",
    "logits_to_probs",
    "probs_to_logits",
    "tril_matrix_to_vec",
    "vec_to_tril_matrix",
]

euler_constant = 0.5772156649015329
_T = TypeVar("_T")


class lazy_property(Generic[_T]):
    """A property computed once. It records gradients even if first read under `no_grad`, as later readers share it."""

    def __init__(self, wrapped: Callable[[Any], _T]) -> None:
        self.wrapped = wrapped
        self.__doc__ = wrapped.__doc__

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> lazy_property[_T]: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> _T: ...
    def __get__(self, instance: object, owner: type | None = None) -> _T | lazy_property[_T]:
        if instance is None:
            return self
        with torch.enable_grad():
            result = vars(instance)[self.wrapped.__name__] = self.wrapped(instance)
        return result


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype of the first tensor, or the default dtype."""
    for value in values:
        if not isinstance(value, (Tensor, Number)):
            raise ValueError(f"broadcast_all: needs tensors or numbers, but got a {type(value).__name__}")
    like = next((value for value in values if isinstance(value, Tensor)), None)
    dtype, device = (torch.get_default_dtype(), None) if like is None else (like.dtype, like.device)
    tensors = [v if isinstance(v, Tensor) else torch.tensor(v, dtype=dtype, device=device) for v in values]
    return tuple(torch.broadcast_tensors(*tensors))


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities moved one epsilon inside (0, 1), where their logarithms are finite."""
    margin = torch.finfo(probs.dtype).eps
    return probs.clamp(margin, 1 - margin)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Probabilities from log-odds if `is_binary`, else from log-weights along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of `logits_to_probs`, kept finite."""
    inside = clamp_probs(probs)
    return inside.log() - (-inside).log1p() if is_binary else inside.log()


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The entries on and below diagonal `diag`, row by row."""
    side = mat.shape[-1]
    if not -side <= diag < side:
        raise ValueError(f"tril_matrix_to_vec: diag must lie in [{-side}, {side - 1}], but is {diag}")
    rows, columns = torch.tril_indices(side, side, diag)
    return mat[..., rows, columns]


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above."""
    side = max(-diag, diag + 1, 0)
    while (count := sum(min(side, max(0, row + diag + 1)) for row in range(side))) < vec.shape[-1]:
        side += 1
    if count != vec.shape[-1]:
        raise ValueError(f"vec_to_tril_matrix: {vec.shape[-1]} entries fill no triangle up to diagonal {diag}")
    rows, columns = torch.tril_indices(side, side, diag)
    matrix = vec.new_zeros((*vec.shape[:-1], side, side))
    matrix[..., rows, columns] = vec
    return matrix


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.flatten(-dim).sum(-1) if dim else value


def _standard_normal(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.randn(shape, dtype=dtype, device=device)


def _diagonal(matrix: Tensor) -> Tensor:
    return matrix.diagonal(0, -2, -1)


def _softplus(x: Tensor) -> Tensor:
    """log(1 + eˣ), without the cut-off of `nn.functional.softplus`."""
    return torch.logaddexp(x, x.new_zeros(()))
