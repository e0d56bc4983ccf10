"""What packages ask `torch._C._functorch` about the running transforms. Only `vmap` wraps its tensors here."""

from __future__ import annotations

import enum
from types import SimpleNamespace
from typing import Any

from torchtwin import Tensor
from torchtwin._transforms.batched import Batched, BatchLevel
from torchtwin._transforms.stack import state

TransformType = enum.Enum("TransformType", "Torch Vmap Grad Jvp Functionalize")


def is_batchedtensor(tensor: Tensor) -> bool:
    return type(tensor) is Batched


def get_unwrapped(tensor: Batched) -> Tensor:
    return tensor.value


def _interpreter(depth: int, level: Any) -> Any:
    kind = TransformType.Vmap if isinstance(level, BatchLevel) else TransformType.Jvp
    return SimpleNamespace(key=lambda: kind, level=lambda: depth)


def get_interpreter_stack() -> list[Any] | None:
    return [_interpreter(depth, level) for depth, level in enumerate(state.levels, 1)] or None


def peek_interpreter_stack() -> Any:
    return _interpreter(len(state.levels), state.levels[-1]) if state.levels else None


def are_transforms_active() -> bool:
    return bool(state.levels)
