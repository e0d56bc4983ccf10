"""An op as the interpreters know it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import _C, Tensor
from torchtwin._ops.registry import FACTORY
from torchtwin._ops.signatures import KINDS
from torchtwin._transforms.stack import state

Args = Sequence[Any]
_DIMENSIONS = {"dim", "dims", "dim0", "dim1", "dim2", "axis0", "axis1", "dimension"}

# Ops in terms of others, for the transforms that have no rule of their own for them.
decompositions: dict[str, Callable[..., Any]] = {}


class Op:
    """One overload. Both `call` and `call_inplace` take all of its arguments, by position."""

    def __init__(self, call: Any, call_inplace: Any, kind: str, function: Any, derivative: Any) -> None:
        self.call, self.call_inplace = call, call_inplace
        self.function, self.derivative = function, derivative
        self.name, forms, _, parameters, self.positional, *_ = call._overloads[0]
        self.names: tuple[str, ...] = tuple(name for name, _, _ in parameters)
        self.types: tuple[str, ...] = tuple(KINDS[kind] for _, (kind, _), _ in parameters)
        self.defaults = {name: default[0] for name, _, default in parameters if default}
        self.dimensions = [place for place, name in enumerate(self.names) if name in _DIMENSIONS]
        self.kind = frozenset(kind.split())
        self.is_factory = bool(forms & FACTORY)
        self.is_view = "view" in self.kind
        self.is_random = "random" in self.kind or (function is None and "generator" in self.names)
        self.writes = self.name.endswith("_") and not self.name.endswith("__")
        # Autograd follows such an op's body, and so may any other transform.
        self.is_composite = function is not None and derivative is None and kind != "custom"
        self.takes_lists = "Tensors" in self.types or "Any" in self.types
        # Each interpreter keeps here what it has worked out about the op.
        self.batching: Any = None
        self.tangent: Any = None
        self.face: Any = None

    def __repr__(self) -> str:
        return f"<{self.name}({', '.join(self.names)})>"

    def named(self, args: Args) -> dict[str, Any]:
        return dict(zip(self.names, args))

    def replaced(self, args: Args, **values: Any) -> list[Any]:
        """The arguments, with these in place of those that have their names."""
        return [values.get(name, value) for name, value in zip(self.names, args)]

    def run_body(self, args: Args) -> Any:
        """Runs a Python op's function, whose own ops are then interpreted."""
        state.open_ops += 1
        try:
            if self.positional == len(args):
                return self.function(*args)
            return self.function(
                *args[: self.positional], **dict(zip(self.names[self.positional :], args[self.positional :]))
            )
        finally:
            state.open_ops -= 1

    def sketch(self, args: Args) -> Any:
        """Makes a native op's checks, and gives meta tensors in the shape of its results."""
        return _C._sketch(self.call, args, None)

    def write_by_copy(self, args: Args, keeps_input: bool) -> Tensor:
        """The in-place form. With `keeps_input` the op gets a copy, which it may save for backward."""
        target: Tensor = args[0]
        if keeps_input:
            copy = target.clone()
            args = [copy if value is target else value for value in args]
        result = self.call(*args)
        if result.shape != target.shape or not torch.can_cast(result.dtype, target.dtype):
            raise RuntimeError(
                f"{self.name}_: a result of shape {tuple(result.shape)} and {result.dtype} does not fit a tensor of "
                f"shape {tuple(target.shape)} and {target.dtype}"
            )
        return target.copy_(result)


def tensors_in(values: Args) -> Iterator[Tensor]:
    """The tensors among an op's arguments or results, with those in lists."""
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, (tuple, list)):
            yield from (item for item in value if isinstance(item, Tensor))


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """An argument or a result, or a sequence of them, with the function applied to its tensors."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, (tuple, list)):
        return tuple([map_tensors(function, item) for item in value])
    return value


def is_inexact(tensor: Tensor) -> bool:
    dtype = tensor.dtype
    return dtype.is_floating_point or dtype.is_complex


def needs_grad(args: Args) -> bool:
    return _C.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors_in(args))


def decomposition(*names: str) -> Callable[[Any], Any]:
    """Registers a function of the op's arguments, which the op's own checks have passed."""

    def register(function: Any) -> Any:
        decompositions.update(dict.fromkeys(names, function))
        return function

    return register
