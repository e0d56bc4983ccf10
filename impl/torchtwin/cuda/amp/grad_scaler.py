"""The scaler, with the device left out of its arguments."""

from typing import Any

from ... import amp

__all__ = ["GradScaler"]


class GradScaler(amp.GradScaler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)
