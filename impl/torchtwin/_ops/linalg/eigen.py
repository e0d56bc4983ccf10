"""Eigenvalues and eigenvectors. The derivatives are those of Boeddeker et al., "On the computation of complex-valued
gradients with application to statistically optimum beamforming" (2017)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.through_numpy import array_of, tensor_of
from torchtwin._ops.linalg.lapack_threads import limited_threads
from torchtwin._ops.linalg.solving import solve
from torchtwin._ops.linalg.spectra import HAS_INFINITY, HAS_NAN, over_gaps, require_no_phase, require_solved
from torchtwin._ops.linalg.stacks import (
    LinAlgError,
    blank_matrices,
    blank_vectors,
    diagonal_of,
    matrices_of,
    needs_history,
    require_factorable,
)
from torchtwin._ops.registry import derivative, op


def _hermitian(name: str, matrices: Tensor, triangle: str, with_vectors: bool) -> tuple[Tensor, Tensor]:
    require_factorable(name, matrices, square=True)
    if triangle.upper() not in ("L", "U"):
        raise RuntimeError(f"{name}: UPLO must be 'L' or 'U', got {triangle!r}")
    values, vectors, outcomes = torch._eigh(matrices, triangle.upper() == "U", with_vectors)
    # A matrix that is not finite is an error at the orders where PyTorch iterates on it, and otherwise gives NaN.
    order = matrices.size(-1)
    require_solved(name, outcomes, (HAS_INFINITY, HAS_NAN) if order < 3 or (order > 25 and with_vectors) else ())
    return values, vectors


def _converged(name: str, routine: Callable[[Any], Any], matrices: Any) -> Any:
    """The result of one of NumPy's iterative routines."""
    import numpy as np

    try:
        with np.errstate(all="ignore"), limited_threads(matrices):
            return routine(matrices)
    except np.linalg.LinAlgError:
        raise LinAlgError(f"{name}: did not converge; a matrix is ill-conditioned") from None


@op("linalg.", out=True, returns="eigenvalues eigenvectors", kind="matrices")
def eigh(input: Tensor, UPLO: str = "L") -> tuple[Tensor, Tensor]:
    """Ascending eigenvalues and their vectors, from one triangle of each Hermitian matrix."""
    return _hermitian("linalg.eigh", input, UPLO, True)


@derivative("linalg.eigh")
def _(grad: tuple[Tensor | None, Tensor | None], result: tuple[Tensor, Tensor]) -> Tensor:
    values, vectors = result
    by_values = torch.zeros_like(values) if grad[0] is None else grad[0]
    if grad[1] is None:
        return (vectors * by_values.unsqueeze(-2)) @ vectors.mH
    projected = vectors.mH @ grad[1]
    require_no_phase("linalg.eigh", projected)
    return vectors @ (over_gaps((projected - projected.mH) / 2, values) + torch.diag_embed(by_values)) @ vectors.mH


@op(kind="matrices")
def _hermitian_values(input: Tensor, triangle: str) -> Tensor:
    return _hermitian("linalg.eigvalsh", input, triangle, False)[0]


@derivative("_hermitian_values")
def _(grad: Tensor, input: Tensor, triangle: str) -> Tensor:
    # Only forward mode comes here, since it is not known beforehand to need the vectors.
    vectors = eigh(input, triangle)[1]
    return (vectors * grad.unsqueeze(-2)) @ vectors.mH


@op("linalg.", out="cast", kind="matrices")
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """The ascending eigenvalues, from one triangle of each Hermitian matrix."""
    return eigh(input, UPLO)[0] if needs_history(input) else _hermitian_values(input, UPLO)


@op("linalg.", out="cast", returns="eigenvalues eigenvectors", kind="matrices")
def eig(input: Tensor) -> tuple[Tensor, Tensor]:
    """Complex eigenvalues, in no fixed order, and their vectors of length 1."""
    import numpy as np

    require_factorable("linalg.eig", input, square=True)
    dtype = input.dtype.to_complex()
    if input.is_meta:
        return blank_vectors(input, dtype), blank_matrices(input, input.size(-1), input.size(-1), dtype)
    if not input.isfinite().all():
        raise RuntimeError("linalg.eig: a matrix holds NaN or an infinity")
    values, vectors = _converged("linalg.eig", np.linalg.eig, array_of(input))
    return tensor_of(values, input, dtype), matrices_of(vectors, input, dtype)


@derivative("linalg.eig")
def _(grad: tuple[Tensor | None, Tensor | None], input: Tensor, result: tuple[Tensor, Tensor]) -> Tensor:
    values, vectors = result
    middle = torch.diag_embed(torch.zeros_like(values) if grad[0] is None else grad[0])
    if grad[1] is not None:
        projected = vectors.mH @ grad[1]
        require_no_phase("linalg.eig", projected)
        # The vectors keep their length, so the part of the gradient that would stretch them falls away.
        stretch = vectors.mH @ (vectors * diagonal_of(projected).real.unsqueeze(-2))
        middle = middle + over_gaps(projected - stretch, values.conj())
    whole = solve(vectors.mH, middle @ vectors.mH)
    return whole if input.is_complex() else whole.real


@op("linalg.", out="cast", kind="matrices")
def eigvals(input: Tensor) -> Tensor:
    """The complex eigenvalues, in no fixed order. Those of a matrix that is not finite are NaN."""
    import numpy as np

    if needs_history(input) or input.is_meta:
        return eig(input)[0]
    require_factorable("linalg.eigvals", input, square=True)
    matrices = array_of(input)
    finite = np.isfinite(matrices).all((-2, -1))[..., None]
    values = _converged("linalg.eigvals", np.linalg.eigvals, np.where(finite[..., None], matrices, 0))
    values = np.where(finite, values, complex(np.nan, np.nan))
    return tensor_of(values, input, input.dtype.to_complex())
