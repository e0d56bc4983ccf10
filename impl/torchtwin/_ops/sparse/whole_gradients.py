"""Gradients that also reach the elements which a sparse tensor does not store.

PyTorch gives those for sums and products. Every other op, and each of `torch.sparse`, gives the stored entries' alone.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import Tensors


@op()
def _sparse_linear(inputs: Tensors, compute: Any, adjoints: Any) -> Tensor:
    result: Tensor = compute()
    return result


@derivative("_sparse_linear")
def _(grad: Tensor, adjoints: Any) -> list[Tensor]:
    return [adjoint(grad) for adjoint in adjoints]


def linear_map(compute: Callable[[], Tensor], *inputs: tuple[Tensor, Callable[[Tensor], Tensor]]) -> Tensor:
    """The result of `compute`. Each input comes with the function that gives its gradient from the result's."""
    return _sparse_linear([tensor for tensor, _ in inputs], compute, [adjoint for _, adjoint in inputs])


def needs_whole_gradient(tensor: Tensor) -> bool:
    """False also where the history leads only to dense values, which would drop the rest of a costly gradient."""
    if tensor.layout is torch.strided or not (tensor.requires_grad and torch.is_grad_enabled()):
        return False
    waiting: set[Any] = {tensor.grad_fn}
    seen = set()
    while waiting:
        seen.add(node := waiting.pop())
        name = node.name() if node else ""
        if name in ("MergedBackward0", "SparseLinearBackward0", "RelaidBackward0"):
            waiting |= {earlier for earlier, _ in node.next_functions if earlier} - seen
        elif name not in ("SparseCooBackward0", "SparseCompressedBackward0"):
            return True
    return tensor.retains_grad


@op()
def _sparse_mm(input: Tensor, mat2: Tensor) -> Tensor:
    return torch.mm(input, mat2)


@derivative("_sparse_mm", "input")
def _(grad: Tensor, mat2: Tensor) -> Tensor:
    return torch.mm(grad, mat2.t().conj())


@derivative("_sparse_mm", "mat2")
def _(grad: Tensor, input: Tensor) -> Tensor:
    return torch.mm(input.t().conj(), grad)


@op()
def _sparse_mul(input: Tensor, other: Tensor) -> Tensor:
    return input * other


@derivative("_sparse_mul", "input", "other")
def _(grad: Tensor, input: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    return grad * other.conj(), grad * input.conj()
