"""Conditions on which a sound result does not depend. This runs in the reference's worker."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torchtwin_cases.runtime import allocator

_M_PERTURB = -6


@contextmanager
def disturbed(torch: Any, pattern: int) -> Iterator[None]:
    """Run on several threads, and have the GNU C library fill freed memory with a byte, and new with its inverse."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(2, os.cpu_count() or 2))
    mallopt = allocator.mallopt() or (lambda *_: 0)
    mallopt(_M_PERTURB, pattern)
    try:
        yield
    finally:
        mallopt(_M_PERTURB, 0)
        torch.set_num_threads(threads)
