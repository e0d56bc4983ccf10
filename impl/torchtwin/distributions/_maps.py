"""The elementary transforms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Size, Tensor
from torchtwin.nn import functional as F

from . import constraints
from ._transform import Transform, _Broadcasting, _split_shape
from .distribution import Distribution
from .utils import _diagonal, _sum_rightmost, broadcast_all, tril_matrix_to_vec, vec_to_tril_matrix


class _Fixed(Transform):
    """A transform without parameters: all of one class are equal."""

    def _identity(self) -> tuple[object, ...]:
        return ()


class _Rising(_Fixed):
    bijective, sign = True, 1
    domain = constraints.real


def _inside_unit(p: Tensor) -> Tensor:
    limits = torch.finfo(p.dtype)
    return p.clamp(limits.tiny, 1 - limits.eps)


def _shift_right(x: Tensor, first: float) -> Tensor:
    """`x` one place later along its last dimension, which keeps its length."""
    return F.pad(x[..., :-1], (1, 0), value=first)


class ExpTransform(_Rising):
    """y = eˣ."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(_Rising):
    """y = 1 / (1 + e⁻ˣ), kept off 0 and 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _inside_unit(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        p = _inside_unit(y)
        return p.log() - (-p).log1p()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -(F.softplus(x) + F.softplus(-x))


class SoftplusTransform(_Rising):
    """y = log(1 + eˣ)."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return F.softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -F.softplus(-x)


class TanhTransform(_Rising):
    """y = tanh x. Outputs round to ±1 early, so use `cache_size=1` to score your own draws."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -2 * _log_cosh(x)


def _log_cosh(x: Tensor) -> Tensor:
    return x + F.softplus(-2 * x) - math.log(2)


class AbsTransform(_Fixed):
    """y = |x|."""

    domain, codomain = constraints.real, constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class PowerTransform(_Broadcasting):
    """y = x ** exponent."""

    bijective = True
    domain = codomain = constraints.positive

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.exponent = broadcast_all(exponent)[0]

    @property
    def sign(self) -> Tensor:
        return self.exponent.sign()

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()

    def _identity(self) -> tuple[object, ...]:
        return (self.exponent,)


class AffineTransform(_Broadcasting):
    """y = loc + scale · x, on events of `event_dim` dimensions."""

    bijective = True

    def __init__(self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = constraints.independent(constraints.real, event_dim) if event_dim else constraints.real
        self.codomain = self.domain

    @property
    def sign(self) -> Tensor | int:
        return self.scale.sign() if isinstance(self.scale, Tensor) else int(self.scale > 0) - int(self.scale < 0)

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        if isinstance(self.scale, Tensor):
            stretch = self.scale.abs().log().expand(torch.broadcast_shapes(x.shape, self.scale.shape))
        else:
            stretch = torch.full_like(x, math.log(abs(self.scale)))
        return _sum_rightmost(stretch, self.event_dim)

    def _identity(self) -> tuple[object, ...]:
        return self.loc, self.scale


class CumulativeDistributionTransform(Transform):
    """y = distribution.cdf(x)."""

    bijective, sign = True, 1
    codomain = constraints.unit_interval

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution, self.domain = distribution, distribution.support

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)


class SoftmaxTransform(_Fixed):
    """Vectors onto the simplex, coordinate by coordinate. It is not one to one."""

    domain, codomain = constraints.real_vector, constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: Sequence[int]) -> Size:
        batch, event = _split_shape(shape, 1)
        return Size(batch + event)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self.forward_shape(shape)


class StickBreakingTransform(_Fixed):
    """Vectors onto a simplex with one more entry: each coordinate breaks a share off what is left of a unit stick."""

    bijective = True
    domain, codomain = constraints.real_vector, constraints.simplex

    @staticmethod
    def _centre(x: Tensor) -> Tensor:
        """The shift of the log-odds that sends zero to equal shares."""
        return torch.arange(x.shape[-1], 0, -1, dtype=x.dtype).log()

    def _call(self, x: Tensor) -> Tensor:
        share = _inside_unit((x - self._centre(x)).sigmoid())
        left = F.pad((1 - share).cumprod(-1), (1, 0), value=1.0)
        return left * F.pad(share, (0, 1), value=1.0)

    def _inverse(self, y: Tensor) -> Tensor:
        pieces = y[..., :-1]
        left = (1 - pieces.cumsum(-1)).clamp(min=torch.finfo(y.dtype).tiny)
        return pieces.log() - left.log() + self._centre(pieces)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y[..., :-1].log() + F.logsigmoid(self._centre(x) - x)).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        batch, (length,) = _split_shape(shape, 1)
        return Size((*batch, length + 1))

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        batch, (length,) = _split_shape(shape, 1)
        return Size((*batch, length - 1))


class LowerCholeskyTransform(_Fixed):
    """Matrices onto lower triangles with a positive diagonal."""

    domain = constraints.independent(constraints.real, 2)
    codomain: Any = constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return torch.diag_embed(_diagonal(x).exp()) + x.tril(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return torch.diag_embed(_diagonal(y).log()) + y.tril(-1)


class PositiveDefiniteTransform(_Fixed):
    """Matrices onto positive-definite ones, by way of a Cholesky factor."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(torch.linalg.cholesky(y))


class CorrCholeskyTransform(Transform):
    """Vectors of n(n − 1)/2 entries onto Cholesky factors of n × n correlation matrices.

    tanh gives partial correlations, whose squares break each row's unit length like a stick.
    """

    bijective = True
    domain, codomain = constraints.real_vector, constraints.corr_cholesky

    def _call(self, x: Tensor) -> Tensor:
        edge = 1 - torch.finfo(x.dtype).eps
        partial = vec_to_tril_matrix(x.tanh().clamp(-edge, edge), -1)
        left = _shift_right((1 - partial.square()).sqrt().cumprod(-1), 1.0)
        return left * (partial + torch.eye(partial.shape[-1], dtype=x.dtype))

    def _inverse(self, y: Tensor) -> Tensor:
        left = _shift_right(1 - y.square().cumsum(-1), 1.0)
        return (tril_matrix_to_vec(y, -1) / tril_matrix_to_vec(left, -1).sqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        left = tril_matrix_to_vec(1 - y.square().cumsum(-1), -2)
        return left.log().sum(-1) / 2 - 2 * _log_cosh(x).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        batch, (length,) = _split_shape(shape, 1)
        side = (1 + math.isqrt(1 + 8 * length)) // 2
        if math.comb(side, 2) != length:
            raise ValueError(f"CorrCholeskyTransform: {length} entries fill no strict lower triangle")
        return Size((*batch, side, side))

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        batch, (rows, columns) = _split_shape(shape, 2)
        if rows != columns:
            raise ValueError(f"CorrCholeskyTransform: needs square matrices, but got {rows} × {columns}")
        return Size((*batch, math.comb(rows, 2)))
