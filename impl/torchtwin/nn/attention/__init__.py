"""Choosing among implementations of scaled dot-product attention."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum

from torchtwin._names.lazy import namespace

__all__ = ["SDPBackend", "sdpa_kernel"]
__getattr__, __dir__ = namespace(__name__)


class SDPBackend(Enum):
    """PyTorch's implementations. Our one kernel stands for both that run on a CPU: MATH and FLASH_ATTENTION."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextmanager
def sdpa_kernel(backends: SDPBackend | list[SDPBackend], set_priority: bool = False) -> Iterator[None]:
    """Refuses a choice that leaves nothing to run on a CPU. Any other gives the same results."""
    chosen = backends if isinstance(backends, list) else [backends]
    if SDPBackend.MATH not in chosen and SDPBackend.FLASH_ATTENTION not in chosen:
        raise RuntimeError(f"sdpa_kernel: none of {chosen} runs on a CPU; allow MATH or FLASH_ATTENTION")
    yield
