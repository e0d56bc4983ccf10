"""Training in several processes, which is missing."""

from typing import Any

from torchtwin._names.gaps import gap
from torchtwin.nn.modules.module import Module

__all__ = ["DistributedDataParallel"]


class DistributedDataParallel(Module):
    """Can be imported and tested for, but not built."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise gap("DistributedDataParallel")
