"""What exists for PyTorch's compilers, as it behaves when none is running: checks, control flow, symbolic numbers."""

from __future__ import annotations

import math
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

from torchtwin import Tensor
from torchtwin._names.gaps import absent_class
from torchtwin.overrides import handle_torch_function, is_tensor_like

SymBool, SymFloat, SymInt = absent_class("SymBool"), absent_class("SymFloat"), absent_class("SymInt")
PyTorchFileReader = absent_class("PyTorchFileReader")
sym_int, sym_float, sym_sqrt = int, float, math.sqrt


def sym_max(a: float, b: float) -> float:
    """The larger number, as a float if either is one."""
    return float(max(a, b)) if isinstance(a, float) or isinstance(b, float) else max(a, b)


def sym_min(a: float, b: float) -> float:
    """The smaller number, as a float if either is one."""
    return -sym_max(-a, -b)


def sym_not(a: object) -> bool:
    return not a


def sym_ite(b: bool, t: Any, f: Any) -> Any:
    return t if b else f


def sym_sum(*args: Any) -> Any:
    """The sum of the numbers, given one by one or as one sequence."""
    return sum(args[0] if len(args) == 1 and isinstance(args[0], Sequence) else args)


def sym_constrain_range(size: float, *, min: int | None = None, max: int | None = None) -> None:
    """Checks that `size` is within the bounds, ends included."""
    if (min is not None and size < min) or (max is not None and size > max):
        raise RuntimeError(f"sym_constrain_range: {size} is not within min={min} and max={max}")


def sym_constrain_range_for_size(size: float, *, min: int | None = None, max: int | None = None) -> None:
    """Like `sym_constrain_range`, with a lower bound of 0 unless another is given."""
    if max is not None and max <= 2:
        raise RuntimeError(f"sym_constrain_range_for_size: max must be above 2, but is {max}")
    sym_constrain_range(size, min=min or 0, max=max)


def cond(pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Sequence[Any] = ()) -> Any:
    """The result of the function that `pred` chooses."""
    return (true_fn if pred else false_fn)(*operands)


def while_loop(cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]) -> Any:
    """Replaces the carried values by `body_fn`'s results for as long as `cond_fn` holds of them."""
    while cond_fn(*carried_inputs):
        carried_inputs = body_fn(*carried_inputs)
    return tuple(carried_inputs)


def _assert(condition: object, message: str) -> None:
    if not isinstance(condition, Tensor) and is_tensor_like(condition):  # a proxy of `fx`, which records the check
        handle_torch_function(_assert, (condition,), condition, message)
        return
    if not condition:
        raise AssertionError(message)


def _assert_async(input: Tensor, assert_msg: str = "_assert_async: the tensor is zero") -> None:
    _check(bool(input), lambda: assert_msg)


def _check_with(error_type: type[Exception], cond: bool, message: Callable[[], object] | None = None) -> None:
    if not isinstance(cond, bool):
        raise TypeError(f"_check: the condition must be a bool, got {type(cond).__name__}")
    if not cond:
        raise error_type("_check: the condition is false" if message is None else str(message()))


def _check(cond: bool, message: Callable[[], object] | None = None) -> None:
    _check_with(RuntimeError, cond, message)


def _check_tensor_all_with(
    error_type: type[Exception], cond: Tensor, message: Callable[[], object] | None = None
) -> None:
    _check_with(error_type, bool(cond.all()), message)


def _check_tensor_all(cond: Tensor, message: Callable[[], object] | None = None) -> None:
    _check_tensor_all_with(RuntimeError, cond, message)


def fits_annotation(obj: Any, target_type: Any) -> bool:
    """`jit.isinstance`: as `isinstance`, but it takes `List[int]`, `Optional[str]` and the like, and looks inside."""
    origin, members = typing.get_origin(target_type), typing.get_args(target_type)
    if isinstance(target_type, tuple) or origin in (typing.Union, types.UnionType):
        return any(fits_annotation(obj, kind) for kind in members or target_type)
    if target_type in (list, dict, tuple) or (origin and not members):
        raise RuntimeError(f"jit.isinstance: {target_type} needs the type of its items, as in list[int]")
    if not isinstance(obj, origin or target_type):
        return False
    if origin is tuple:
        return len(obj) == len(members) and all(map(fits_annotation, obj, members))
    parts = (obj, obj.values()) if origin is dict else (obj,)
    return all(fits_annotation(item, kind) for items, kind in zip(parts, members) for item in items)
