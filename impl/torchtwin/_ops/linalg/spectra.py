"""What the eigenvalue and singular value decompositions share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.linalg.lapack_threads import limited_threads
from torchtwin._ops.linalg.stacks import LinAlgError, diagonal_of, identity


def converged(name: str, routine: Callable[..., Any], *arguments: Any) -> Any:
    """The result of one of NumPy's iterative routines."""
    import numpy as np

    try:
        with np.errstate(all="ignore"), limited_threads(arguments[0]):
            return routine(*arguments)
    except np.linalg.LinAlgError:
        raise LinAlgError(f"{name}: did not converge; a matrix is ill-conditioned or not finite") from None


def over_gaps(matrices: Tensor, values: Tensor) -> Tensor:
    """Divides element (i, j) by values[j] − values[i], and gives zeros on the diagonal."""
    on_diagonal = identity(values) == 1
    gaps = torch.where(on_diagonal, 1, values.unsqueeze(-2) - values.unsqueeze(-1))
    return torch.where(on_diagonal, 0, matrices) / gaps


def require_no_phase(name: str, projected: Tensor) -> None:
    """A complex vector is known only up to a phase, so no loss may depend on that. `projected` is Vᴴ grad(V)."""
    if projected.is_complex() and not projected.is_meta and (diagonal_of(projected).imag.abs() > 1e-2).any():
        raise RuntimeError(f"{name}: the loss depends on the phase of a complex vector, which is arbitrary")
