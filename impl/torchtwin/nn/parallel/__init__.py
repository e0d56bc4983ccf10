"""Wrappers that spread a model over devices or processes, of which torchtwin has one each."""

from typing import Any

from torchtwin.nn.modules.module import Module
from torchtwin.nn.parallel.data_parallel import DataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]


class DistributedDataParallel(Module):
    """Can be imported and tested for, but not built."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("DistributedDataParallel: torchtwin has no distributed training")
