"""What the eigenvalue and singular value decompositions share."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.linalg.stacks import LinAlgError, diagonal_of, identity

# In step with `Outcome` in kernels/decompositions.h.
HAS_INFINITY, HAS_NAN, NOT_CONVERGED = 1, 2, 3


def require_solved(name: str, outcomes: Tensor, tolerated: tuple[int, ...] = ()) -> None:
    """Raises for the first matrix that was not solved. One with a tolerated outcome keeps NaN for its results."""
    if outcomes.is_meta or not (outcomes.any() if outcomes.dim() else outcomes.item()):
        return
    for place, outcome in enumerate(outcomes.flatten().tolist()):
        if outcome and outcome not in tolerated:
            matrix = f"matrix {place} of the batch" if outcomes.dim() else "the matrix"
            fault = "did not converge" if outcome == NOT_CONVERGED else "holds NaN or an infinity"
            raise LinAlgError(f"{name}: {matrix} {fault}")


def over_gaps(matrices: Tensor, values: Tensor) -> Tensor:
    """Divides element (i, j) by values[j] − values[i], and gives zeros on the diagonal."""
    on_diagonal = identity(values) == 1
    gaps = torch.where(on_diagonal, 1, values.unsqueeze(-2) - values.unsqueeze(-1))
    return torch.where(on_diagonal, 0, matrices) / gaps


def require_no_phase(name: str, projected: Tensor) -> None:
    """A complex vector is known only up to a phase, so no loss may depend on that. `projected` is Vᴴ grad(V)."""
    if projected.is_complex() and not projected.is_meta and (diagonal_of(projected).imag.abs() > 1e-2).any():
        raise RuntimeError(f"{name}: the loss depends on the phase of a complex vector, which is arbitrary")
