"""Set `config.load.NAME` or `config.save.NAME`. The setters in `torch.serialization` change the same values."""

import dataclasses
import mmap
from typing import Any

__all__ = ["load", "save"]


@dataclasses.dataclass(slots=True)
class _Load:
    mmap_flags: int = mmap.MAP_PRIVATE
    mmap: bool = False
    endianness: Any = None
    """The byte order of a file that does not state its own: a `LoadEndianness`, or None for little."""


@dataclasses.dataclass(slots=True)
class _Save:
    compute_crc32: bool = True
    storage_alignment: int = 64


load, save = _Load(), _Save()
