"""Transforms that chain, regroup or juxtapose others."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Size, Tensor

from . import constraints
from ._transform import Transform, _split_shape
from .constraints import Constraint
from .utils import _sum_rightmost


def _raised(constraint: Constraint, event_dim: int) -> Constraint:
    """`constraint`, over events of at least `event_dim` dimensions."""
    extra = event_dim - constraint.event_dim
    return constraints.independent(constraint, extra) if extra > 0 else constraint


def _rank_change(transform: Transform) -> int:
    return transform.codomain.event_dim - transform.domain.event_dim


def _cached(parts: Iterable[Transform], cache_size: int) -> list[Transform]:
    return [part.with_cache(cache_size) if cache_size else part for part in parts]


class ComposeTransform(Transform):
    """Applies `parts` in order."""

    def __init__(self, parts: Iterable[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = _cached(parts, cache_size)
        self.bijective = all(part.bijective for part in self.parts)

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Constraint:
        rank = 0
        for part in self.parts[::-1]:
            rank = max(rank - _rank_change(part), part.domain.event_dim)
        return _raised(self.parts[0].domain, rank) if self.parts else constraints.real

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Constraint:
        rank = self.domain.event_dim + sum(map(_rank_change, self.parts))
        return _raised(self.parts[-1].codomain, rank) if self.parts else constraints.real

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self if cache_size == self._cache_size else ComposeTransform(self.parts, cache_size)

    def __call__(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda value, part: part(value), self.parts, x)

    def _inverted(self) -> Transform:
        inverse = ComposeTransform(part.inv for part in self.parts[::-1])
        inverse._inv = weakref.ref(self)
        return inverse

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms, rank = [], self.domain.event_dim
        for position, part in enumerate(self.parts, 1):
            image = y if position == len(self.parts) else part(x)
            terms.append(_sum_rightmost(part.log_abs_det_jacobian(x, image), rank - part.domain.event_dim))
            x, rank = image, rank + _rank_change(part)
        return sum(terms[1:], terms[0]) if terms else torch.zeros_like(x)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return functools.reduce(lambda size, part: part.forward_shape(size), self.parts, Size(shape))

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self.inv.forward_shape(shape)

    def _identity(self) -> tuple[object, ...]:
        return (self.parts,)

    def __repr__(self) -> str:
        return "ComposeTransform(\n    " + ",\n    ".join(map(repr, self.parts)) + "\n)"


identity_transform = ComposeTransform([])


class IndependentTransform(Transform):
    """`base_transform`, with its last batch dimensions counted into the event."""

    def __init__(self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.base_transform = base_transform.with_cache(cache_size)
        self.reinterpreted_batch_ndims, self.bijective = reinterpreted_batch_ndims, base_transform.bijective
        self.domain = constraints.independent(base_transform.domain, reinterpreted_batch_ndims)
        self.codomain = constraints.independent(base_transform.codomain, reinterpreted_batch_ndims)

    @property
    def sign(self) -> Any:
        return self.base_transform.sign

    def _call(self, x: Tensor) -> Tensor:
        _split_shape(x.shape, self.domain.event_dim)
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        _split_shape(y.shape, self.codomain.event_dim)
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(self.base_transform.log_abs_det_jacobian(x, y), self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"IndependentTransform({self.base_transform}, {self.reinterpreted_batch_ndims})"


def _swap_event(shape: Sequence[int], old: Size, new: Size) -> Size:
    batch, event = _split_shape(shape, len(old))
    if event != old:
        raise ValueError(f"ReshapeTransform: needs a shape that ends in {tuple(old)}, but got {tuple(shape)}")
    return Size((*batch, *new))


class ReshapeTransform(Transform):
    """Reshapes events of `in_shape` to `out_shape`."""

    bijective = True

    def __init__(self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        if math.prod(in_shape) != math.prod(out_shape):
            raise ValueError(f"ReshapeTransform: {tuple(in_shape)} and {tuple(out_shape)} differ in size")
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        self.domain, self.codomain = (constraints.independent(constraints.real, len(s)) for s in (in_shape, out_shape))

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(_split_shape(x.shape, len(self.in_shape))[0])

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return _swap_event(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return _swap_event(shape, self.out_shape, self.in_shape)


class _SideBySide(Transform):
    """One transform for each piece of a tensor along `dim`."""

    def __init__(self, tseq: Iterable[Transform], dim: int, cache_size: int) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = _cached(tseq, cache_size), dim
        self.bijective = all(part.bijective for part in self.transforms)

    def _pieces(self, value: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError

    def _join(self, pieces: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def _require_length(self, value: Tensor, length: int) -> None:
        if not -value.dim() <= self.dim < value.dim() or value.shape[self.dim] != length:
            raise AssertionError(
                f"{type(self).__name__}: needs size {length} in dimension {self.dim}, but got {tuple(value.shape)}"
            )

    def _call(self, x: Tensor) -> Tensor:
        return self._join([part(piece) for part, piece in zip(self.transforms, self._pieces(x))])

    def _inverse(self, y: Tensor) -> Tensor:
        return self._join([part.inv(piece) for part, piece in zip(self.transforms, self._pieces(y))])

    def _jacobians(self, x: Tensor, y: Tensor) -> list[Tensor]:
        return [
            part.log_abs_det_jacobian(a, b) for part, a, b in zip(self.transforms, self._pieces(x), self._pieces(y))
        ]


class CatTransform(_SideBySide):
    """Applies each of `tseq` to its stretch of `lengths` along `dim`."""

    def __init__(
        self, tseq: Iterable[Transform], dim: int = 0, lengths: Sequence[int] | None = None, cache_size: int = 0
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.domain = constraints.cat([part.domain for part in self.transforms], dim, lengths)
        self.codomain = constraints.cat([part.codomain for part in self.transforms], dim, lengths)
        self.lengths = [1] * len(self.transforms) if lengths is None else list(lengths)
        self.length = sum(self.lengths)

    def _pieces(self, value: Tensor) -> Sequence[Tensor]:
        self._require_length(value, self.length)
        return value.split(self.lengths, self.dim)

    def _join(self, pieces: list[Tensor]) -> Tensor:
        return torch.cat(pieces, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        rank = self.event_dim
        terms = [_sum_rightmost(j, rank - part.event_dim) for part, j in zip(self.transforms, self._jacobians(x, y))]
        axis = self.dim % x.dim()
        return torch.cat(terms, axis) if axis < x.dim() - rank else sum(terms[1:], terms[0])


class StackTransform(_SideBySide):
    """Applies each of `tseq` to its slice along `dim`."""

    def __init__(self, tseq: Iterable[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(tseq, dim, cache_size)
        self.domain = constraints.stack([part.domain for part in self.transforms], dim)
        self.codomain = constraints.stack([part.codomain for part in self.transforms], dim)

    def _pieces(self, value: Tensor) -> Sequence[Tensor]:
        self._require_length(value, len(self.transforms))
        return value.unbind(self.dim)

    def _join(self, pieces: list[Tensor]) -> Tensor:
        return torch.stack(pieces, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self._join(self._jacobians(x, y))
