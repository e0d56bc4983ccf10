"""`Variable`, the name that tensors with gradients once had."""

from __future__ import annotations

import warnings
from typing import Any

from torchtwin import _C
from torchtwin._C import Tensor

__all__ = ["Variable"]


class _Engine:
    queue_callback = staticmethod(_C._call_after_backward)


class _VariableType(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor)

    def __call__(cls, data: Tensor | None = None, requires_grad: bool = False, volatile: bool = False) -> Any:
        if volatile:
            if requires_grad:
                raise ValueError("Variable: cannot be both volatile and require grad")
            warnings.warn("Variable: volatile has no effect; use no_grad()", stacklevel=2)
        return Tensor._make_subclass(Tensor, Tensor() if data is None else data, requires_grad)


class Variable(metaclass=_VariableType):
    """`Variable(data, requires_grad)` gives a detached tensor, and every tensor counts as an instance."""

    _execution_engine = _Engine()
