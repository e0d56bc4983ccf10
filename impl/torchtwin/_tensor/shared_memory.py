"""Storages in shared memory. `multiprocessing` moves a storage there as it sends it, and sends a file descriptor."""

from __future__ import annotations

import contextlib
import os
import resource
import tempfile
import threading
import time
import weakref
from multiprocessing import context, reduction
from typing import IO, Any

from torchtwin._C import UntypedStorage

# A storage up to this size takes its bytes along on its first journey, and so arrives even if its sender has exited.
_CARRIED_BYTES = 2**20
_PATIENCE = 10  # seconds for an op on another thread to finish with a storage

#: Each shared storage's file.
descriptors: weakref.WeakKeyDictionary[UntypedStorage, int] = weakref.WeakKeyDictionary()
_by_file: weakref.WeakValueDictionary[tuple[int, int], UntypedStorage] = weakref.WeakValueDictionary()
_moving = threading.RLock()
os.register_at_fork(before=_moving.acquire, after_in_parent=_moving.release, after_in_child=_moving._at_fork_reinit)  # type: ignore[attr-defined]


def memory_file() -> IO[bytes]:
    """A file without a name. On Linux it is in memory, and yet not in /dev/shm, which containers keep small."""
    return open(os.memfd_create("torchtwin"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


def _identity(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def _close(descriptor: int, earlier_memory: object) -> None:
    os.close(descriptor)


def _register(storage: UntypedStorage, descriptor: int, earlier_memory: object = None) -> UntypedStorage:
    """The storage takes over the descriptor, and keeps alive the memory that an array may still show."""
    descriptors[storage], _by_file[_identity(descriptor)] = descriptor, storage
    weakref.finalize(storage, _close, descriptor, earlier_memory).atexit = False
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != hard and descriptor > soft // 2:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (2 * soft if hard < 0 else min(2 * soft, hard), hard))
    return storage


def share(storage: UntypedStorage) -> None:
    with _moving:
        if storage.is_shared() or storage._is_meta():
            return
        with memory_file() as file:
            # Writing claims the pages now; a full file system would otherwise end the process at their first use.
            file.write(memoryview(storage) or b"\0")
            file.flush()
            descriptor = os.dup(file.fileno())
        try:
            earlier_memory = storage._move_into(UntypedStorage._map(descriptor, storage.nbytes()))
        except BaseException:
            os.close(descriptor)
            raise
        _register(storage, descriptor, earlier_memory)


def _share_once_idle(storage: UntypedStorage) -> None:
    """A queue sends from a thread of its own, while the caller goes on computing."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with contextlib.suppress(RuntimeError):
            return share(storage)
        time.sleep(0.001)
    share(storage)


def _receive(sent: Any, nbytes: int, carried: UntypedStorage | None) -> UntypedStorage:
    try:
        descriptor = sent.detach()
    except (ConnectionError, FileNotFoundError, EOFError) as error:
        if carried is None:
            raise ConnectionError("the process that sent a tensor must live until that has been received") from error
        return carried
    if (known := _by_file.get(_identity(descriptor))) is not None:
        os.close(descriptor)
        return known
    return _register(UntypedStorage._map(descriptor, nbytes), descriptor)


class _Copy:
    """Arrives as a storage with the bytes that this one has now."""

    def __init__(self, storage: UntypedStorage) -> None:
        self.reduction = storage._reduce_to_copy()

    def __reduce__(self) -> Any:
        return self.reduction


def send(storage: Any) -> Any:
    """The storage's reduction for another process of this machine."""
    if storage._is_meta() or not storage.nbytes():
        return storage._reduce_to_copy()
    if filename := getattr(storage, "filename", None):
        return UntypedStorage.from_file, (os.path.abspath(filename), True, storage.nbytes())
    is_inherited = context.get_spawning_popen() is not None
    carries = not (storage.is_shared() or is_inherited) and storage.nbytes() <= _CARRIED_BYTES
    _share_once_idle(storage)
    return _receive, (reduction.DupFd(descriptors[storage]), storage.nbytes(), _Copy(storage) if carries else None)


reduction.register(UntypedStorage, send)
