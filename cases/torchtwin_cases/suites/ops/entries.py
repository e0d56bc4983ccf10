"""The op database's entries and samples, as the suite holds them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...program import Expr, Kind
from ...tensors import Data
from . import traits


@dataclass(frozen=True)
class Entry:
    name: str  # with the variant, such as `div.floor_rounding`
    path: str  # the public name
    info_class: str
    dtypes: tuple[str, ...]
    differentiable: tuple[str, ...]
    twice_differentiable: bool
    unsound_orders: tuple[int, ...]  # of the derivatives that PyTorch's own tests expect to be wrong
    is_function: bool
    has_method: bool
    has_inplace: bool
    has_out: bool
    has_errors: bool
    aliases: tuple[str, ...]
    parameters: tuple[str, ...]
    defaults: dict[str, Any]

    @property
    def main_dtype(self) -> str:
        """The dtype that is tried the hardest."""
        return next((dtype for dtype in ("float32", "int64", "complex64") if dtype in self.dtypes), self.dtypes[0])

    @cached_property
    def is_pointwise(self) -> bool:
        ufunc = self.info_class in ("UnaryUfuncInfo", "BinaryUfuncInfo")
        return (ufunc and not traits.not_pointwise(self.path)) or traits.also_pointwise(self.path)

    @cached_property
    def kind(self) -> Kind:
        """The row of the table of tolerances."""
        by_variant: dict[str, Kind] = {"norm.nuc": "solver", "round": "exact"}
        return by_variant.get(self.name) or traits.kind(self.path, self.is_pointwise)


@dataclass(frozen=True)
class Sample:
    """`outputs` holds the index (None for a lone tensor), dtype, shape and `requires_grad` of each tensor returned."""

    args: tuple[Expr, ...]
    kwargs: dict[str, Expr]
    outputs: tuple[tuple[Any, ...], ...] = ()

    @cached_property
    def tensors(self) -> list[Data]:
        found: list[Data] = []
        _mapped((self.args, self.kwargs), found.append)
        return found

    def mapped(self, change: Callable[[Data], Any]) -> Sample:
        """The sample with `change` applied to each tensor."""
        return replace(self, args=_mapped(self.args, change), kwargs=_mapped(self.kwargs, change))

    def with_tensors(self, replacements: dict[int, Any]) -> Sample:
        """The sample with other values for the tensors at these positions."""
        positions = iter(range(len(self.tensors)))
        return self.mapped(lambda data: replacements.get(next(positions), data))

    def with_argument(self, key: int | str, value: Expr) -> Sample:
        if isinstance(key, str):
            return replace(self, kwargs=self.kwargs | {key: value})
        return replace(self, args=(*self.args[:key], value, *self.args[key + 1 :]))

    def named(self, entry: Entry) -> dict[str, tuple[int | str, Expr]]:
        """The position or keyword, and the value, of each argument whose name is known."""
        positional = {name: (index, value) for index, (name, value) in enumerate(zip(entry.parameters, self.args))}
        return {**positional, **{name: (name, value) for name, value in self.kwargs.items()}}


def _mapped(value: Any, change: Callable[[Data], Any]) -> Any:
    kind = type(value)
    if kind is Data:
        return change(value)
    if kind is tuple or kind is list:
        return kind([_mapped(item, change) for item in value])
    return {key: _mapped(item, change) for key, item in value.items()} if kind is dict else value
