"""Memory for weights that are streamed again and again, but are each too small to get a huge page of their own.

Through small pages, one core reads memory at about two thirds of its speed. So these weights are laid one after another
in large blocks, for which the allocator asks for huge pages. A block is freed with the last weight in it.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable

from torchtwin import Tensor, UntypedStorage

_SMALLEST, _LARGEST, _BLOCK = 1 << 15, 1 << 23, 1 << 25
_lock = threading.Lock()
_current: Callable[[], UntypedStorage | None] = lambda: None  # noqa: E731
_used = 0


def settled(weight: Tensor) -> Tensor:
    """The weight, or a copy of it, contiguous and where it is read fastest. It has a storage of its own."""
    global _current, _used
    size = weight.nbytes
    if weight.is_meta or not _SMALLEST <= size <= _LARGEST:
        return weight.contiguous()
    with _lock:
        block = _current()
        if block is None or _used + size > _BLOCK:
            block, _used = UntypedStorage(_BLOCK), 0
            _current = weakref.ref(block)
        start = _used
        _used += -(-size // 64) * 64
    return weight.new_empty(0).set_(block[start : start + size], 0, weight.shape).copy_(weight)
