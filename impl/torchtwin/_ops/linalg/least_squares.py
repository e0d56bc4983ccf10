"""Ranks, pseudoinverses and least squares: all drop the singular values below a threshold."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.row_major_out import written
from torchtwin._ops.linalg.eigen import eigh, eigvalsh
from torchtwin._ops.linalg.qr import geqrf, ormqr
from torchtwin._ops.linalg.stacks import (
    LinAlgError,
    are_vectors,
    common_batch,
    needs_history,
    require_factorable,
    with_batch,
)
from torchtwin._ops.linalg.svd import svd, svdvals
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import Operand


def _counted(name: str, matrices: Tensor, values: Tensor, atol: Operand | None, rtol: Operand | None) -> Tensor:
    """A mask of the singular values or eigenvalues that count as other than zero."""

    def column(tolerance: Operand) -> Tensor:
        given = torch.as_tensor(tolerance, None if isinstance(tolerance, Tensor | complex) else torch.float64)
        if given.is_complex():
            raise RuntimeError(f"{name}: a tolerance must be real, got {given.dtype}")
        return given.detach().to(values.device).unsqueeze(-1)

    absolute = column(0.0 if atol is None else atol)
    usual = torch.finfo(values.dtype).eps * max(matrices.shape[-2:])
    relative = (absolute <= 0).double() * usual if rtol is None else column(rtol)
    sizes = values.abs()
    return sizes > (torch.maximum(absolute, relative * sizes.amax(-1, True)) if sizes.size(-1) else absolute)


@op("linalg.", out="cast")
def matrix_rank(
    input: Tensor, *, atol: Operand | None = None, rtol: Operand | None = None, hermitian: bool = False
) -> Tensor:
    """How many singular values exceed both `atol` and `rtol` times the largest."""
    require_factorable("linalg.matrix_rank", input, square=hermitian)
    values = (eigvalsh if hermitian else svdvals)(input.detach())
    return _counted("linalg.matrix_rank", input, values, atol, rtol).sum(-1)


@op("linalg.matrix_rank", out="cast")
def _rank_by_tol(input: Tensor, tol: Operand, hermitian: bool = False) -> Tensor:
    return matrix_rank(input, atol=tol, rtol=0.0, hermitian=hermitian)


@op()
def _pseudoinverse(
    matrices: Tensor, atol: Operand | None, rtol: Operand | None, hermitian: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The pseudoinverse, the rank and the singular values, of which only the first has a gradient."""
    if hermitian:
        values, u = eigh(matrices)
        vh = u.mH
    else:
        u, values, vh = svd(matrices, False)
    kept = _counted("linalg.pinv", matrices, values, atol, rtol)
    return (vh.mH * torch.where(kept, values.reciprocal(), 0).unsqueeze(-2)) @ u.mH, kept.sum(-1), values


def _through_pseudoinverse(a: Tensor, p: Tensor, g: Tensor) -> Tensor:
    """The gradient of a matrix from that of its pseudoinverse `p`."""
    # Golub and Pereyra (1973), for a rank that stays the same. No product is larger than the matrix itself.
    is_wide = a.size(-2) < a.size(-1)
    if is_wide:
        a, p, g = a.mH, p.mH, g.mH
    outside, inside = g.mH @ (p @ p.mH), p @ g.mH
    whole = outside - a @ (p @ outside) + p.mH @ (inside - inside @ (p @ a) - inside.mH)
    return whole.mH if is_wide else whole


@derivative("_pseudoinverse")
def _(grad: tuple[Tensor, ...], matrices: Tensor, result: tuple[Tensor, ...]) -> Tensor:
    return _through_pseudoinverse(matrices, result[0], grad[0])


@op()
def _tall_solution(matrices: Tensor, sides: Tensor, rcond: float) -> tuple[Tensor, Tensor, Tensor]:
    """As `_pseudoinverse` times the sides. One QR of both leaves a square system with the same solution."""
    columns = matrices.size(-1)
    reduced = torch._qr(torch.cat([matrices.mT, sides.mT], -2).mT, False, False)[1][..., :columns, :]
    inverse, rank, values = _pseudoinverse(reduced[..., :columns], None, rcond, False)
    return inverse @ reduced[..., columns:], rank, values


@derivative("_tall_solution", "matrices", "sides")
def _(grad: tuple[Tensor, ...], matrices: Tensor, sides: Tensor, rcond: float) -> tuple[Tensor, Tensor]:
    inverse = _pseudoinverse(matrices, None, rcond, False)[0]
    return _through_pseudoinverse(matrices, inverse, grad[0] @ sides.mH), inverse.mH @ grad[0]


@op("linalg.", out="cast")
def pinv(input: Tensor, *, atol: Operand | None = None, rtol: Operand | None = None, hermitian: bool = False) -> Tensor:
    """The Moore–Penrose inverse, without the singular values that `matrix_rank` would not count."""
    require_factorable("linalg.pinv", input, square=hermitian)
    return _pseudoinverse(input, atol, rtol, hermitian)[0]


