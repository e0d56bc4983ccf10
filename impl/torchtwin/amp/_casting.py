"""Autocast's settings for each thread, and the function mode that casts the inputs of listed ops."""

from __future__ import annotations

import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import Any

import torchtwin
from torchtwin import Tensor
from torchtwin.overrides import TorchFunctionMode, _modes

from ._op_lists import COMPOSITES, precision_for


@dataclasses.dataclass
class _Settings:
    """Those of one block, or of the thread outside any."""

    enabled: dict[str, bool]
    dtypes: dict[str, torchtwin.dtype]
    cache_enabled: bool = True
    mode: _Casting | None = None


class _State(threading.local):
    def __init__(self) -> None:
        dtypes = {"cpu": torchtwin.bfloat16} | dict.fromkeys(("cuda", "xpu", "mps"), torchtwin.float16)
        self.nested = [_Settings(dict.fromkeys(dtypes, False), dtypes)]
        self.depth = 0
        self.cast_weights: dict[tuple[Any, ...], tuple[Tensor, int, Tensor]] = {}


_state = _State()


def cast(value: Any, dtype: torchtwin.dtype) -> Any:
    if type(value) in (list, tuple):
        return type(value)(cast(item, dtype) for item in value)
    if type(value) is dict:
        return {key: cast(item, dtype) for key, item in value.items()}
    if not isinstance(value, Tensor) or not value.is_floating_point() or value.dtype in (dtype, torchtwin.float64):
        return value
    if not (_state.nested[-1].cache_enabled and _state.depth and value.is_leaf and value.requires_grad):
        return value.to(dtype)
    # A cast of an earlier version is replaced, or a training loop inside one block would keep one for each step.
    key, known = (id(value), dtype, torchtwin.is_grad_enabled()), _state.cast_weights
    if key not in known or known[key][1] != value._version:
        known[key] = value, value._version, value.to(dtype)  # Holding the weight keeps its id from being reused.
    return known[key][2]


class _Casting(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        settings, kwargs = _state.nested[-1], kwargs or {}
        name = getattr(func, "__name__", "").removeprefix("linalg_").removeprefix("fft_")
        if name in COMPOSITES and not types and "out" not in kwargs and hasattr(func, "_overloads"):
            with self:
                return func._overloads[0][-1](*args, **kwargs)  # its body
        dtype = precision_for(name, args, kwargs, settings.dtypes["cpu"])
        if settings.enabled["cpu"] and dtype is not None and kwargs.get("out") is None:
            args, kwargs = cast((args, kwargs), dtype)
        result = func(*args, **kwargs)
        # A pseudoinverse is factored in full precision, and ends in a matrix product.
        return cast(result, settings.dtypes["cpu"]) if name == "pinv" and "out" not in kwargs else result


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` accepts this kind of device."""
    return device_type in _state.nested[-1].enabled


def _settings_for(device_type: str) -> _Settings:
    if not is_autocast_available(device_type):
        raise RuntimeError(f"autocast: {device_type!r} is not a device type that it supports; use 'cpu'")
    return _state.nested[-1]


def enter_block() -> None:
    """From here to `leave_block`, changes to the settings are temporary."""
    outer = _state.nested[-1]
    _state.nested.append(_Settings(dict(outer.enabled), dict(outer.dtypes), outer.cache_enabled))
    autocast_increment_nesting()


def leave_block() -> None:
    set_autocast_enabled("cpu", False)
    _state.nested.pop()
    if autocast_decrement_nesting() == 0:
        clear_autocast_cache()


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether autocast is on for the device in this thread."""
    return _settings_for(device_type).enabled[device_type]


def set_autocast_enabled(device_type: str | bool, enabled: bool | None = None) -> None:
    """Turns autocast on or off until the enclosing block ends. With only a flag, the device is "cuda"."""
    if isinstance(device_type, bool):
        return set_autocast_enabled("cuda", device_type)
    if not isinstance(enabled, bool):
        raise TypeError(f"set_autocast_enabled: expected a bool, got {type(enabled).__name__}")
    settings = _settings_for(device_type)
    settings.enabled[device_type] = enabled
    if device_type == "cpu" and enabled and settings.mode is None:
        settings.mode = _Casting()
        _modes.push_beneath(settings.mode)
    elif device_type == "cpu" and not enabled and settings.mode is not None:
        _modes.remove(settings.mode)
        settings.mode = None


def get_autocast_dtype(device_type: str) -> torchtwin.dtype:
    """The lower precision that autocast uses for the device."""
    return _settings_for(device_type).dtypes[device_type]


def set_autocast_dtype(device_type: str, dtype: torchtwin.dtype) -> None:
    """Chooses that precision, until the enclosing block ends."""
    if not isinstance(dtype, torchtwin.dtype):
        raise TypeError(f"set_autocast_dtype: expected a dtype, got {type(dtype).__name__}")
    _settings_for(device_type).dtypes[device_type] = dtype


def is_autocast_cache_enabled() -> bool:
    """Whether `autocast` casts each weight once a block, rather than at each use."""
    return _state.nested[-1].cache_enabled


def set_autocast_cache_enabled(enabled: bool) -> None:
    if not isinstance(enabled, bool):
        raise TypeError(f"set_autocast_cache_enabled: expected a bool, got {type(enabled).__name__}")
    _state.nested[-1].cache_enabled = enabled


def clear_autocast_cache() -> None:
    """Forgets the weights that this thread's `autocast` block has cast."""
    _state.cast_weights.clear()


def autocast_increment_nesting() -> int:
    """Counts one more open block, and gives the count."""
    _state.depth += 1
    return _state.depth


def autocast_decrement_nesting() -> int:
    """Counts one block fewer, and gives the count."""
    _state.depth -= 1
    return _state.depth


# The older spellings, with the device in the name.
is_autocast_cpu_enabled = functools.partial(is_autocast_enabled, "cpu")
set_autocast_cpu_enabled = functools.partial(set_autocast_enabled, "cpu")
get_autocast_cpu_dtype = functools.partial(get_autocast_dtype, "cpu")
set_autocast_cpu_dtype = functools.partial(set_autocast_dtype, "cpu")
get_autocast_gpu_dtype = functools.partial(get_autocast_dtype, "cuda")
set_autocast_gpu_dtype = functools.partial(set_autocast_dtype, "cuda")
