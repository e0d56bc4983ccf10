"""Powers and the exponential of a matrix."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.row_major_out import written_exactly
from torchtwin._ops.linalg.solving import inv
from torchtwin._ops.linalg.stacks import identity, require_inexact, require_matrices
from torchtwin._ops.registry import alias, derivative, op


@op(method=True)
def matrix_power(input: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """The n-th power, by repeated squaring. A negative one is a power of the inverse."""
    require_matrices("matrix_power", input, square=True)
    return written_exactly("matrix_power", _power(input, n), out)


def _power(input: Tensor, n: int) -> Tensor:
    if n in (0, 1):
        result = input.clone(memory_format=torch.contiguous_format)
        return result if n else result.copy_(identity(input))
    result = base = inv(input) if n < 0 else input
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result
        if bit == "1":
            result = result @ base
    return result


def _exp_of_small(x: Tensor) -> Tensor:
    """Twenty terms of the series, enough for a norm of 1, grouped in fours as Paterson and Stockmeyer do."""
    square = x @ x
    powers, fourth = (identity(x), x, square, square @ x), square @ square
    total = None
    for start in range(16, -1, -4):
        total = torch.zeros_like(square) if total is None else total @ fourth
        for degree in (3, 2, 1, 0):
            total.add_(powers[degree], alpha=1 / math.factorial(start + degree))
    assert total is not None
    return total


@op(method=True, kind="matrices")
def matrix_exp(input: Tensor) -> Tensor:
    """The exponential of each matrix, by scaling and squaring in double precision."""
    require_matrices("matrix_exp", input, square=True)
    require_inexact("matrix_exp", input)
    if input.size(-1) < 2 or input.numel() == 0 or input.is_meta:
        return input.exp()
    x = input.to(torch.promote_types(input.dtype, torch.float64))
    norms = x.abs().sum(-2, True).amax(-1, True)
    halvings = norms.log2().ceil().clamp(min=0).nan_to_num(0, 0)
    result = _exp_of_small(x * torch.where(norms.isfinite(), (-halvings).exp2(), math.nan))
    for done in range(int(halvings.max())):
        result = torch.where(halvings > done, result @ result, result)
    return result.to(input.dtype).contiguous()


@derivative("matrix_exp")
def _(grad: Tensor, input: Tensor) -> Tensor:
    # Mathias (1996): the derivative is a corner of the exponential of a block triangular matrix.
    order, adjoint = input.size(-1), input.mH
    blocks = torch.cat([torch.cat([adjoint, grad], -1), torch.cat([torch.zeros_like(grad), adjoint], -1)], -2)
    return matrix_exp(blocks)[..., :order, order:]


alias("linalg.matrix_power", "matrix_power")
alias("linalg.matrix_exp", "matrix_exp")
