"""Products, sums and softmax of sparse COO tensors."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor
from torchtwin._names.lazy import namespace
from torchtwin._ops.sparse.coo import _flat
from torchtwin._ops.sparse.dense_ops import _entries, add_product, masked_mm, summed

__all__ = ["DoubleTensor", "FloatTensor", "LongTensor", "addmm", "log_softmax", "mm", "softmax", "sum"]
__getattr__, __dir__ = namespace(__name__)


def mm(mat1: Tensor, mat2: Tensor) -> Tensor:
    """The product of a sparse matrix and another, which is sparse if both are. Only stored entries get a gradient."""
    return masked_mm(mat1, mat2)


def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: complex = 1, alpha: complex = 1) -> Tensor:
    """`beta * mat + alpha * (mat1 @ mat2)`, where `mat1` is sparse."""
    return add_product(mat, masked_mm(mat1, mat2), beta, alpha)


def sum(input: Tensor, dim: Any = None, dtype: torch.dtype | None = None) -> Tensor:
    """The sum over `dim`, which is dense if no indexed dimension is left."""
    if dim is None:
        return _entries(input)[1].sum(dtype=dtype)
    total = summed(input.to(dtype=dtype), dim, False)
    return total if total.sparse_dim() else total.to_dense()


def _softmax(name: str, input: Tensor, dim: int, dtype: torch.dtype | None) -> Tensor:
    if not input.is_sparse:
        raise NotImplementedError(f"sparse.{name}: expected a sparse tensor, got a dense one")
    input = input.to(dtype=dtype).coalesce()
    indices, values, indexed = input.indices(), input.values(), input.sparse_dim()
    dim = range(input.ndim)[dim]
    if dim >= indexed:
        return torch.sparse_coo_tensor(
            indices, getattr(values, name)(dim - indexed + 1), input.shape, is_coalesced=True
        )
    lanes = _flat(indices.index_fill(0, torch.tensor(dim), 0), input.shape).unique(return_inverse=True)[1]
    spread = lanes.view(-1, *[1] * input.dense_dim()).expand_as(values)
    shifted = (
        values - torch.zeros_like(values).scatter_reduce(0, spread, values.detach(), "amax", include_self=False)[lanes]
    )
    totals = torch.zeros_like(values).index_add(0, lanes, shifted.exp())[lanes]
    results = shifted.exp() / totals if name == "softmax" else shifted - totals.log()
    return torch.sparse_coo_tensor(indices, results, input.shape, is_coalesced=True)


def softmax(input: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    """Softmax among the stored entries; the others count as minus infinity."""
    return _softmax("softmax", input, dim, dtype)


def log_softmax(input: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    """The logarithm of `softmax`, at the stored entries."""
    return _softmax("log_softmax", input, dim, dtype)


class _TensorType(type):
    """A class such as `sparse.FloatTensor`, the older way to call `sparse_coo_tensor`."""

    dtype: torch.dtype

    def __call__(cls, *args: Any) -> Any:
        if not args or not isinstance(args[0], Tensor):
            size = args[0] if len(args) == 1 and isinstance(args[0], torch.Size) else args or (0,)
            return torch.sparse_coo_tensor(size=size, dtype=cls.dtype)
        return torch.sparse_coo_tensor(*args)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor) and value.is_sparse and value.dtype is cls.dtype


FloatTensor = _TensorType("FloatTensor", (), {"dtype": torch.float32})
DoubleTensor = _TensorType("DoubleTensor", (), {"dtype": torch.float64})
LongTensor = _TensorType("LongTensor", (), {"dtype": torch.int64})
