"""Random covariance and correlation matrices."""

from __future__ import annotations

import math
import warnings

import torchtwin as torch
from torchtwin import Tensor

from . import constraints
from ._gamma import Beta, Chi2
from ._gaussian import _Covariant, _half_log_det
from .distribution import Distribution, _on_support, _Shape
from .exp_family import ExponentialFamily
from .utils import _diagonal, broadcast_all, vec_to_tril_matrix


def _multi_digamma(x: Tensor, side: int) -> Tensor:
    return (x.unsqueeze(-1) - torch.arange(side, dtype=x.dtype) / 2).digamma().sum(-1)


class Wishart(_Covariant, ExponentialFamily):
    """The scatter matrix of `df` Gaussian vectors with the given covariance."""

    support, has_rsample, _mean_carrier_measure = constraints.positive_definite, True, 0

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if sum(form is not None for form in (covariance_matrix, precision_matrix, scale_tril)) != 1:
            raise AssertionError(f"Wishart: needs exactly one of {', '.join(self._matrix_sets)}")
        name, matrix = self._one_matrix(covariance_matrix, precision_matrix, scale_tril)
        df = df if isinstance(df, Tensor) else torch.tensor(df, dtype=matrix.dtype)
        self._side, batch = matrix.shape[-1], torch.broadcast_shapes(df.shape, matrix.shape[:-2])
        self.df, vars(self)[name] = df.expand(batch), matrix.expand((*batch, -1, -1))
        self._require(self.arg_constraints["df"], df, "df")
        if (df < self._side).any():
            warnings.warn(f"Wishart: with df below {self._side}, draws are often singular", stacklevel=2)
        super().__init__(batch, matrix.shape[-2:], validate_args)
        self._factorize(name, matrix)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        return {**self._matrix_sets, "df": constraints.greater_than(self._side - 1)}

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = self.df - self._side - 1
        return excess.masked_fill(excess <= 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        spread = _diagonal(self.covariance_matrix)
        return self.df[..., None, None] * (
            self.covariance_matrix.square() + spread.unsqueeze(-1) * spread.unsqueeze(-2)
        )

    def _bartlett(self, count: int) -> Tensor:
        dtype, side = self._unbroadcasted_scale_tril.dtype, self._side
        chi2 = Chi2(self.df.unsqueeze(-1) - torch.arange(side, dtype=dtype), validate_args=False).rsample((count,))
        below = torch.randn((count, *self.batch_shape, math.comb(side, 2)), dtype=dtype)
        root = self._unbroadcasted_scale_tril @ (
            torch.diag_embed(chi2.sqrt().clamp(min=torch.finfo(dtype).eps)) + vec_to_tril_matrix(below, -1)
        )
        return root @ root.mT

    def rsample(self, sample_shape: _Shape = (), max_try_correction: int | None = None) -> Tensor:
        """Draws by Bartlett's decomposition. Singular ones are drawn again, at most `max_try_correction` times."""
        count = math.prod(sample_shape)
        draws = self._bartlett(count)
        # PyTorch spends its first retry on the sound draws too; its stream needs the same of us.
        again = torch.arange(count)
        for _ in range(10 if max_try_correction is None else max_try_correction):
            if len(again) == 0:
                break
            fresh = self._bartlett(len(again))
            draws = draws.index_copy(0, again, fresh)
            again = again[~self.support.check(fresh).reshape(len(again), -1).all(-1)]
        return draws.reshape(self._extended_shape(sample_shape))

    def _log_constant(self) -> Tensor:
        half_log_det = _half_log_det(self._unbroadcasted_scale_tril)
        return self.df * (self._side * math.log(2) / 2 + half_log_det) + torch.mvlgamma(self.df / 2, self._side)

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        trace = _diagonal(torch.cholesky_solve(value, self._unbroadcasted_scale_tril)).sum(-1)
        return ((self.df - self._side - 1) * torch.linalg.slogdet(value).logabsdet - trace) / 2 - self._log_constant()

    def entropy(self) -> Tensor:
        side = self._side
        mean_log_det = (
            _multi_digamma(self.df / 2, side) + side * math.log(2) + 2 * _half_log_det(self._unbroadcasted_scale_tril)
        )
        return self._log_constant() + (self.df * side - (self.df - side - 1) * mean_log_det) / 2

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.precision_matrix / -2, (self.df - self._side - 1) / 2

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        half_df = natural_params[1] + (self._side + 1) / 2
        return torch.mvlgamma(half_df, self._side) - half_df * torch.linalg.slogdet(-natural_params[0]).logabsdet


class LKJCholesky(Distribution):
    """Cholesky factors of correlation matrices R, with density proportional to det(R) ** (concentration − 1).

    After Lewandowski, Kurowicka and Joe (2009); draws use their onion method.
    """

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky

    def __init__(self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None) -> None:
        if dim < 2:
            raise ValueError(f"LKJCholesky: dim must be at least 2, but is {dim}")
        self.dim, self.concentration = dim, broadcast_all(concentration)[0]
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        eta = self.concentration.detach().unsqueeze(-1)
        layer = (torch.arange(self.dim, dtype=eta.dtype) - 1).clamp(min=0)
        # Each row has a random squared length left of the diagonal, and a uniform direction.
        reach = Beta(layer + 0.5, eta + (self.dim - 2 - layer) / 2, validate_args=False).sample(sample_shape)
        direction = torch.randn(self._extended_shape(sample_shape), dtype=eta.dtype).tril(-1)
        length = direction.square().sum(-1, keepdim=True).sqrt()
        below = reach.sqrt().unsqueeze(-1) * direction / length.masked_fill(length == 0, 1)
        return below + torch.diag_embed((1 - below.square().sum(-1)).clamp(min=torch.finfo(eta.dtype).tiny).sqrt())

    @_on_support
    def log_prob(self, value: Tensor) -> Tensor:
        eta, rest = self.concentration, self.dim - 1
        powers = 2 * (eta.unsqueeze(-1) - 1) + torch.arange(rest - 1, -1, -1, dtype=eta.dtype)
        alpha = eta + rest / 2
        volume = rest * (math.log(math.pi) / 2 - alpha.lgamma()) + torch.mvlgamma(alpha - 0.5, rest)
        return (powers * _diagonal(value)[..., 1:].log()).sum(-1) - volume
