"""The older spelling of `amp` for the CPU."""

from typing import Any

import torchtwin

from .. import amp

__all__ = ["GradScaler", "autocast"]


class autocast(amp.autocast):
    def __init__(
        self, enabled: bool = True, dtype: torchtwin.dtype = torchtwin.bfloat16, cache_enabled: bool = True
    ) -> None:
        super().__init__("cpu", dtype, enabled, cache_enabled)


class GradScaler(amp.GradScaler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cpu", *args, **kwargs)
