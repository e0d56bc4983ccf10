"""The layer that mixes groups of channels."""

from __future__ import annotations

from torchtwin import Tensor
from torchtwin.nn import functional as F
from torchtwin.nn.modules.module import Module
from torchtwin.nn.modules.utils import _settings

__all__ = ["ChannelShuffle"]


class ChannelShuffle(Module):
    """Splits the channels into groups and interleaves them."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, input: Tensor) -> Tensor:
        return F.channel_shuffle(input, self.groups)

    def extra_repr(self) -> str:
        return _settings(self, "groups")
