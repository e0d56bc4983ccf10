"""A few extreme eigenpairs by Knyazev's locally optimal block preconditioned conjugate gradients (2001)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._core.layouts import strided
from torchtwin._ops.linalg.eigen import eigh
from torchtwin._ops.linalg.qr import qr
from torchtwin._ops.linalg.spectra import over_gaps
from torchtwin._ops.linalg.stacks import needs_history, require_factorable
from torchtwin._ops.registry import derivative, op


class _Search:
    """One matrix's iteration. A tracker reads E, X, R and `ivars`, and may set `bvars["force_stop"]`."""

    def __init__(self, A: Tensor, B: Tensor | None, X: Tensor, iK: Tensor | None, largest: bool) -> None:
        self.A, self.B, self.X, self.iK, self.largest = A, B, X, iK, largest
        self.E, self.R = X.new_zeros(X.size(1)), torch.zeros_like(X)
        self.ivars = {"istep": 0, "converged_count": 0}
        self.bvars: dict[str, bool] = {}

    def _weighted(self, vectors: Tensor) -> Tensor:
        return vectors if self.B is None else self.B @ vectors

    def _improve(self, directions: list[Tensor]) -> Tensor:
        """Takes the best vectors in the span of X and the directions, and gives their part outside the old X."""
        count = self.X.size(1)
        basis = qr(torch.cat([self.X, *directions], 1))[0]
        if self.B is not None:
            factor = torch.linalg.cholesky(basis.mT @ self._weighted(basis), upper=True)
            basis = torch.linalg.solve_triangular(factor, basis, upper=True, left=False)
        values, vectors = eigh(basis.mT @ (self.A @ basis))
        if self.largest:
            values, vectors = values.flip(0), vectors.flip(1)
        self.E, self.X = values[:count], basis @ vectors[:, :count]
        self.R = self.A @ self.X - self._weighted(self.X) * self.E
        return basis[:, count:] @ vectors[count:, :count]

    def run(self, wanted: int, steps: int, tolerance: float, tracker: Callable[[Any], None] | None) -> None:
        size, weight = ((product.norm() / self.X.norm()) for product in (self.A @ self.X, self._weighted(self.X)))
        directions: list[Tensor] = []
        while self.ivars["istep"] != steps and self.ivars["converged_count"] < wanted:
            step = self._improve(directions)
            directions = [self.R if self.iK is None else self.iK @ self.R] + [step] * bool(directions)
            settled = self.R.norm(dim=0) <= tolerance * self.X.norm(dim=0) * (size + self.E.abs() * weight)
            self.ivars["converged_count"] = int(settled.cumprod(0).sum())
            self.ivars["istep"] += 1
            if tracker:
                tracker(self)
            if self.bvars.get("force_stop"):
                break


@op()
def _extreme_eigenpairs(matrices: Tensor, values: Tensor, vectors: Tensor, largest: bool) -> tuple[Tensor, Tensor]:
    """Ties eigenpairs that are already found to their matrices, for the gradient."""
    return values, vectors


@derivative("_extreme_eigenpairs")
def _(grad: tuple[Tensor | None, ...], matrices: Tensor, largest: bool, result: tuple[Tensor, Tensor]) -> Tensor:
    values, vectors = result
    pull = vectors * (torch.zeros_like(values) if grad[0] is None else grad[0]).unsqueeze(-2)
    if grad[1] is not None:
        rest = slice(None, -values.size(-1)) if largest else slice(values.size(-1), None)
        other_values, others = (part[..., rest] for part in eigh(matrices))
        outside = others @ (others.mT @ grad[1] / (values.unsqueeze(-2) - other_values.unsqueeze(-1)))
        pull = pull + vectors @ over_gaps(vectors.mT @ grad[1], values) + outside
    return pull @ vectors.mT


@op()
def lobpcg(
    A: Tensor,
    k: int | None = None,
    B: Tensor | None = None,
    X: Tensor | None = None,
    n: int | None = None,
    iK: Tensor | None = None,
    niter: int | None = None,
    tol: float | None = None,
    largest: bool | None = None,
    method: str | None = None,
    tracker: Any = None,
    ortho_iparams: Any = None,
    ortho_fparams: Any = None,
    ortho_bparams: Any = None,
) -> tuple[Tensor, Tensor]:
    """The k largest or smallest eigenpairs of Av = λBv, for a symmetric A and a positive-definite B.

    Both methods orthogonalize by QR, which has nothing for the `ortho_` parameters to tune.
    """
    require_factorable("lobpcg", A, square=True)
    if A.is_complex() or method not in (None, "ortho", "basic") or ortho_iparams or ortho_fparams or ortho_bparams:
        raise ValueError("lobpcg: needs a real matrix, method 'ortho' or 'basic', and no ortho_ parameters")
    k = (1 if X is None else X.size(-1)) if k is None else k
    n = (k if n is None else n) if X is None else X.size(-1)
    order, batch, largest = A.size(-1), A.shape[:-2], largest is not False
    if not 0 < k <= n <= order // 3:
        raise ValueError(f"lobpcg: needs 0 < k ≤ n ≤ a third of the order {order}, got k={k} and n={n}")
    if (B is not None and needs_history(B)) or (needs_history(A) and (B is not None or A.layout is not strided)):
        raise ValueError("lobpcg: there is a gradient only for a dense A without B")
    A = (A + A.mT) / 2 if needs_history(A) else A
    tol = torch.finfo(A.dtype).eps ** 0.5 if tol is None else tol

    def each(stack: Tensor | None) -> list[Any]:
        if stack is None or stack.dim() == 2:
            return [stack] * batch.numel()
        return list(stack.reshape(batch.numel(), *stack.shape[-2:]))

    with torch.no_grad():
        values, vectors = torch.empty(*batch, k, dtype=A.dtype), torch.empty(*batch, order, k, dtype=A.dtype)
        for i, (matrix, weight, start, inverse) in enumerate(zip(each(A), each(B), each(X), each(iK))):
            start = torch.randn(order, n, dtype=A.dtype) if start is None else start
            search = _Search(matrix, weight, start, inverse, largest)
            search.run(k, 1000 if niter is None else niter, tol, tracker)
            values.view(-1, k)[i], vectors.view(-1, order, k)[i] = search.E[:k], search.X[:, :k]
    return _extreme_eigenpairs(A, values, vectors, largest) if needs_history(A) else (values, vectors)
