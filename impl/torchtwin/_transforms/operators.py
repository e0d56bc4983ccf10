"""The objects of `torch.ops`, which are also the `func` that `__torch_dispatch__` is handed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torchtwin import _C, Tensor
from torchtwin._core.override_levels import DisableTorchFunction
from torchtwin._transforms.described import Args, tensors_in
from torchtwin._transforms.stack import refresh, state


@dataclass(frozen=True)
class Schema:
    name: str
    overload_name: str
    is_mutable: bool


class OpOverload:
    """One overload of an operator, such as `aten.add.Tensor`."""

    def __init__(self, packet: OpOverloadPacket, overload: str, function: Callable[..., Any], writes: bool) -> None:
        self.overloadpacket = self._overloadpacket = packet
        self.namespace, self._opname, self._overloadname = packet.namespace, packet.__name__, overload
        self.__name__ = f"{packet.__name__}.{overload}"
        self._schema = Schema(packet._qualified_op_name, "" if overload == "default" else overload, writes)
        self.function = function
        self.is_view = False
        # By a subclass or the class of a mode, what `library.register_torch_dispatch` gave it.
        self.rules: dict[type, Callable[..., Any]] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def name(self) -> str:
        schema = self._schema
        return f"{schema.name}.{schema.overload_name}".rstrip(".")

    def __str__(self) -> str:
        return f"{self.namespace}.{self.__name__}"

    def __repr__(self) -> str:
        return f"<OpOverload(op='{self.overloadpacket}', overload='{self._overloadname}')>"

    def __deepcopy__(self, memo: Any) -> OpOverload:
        return self


class OpOverloadPacket:
    """An operator, such as `aten.add`. A call of it takes the first overload that accepts the arguments."""

    def __init__(self, namespace: str, name: str, function: Callable[..., Any] | None = None) -> None:
        """With `function`, that one chooses among the overloads, and serves any name of an overload."""
        self.namespace, self.__name__, self._qualified_op_name = namespace, name, f"{namespace}::{name}"
        self._function = function
        self._overloads: dict[str, OpOverload] = {}

    def __getattr__(self, overload: str) -> OpOverload:
        if overload.startswith("_") or (overload not in self._overloads and self._function is None):
            raise AttributeError(f"{self} has no overload {overload!r}")
        if overload not in self._overloads and self._function is not None:
            writes = self.__name__.endswith("_") and not self.__name__.endswith("__")
            self._overloads[overload] = OpOverload(self, overload, self._function, writes or overload.endswith("out"))
        return self._overloads[overload]

    def overloads(self) -> list[str]:
        return list(self._overloads)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._function is not None:
            return self._function(*args, **kwargs)
        for overload in self._overloads.values():
            if len(self._overloads) == 1 or overload.function.accepts(args, kwargs):  # type: ignore[attr-defined]
                return overload(*args, **kwargs)
        raise RuntimeError(f"{self._qualified_op_name}: no overload takes these arguments")

    def __str__(self) -> str:
        return f"{self.namespace}.{self.__name__}"

    def __repr__(self) -> str:
        return f"<OpOverloadPacket(op='{self}')>"

    def __deepcopy__(self, memo: Any) -> OpOverloadPacket:
        return self


def handled_in(args: Args) -> list[Tensor]:
    """One tensor of each subclass with a handler: from left to right, but subclasses before their bases."""
    found: list[Tensor] = []
    if _C._skips_handlers():
        return found
    for tensor in tensors_in(args):
        if _C._is_handled(tensor) and not any(type(tensor) is type(other) for other in found):
            found.insert(
                next((i for i, other in enumerate(found) if isinstance(tensor, type(other))), len(found)), tensor
            )
    return found


def without_top_mode(function: Callable[..., Any], *args: Any) -> Any:
    """Calls the function with the innermost mode and these arguments, while that mode is off."""
    mode = state.modes.pop()
    refresh()
    try:
        return function(mode, *args)
    finally:
        state.modes.append(mode)
        refresh()


def ask_handlers(func: OpOverload, args: Args, kwargs: dict[str, Any]) -> Any:
    """Hands the call to the innermost mode, or else to the subclasses among its arguments."""
    handled = handled_in((*args, *kwargs.values()))
    types = tuple(map(type, handled))

    def ask(handler: Any) -> Any:
        if (rule := func.rules.get(type(handler))) is not None:
            return rule(type(handler) if isinstance(handler, Tensor) else handler, func, types, tuple(args), kwargs)
        return handler.__torch_dispatch__(func, types, tuple(args), kwargs)

    def ask_subclasses() -> Any:
        for tensor in handled:
            if (result := ask(tensor)) is not NotImplemented:
                return result
        names = ", ".join(kind.__name__ for kind in types) or "the active mode"
        raise TypeError(f"{func}: no __torch_dispatch__ took the call; asked {names}")

    def ask_mode(mode: Any) -> Any:
        result = ask(mode)
        return ask_subclasses() if result is NotImplemented else result

    with DisableTorchFunction():
        return without_top_mode(ask_mode) if state.modes else ask_subclasses()
