"""Products and sums of sparse COO tensors."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin._api.sparse import *  # noqa: F403
from torchtwin._C import Tensor


def mm(mat1: Tensor, mat2: Tensor) -> Tensor:
    """The product of a sparse matrix and another, which is sparse if both are."""
    return torch.mm(mat1, mat2)


def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: complex = 1, alpha: complex = 1) -> Tensor:
    """`beta * mat + alpha * (mat1 @ mat2)`, where `mat1` is sparse."""
    return torch.addmm(mat, mat1, mat2, beta=beta, alpha=alpha)


def sum(input: Tensor, dim: Any = None, dtype: torch.dtype | None = None) -> Tensor:
    """The sum over `dim`, which is dense if no indexed dimension is left."""
    if dim is None:
        return input.sum(dtype=dtype)
    total = input.to_dense().sum(dim, dtype=dtype)
    summed = {d % input.ndim for d in ((dim,) if isinstance(dim, int) else dim)}
    left = len(set(range(input.sparse_dim())) - summed)
    return total.to_sparse(left) if left else total
