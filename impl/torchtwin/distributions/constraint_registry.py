"""From a constraint to a transform that reaches it from unconstrained numbers.

`biject_to` gives one-to-one maps with a Jacobian; `transform_to` gives maps that suit an optimizer.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchtwin import Tensor

from . import constraints as sets
from . import transforms as maps

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

_Factory = Callable[[Any], maps.Transform]


class ConstraintRegistry:
    """A table from kinds of constraint to functions that make their transforms."""

    def __init__(self) -> None:
        self._registry: dict[type, _Factory] = {}

    def register(self, constraint: sets.Constraint | type[sets.Constraint], factory: _Factory | None = None) -> Any:
        """Enters `factory` for the constraint's class. Without one, returns a decorator."""
        if factory is None:
            return lambda decorated: self.register(constraint, decorated)
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, sets.Constraint):
            raise TypeError(f"register: needs a constraint or its class, but got {constraint!r}")
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: sets.Constraint) -> maps.Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"no transform is registered for {type(constraint).__name__}")
        return self._registry[type(constraint)](constraint)


def _half_line(end: Tensor | float, direction: int) -> maps.Transform:
    return maps.ComposeTransform([maps.ExpTransform(), maps.AffineTransform(end, direction)])


def _segment(constraint: sets._Bounded) -> maps.Transform:
    low, high = constraint.lower_bound, constraint.upper_bound
    if not isinstance(low, Tensor) and not isinstance(high, Tensor) and (low, high) == (0, 1):
        return maps.SigmoidTransform()
    return maps.ComposeTransform([maps.SigmoidTransform(), maps.AffineTransform(low, high - low)])


def _common_registry() -> ConstraintRegistry:
    table = ConstraintRegistry()
    factories: dict[Any, _Factory] = {
        sets.real: lambda c: maps.identity_transform,
        sets.greater_than: lambda c: _half_line(c.lower_bound, 1),
        sets.greater_than_eq: lambda c: _half_line(c.lower_bound, 1),
        sets.less_than: lambda c: _half_line(c.upper_bound, -1),
        sets.interval: _segment,
        sets.half_open_interval: _segment,
        sets.corr_cholesky: lambda c: maps.CorrCholeskyTransform(),
        sets.independent: lambda c: maps.IndependentTransform(table(c.base_constraint), c.reinterpreted_batch_ndims),
        sets.cat: lambda c: maps.CatTransform(map(table, c.cseq), c.dim, c.lengths),
        sets.stack: lambda c: maps.StackTransform(map(table, c.cseq), c.dim),
    }
    for constraint, factory in factories.items():
        table.register(constraint, factory)
    return table


biject_to, transform_to = _common_registry(), _common_registry()
biject_to.register(sets.simplex, lambda c: maps.StickBreakingTransform())
transform_to.register(sets.simplex, lambda c: maps.SoftmaxTransform())
transform_to.register(sets.lower_cholesky, lambda c: maps.LowerCholeskyTransform())
transform_to.register(sets.positive_definite, lambda c: maps.PositiveDefiniteTransform())
transform_to.register(sets.positive_semidefinite, lambda c: maps.PositiveDefiniteTransform())
