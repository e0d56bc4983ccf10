"""The singular value decomposition."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.linalg.spectra import HAS_INFINITY, over_gaps, require_no_phase, require_solved
from torchtwin._ops.linalg.stacks import column_major, diagonal_of, needs_history, require_factorable
from torchtwin._ops.registry import derivative, op


def _require_decomposable(name: str, matrices: Tensor, driver: str | None) -> None:
    require_factorable(name, matrices)
    if driver is not None:
        raise RuntimeError(f"{name}: driver={driver!r} chooses among GPU routines; leave it at None")


@op("linalg.", out=True, returns="U S Vh", kind="matrices")
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """U, the singular values from the largest, and Vᴴ. A pair of vectors may differ from PyTorch's in sign."""
    _require_decomposable("linalg.svd", A, driver)
    u, s, vh, outcomes = torch._svd(A, full_matrices, True)
    require_solved("linalg.svd", outcomes)
    return u, s, vh


@derivative("linalg.svd")
def _(grad: tuple[Tensor | None, ...], result: tuple[Tensor, Tensor, Tensor]) -> Tensor:
    # Townsend, "Differentiating the SVD" (2016); the complex term is from Wan and Zhang (2019).
    s = result[1]
    order = s.size(-1)
    u, vh = result[0][..., :order], result[2][..., :order, :]
    by_s = torch.zeros_like(s) if grad[1] is None else grad[1]
    if grad[0] is None and grad[2] is None:
        return (u * by_s.unsqueeze(-2)) @ vh
    by_u = torch.zeros_like(u) if grad[0] is None else grad[0][..., :order]
    by_vh = torch.zeros_like(vh) if grad[2] is None else grad[2][..., :order, :]
    left, right = u.mH @ by_u, vh @ by_vh.mH
    require_no_phase("linalg.svd", (left + right) * 2)
    across, down = s.unsqueeze(-2), s.unsqueeze(-1)
    if u.is_complex() and grad[0] is not None and grad[2] is not None:
        by_s = by_s + diagonal_of(left).imag / s * 1j
    middle = over_gaps((left - left.mH) * across + down * (right - right.mH), s * s) + torch.diag_embed(by_s)
    whole = u @ middle @ vh
    if u.size(-2) > order and grad[0] is not None:
        whole = whole + ((by_u - u @ left) / across) @ vh
    if vh.size(-1) > order and grad[2] is not None:
        whole = whole + u @ ((by_vh - right.mH @ vh) / down)
    return whole


@op(kind="matrices")
def _singular_values(A: Tensor) -> Tensor:
    _, values, _, outcomes = torch._svd(A, False, False)
    require_solved("linalg.svdvals", outcomes, (HAS_INFINITY,))
    return values


@derivative("_singular_values")
def _(grad: Tensor, A: Tensor) -> Tensor:
    # Only forward mode comes here, since it is not known beforehand to need the vectors.
    u, _, vh = svd(A, False)
    return (u * grad.unsqueeze(-2)) @ vh


@op("linalg.", out=True, kind="matrices")
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """The singular values, from the largest. Those of a matrix with an infinity are NaN."""
    _require_decomposable("linalg.svdvals", A, driver)
    return svd(A, False)[1] if needs_history(A) else _singular_values(A)


@op("svd", method=True, out=True, returns="U S V")
def _older_svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """The older form of `linalg.svd`, which gives V rather than Vᴴ. Without `compute_uv`, U and V are zeros."""
    if compute_uv:
        u, s, vh = svd(input, not some)
        return u, s, vh.mH
    s = svdvals(input)
    u, v = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return u, s, column_major(v)
