"""Square systems and inverses, through LU."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.row_major_out import written
from torchtwin._ops.linalg.lu import SINGULAR, solve_factored
from torchtwin._ops.linalg.stacks import (
    are_vectors,
    identity,
    require_factorable,
    require_success,
    require_system,
)
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import Ints


@op(kind="matrices")
def _solve(matrices: Tensor, sides: Tensor, factors: Tensor, pivots: Tensor, adjoint: bool) -> Tensor:
    """Takes the matrices for their gradient alone, so that every derivative reuses their factors."""
    return solve_factored(factors, pivots, sides, adjoint)


@derivative("_solve", "matrices", "sides")
def _(
    grad: Tensor,
    matrices: Tensor,
    factors: Tensor,
    pivots: Tensor,
    adjoint: bool,
    result: Tensor,
    needs: tuple[bool, bool],
) -> tuple[Tensor | None, Tensor]:
    by_sides = _solve(matrices, grad, factors, pivots, not adjoint)
    if not needs[0]:
        return None, by_sides
    return -result @ by_sides.mH if adjoint else -by_sides @ result.mH, by_sides


def _solved(name: str, matrices: Tensor, sides: Tensor, left: bool, check: bool) -> tuple[Tensor, Tensor]:
    vectors = are_vectors(sides, matrices)
    if vectors and not left:
        raise RuntimeError(f"{name}: with left=False, B must hold matrices, but shape {tuple(sides.shape)} is vectors")
    sides = sides.unsqueeze(-1) if vectors else sides
    require_system(name, matrices, sides, left)
    factors, pivots, info = torch._lu(matrices.detach())
    if check:
        require_success(name, info, SINGULAR)
    if not left:
        return _solve(matrices, sides.mH, factors, pivots, True).mH.resolve_conj(), info
    solution = _solve(matrices, sides, factors, pivots, False)
    if vectors:
        # PyTorch lays out even a stack of vectors by columns.
        solution = solution.squeeze(-1)
        solution = solution.mT.contiguous().mT if solution.dim() > 1 else solution
    return solution, info


@op("linalg.", out=True, returns="result info")
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    """`solve`, which reports a singular matrix in `info` rather than raising."""
    return _solved("linalg.solve_ex", A, B, left, check_errors)


@op("linalg.", out=True)
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """Solves AX = B, or XA = B. B may hold matrices, or one vector for each matrix of A."""
    return _solved("linalg.solve", A, B, left, True)[0]


@op("linalg.", out=True, returns="inverse info", kind="matrices")
def inv_ex(A: Tensor, *, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    """`inv`, which reports a singular matrix in `info` rather than raising."""
    require_factorable("linalg.inv", A, square=True)
    factors, pivots, info = torch._lu(A)
    if check_errors:
        require_success("linalg.inv", info, SINGULAR)
    return solve_factored(factors, pivots, identity(A)), info


@derivative("linalg.inv_ex")
def _(grad: tuple[Tensor, ...], result: tuple[Tensor, ...]) -> Tensor:
    return -result[0].mH @ grad[0] @ result[0].mH


@op("linalg.", out=True)
def inv(A: Tensor) -> Tensor:
    """The inverse of each matrix."""
    return inv_ex(A, check_errors=True)[0]


@op(method=True, out=True)
def inverse(input: Tensor) -> Tensor:
    """The older name of `linalg.inv`."""
    return inv(input)


@op("linalg.")
def tensorinv(input: Tensor, ind: int = 2, *, out: Tensor | None = None) -> Tensor:
    """The inverse under `tensordot` over `ind` dimensions."""
    first, second = input.shape[:ind], input.shape[ind:]
    order = math.prod(first)
    if not 1 <= ind <= input.dim() or order != math.prod(second):
        raise RuntimeError(f"linalg.tensorinv: ind={ind} does not cut shape {tuple(input.shape)} into a square matrix")
    return written(inv(input.reshape(order, order)).reshape(*second, *first), out)


@op("linalg.", out="cast")
def tensorsolve(input: Tensor, other: Tensor, dims: Ints | None = None) -> Tensor:
    """The X for which tensordot(input, X, X.dim()) is `other`, once `dims` are moved to the end of `input`."""
    if dims:
        input = input.movedim(tuple(dims), tuple(range(-len(dims), 0)))
    shape = input.shape[other.dim() :]
    order = math.prod(shape)
    if order != math.prod(input.shape[: other.dim()]) or order != other.numel():
        shapes = f"{tuple(input.shape)} and {tuple(other.shape)}"
        raise RuntimeError(f"linalg.tensorsolve: shapes {shapes} do not make a square system")
    return solve(input.reshape(order, order), other.flatten()).reshape(shape)
