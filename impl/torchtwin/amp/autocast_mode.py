"""Autocast: blocks and decorators that run products in a lower precision."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torchtwin

from . import _casting
from ._casting import cast, get_autocast_dtype, is_autocast_available, is_autocast_enabled

__all__ = ["autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]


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
        self.device = device_type
        default = get_autocast_dtype(device_type)
        self.fast_dtype = dtype or default
        if enabled and device_type != "cpu":
            warnings.warn(f"autocast: there is no {device_type} device, so it is disabled", stacklevel=2)
        elif enabled and self.fast_dtype not in (torchtwin.bfloat16, torchtwin.float16):
            warnings.warn(f"autocast: needs bfloat16 or float16, not {dtype}, so it is disabled", stacklevel=2)
            enabled = False
        self._enabled = bool(enabled) and device_type == "cpu"
        self._cache_enabled = _casting.is_autocast_cache_enabled() if cache_enabled is None else bool(cache_enabled)

    def __enter__(self) -> autocast:
        _casting.enter_block()
        _casting.set_autocast_dtype(self.device, self.fast_dtype)
        _casting.set_autocast_cache_enabled(self._cache_enabled)
        _casting.set_autocast_enabled(self.device, self._enabled)
        return self

    def __exit__(self, *exception: Any) -> None:
        _casting.leave_block()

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
            (args, kwargs), enabled = cast((args, kwargs), cast_inputs), False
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
