"""A sample's arguments by the names of its op's parameters, so that any can be changed, given or left out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from ...program import Lib
from ...tensors import Data
from .entries import Sample

#: By kind of parameter, the types of the values that fit it. Any value fits the kind `other`.
_FITTING: dict[str, tuple[type, ...]] = {
    "tensor": (Data,),
    "tensors": (list, tuple),
    "ints": (list, tuple, int),
    "int": (int,),
    "float": (float, int),
    "scalar": (float, int, bool, complex),
    "bool": (bool,),
    "str": (str,),
    "dtype": (Lib,),
    "memory_format": (Lib,),
}
_DIMS = ("dim", "dims", "dim0", "dim1", "dim2", "axis", "dimension", "start_dim", "end_dim", "source", "destination")


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str
    required: bool = True
    takes_none: bool = False
    keyword_only: bool = False

    @property
    def is_dim(self) -> bool:
        return self.name in _DIMS and self.kind in ("int", "ints", "other")

    def fits(self, value: Any) -> bool:
        if self.name == "p" and value in ("fro", "nuc"):  # `norm` has names for two of its orders
            return True
        return self.takes_none if value is None else type(value) in _FITTING.get(self.kind, (type(value),))


@dataclass(frozen=True)
class Bound:
    """A call. `arguments` is in the order of the parameters, of which the first `positional` go by position."""

    parameters: dict[str, Parameter]
    arguments: dict[str, Any]
    positional: int
    outputs: tuple[tuple[Any, ...], ...]
    named: bool = True  # False where no signature is known, and the positions stand in for names

    @property
    def sample(self) -> Sample:
        leading = list(takewhile(self.arguments.__contains__, self.parameters))[: self.positional]
        kwargs = {name: value for name, value in self.arguments.items() if name not in leading}
        return Sample(tuple(self.arguments[name] for name in leading), kwargs, self.outputs)

    @property
    def tensors(self) -> list[Data]:
        return self.sample.tensors

    @property
    def dims(self) -> dict[str, Any]:
        """The arguments that name dimensions."""
        given = {name: value for name, value in self.arguments.items() if self.parameters[name].is_dim}
        return {name: value for name, value in given.items() if type(value) is int or is_ints(value)}

    @property
    def bare(self) -> Bound:
        """The call as programs mostly write it, with every option but its dimensions left out."""
        kept = {name for name, parameter in self.parameters.items() if parameter.required or parameter.is_dim}
        return replace(self, arguments={name: value for name, value in self.arguments.items() if name in kept})

    def given(self, **changes: Any) -> Bound:
        merged = self.arguments | changes
        return replace(self, arguments={name: merged[name] for name in self.parameters if name in merged})

    def without(self, name: str) -> Bound:
        return replace(self, arguments={key: value for key, value in self.arguments.items() if key != name})

    def with_tensors(self, replacements: dict[int, Data]) -> Bound:
        return replace(self, arguments=Sample((), self.arguments).with_tensors(replacements).kwargs)


def is_ints(value: Any) -> bool:
    return type(value) in (tuple, list) and all(type(item) is int for item in value)


def bind(sample: Sample, overloads: list[list[Parameter]]) -> Bound:
    """The sample under the widest overload that it fits, or else under parameters that are guessed from it."""
    for overload in sorted(overloads, key=len, reverse=True):
        parameters = {parameter.name: parameter for parameter in overload}
        names = [parameter.name for parameter in overload if not parameter.keyword_only]
        arguments = dict(zip(names, sample.args)) | sample.kwargs
        if (
            len(arguments) == len(sample.args) + len(sample.kwargs)
            and all(name in parameters and parameters[name].fits(value) for name, value in arguments.items())
            and all(parameter.name in arguments for parameter in overload if parameter.required)
        ):
            return Bound(parameters, arguments, len(sample.args), sample.outputs).given()
    arguments = {str(position): value for position, value in enumerate(sample.args)} | sample.kwargs
    guessed = {name: Parameter(name, _kind(value), name not in sample.kwargs) for name, value in arguments.items()}
    return Bound(guessed, arguments, len(sample.args), sample.outputs, named=False)


def _kind(value: Any) -> str:
    kinds = {Data: "tensor", int: "int", float: "float", bool: "bool", str: "str"}
    return "ints" if is_ints(value) else kinds.get(type(value), "other")
