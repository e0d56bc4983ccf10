"""Gaussian vectors, and the three ways to give a covariance."""

from __future__ import annotations

import math
from typing import Any

import torchtwin as torch
from torchtwin import Tensor

from . import constraints
from .distribution import Distribution, _on_support, _Shape
from .utils import _diagonal, lazy_property


def _half_log_det(factor: Tensor) -> Tensor:
    """½ log det(L Lᵀ) for a Cholesky factor L."""
    return _diagonal(factor).log().sum(-1)


def _solve(factor: Tensor, columns: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(factor, columns, upper=False)


def _times(matrix: Tensor, vectors: Tensor) -> Tensor:
    return (vectors.unsqueeze(-2) @ matrix.mT).squeeze(-2)


def _whitened_square(factor: Tensor, vectors: Tensor) -> Tensor:
    """|L⁻¹ v|² for each vector."""
    batch = torch.broadcast_shapes(factor.shape[:-2], vectors.shape[:-1])
    # Vectors that share a factor become the columns of one solve.
    shared, own = batch[: len(batch) + 2 - factor.dim()], batch[len(batch) + 2 - factor.dim() :]
    columns = vectors.expand((*batch, -1)).reshape((math.prod(shared), *own, vectors.shape[-1])).movedim(0, -1)
    return _solve(factor, columns).square().sum(-2).movedim(-1, 0).reshape(batch)


class _Covariant(Distribution):
    """Keeps one Cholesky factor, not broadcast, and derives each form of the matrix from it."""

    _matrix_sets: Any = {
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    _unbroadcasted_scale_tril: Tensor

    def _one_matrix(self, *forms: Tensor | None) -> tuple[str, Tensor]:
        given = [(name, form) for name, form in zip(self._matrix_sets, forms) if form is not None]
        if len(given) != 1:
            raise ValueError(f"{type(self).__name__}: needs exactly one of {', '.join(self._matrix_sets)}")
        if given[0][1].dim() < 2:
            raise ValueError(
                f"{type(self).__name__}: {given[0][0]} must be a matrix, but has shape {tuple(given[0][1].shape)}"
            )
        return given[0]

    def _factorize(self, name: str, matrix: Tensor) -> None:
        if name == "covariance_matrix":
            matrix = torch.linalg.cholesky(matrix)
        elif name == "precision_matrix":
            # Factoring with rows and columns reversed gives P = U Uᵀ, so that L = U⁻ᵀ.
            upper = torch.linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1)
            matrix = _solve(upper.mT, torch.eye(matrix.shape[-1], dtype=matrix.dtype))
        self._unbroadcasted_scale_tril = matrix

    def _per_member(self, matrix: Tensor) -> Tensor:
        return matrix.expand((*self.batch_shape, -1, -1))

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._per_member(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._per_member(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        return self._per_member(torch.cholesky_inverse(self._unbroadcasted_scale_tril))

    def _parameter_sets(self) -> dict[str, Any]:
        return {**self._matrix_sets, **self.arg_constraints}


class _Gaussian(_Covariant):
    """A Gaussian vector, in terms of what its covariance Σ can compute cheaply."""

    support, has_rsample = constraints.real_vector, True
    loc: Tensor

    def _log_det(self) -> Tensor:
        """log det Σ."""
        raise NotImplementedError

    def _mahalanobis(self, offsets: Tensor) -> Tensor:
        """vᵀ Σ⁻¹ v for each vector."""
        raise NotImplementedError

    def _trace_of_precision_times(self, other: _Gaussian) -> Tensor:
        """tr(Σ⁻¹ Σ′), where Σ′ is the other's covariance."""
        raise NotImplementedError

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        return (
            self._mahalanobis(value - self.loc) + self._log_det() + self.event_shape[0] * math.log(2 * math.pi)
        ) / -2

    def entropy(self) -> Tensor:
        return ((self._log_det() + self.event_shape[0] * math.log(2 * math.pi * math.e)) / 2).expand(self.batch_shape)


class MultivariateNormal(_Gaussian):
    """A Gaussian vector, given its covariance, its precision or the covariance's Cholesky factor."""

    arg_constraints = {"loc": constraints.real_vector, **_Covariant._matrix_sets}

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if loc.dim() == 0:
            raise ValueError("MultivariateNormal: loc must be a vector, but is a scalar")
        name, matrix = self._one_matrix(covariance_matrix, precision_matrix, scale_tril)
        batch = torch.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc, vars(self)[name] = loc.expand((*batch, -1)), matrix.expand((*batch, -1, -1))
        super().__init__(batch, loc.shape[-1:], validate_args)
        self._factorize(name, matrix)

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self._extended_shape())

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.loc + _times(
            self._unbroadcasted_scale_tril, torch.randn(self._extended_shape(sample_shape), dtype=self.loc.dtype)
        )

    def _log_det(self) -> Tensor:
        return 2 * _half_log_det(self._unbroadcasted_scale_tril)

    def _mahalanobis(self, offsets: Tensor) -> Tensor:
        return _whitened_square(self._unbroadcasted_scale_tril, offsets)

    def _trace_of_precision_times(self, other: _Gaussian) -> Tensor:
        return _solve(self._unbroadcasted_scale_tril, other._unbroadcasted_scale_tril).square().sum((-2, -1))


class LowRankMultivariateNormal(_Gaussian):
    """A Gaussian vector with covariance W Wᵀ + D, for W = `cov_factor` and D = diag(`cov_diag`).

    By Woodbury's identity, densities need only the factor of the small matrix I + Wᵀ D⁻¹ W.
    """

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        shapes = f"loc {tuple(loc.shape)}, cov_factor {tuple(cov_factor.shape)} and cov_diag {tuple(cov_diag.shape)}"
        misfit = f"LowRankMultivariateNormal: needs shapes (..., n), (..., n, rank) and (..., n), but got {shapes}"
        if loc.dim() == 0 or not loc.shape[-1:] == cov_factor.shape[-2:-1] == cov_diag.shape[-1:]:
            raise ValueError(misfit)
        try:
            batch = torch.broadcast_shapes(loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1])
        except RuntimeError:
            raise ValueError(misfit) from None
        self.loc, self.cov_diag = loc.expand((*batch, -1)), cov_diag.expand((*batch, -1))
        self.cov_factor = cov_factor.expand((*batch, -1, -1))
        super().__init__(batch, loc.shape[-1:], validate_args)
        self._w, self._d = cov_factor, cov_diag
        self._small_factor = torch.linalg.cholesky(
            self._scaled_wt() @ cov_factor + torch.eye(cov_factor.shape[-1], dtype=cov_factor.dtype)
        )

    def _scaled_wt(self) -> Tensor:
        return self._w.mT / self._d.unsqueeze(-2)

    def _correction(self) -> Tensor:
        """The A for which Σ⁻¹ = D⁻¹ − Aᵀ A."""
        return _solve(self._small_factor, self._scaled_wt())

    @lazy_property
    def _unbroadcasted_scale_tril(self) -> Tensor:
        # Scaling D to the identity first keeps every eigenvalue at 1 or above.
        root = self._d.sqrt().unsqueeze(-1)
        w = self._w / root
        return root * torch.linalg.cholesky(w @ w.mT + torch.eye(w.shape[-2], dtype=w.dtype))

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._per_member(self._w @ self._w.mT + torch.diag_embed(self._d))

    @lazy_property
    def precision_matrix(self) -> Tensor:
        a = self._correction()
        return self._per_member(torch.diag_embed(1 / self._d) - a.mT @ a)

    @property
    def variance(self) -> Tensor:
        return (self._d + self._w.square().sum(-1)).expand(self._extended_shape())

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        shared = torch.randn((*shape[:-1], self._w.shape[-1]), dtype=self.loc.dtype)
        return self.loc + _times(self._w, shared) + self._d.sqrt() * torch.randn(shape, dtype=self.loc.dtype)

    def _log_det(self) -> Tensor:
        return self._d.log().sum(-1) + 2 * _half_log_det(self._small_factor)

    def _mahalanobis(self, offsets: Tensor) -> Tensor:
        return (offsets.square() / self._d).sum(-1) - _whitened_square(
            self._small_factor, _times(self._scaled_wt(), offsets)
        )

    def _trace_of_precision_times(self, other: _Gaussian) -> Tensor:
        a = self._correction()
        if isinstance(other, LowRankMultivariateNormal):
            removed = (a @ other._w).square().sum((-2, -1)) + (a.square().sum(-2) * other._d).sum(-1)
        else:
            removed = (a @ other._unbroadcasted_scale_tril).square().sum((-2, -1))
        return (other.variance / self._d).sum(-1) - removed
