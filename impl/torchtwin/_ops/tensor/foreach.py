"""`_foreach_add_` and its kin, which optimizers of other packages call. Each is a loop over the op of its name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._names.gaps import not_found

_SAME_NAME = """
    abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min clone cos cosh div erf erfc exp expm1 floor frac
    lerp lgamma log log10 log1p log2 mul neg pow reciprocal round rsqrt sigmoid sign sin sinh sqrt sub tan tanh trunc
"""
_METHODS = {name + end: name + end for name in _SAME_NAME.split() for end in ("", "_") if name + end != "clone_"}
_METHODS |= {"maximum": "clamp_min", "maximum_": "clamp_min_", "minimum": "clamp_max", "minimum_": "clamp_max_"}
_METHODS |= {"copy_": "copy_", "zero_": "zero_", "max": "max", "norm": "norm"}
# The lists' operands have other names than the ops', so they are passed by position.
_OPERANDS = "self src other tensor1 tensor2 tensors1 exponent weight weights scalar scalars value"


def _apply(method: str, first: Any, *rest: Any, **options: Any) -> Tensor:
    if method == "norm":
        return torch.linalg.vector_norm(first, *rest[:1], **options | dict(zip(["dtype"], rest[1:])))
    if method.startswith("addc"):
        rest, options = rest[:2], options | dict(zip(["value"], rest[2:]))
    function = torch.pow if method == "pow" else getattr(Tensor, method)
    result: Tensor = function(first, *rest, **options)
    return result


def __getattr__(name: str) -> Callable[..., Any]:
    method = _METHODS.get(name.removeprefix("_foreach_")) if name.startswith("_foreach_") else None
    if method is None:
        raise AttributeError(not_found(f"torchtwin.{name}"))

    def over_lists(*args: Any, **options: Any) -> Any:
        operands = [*args, *(options.pop(key) for key in _OPERANDS.split() if key in options)]
        if method.startswith("addc") and len(operands) == 4 and isinstance(operands[3], Tensor) and operands[3].ndim:
            operands[3] = operands[3].tolist()
        lengths = {len(operand) for operand in operands if isinstance(operand, Sequence)}
        if not lengths:
            raise TypeError(f"{name}: expected a list of tensors")
        if len(lengths) > 1 or 0 in lengths:
            raise RuntimeError(f"{name}: the lists must have one length, above 0, but have {sorted(lengths)}")
        count = lengths.pop()
        columns = [operand if isinstance(operand, Sequence) else [operand] * count for operand in operands]
        results = tuple(_apply(method, *row, **options) for row in zip(*columns))
        return operands[0] if method.endswith("_") else results

    over_lists.__name__ = over_lists.__qualname__ = name
    return over_lists
