"""Makes a read of uninitialized memory show. This runs in a worker."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

_M_PERTURB = -6


@contextmanager
def scrambled() -> Iterator[None]:
    """Have the GNU C library fill new and freed memory with a pattern. With another C library, do nothing."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)
    mallopt(_M_PERTURB, 0xB5)
    try:
        yield
    finally:
        mallopt(_M_PERTURB, 0)
