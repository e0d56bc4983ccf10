"""Counting operations is missing. Training frameworks make a counter whether or not they go on to use it."""

from typing import Any

from torchtwin._names.gaps import refusing

__all__ = ["FlopCounterMode"]


class FlopCounterMode:
    """It cannot be entered, so it has never counted anything."""

    def __init__(self, mods: Any = None, depth: int = 2, display: bool = True, custom_mapping: Any = None) -> None:
        self.depth, self.display = depth, display

    __enter__ = __exit__ = refusing("utils.flop_counter.FlopCounterMode")

    def get_total_flops(self) -> int:
        return 0

    def get_flop_counts(self) -> dict[str, Any]:
        return {}
