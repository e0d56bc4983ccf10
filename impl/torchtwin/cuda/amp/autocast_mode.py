"""Autocast, with the device left out of its arguments."""

import functools

import torchtwin

from ... import amp

__all__ = ["autocast", "custom_bwd", "custom_fwd"]


class autocast(amp.autocast):
    def __init__(
        self, enabled: bool = True, dtype: torchtwin.dtype = torchtwin.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)


custom_fwd = functools.partial(amp.custom_fwd, device_type="cuda")
custom_bwd = functools.partial(amp.custom_bwd, device_type="cuda")
