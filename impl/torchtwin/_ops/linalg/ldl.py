"""The LDL factorization of symmetric and Hermitian matrices, by SciPy's LAPACK."""

from __future__ import annotations

import itertools
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.through_numpy import array_of, tensor_of
from torchtwin._ops.framework.underivable import refuse_derivative
from torchtwin._ops.linalg.lapack_threads import limited_threads
from torchtwin._ops.linalg.stacks import (
    blank_matrices,
    common_batch,
    matrices_of,
    require_factorable,
    require_success,
    require_system,
)
from torchtwin._ops.registry import op


def _routine(name: str, step: str, dtype: Any, hermitian: bool) -> Any:
    try:
        import scipy.linalg
    except ImportError as error:
        raise ImportError(f"{name} needs SciPy: pip install 'torchtwin[science]'") from error
    return scipy.linalg.get_lapack_funcs(("he" if hermitian and dtype.kind == "c" else "sy") + step, dtype=dtype)


@op("linalg.", out=True, returns="LD pivots info")
def ldl_factor_ex(
    input: Tensor, *, hermitian: bool = False, check_errors: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """`ldl_factor`, which reports a singular matrix in `info` rather than raising."""
    import numpy as np

    require_factorable("linalg.ldl_factor", input, square=True)
    if input.is_meta:
        info = input.new_empty(input.shape[:-2], dtype=torch.int32)
        return matrices_of(array_of(input), input), input.new_empty(input.shape[:-1], dtype=torch.int32), info
    factors = np.tril(array_of(input))
    pivots, codes = np.zeros(factors.shape[:-1], np.int32), np.zeros(factors.shape[:-2], np.int32)
    factor = _routine("linalg.ldl_factor", "trf", factors.dtype, hermitian)
    with limited_threads(factors):
        for place in np.ndindex(codes.shape) if factors.size else ():
            factors[place], pivots[place], codes[place] = factor(factors[place], lower=1, lwork=64 * input.size(-1))
    if codes.any():
        # Some builds of LAPACK report a NaN as they do a zero.
        codes[np.isnan(factors).any((-2, -1))] = 0
    info = tensor_of(codes, input, torch.int32)
    if check_errors:
        require_success("linalg.ldl_factor", info, "is singular: element {} of D is zero")
    return matrices_of(factors, input), tensor_of(pivots, input, torch.int32), info


refuse_derivative("linalg.ldl_factor_ex", "input")


@op("linalg.", out=True, returns="LD pivots")
def ldl_factor(input: Tensor, *, hermitian: bool = False) -> tuple[Tensor, Tensor]:
    """L and D in LAPACK's packed form, with its pivots, from the lower triangle. Needs the `science` extra."""
    return ldl_factor_ex(input, hermitian=hermitian, check_errors=True)[:2]


def _require_pivots(pivots: list[int]) -> None:
    """LAPACK follows pivots unchecked. Negative ones mark blocks of two, so they come in pairs."""
    remaining = iter(pivots)
    for pivot in remaining:
        if not 1 <= abs(pivot) <= len(pivots) or (pivot < 0 and next(remaining, 0) != pivot):
            raise RuntimeError(f"linalg.ldl_solve: pivot {pivot} cannot have come from ldl_factor")


@op("linalg.", out=True)
def ldl_solve(LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False) -> Tensor:
    """Solves AX = B from what `ldl_factor` gives. Needs the `science` extra."""
    require_system("linalg.ldl_solve", LD, B)
    if pivots.shape != LD.shape[:-1] or pivots.is_floating_point() or pivots.is_complex():
        got = f"{pivots.dtype} {tuple(pivots.shape)}"
        raise RuntimeError(f"linalg.ldl_solve: needs integer pivots of shape {tuple(LD.shape[:-1])}, got {got}")
    LD, B = common_batch(LD, B)
    solution = blank_matrices(B, *B.shape[-2:])
    if B.is_meta or not B.numel():
        return solution
    factors, swaps, sides, written = map(array_of, (LD, pivots.expand(LD.shape[:-1]), B, solution))
    solve = _routine("linalg.ldl_solve", "trs", factors.dtype, hermitian)
    with limited_threads(sides):
        for place in itertools.product(*map(range, sides.shape[:-2])):
            _require_pivots(swaps[place].tolist())
            written[place] = solve(factors[place], swaps[place], sides[place], lower=1)[0]
    return solution


refuse_derivative("linalg.ldl_solve", "LD", "B")
