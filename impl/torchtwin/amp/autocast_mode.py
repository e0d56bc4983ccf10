"""Autocast: a function mode that casts the inputs of listed ops."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torchtwin
from torchtwin import Tensor
from torchtwin.overrides import TorchFunctionMode

from ._op_lists import precision_for

_ABSENT_DEVICES = ("cuda", "xpu", "mps")


@dataclass(frozen=True)
class _Settings:
    enabled: bool = False
    dtype: torchtwin.dtype = torchtwin.bfloat16
    cache_enabled: bool = True


class _State(threading.local):
    def __init__(self) -> None:
        self.nested = [_Settings()]
        self.modes: list[_Casting] = []
        self.cast_weights: dict[tuple[Any, ...], tuple[Tensor, Tensor]] = {}


_state = _State()


def _cast(value: Any, dtype: torchtwin.dtype) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_cast(item, dtype) for item in value)
    if type(value) is dict:
        return {key: _cast(item, dtype) for key, item in value.items()}
    if not isinstance(value, Tensor) or not value.is_floating_point() or value.dtype in (dtype, torchtwin.float64):
        return value
    if not (_state.nested[-1].cache_enabled and _state.modes and value.is_leaf and value.requires_grad):
        return value.to(dtype)
    key = id(value), dtype, torchtwin.is_grad_enabled(), value._version
    if key not in _state.cast_weights:
        _state.cast_weights[key] = value, value.to(dtype)  # Holding the weight keeps its id from being reused.
    return _state.cast_weights[key][1]


class _Casting(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        settings, kwargs = _state.nested[-1], kwargs or {}
        dtype = precision_for(getattr(func, "__name__", ""), args, kwargs, settings.dtype)
        if settings.enabled and dtype is not None and kwargs.get("out") is None:
            args, kwargs = _cast((args, kwargs), dtype)
        return func(*args, **kwargs)


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` accepts this kind of device."""
    return device_type == "cpu" or device_type in _ABSENT_DEVICES


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is inside an enabled `autocast` block for the device."""
    return device_type == "cpu" and _state.nested[-1].enabled


def get_autocast_dtype(device_type: str) -> torchtwin.dtype:
    """The lower precision that `autocast` uses for the device."""
    return _state.nested[-1].dtype if device_type == "cpu" else torchtwin.float16


def is_autocast_cache_enabled() -> bool:
    """Whether `autocast` casts each weight once a block, rather than at each use."""
    return _state.nested[-1].cache_enabled


def clear_autocast_cache() -> None:
    """Forgets the weights that this thread's `autocast` block has cast."""
    _state.cast_weights.clear()


class autocast:
    """Inside this block or decorated function, products run in bfloat16 or float16 and losses in float32."""

    def __init__(
        self,
        device_type: str,
        dtype: torchtwin.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"autocast: device_type must be a string such as 'cpu', but got {device_type!r}")
        if not is_autocast_available(device_type):
            raise RuntimeError(f"autocast: {device_type!r} is not a device type that it supports; use 'cpu'")
        self.device = device_type
        self.fast_dtype = dtype or get_autocast_dtype(device_type)
        if enabled and device_type != "cpu":
            warnings.warn(f"autocast: there is no {device_type} device, so it is disabled", stacklevel=2)
        elif enabled and self.fast_dtype not in (torchtwin.bfloat16, torchtwin.float16):
            warnings.warn(f"autocast: needs bfloat16 or float16, not {dtype}, so it is disabled", stacklevel=2)
            enabled = False
        cache_enabled = _state.nested[-1].cache_enabled if cache_enabled is None else cache_enabled
        self._settings = _Settings(enabled, self.fast_dtype, cache_enabled)

    def __enter__(self) -> autocast:
        if self.device == "cpu":
            _state.nested.append(self._settings)
            if self._settings.enabled:
                _state.modes.append(_Casting())
                _state.modes[-1].__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        if self.device == "cpu" and _state.nested.pop().enabled:
            _state.modes.pop().__exit__(*exception)
            if not _state.modes:
                _state.cast_weights.clear()

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(func)
        def with_autocast(*args: Any, **kwargs: Any) -> Any:
            with self:
                return func(*args, **kwargs)

        return with_autocast


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: torchtwin.dtype | None = None
) -> Callable[..., Any]:
    """Decorates a `Function.forward`. With `cast_inputs` it gets that dtype and runs with autocast off."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        enabled = is_autocast_enabled(device_type)
        if enabled and cast_inputs is not None:
            (args, kwargs), enabled = _cast((args, kwargs), cast_inputs), False
        ctx._autocast = autocast(device_type, enabled=enabled)
        with ctx._autocast:
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Callable[..., Any]:
    """Decorates a `Function.backward`, so that it runs under the autocast settings of its `custom_fwd`."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        with ctx._autocast:
            return bwd(ctx, *grads)

    return backward
