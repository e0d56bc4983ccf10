"""Estimating a weight's largest singular value, for both forms of spectral normalisation."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn import functional as F
from torchtwin.nn.modules.module import Module


def output_dim(module: Module, dim: int | None) -> int:
    """`dim`, or else the dimension of the module's weight that counts its outputs."""
    from torchtwin.nn.modules.conv import _ConvTransposeNd

    return int(isinstance(module, _ConvTransposeNd)) if dim is None else dim


def check_count(iterations: int) -> int:
    if iterations <= 0:
        raise ValueError(f"spectral_norm: n_power_iterations must be positive, but is {iterations}")
    return iterations


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    return weight.movedim(dim, 0).reshape(weight.size(dim), -1)


def starting_vectors(matrix: Tensor, eps: float) -> list[Tensor]:
    """Random guesses at the left and the right singular vector."""
    return [F.normalize(matrix.new_empty(length).normal_(), dim=0, eps=eps) for length in matrix.shape]


def refine(matrix: Tensor, first: Tensor, second: Tensor, iterations: int, eps: float) -> None:
    """Improve both vectors in place, starting with `first`, the one on the matrix's left."""
    with torch.no_grad():
        for _ in range(iterations):
            first.copy_(F.normalize(matrix @ second, dim=0, eps=eps))
            second.copy_(F.normalize(matrix.mH @ first, dim=0, eps=eps))


def singular_value(matrix: Tensor, left: Tensor, right: Tensor) -> Tensor:
    # Copies, since a second forward changes the vectors before the first one's backward.
    return left.clone().conj() @ (matrix @ right.clone())
