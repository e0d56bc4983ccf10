"""The binder asks here first, by the op's name, when an operand is sparse."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor
from torchtwin._core.layouts import is_compressed
from torchtwin._ops.sparse import compressed_ops, dense_ops, masked_reductions, matrix_products, rearranging  # noqa: F401


def _has_compressed(values: Iterable[Any]) -> bool:
    return any(
        is_compressed(value) if isinstance(value, Tensor) else type(value) in (list, tuple) and _has_compressed(value)
        for value in values
    )


def _rule_for(name: str, has_compressed: bool) -> Callable[..., Any] | None:
    if not has_compressed or name in dense_ops.FOR_ANY_LAYOUT:
        return dense_ops.RULES.get(name)
    if name in compressed_ops.RULES:
        return compressed_ops.RULES[name]
    return functools.partial(compressed_ops.through_coo, name) if name in dense_ops.RULES else None


def _dispatch(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """NotImplemented leaves the call to the op itself, which refuses unless it is composed of ops that are here."""
    name, has_compressed = key.removeprefix("Tensor."), _has_compressed((*args, *kwargs.values()))
    adds_to_sparse = name in ("add_", "sub_") and args[0].layout is not torch.strided
    if not adds_to_sparse and (rule := _rule_for(name, has_compressed)):
        return rule(*args, **kwargs)
    if not (name.endswith("_") and (rule := _rule_for(name[:-1], has_compressed))):
        return NotImplemented
    target = args[0]
    if torch.is_grad_enabled() and any(isinstance(arg, Tensor) and arg.requires_grad for arg in args):
        # The op may save its input, which is about to be overwritten.
        before = target.clone()
        args = tuple(before if arg is target else arg for arg in args)
    return dense_ops.overwrite(name, target, rule(*args, **kwargs))
