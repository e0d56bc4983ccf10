"""The base of all transforms: caching, comparison and inversion."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Size, Tensor

from .constraints import Constraint


def _same(a: object, b: object) -> bool:
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return isinstance(a, Tensor) and isinstance(b, Tensor) and bool((a == b).all())
    return a == b


class Transform:
    """A map from `domain` to `codomain`. A subclass defines `_call`, `_inverse` and `log_abs_det_jacobian`.

    With `cache_size=1` the latest pair is remembered, so that inverting an output gives back its very input.
    """

    bijective: bool = False
    domain: Constraint
    codomain: Constraint

    def __init__(self, cache_size: int = 0) -> None:
        super().__init__()
        self._start_cache(cache_size)

    def _start_cache(self, cache_size: int) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"Transform: cache_size must be 0 or 1, but is {cache_size}")
        self._cache_size = cache_size
        self._latest: tuple[Tensor, Tensor] | None = None
        self._inv: Callable[[], Transform | None] | None = None

    @property
    def event_dim(self) -> int:
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError(f"{self}: has two event ranks; read domain.event_dim or codomain.event_dim")
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse map. It is held weakly, as it refers back to this one."""
        inverse = self._inv and self._inv()
        if inverse is None:
            inverse = self._inverted()
            self._inv = weakref.ref(inverse)
        return inverse

    @property
    def sign(self) -> Any:
        """For a monotone map of numbers, 1 where it rises and -1 where it falls."""
        raise NotImplementedError(f"{type(self).__name__} does not define sign")

    def with_cache(self, cache_size: int = 1) -> Transform:
        if cache_size == self._cache_size:
            return self
        twin = copy.copy(self)
        twin._start_cache(cache_size)
        return twin

    def __call__(self, x: Tensor) -> Tensor:
        if self._latest and self._latest[0] is x:
            return self._latest[1]
        return self._remember(x, self._call(x))[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        if self._latest and self._latest[1] is y:
            return self._latest[0]
        return self._remember(self._inverse(y), y)[0]

    def _remember(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        if self._cache_size:
            self._latest = x, y
        return x, y

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _inverse")

    def _inverted(self) -> Transform:
        return _InverseTransform(self)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |det ∂y/∂x| for each event, where `y` is the image of `x`."""
        raise NotImplementedError(f"{type(self).__name__} does not define log_abs_det_jacobian")

    def forward_shape(self, shape: Sequence[int]) -> Size:
        """The shape of the output for an input of `shape`."""
        return Size(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        """The shape of the input for an output of `shape`."""
        return Size(shape)

    def _identity(self) -> tuple[object, ...] | None:
        """What two transforms of one class share if they are equal. With None, one equals only itself."""
        return None

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Transform) or type(self) is not type(other):
            return False
        ours, theirs = self._identity(), other._identity()
        return ours is not None and theirs is not None and all(map(_same, ours, theirs))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_inv": None}

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _InverseTransform(Transform):
    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._forward, self.bijective = transform, transform.bijective

    def __getattr__(self, name: str) -> Constraint:
        # Read on demand, since a user's transform may declare neither.
        if name in ("domain", "codomain"):
            return self._forward.codomain if name == "domain" else self._forward.domain
        raise AttributeError(f"an inverse transform has no attribute {name!r}")

    @property
    def inv(self) -> Transform:
        return self._forward

    @property
    def sign(self) -> Any:
        return self._forward.sign

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._forward.with_cache(cache_size).inv

    def __call__(self, x: Tensor) -> Tensor:
        return self._forward._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._forward.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return self._forward.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self._forward.forward_shape(shape)

    def _identity(self) -> tuple[object, ...]:
        return (self._forward,)

    def __repr__(self) -> str:
        return f"_InverseTransform({self._forward})"


class _Broadcasting(Transform):
    """A transform whose parameters, as `_identity` lists them, broadcast with its input."""

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return torch.broadcast_shapes(shape, *(p.shape for p in self._identity() or () if isinstance(p, Tensor)))

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self.forward_shape(shape)


def _split_shape(shape: Sequence[int], event_rank: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A shape's batch part and event part."""
    cut = len(shape) - event_rank
    if cut < 0:
        raise ValueError(f"Transform: an event has {event_rank} dimensions, but the shape is {tuple(shape)}")
    return tuple(shape[:cut]), tuple(shape[cut:])
