"""The QR factorization, and products of Householder reflectors."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.underivable import refuse_derivative
from torchtwin._ops.linalg.stacks import column_major, diagonal_of, identity, require_factorable
from torchtwin._ops.linalg.triangular import substitute
from torchtwin._ops.registry import derivative, op


@op("linalg.", out=True, returns="Q R", kind="matrices")
def qr(A: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """Q with orthonormal columns and an upper triangular R. Mode "complete" makes Q square, and "r" leaves it empty."""
    require_factorable("linalg.qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"linalg.qr: mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    q, r = torch._qr(A, mode == "complete", mode != "r")
    return A.new_empty(0) if mode == "r" else q, r


@derivative("linalg.qr")
def _(grad: tuple[Tensor | None, Tensor | None], mode: str, result: tuple[Tensor, Tensor]) -> Tensor:
    # Roberts and Roberts, "QR and LQ decomposition matrix backpropagation algorithms" (2020).
    q, r = result
    order, columns = r.shape[-2:]
    if mode == "r" or order > columns:
        raise RuntimeError(f"linalg.qr: mode {mode!r} has no derivative for these matrices; use 'reduced'")
    by_q, by_r = (torch.zeros_like(part) if given is None else given for given, part in zip(grad, result))
    if order < columns:
        by_q = by_q + q @ (r[..., order:] @ by_r[..., order:].mH)
    square = r[..., :order]
    middle = by_r[..., :order] @ square.mH - q.mH @ by_q
    above = middle.triu(1)
    middle = above + above.mH + torch.diag_embed(diagonal_of(middle).real)
    whole = substitute(square.mH, by_q + q @ middle, upper=False, left=False)
    return torch.cat([whole, q @ by_r[..., order:]], -1) if order < columns else whole


@op("qr", method=True, out=True, returns="Q R")
def _older_qr(input: Tensor, some: bool = True) -> tuple[Tensor, Tensor]:
    """The older form of `linalg.qr`."""
    return qr(input, "reduced" if some else "complete")


@op(method=True, out="cast", returns="a tau", kind="matrices")
def geqrf(input: Tensor) -> tuple[Tensor, Tensor]:
    """R with the reflectors that make Q below its diagonal, and their scales."""
    require_factorable("geqrf", input)
    packed, scales = torch._packed_qr(input)
    return packed, scales


refuse_derivative("geqrf", "input")


def _compact(name: str, packed: Tensor, scales: Tensor) -> tuple[Tensor, Tensor]:
    """V and W such that the product of the reflectors is I − VW (Schreiber and Van Loan's form, with W = TVᴴ)."""
    require_factorable(name, packed, scales)
    if scales.dim() == 0 or scales.shape[:-1] != packed.shape[:-2] or scales.size(-1) > min(packed.shape[-2:]):
        raise RuntimeError(f"{name}: tau of shape {tuple(scales.shape)} does not fit reflectors {tuple(packed.shape)}")
    count = scales.size(-1)
    if scales.numel() == 0:
        packed, scales = torch._without_gradient(packed), torch._without_gradient(scales)
    # By columns, so that tall matrices have long runs.
    vectors = (packed[..., :count].mT.contiguous().triu(1) + identity(packed, count, packed.size(-2))).mT
    scaled = scales.unsqueeze(-1) * vectors.mH
    return vectors, substitute(scaled @ vectors, scaled, upper=True, unit=True)


@op("linalg.", out="cast")
def householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """The first columns of the product of the reflectors that `geqrf` gives."""
    vectors, weights = _compact("linalg.householder_product", input, tau)
    rows, columns = input.shape[-2:]
    if rows < columns:
        raise RuntimeError(f"linalg.householder_product: needs no more columns than rows, got {tuple(input.shape)}")
    return column_major(identity(input, rows, columns) - vectors @ weights[..., :columns])


@op(method=True, out="cast")
def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    """The older name of `linalg.householder_product`."""
    return householder_product(input, input2)


@op(method=True, out=True)
def ormqr(input: Tensor, input2: Tensor, input3: Tensor, left: bool = True, transpose: bool = False) -> Tensor:
    """Multiplies `input3` by the product of the reflectors that `geqrf` gives, or by its adjoint."""
    first, second = _compact("ormqr", input, input2)
    require_factorable("ormqr", input3, input)
    if input3.shape[:-2] != input.shape[:-2] or input3.size(-2 if left else -1) != input.size(-2):
        raise RuntimeError(f"ormqr: reflectors of shape {tuple(input.shape)} do not fit shape {tuple(input3.shape)}")
    if input2.size(-1) != min(input.shape[-2:]):
        raise RuntimeError(f"ormqr: needs {min(input.shape[-2:])} scales for each matrix, got {input2.size(-1)}")
    if transpose:
        first, second = second.mH, first.mH
    other = column_major(input3)
    first, second = (first, second @ other) if left else (other @ first, second)
    return column_major(other - (second.mT @ first.mT).mT)
