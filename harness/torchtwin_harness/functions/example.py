"""The example call, with its tensors and numbers taken out so that others can be put in."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from torchtwin_cases.program import Call, Expr, Lib, Var, rewrite
from torchtwin_cases.tensors import DTYPES, Data, is_inexact

from .subject import FUNCTION, OWN

# What a program or its script has another use for.
_TAKEN = (FUNCTION, "torch", "numpy", "math", "copy", "gc", "result", "module", "pull", "slope", "counts", "again")


@dataclass(frozen=True)
class Sample:
    """The arguments of one call, by name."""

    tensors: Mapping[str, Data]
    numbers: Mapping[str, Any]

    def with_tensors(self, changed: Mapping[str, Data]) -> Sample:
        return replace(self, tensors={**self.tensors, **changed})

    def with_numbers(self, changed: Mapping[str, Any]) -> Sample:
        return replace(self, numbers={**self.numbers, **changed})


class Example:
    """`constants` are the arguments that a program cannot spell, such as a configuration, by their names."""

    def __init__(self, torch: Any, reference: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self._torch = torch
        self._tensors: dict[str, Data] = {}
        self._numbers: dict[str, Any] = {}
        self._seen: dict[int, str] = {}
        self.constants: dict[str, Any] = {}
        self.device: str | None = None
        names = _parameters(reference.forward if isinstance(reference, torch.nn.Module) else reference, len(args))
        self._args = tuple(self._lifted(value, name) for name, value in zip(names, args))
        self._kwargs = {name: self._lifted(value, name) for name, value in kwargs.items()}
        if not self._tensors:
            raise ValueError("the example has no tensor to vary; `args` must be a tuple of the call's arguments")
        self.sample = Sample(self._tensors, self._numbers)
        dtypes = [data.dtype for data in self._tensors.values()]
        #: That of the first float, or else of the first tensor. To try another dtype is to replace this one.
        self.dtype = next(filter(is_inexact, dtypes), dtypes[0])

    def dtype_in(self, sample: Sample) -> str:
        """The one that has replaced `dtype` there."""
        return next(sample.tensors[name].dtype for name, data in self._tensors.items() if data.dtype == self.dtype)

    def cast(self, sample: Sample, dtype: str) -> Sample:
        names = [name for name, data in self._tensors.items() if data.dtype == self.dtype]
        return sample.with_tensors({name: sample.tensors[name].to(dtype) for name in names})

    def call(self, function: Expr, sample: Sample, tensors: Mapping[str, Expr]) -> Call:
        """`tensors` gives what stands for a tensor, where that is not the variable of its name."""
        given = {**sample.numbers, **tensors}

        def fill(node: Any) -> Any:
            return given.get(node.name, node) if type(node) is Var else node

        return Call(function, rewrite(self._args, fill), rewrite(self._kwargs, fill))

    def _lifted(self, value: Any, name: str) -> Expr:
        from torchtwin_oracle.capture import Uncapturable, capture

        if type(value) in (list, tuple, self._torch.Size):
            items = [self._lifted(item, f"{name}_{index}") for index, item in enumerate(value)]
            return items if type(value) is list else tuple(items)
        if type(value) is dict:
            return {key: self._lifted(item, f"{name}_{key}") for key, item in value.items()}
        name = self._free(name)
        if isinstance(value, self._torch.Tensor):
            if id(value) not in self._seen:
                self._seen[id(value)], self._tensors[name] = name, self._data(value, name)
            return Var(self._seen[id(value)])
        if type(value) in (bool, int, float):
            self._numbers[name] = value
            return Var(name)
        if not isinstance(value, list | tuple | dict):  # a subclass would lose its class
            with suppress(Uncapturable):
                return capture(value)
        self.constants[f"{name}_argument"] = value
        return Lib(f"{OWN}{name}_argument")

    def _data(self, tensor: Any, name: str) -> Data:
        from torchtwin_oracle.capture import capture

        is_dense = tensor.layout == self._torch.strided and not (tensor.is_nested or tensor.is_meta)
        if not is_dense or str(tensor.dtype).removeprefix("torch.") not in DTYPES:
            raise ValueError(f"{name} must be a dense tensor with values, of one of {', '.join(DTYPES)}")
        if tensor.device.type != "cpu":
            self.device = self.device or str(tensor.device)
        data: Data = capture(tensor.detach().cpu())
        return replace(data, requires_grad=tensor.requires_grad)

    def _free(self, name: str) -> str:
        name = "".join(letter if letter.isalnum() else "_" for letter in name)
        while name in _TAKEN or name in self._tensors or name in self._numbers:
            name += "_"
        return name


def _parameters(function: Any, count: int) -> list[str]:
    """The names of the first positional parameters, as far as the function tells them."""
    names = []
    with suppress(TypeError, ValueError):
        listed = inspect.signature(function).parameters.values()
        names = [each.name for each in listed if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return [names[i] if i < len(names) else "xyzw"[i] if i < 4 else f"x{i}" for i in range(count)]
