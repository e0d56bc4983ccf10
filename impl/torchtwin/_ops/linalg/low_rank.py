"""Randomized low-rank decompositions, after Halko, Martinsson and Tropp, "Finding structure with randomness" (2009)."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._core.layouts import strided
from torchtwin._ops.linalg.qr import qr
from torchtwin._ops.linalg.stacks import require_factorable, require_matrices
from torchtwin._ops.linalg.svd import svd
from torchtwin._ops.registry import op


@op()
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V of rank `q` that approximate A − M, from `niter` steps of subspace iteration."""
    if not torch.is_autocast_enabled("cpu"):  # which casts the factors
        require_factorable("svd_lowrank", A)
    shift = None if M is None else M.broadcast_to(A.shape)
    tall, flat = (A.t() if A.layout is not strided else A.mH), A
    is_wide = A.size(-2) < A.size(-1)
    if is_wide:
        shift = None if shift is None else shift.mH
    else:
        tall, flat = flat, tall

    # A and M stay apart, since A may be sparse.
    def forth(basis: Tensor) -> Tensor:
        return tall @ basis if shift is None else tall @ basis - shift @ basis

    def back(basis: Tensor) -> Tensor:
        return flat @ basis if shift is None else flat @ basis - shift.mH @ basis

    basis = qr(forth(torch.randn(tall.size(-1), 6 if q is None else q, dtype=A.dtype, device=A.device)))[0]
    for _ in range(2 if niter is None else niter):
        basis = qr(forth(qr(back(basis))[0]))[0]
    u, s, vh = svd(back(basis).mH, False)
    return (vh.mH, s, basis @ u) if is_wide else (basis @ u, s, vh.mH)


@op()
def pca_lowrank(A: Tensor, q: int | None = None, center: bool = True, niter: int = 2) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of rows of samples about their mean. The columns of V are the principal directions."""
    require_matrices("pca_lowrank", A)
    most = min(A.shape[-2:])
    q = min(6, most) if q is None else q
    if not 0 <= q <= most or niter < 0:
        raise ValueError(f"pca_lowrank: needs q from 0 to {most} and niter ≥ 0, got q={q} and niter={niter}")
    if center and A.layout is not strided:
        return svd_lowrank(A, q, niter, (A.t() @ torch.ones(len(A), 1, dtype=A.dtype)).mT / len(A))
    return svd_lowrank(A - A.mean(-2, True) if center else A, q, niter)
