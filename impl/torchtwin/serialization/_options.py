"""The options of `save` and `load` that are set apart from the call."""

import contextlib
import enum
import mmap
import sys
import threading
from collections.abc import Iterator

from ..utils.serialization import config


class LoadEndianness(enum.Enum):
    NATIVE = 1
    LITTLE = 2
    BIG = 3


def get_default_load_endianness() -> LoadEndianness | None:
    order: LoadEndianness | None = config.load.endianness
    return order


def set_default_load_endianness(endianness: LoadEndianness | None) -> None:
    """The byte order of files that do not state theirs. None means little."""
    if not isinstance(endianness, LoadEndianness | None):
        raise TypeError(f"set_default_load_endianness: expected a LoadEndianness or None, got {endianness!r}")
    config.load.endianness = endianness


def assumed_byte_order() -> str:
    order = get_default_load_endianness() or LoadEndianness.LITTLE
    return sys.byteorder if order is LoadEndianness.NATIVE else order.name.lower()


def get_crc32_options() -> bool:
    return config.save.compute_crc32


def set_crc32_options(compute_crc32: bool) -> None:
    """Whether `save` writes checksums. Without them it is quicker, but damage goes unseen and `unzip` complains."""
    config.save.compute_crc32 = compute_crc32


def get_default_mmap_options() -> int:
    return config.load.mmap_flags


class set_default_mmap_options:
    """With `mmap.MAP_SHARED`, writes to what `load(mmap=True)` gives reach the file. As a context, until its end."""

    def __init__(self, flags: int) -> None:
        if flags not in (mmap.MAP_PRIVATE, mmap.MAP_SHARED):
            raise ValueError(f"set_default_mmap_options: expected mmap.MAP_PRIVATE or mmap.MAP_SHARED, got {flags!r}")
        self._before, config.load.mmap_flags = config.load.mmap_flags, flags

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        config.load.mmap_flags = self._before


class _Skipping(threading.local):
    is_on = False


skipping = _Skipping()


@contextlib.contextmanager
def skip_data(materialize_fake_tensors: bool = False) -> Iterator[None]:
    """A context in which `save` writes zeros for tensors' values, and `load` need not read them.

    There are no fake tensors here, so there is nothing to materialize.
    """
    before, skipping.is_on = skipping.is_on, True
    try:
        yield
    finally:
        skipping.is_on = before