@op("linalg.pinv", out="cast")
def _pinv_by_rcond(input: Tensor, rcond: Operand, hermitian: bool = False) -> Tensor:
    return pinv(input, rtol=rcond, hermitian=hermitian)


@op(method=True)
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """The older form of `linalg.pinv`."""
    return pinv(input, rtol=rcond)


def _full_rank_reflectors(matrices: Tensor) -> tuple[Tensor, Tensor] | None:
    """As in LAPACK, only an exact zero on the diagonal of R is refused. A matrix of zeros passes, and gives None."""
    packed, scales = geqrf(matrices if matrices.size(-2) >= matrices.size(-1) else matrices.mH)
    lacking = (packed.diagonal(0, -2, -1) == 0).any(-1)
    if (lacking & matrices.flatten(-2).any(-1)).any():
        raise LinAlgError("linalg.lstsq: the driver 'gels' needs matrices of full rank; the others do not")
    return None if lacking.any() else (packed, scales)


@op("linalg.", returns="solution residuals rank singular_values")
def lstsq(
    input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None, out: Any = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest X that minimizes ‖AX − B‖. The driver chooses which results are filled; all but gels use the SVD."""
    require_factorable("linalg.lstsq", input, b)
    driver = "gelsy" if driver is None else driver.lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(f"linalg.lstsq: driver must be 'gels', 'gelsy', 'gelsd' or 'gelss', got {driver!r}")
    vectors = are_vectors(b, input)
    sides = b.unsqueeze(-1) if vectors else b
    rows, columns = input.shape[-2:]
    if input.dim() - b.dim() not in (0, 1) or sides.dim() < 2 or sides.size(-2) != rows:
        raise RuntimeError(f"linalg.lstsq: shapes {tuple(input.shape)} and {tuple(b.shape)} do not fit AX = B")
    if b.dim() < input.dim() and not vectors:  # As in PyTorch, its rows count as a batch all the same.
        input = with_batch(input, torch.broadcast_shapes(input.shape[:-2], b.shape[:-1]))
    reflectors = _full_rank_reflectors(input.detach()) if driver == "gels" and not input.is_meta else None
    real = input.dtype.to_real()
    eps = torch.finfo(real).eps
    rcond = 0.0 if driver == "gels" else eps * max(rows, columns) if rcond is None else eps if rcond < 0 else rcond
    batch = common_batch(input, sides)[0].shape[:-2]
    if reflectors and rows >= columns > 16 and batch == input.shape[:-2] and not needs_history(input):
        matrices, turned = input, ormqr(*reflectors, with_batch(sides, batch), transpose=True)
        found = torch.linalg.solve_triangular(reflectors[0][..., :columns, :], turned[..., :columns, :], upper=True)
        rank, values = input.new_empty(0, dtype=torch.int64), input[..., 0, :0].real
    else:
        # A product with the pseudoinverse loses more digits than a solver does, which double precision makes up for.
        wide = torch.promote_types(input.dtype, torch.float64)
        matrices, sides = input.to(wide), sides.to(wide)
        is_tall = rows >= 4 * columns > 32 and sides.size(-1) <= columns and sides.shape[:-2] == input.shape[:-2]
        if is_tall and not (needs_history(input) or needs_history(sides)):
            found, rank, values = _tall_solution(matrices, sides, rcond)
        else:
            inverse, rank, values = _pseudoinverse(matrices, None, rcond, False)
            found = inverse @ sides
    residuals = found.real.flatten()[:0].to(real, copy=True)
    if rows > columns and (driver == "gels" or (driver != "gelsy" and (rank.is_meta or (rank == columns).all()))):
        misses = matrices @ found - sides
        residuals = (misses * misses.conj()).real.sum(-2).to(real)
        if driver == "gels" and columns:  # LAPACK clears the right-hand sides of a matrix of zeros
            residuals = residuals.masked_fill(~input.flatten(-2).any(-1, True), 0)
    # LAPACK writes the solution over the right-hand sides, whose strides it keeps.
    room = input.new_zeros(*batch, sides.size(-1), max(rows, columns)).mT
    solution = room[..., :columns, :].detach().copy_(with_batch(found, batch))
    values = values.detach().to(real).expand(*batch, values.size(-1)).contiguous()
    results = (
        solution.squeeze(-1) if vectors else solution,
        residuals,
        rank.new_empty(0) if driver == "gels" else rank.expand(batch).contiguous(),
        values if driver in ("gelsd", "gelss") else values.new_empty(0),
    )
    if out is not None and out[0].numel() == 0:
        out[0].resize_(room.numel()).as_strided_(results[0].shape, results[0].stride())
    return written(results, out)
