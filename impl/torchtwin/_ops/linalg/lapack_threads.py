"""Holding the LAPACK of NumPy and SciPy, which has threads of its own, to `set_num_threads`."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

import torchtwin as torch

# No LAPACK shares the work on a matrix of fewer elements, and setting a limit would cost as much as that work.
_FEWEST_SHARED = 256


@functools.cache
def _libraries(has_scipy: bool) -> list[Any]:
    """Those that are loaded by now. SciPy brings one of its own."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def limited_threads(matrices: Any) -> contextlib.AbstractContextManager[None]:
    """For the work on this array. Afterwards the program's own use of NumPy has as many threads as before."""
    return _limited() if matrices.shape[-2] * matrices.shape[-1] >= _FEWEST_SHARED else contextlib.nullcontext()


@contextlib.contextmanager
def _limited() -> Iterator[None]:
    limit = torch.get_num_threads()
    counts = [(library, library.num_threads) for library in _libraries("scipy.linalg" in sys.modules)]
    lowered = [(library, count) for library, count in counts if count > limit]
    for library, _ in lowered:
        library.set_num_threads(limit)
    try:
        yield
    finally:
        for library, count in lowered:
            library.set_num_threads(count)
