"""Data parallelism as PyTorch has it on a machine without a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchtwin.nn._types import Device
from torchtwin.nn.modules.module import Module

__all__ = ["DataParallel"]


class DataParallel(Module):
    """Calls `module`, which it holds under that name. There are no devices to spread a batch over."""

    def __init__(
        self, module: Module, device_ids: Sequence[Device] | None = None, output_device: Device = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module = module
        self.device_ids: list[int] = []

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*inputs, **kwargs)
