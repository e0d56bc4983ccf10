"""Storages in shared memory. `multiprocessing` sends one as a file descriptor, and any other storage as a copy."""

from __future__ import annotations

import mmap
import os
import tempfile
import weakref
from multiprocessing import reduction
from typing import Any

from torchtwin._C import UntypedStorage


class _Block(mmap.mmap):
    descriptor: int


def _mapped(descriptor: int, nbytes: int) -> memoryview:
    """Takes over the descriptor."""
    block = _Block(descriptor, max(nbytes, 1))
    block.descriptor = descriptor
    weakref.finalize(block, os.close, descriptor)
    return memoryview(block)[:nbytes]


def share(storage: UntypedStorage) -> None:
    if storage.is_shared() or storage._is_meta():
        return
    with tempfile.TemporaryFile(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as file:
        # Writing claims the pages now; a full file system would otherwise end the process at their first use.
        file.write(memoryview(storage) or b"\0")
        file.flush()
        memory = _mapped(os.dup(file.fileno()), storage.nbytes())
    storage._move_into(memory)


def _receive(sent: Any, nbytes: int) -> UntypedStorage:
    return UntypedStorage._borrow(_mapped(sent.detach(), nbytes))


def _send(storage: Any) -> Any:
    if not storage.is_shared():
        return storage.__reduce__()
    return _receive, (reduction.DupFd(storage._lender().obj.descriptor), storage.nbytes())


reduction.register(UntypedStorage, _send)
