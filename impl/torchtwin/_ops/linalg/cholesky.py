"""The Cholesky factorization A = LLᴴ = UᴴU, and what is solved with it."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.row_major_out import written
from torchtwin._ops.linalg.stacks import (
    LinAlgError,
    column_major,
    diagonal_of,
    identity,
    require_factorable,
    require_success,
    require_system,
)  # fmt: skip
from torchtwin._ops.linalg.triangular import substitute
from torchtwin._ops.registry import derivative, op


@op("linalg.", out=True, returns="L info", kind="matrices")
def cholesky_ex(input: Tensor, *, upper: bool = False, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    """`cholesky`, which reports the order of the first minor that fails in `info` rather than raising."""
    require_factorable("linalg.cholesky", input, square=True)
    lower, info = torch._cholesky(input.mH if upper else input)
    if check_errors:
        require_success("linalg.cholesky", info, "is not positive-definite: its leading minor of order {} fails")
    return column_major(lower.mH) if upper else lower, info


@derivative("linalg.cholesky_ex")
def _(grad: tuple[Tensor, ...], upper: bool, result: tuple[Tensor, ...]) -> Tensor:
    # Murray, "Differentiation of the Cholesky decomposition" (2016), for a symmetric change of A.
    lower, by_lower = (result[0].mH, grad[0].mH) if upper else (result[0], grad[0])
    middle = (lower.mH @ by_lower).tril()
    middle = (middle + middle.tril(-1).mH) / 2
    return substitute(lower, substitute(lower.mH, middle, upper=True), upper=False, left=False)


@op("linalg.", out=True)
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The triangular factor of each Hermitian positive-definite matrix, of which only that triangle is read."""
    return cholesky_ex(input, upper=upper, check_errors=True)[0]


@op("cholesky", method=True)
def _older_cholesky(input: Tensor, upper: bool = False, *, out: Tensor | None = None) -> Tensor:
    """The older form of `linalg.cholesky`."""
    return written(cholesky(input, upper=upper), out)


def _by_factor(by_product: Tensor, factor: Tensor, upper: bool) -> Tensor:
    """From the gradient of A to that of its factor."""
    both = by_product + by_product.mH
    return factor @ both if upper else both @ factor


@op(method=True)
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False, *, out: Tensor | None = None) -> Tensor:
    """Solves AX = `input`, given the Cholesky factor of A."""
    require_system("cholesky_solve", input2, input)
    return written(_cholesky_solve(input, input2, upper), out)


@op(kind="matrices")
def _cholesky_solve(input: Tensor, input2: Tensor, upper: bool) -> Tensor:
    lower = input2.mH if upper else input2
    return substitute(lower.mH, substitute(lower, input, upper=False), upper=True)


@derivative("_cholesky_solve", "input", "input2")
def _(
    grad: Tensor, input2: Tensor, upper: bool, result: Tensor, needs: tuple[bool, bool]
) -> tuple[Tensor, Tensor | None]:
    by_sides = cholesky_solve(grad, input2, upper)
    return by_sides, _by_factor(-by_sides @ result.mH, input2, upper) if needs[1] else None


@op(method=True, out="cast", kind="matrices")
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of A, given its Cholesky factor."""
    require_factorable("cholesky_inverse", input, square=True)
    if not input.is_meta and (diagonal_of(input) == 0).any():
        raise LinAlgError("cholesky_inverse: the factor has a zero on its diagonal, so the matrix is singular")
    inverse = substitute(input.mH if upper else input, identity(input), upper=False)
    return (inverse.mT @ inverse.conj()).mT


@derivative("cholesky_inverse")
def _(grad: Tensor, input: Tensor, upper: bool, result: Tensor) -> Tensor:
    return _by_factor(-result @ grad @ result, input, upper)
