"""TorchScript's operators on numbers, strings, lists and dicts. They share names with tensor ops: `torch.add(1, 2)`."""

import math
import operator
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import torchtwin
from torchtwin import _C, Tensor

from ._codes import dtype_code


class Error(Exception):
    """An exception that TorchScript code raised."""


def must_run(reason: str) -> None:
    """If the call is being recorded, no replay will take its place."""
    recorder = _C._set_recorder(None)
    _C._set_recorder(recorder)
    if recorder is not None:
        recorder.refuse(reason)


def _never_replayed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        must_run(f"it uses {name}")
        return function(*args, **kwargs)

    return call


def _raise(message: str, cls: str | None = None) -> NoReturn:
    raise Error(f"{cls or 'RuntimeError'}: {message}")


def _format(template: str, *values: Any) -> str:
    # `str.format` would let the template read attributes.
    first, *pieces = template.split("{}")
    return first + "".join(f"{value}{piece}" for value, piece in zip(values, pieces))


def _append(items: list[Any], item: Any) -> list[Any]:
    list.append(items, item)
    return items


def _set_item(items: Any, key: Any, value: Any) -> Any:
    items[key] = value
    return items


def _extremum(pick: Callable[..., Any]) -> Callable[..., Any]:
    def extremum(*values: Any) -> Any:
        return float(pick(values)) if any(isinstance(value, float) for value in values) else pick(*values)

    return extremum


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _number_to_tensor(number: float) -> Tensor:
    return torchtwin.tensor(number, dtype=torchtwin.float64 if isinstance(number, float) else None)


def _method(name: str) -> Callable[..., Any]:
    def method(owner: Any, *args: Any, **kwargs: Any) -> Any:
        if type(owner) not in (str, list, dict):
            raise RuntimeError(f"TorchScript: {name} needs a string, list or dict, but got a {type(owner).__name__}")
        result = getattr(owner, name)(*args, **kwargs)
        return list(result) if name in ("keys", "values", "items") else result

    return method


_METHODS = """
    capitalize clear copy count endswith extend find get index insert isalnum isalpha isdigit islower isspace isupper
    items join keys lower lstrip pop remove replace reverse rfind rsplit rstrip setdefault split splitlines
    startswith strip title update upper values zfill
"""
_ARITHMETIC = "add sub mul neg floordiv eq ne lt le gt ge __and__ __or__ __xor__"
_MATH = """
    acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh degrees erf erfc exp expm1 fabs floor fmod gcd
    isfinite isinf isnan lgamma log log10 log1p pow radians sin sinh sqrt tan tanh
"""

# Used when none of the arguments is a tensor.
ON_PLAIN_VALUES: dict[str, Callable[..., Any]] = {
    **{name: _method(name) for name in _METHODS.split()},
    **{name: getattr(math, name) for name in _MATH.split()},
    **{name: getattr(operator, name) for name in _ARITHMETIC.split()},
    "__lshift__": lambda a, b: a << min(b, 64),
    "__rshift__": operator.rshift,
    "__derive_index": lambda index, start, step: start + index * step,
    "__range_length": lambda start, stop, step: len(range(start, stop, step)),
    "add_": operator.iadd,
    "all": all,
    "any": any,
    "chr": chr,
    "dict": dict,
    "div": _divide,
    "divmod": divmod,
    "ord": ord,
    "remainder": lambda a, b: a - b * (a // b),
    "round": lambda number: float(round(number)),
    "slice": lambda items, start=None, end=None, step=1: items[start:end:step],
    "sort": lambda items, reverse=False: list.sort(items, reverse=reverse),
    "sorted": sorted,
    "sum": sum,
}

# Used whatever the arguments are.
ON_ANY_VALUE: dict[str, Callable[..., Any]] = {
    **{f"torch.{name}": _method(name) for name in ("get", "insert", "setdefault")},
    "print": _never_replayed("print", print),
    "torch.__contains__": operator.contains,
    "torch.__getitem__": operator.getitem,
    "torch.__is__": operator.is_,
    "torch.__isnot__": operator.is_not,
    "torch.__not__": operator.not_,
    "torch._set_item": _set_item,
    "torch._unwrap_optional": lambda value: _raise("an optional value is None") if value is None else value,
    "torch.Bool": bool,
    "torch.Delete": operator.delitem,
    "torch.Float": float,
    "torch.Int": int,
    "torch.ScalarImplicit": Tensor.item,
    "torch.append": _append,
    "torch.device": torchtwin.device,
    "torch.format": _format,
    "torch.len": len,
    "torch.list": list,
    "torch.list_with_default": lambda sizes, defaults: list(sizes),
    "torch.str": str,
    "torch.wait": lambda value: value,
    "torch.warn": _never_replayed("warn", lambda message, stacklevel=2: warnings.warn(message, stacklevel=3)),
    "ops.prim.NumToTensor": _number_to_tensor,
    "ops.prim.RaiseException": _raise,
    "ops.prim.abs": abs,
    "ops.prim.dtype": lambda tensor: dtype_code(tensor.dtype),
    "ops.prim.grad": _never_replayed(".grad", operator.attrgetter("grad")),
    "ops.prim.is_nested": lambda tensor: False,
    "ops.prim.layout": lambda tensor: int(tensor.is_sparse),
    "ops.prim.max": _extremum(max),
    "ops.prim.min": _extremum(min),
    "ops.prim.shape": lambda tensor: list(tensor.shape),
    "ops.prim.type": lambda device: torchtwin.device(device).type,
    "ops.prim.unchecked_unwrap_optional": lambda value: value,
    **{
        f"ops.prim.{name}": operator.attrgetter(name)
        for name in ["data", "device", "is_cpu", "is_cuda", "is_meta", "is_sparse", "requires_grad"]
    },
}
