"""Products, sums and softmax of sparse tensors."""

from __future__ import annotations

from contextlib import ContextDecorator
from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor as Tensor
from torchtwin._names.lazy import namespace
from torchtwin._ops.sparse import compressed
from torchtwin._ops.sparse.coo import InvariantChecks, _flat
from torchtwin._ops.sparse.dense_ops import _entries, summed
from torchtwin._ops.sparse.matrix_products import add_product, masked_mm, reduced_mm

__all__ = [
    "BFloat16Tensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor", "HalfTensor", "IntTensor",
    "LongTensor", "ShortTensor", "addmm", "check_sparse_tensor_invariants", "log_softmax", "mm", "sampled_addmm",
    "softmax", "spdiags", "sum",
]  # fmt: skip
__getattr__, __dir__ = namespace(__name__)


def mm(mat1: Tensor, mat2: Tensor, reduce: str | None = None) -> Tensor:
    """The product of a sparse matrix and another, which is sparse if both are. Only stored entries get a gradient.

    For a CSR matrix by a dense one, `reduce` says how a row's terms are combined: "sum", "mean", "amax" or "amin".
    """
    return masked_mm(mat1, mat2) if reduce is None else reduced_mm(mat1, mat2, reduce)


def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: complex = 1, alpha: complex = 1) -> Tensor:
    """`beta * mat + alpha * (mat1 @ mat2)`, where `mat1` is sparse."""
    return add_product(mat, masked_mm(mat1, mat2), beta, alpha)


def sampled_addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: complex = 1, alpha: complex = 1) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`, computed only at the entries of the CSR tensor `input`."""
    if (input.layout, mat1.layout, mat2.layout) != (torch.sparse_csr, torch.strided, torch.strided):
        raise RuntimeError("sampled_addmm: needs a sparse_csr tensor and two dense ones")
    if not input.dtype is mat1.dtype is mat2.dtype:
        raise RuntimeError(f"sampled_addmm: needs one dtype, got {input.dtype}, {mat1.dtype} and {mat2.dtype}")
    batch, (height, width) = mat1.shape[:-2], input.shape[-2:]
    fits = mat1.ndim > 1 and mat1.shape[-2] == height and mat2.shape == (*batch, mat1.shape[-1], width)
    if not fits or input.dense_dim() or input.shape[:-2] not in ((), batch):
        shapes = f"{tuple(mat1.shape)} by {tuple(mat2.shape)} at the entries of {tuple(input.shape)}"
        raise RuntimeError(f"sampled_addmm: cannot sample the product of {shapes}")
    if input.ndim < mat1.ndim:
        parts = input.crow_indices(), input.col_indices(), input.values()
        rows, columns, entries = (part.repeat(*batch, 1) for part in parts)
        input = torch.sparse_csr_tensor(rows, columns, entries, (*batch, height, width))
    places, values = compressed.coordinates(input), input.values()
    rows, columns = places[-2], places[-1]
    if batch:
        matrices = _flat(places[:-2], batch)
        rows, columns = matrices * height + rows, matrices * width + columns
    samples = torch._sampled_products(mat1.flatten(0, -2), mat2.mT.flatten(0, -2), rows, columns)
    return compressed.with_values(input, add_product(values, samples.view(values.shape), beta, alpha))


def spdiags(diagonals: Tensor, offsets: Tensor, shape: Any, layout: Any = None) -> Tensor:
    """The sparse matrix that has `diagonals[k, j]` in column j, on the diagonal `offsets[k]`."""
    diagonals, offsets = torch.atleast_2d(diagonals), torch.atleast_1d(offsets)
    if diagonals.ndim != 2 or offsets.shape != diagonals.shape[:1] or offsets.dtype is not torch.int64:
        raise RuntimeError("spdiags: needs a matrix of diagonals, and an int64 offset for each of its rows")
    if len(shape) != 2 or len(offsets.unique()) < len(offsets):
        raise RuntimeError(f"spdiags: needs the shape of a matrix, got {tuple(shape)}, and offsets that all differ")
    diagonals = diagonals[:, : shape[1]]
    columns = torch.arange(diagonals.size(1)).expand_as(diagonals)
    rows = columns - offsets[:, None]
    inside = (rows >= 0) & (rows < shape[0])
    made = torch.sparse_coo_tensor(torch.stack([rows[inside], columns[inside]]), diagonals[inside], shape)
    return made.to_sparse(layout=layout)


class check_sparse_tensor_invariants(ContextDecorator):
    """Sets whether the constructors of sparse tensors check their indices: for a block, a function, or from now on."""

    def __init__(self, enable: bool = True) -> None:
        self.state = enable
        self._before: list[bool] = []

    def __enter__(self) -> None:
        self._before.append(InvariantChecks.enabled)
        InvariantChecks.enabled = self.state

    def __exit__(self, *exception: object) -> None:
        InvariantChecks.enabled = self._before.pop()

    @staticmethod
    def is_enabled() -> bool:
        return InvariantChecks.enabled

    @staticmethod
    def enable() -> None:
        InvariantChecks.enabled = True

    @staticmethod
    def disable() -> None:
        InvariantChecks.enabled = False


def sum(input: Tensor, dim: Any = None, dtype: torch.dtype | None = None) -> Tensor:
    """The sum over `dim`, which is dense if no indexed dimension is left."""
    input = compressed.as_coo(input)
    if dim is None:
        return _entries(input)[1].sum(dtype=dtype)
    total = summed(input.to(dtype=dtype), dim, False)
    return total if total.sparse_dim() else total.to_dense()


def _softmax(name: str, input: Tensor, dim: int, dtype: torch.dtype | None) -> Tensor:
    if not input.is_sparse:
        raise NotImplementedError(f"sparse.{name}: expected a torch.sparse_coo tensor, got a {input.layout} one")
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
HalfTensor = _TensorType("HalfTensor", (), {"dtype": torch.float16})
BFloat16Tensor = _TensorType("BFloat16Tensor", (), {"dtype": torch.bfloat16})
IntTensor = _TensorType("IntTensor", (), {"dtype": torch.int32})
ShortTensor = _TensorType("ShortTensor", (), {"dtype": torch.int16})
CharTensor = _TensorType("CharTensor", (), {"dtype": torch.int8})
ByteTensor = _TensorType("ByteTensor", (), {"dtype": torch.uint8})
