"""Forward-mode differentiation with dual tensors, which carry a tangent through every op."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from torchtwin._C import Tensor
from torchtwin._names.gaps import not_found

__all__ = ["UnpackedDualTensor", "dual_level", "enter_dual_level", "exit_dual_level", "make_dual", "unpack_dual"]


class UnpackedDualTensor(NamedTuple):
    primal: Tensor
    tangent: Tensor | None


def _current(level: int | None) -> Any:
    """The innermost scope of forward mode on this thread, if there is one."""
    from torchtwin._transforms.forward import ForwardLevel
    from torchtwin._transforms.stack import state

    if level not in (None, 0):
        raise RuntimeError(f"forward_ad: the only level is 0, got {level}; nest func.jvp for higher orders")
    return next((scope for scope in reversed(state.levels) if type(scope) is ForwardLevel), None)


def __getattr__(name: str) -> int:
    """Packages such as tensordict read `_current_level`, which is −1 outside forward mode."""
    if name != "_current_level":
        raise AttributeError(not_found(f"{__name__}.{name}"))
    return -1 if _current(None) is None else 0


def enter_dual_level() -> int:
    """Starts forward mode on this thread."""
    from torchtwin._transforms.forward import ForwardLevel

    if _current(None) is not None:
        raise RuntimeError("forward_ad: dual levels cannot be nested; nest func.jvp for higher orders")
    ForwardLevel().__enter__()
    return 0


def exit_dual_level(*, level: int | None = None) -> None:
    """Ends forward mode. Every tensor loses its tangent."""
    scope = _current(level)
    if scope is None:
        raise RuntimeError("exit_dual_level: no dual level has been entered")
    scope.__exit__()


class dual_level(contextlib.ContextDecorator):
    """The scope in which dual tensors have their tangents."""

    def __enter__(self) -> int:
        return enter_dual_level()

    def __exit__(self, *_: object) -> None:
        exit_dual_level()


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A view of the tensor that has this tangent. The tangent is copied unless it is laid out as the tensor is."""
    scope = _current(level)
    if scope is None:
        raise RuntimeError("make_dual: it must be called inside a dual_level")
    dual: Tensor = scope.passing_on(scope.seed, tensor, tangent, True)
    return dual


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """A view of the tensor without a tangent, and the tangent, which is None if there is none."""
    scope = _current(level)
    if scope is None:
        return UnpackedDualTensor(tensor, None)
    return UnpackedDualTensor(scope.passing_on(scope.dual, tensor, None), scope.passing_on(scope.tangent, tensor))
