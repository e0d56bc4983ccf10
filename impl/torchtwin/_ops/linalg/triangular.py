"""Triangular systems."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.linalg.stacks import column_major, common_batch, require_system
from torchtwin._ops.registry import derivative, op


def substitute(triangles: Tensor, sides: Tensor, *, upper: bool, unit: bool = False, left: bool = True) -> Tensor:
    """A⁻¹B, or BA⁻¹, unchecked."""
    if not left:
        return substitute(triangles.mT, sides.mT, upper=not upper, unit=unit).mT
    return torch._substitute(*common_batch(triangles, sides), upper, unit)


@derivative("_substitute", "triangles", "sides")
def _(
    grad: Tensor, triangles: Tensor, upper: bool, unit: bool, result: Tensor, needs: tuple[bool, bool]
) -> tuple[Tensor | None, Tensor]:
    by_sides = substitute(triangles.mH, grad, upper=not upper, unit=unit)
    if not needs[0]:
        return None, by_sides
    whole = -by_sides @ result.mH
    return whole.triu(int(unit)) if upper else whole.tril(-unit), by_sides


@op("linalg.", out="cast")
def solve_triangular(
    input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """Solves AX = B, or XA = B, reading one triangle of A."""
    if input.is_floating_point() or input.is_complex():
        B = B.to(input.dtype) if torch.can_cast(B.dtype, input.dtype) else B
    require_system("linalg.solve_triangular", input, B, left)
    return column_major(substitute(input, B, upper=upper, unit=unitriangular, left=left))


@op(method=True, out=True, returns="solution cloned_coefficient")
def triangular_solve(
    input: Tensor, A: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, Tensor]:
    """The older form of `linalg.solve_triangular`, with the right-hand sides first. It also gives a copy of A."""
    require_system("triangular_solve", A, input)
    A, input = common_batch(A, input)
    solution = substitute(A.mT if transpose else A, input, upper=upper != transpose, unit=unitriangular)
    # The empty sum puts the copy in the graph of both arguments, as PyTorch has it.
    return solution, column_major(A + input[..., :0].sum())
