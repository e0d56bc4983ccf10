"""Determinants and their logarithms."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.linalg.solving import inv_ex
from torchtwin._ops.linalg.stacks import diagonal_of, identity, require_factorable
from torchtwin._ops.linalg.svd import svd
from torchtwin._ops.registry import derivative, op


def _pivots_and_sign(name: str, matrices: Tensor) -> tuple[Tensor, Tensor]:
    """The diagonal of U, and the determinant of P."""
    require_factorable(name, matrices, square=True)
    factors, pivots, _ = torch._lu(matrices)
    swaps = (pivots != torch.arange(1, matrices.size(-1) + 1, device=matrices.device)).sum(-1)
    return diagonal_of(factors), 1 - 2 * (swaps & 1)


def _times_inverse(scale: Tensor, matrices: Tensor) -> Tensor:
    return scale[..., None, None] * inv_ex(matrices)[0].mH


@op("linalg.", out=True, kind="matrices")
def det(A: Tensor) -> Tensor:
    """The determinant of each matrix."""
    pivots, sign = _pivots_and_sign("linalg.det", A)
    return pivots.prod(-1) * sign


@derivative("linalg.det")
def _(grad: Tensor, A: Tensor, result: Tensor) -> Tensor:
    singular = (result == 0)[..., None, None]
    if A.is_meta or not singular.any():
        return _times_inverse(grad * result.conj(), A)
    # A singular matrix has no inverse, but its cofactors follow from its SVD. Each path gets harmless stand-ins.
    eye = identity(A)
    u, s, vh = svd(torch.where(singular, A, eye.cumsum(-1).cumsum(-2) * eye))
    others = torch.where(eye == 1, 1, s.unsqueeze(-2)).prod(-1)
    cofactors = (grad * (det(u) * det(vh)).conj())[..., None, None] * ((u * others.unsqueeze(-2)) @ vh)
    return torch.where(singular, cofactors, _times_inverse(grad * result.conj(), torch.where(singular, eye, A)))


@op("linalg.", out=True, returns="sign logabsdet", kind="matrices")
def slogdet(A: Tensor) -> tuple[Tensor, Tensor]:
    """The sign of the determinant, and the logarithm of its magnitude."""
    pivots, sign = _pivots_and_sign("linalg.slogdet", A)
    return pivots.sgn().prod(-1) * sign, pivots.abs().log().sum(-1)


@derivative("linalg.slogdet")
def _(grad: tuple[Tensor | None, Tensor | None], A: Tensor, result: tuple[Tensor, Tensor]) -> Tensor | None:
    by_sign, scale = grad
    if by_sign is not None and A.is_complex():
        turn = (by_sign * result[0].conj()).imag * 1j
        scale = turn if scale is None else scale + turn
    return None if scale is None else _times_inverse(scale, A)


@op("det", method=True)
def _older_det(input: Tensor) -> Tensor:
    """The older name of `linalg.det`."""
    return det(input)


@op("slogdet", method=True, out=True, returns="sign logabsdet")
def _older_slogdet(input: Tensor) -> tuple[Tensor, Tensor]:
    """The older name of `linalg.slogdet`."""
    return slogdet(input)


@op(method=True)
def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant, which is NaN if a real one is negative."""
    sign, logarithm = slogdet(input)
    return sign.log() + logarithm if input.is_complex() else torch.where(sign < 0, math.nan, logarithm)
