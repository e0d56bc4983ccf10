"""The LU factorization with partial pivoting, A = PLU."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.row_major_out import written
from torchtwin._ops.linalg.stacks import (
    column_major,
    common_batch,
    identity,
    require_factorable,
    require_matrices,
    require_success,
    require_system,
    with_batch,
)  # fmt: skip
from torchtwin._ops.linalg.triangular import substitute
from torchtwin._ops.registry import derivative, op

SINGULAR = "is singular: pivot {} of its LU factorization is zero"


def _swapped(matrices: Tensor, pivots: Tensor, undo: bool = False) -> Tensor:
    """PᵀB, or with `undo` PB."""
    if pivots.is_meta:
        return common_batch(matrices, pivots.unsqueeze(-1))[0]
    matrices, order = common_batch(matrices, torch._pivot_order(pivots, matrices.size(-2)).unsqueeze(-1))
    order = order.expand(matrices.shape)
    return torch.empty_like(matrices).scatter_(-2, order, matrices) if undo else matrices.gather(-2, order)


def solve_factored(factors: Tensor, pivots: Tensor, sides: Tensor, adjoint: bool = False) -> Tensor:
    """A⁻¹B, or A⁻ᴴB, unchecked."""
    if adjoint:
        halfway = substitute(factors.mH, sides, upper=False)
        return column_major(_swapped(substitute(factors.mH, halfway, upper=True, unit=True), pivots, undo=True))
    return substitute(factors, substitute(factors, _swapped(sides, pivots), upper=False, unit=True), upper=True)


@derivative("_lu")
def _(grad: tuple[Tensor, ...], result: tuple[Tensor, ...]) -> Tensor:
    factors, pivots, _ = result
    rows, columns = factors.shape[-2:]
    order = min(rows, columns)
    square, by_square = factors[..., :order, :order], grad[0][..., :order, :order]
    # What lies beyond the square is a triangular solve, which passes its share back to L or U.
    if rows < columns:
        beyond = substitute(square.mH, grad[0][..., order:], upper=True, unit=True)
        by_square = by_square - (beyond @ factors[..., order:].mH).tril(-1)
    elif rows > columns:
        beyond = substitute(square.mH, grad[0][..., order:, :], upper=False, left=False)
        by_square = by_square - (factors[..., order:, :].mH @ beyond).triu()
    lower, upper = square.tril(-1) + identity(square), square.triu()
    middle = (lower.mH @ by_square.tril(-1)).tril(-1) + (by_square.triu() @ upper.mH).triu()
    whole = substitute(upper.mH, substitute(lower.mH, middle, upper=True, unit=True), upper=False, left=False)
    if rows != columns:
        whole = torch.cat([whole, beyond], -1 if rows < columns else -2)
    return _swapped(whole, pivots, undo=True)


def _factored(name: str, matrices: Tensor, pivot: bool, check: bool) -> tuple[Tensor, Tensor, Tensor]:
    require_factorable(name, matrices)
    if not pivot:
        raise RuntimeError(f"{name}: pivot=False is not available on the CPU")
    factors, pivots, info = torch._lu(matrices)
    if check:
        require_success(name, info, SINGULAR, RuntimeError)
    return factors, pivots, info


@op("linalg.", out=True, returns="LU pivots info")
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """`lu_factor`, which reports the first zero pivot in `info` rather than raising."""
    return _factored("linalg.lu_factor_ex", A, pivot, check_errors)


@op("linalg.", out=True, returns="LU pivots")
def lu_factor(A: Tensor, *, pivot: bool = True) -> tuple[Tensor, Tensor]:
    """L and U in one matrix, and the row swaps, counted from 1."""
    return _factored("linalg.lu_factor", A, pivot, True)[:2]


@op("lu")
def _older_lu(A: Tensor, pivot: bool = True, get_infos: bool = False, out: Any = None) -> Any:
    """The older form of `linalg.lu_factor_ex`."""
    results = lu_factor_ex(A, pivot=pivot)
    return written(results if get_infos else results[:2], out)


@op("lu", function=False, method=True)
def _lu_method(input: Tensor, pivot: bool = True, get_infos: bool = False) -> Any:
    """The older form of `linalg.lu_factor_ex`."""
    return tuple(_older_lu(input, pivot, get_infos))


def _require_pivots(name: str, factors: Tensor, pivots: Tensor) -> None:
    shape = (*factors.shape[:-2], min(factors.shape[-2:]))
    if pivots.dtype is not torch.int32 or pivots.shape != shape:
        raise RuntimeError(f"{name}: needs int32 pivots of shape {shape}, got {pivots.dtype} {tuple(pivots.shape)}")


@op(out=True, returns="P L U")
def lu_unpack(
    LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """P, L and U from what `linalg.lu_factor` gives. Those that are not asked for are empty."""
    require_matrices("lu_unpack", LU_data)
    rows, order = LU_data.size(-2), min(LU_data.shape[-2:])
    permutation, lower, upper = (LU_data.new_empty(0) for _ in range(3))
    if unpack_pivots:
        _require_pivots("lu_unpack", LU_data, LU_pivots)
        permutation = _swapped(with_batch(identity(LU_data, rows), LU_data.shape[:-2]), LU_pivots, True).contiguous()
    if unpack_data:
        lower = (LU_data[..., :order].tril(-1) + identity(LU_data, rows, order)).contiguous()
        upper = LU_data[..., :order, :].triu().contiguous()
    return permutation, lower, upper


@op("linalg.", out=True, returns="P L U")
def lu(A: Tensor, *, pivot: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """A permutation matrix, a unit lower triangle and an upper one, whose product is A."""
    permutation, lower, upper = lu_unpack(*_factored("linalg.lu", A, pivot, False)[:2])
    return permutation, lower, upper


@op("linalg.", out=True)
def lu_solve(LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False) -> Tensor:
    """Solves AX = B or XA = B, or the same with Aᴴ, from what `lu_factor` gives."""
    require_system("linalg.lu_solve", LU, B, left)
    _require_pivots("linalg.lu_solve", LU, pivots)
    if left:
        return solve_factored(LU, pivots, B, adjoint)
    return solve_factored(LU, pivots, B.mH, not adjoint).mH.resolve_conj()


@op("lu_solve", method=True, out=True)
def _older_lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """The older form of `linalg.lu_solve`, with the right-hand sides first."""
    return lu_solve(LU_data, LU_pivots, input)
