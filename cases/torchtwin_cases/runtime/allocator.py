"""The functions of the GNU C library's allocator that is in use, which for the reference is the checking one."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any


class MallocInfo(ctypes.Structure):
    _fields_ = (("fields", ctypes.c_size_t * 10),)


@cache
def mallinfo() -> Any:
    """`mallinfo2`, or None on other systems."""
    return _function(b"mallinfo2", ctypes.CFUNCTYPE(MallocInfo), b"GLIBC_2.33")


@cache
def mallopt() -> Any:
    """`mallopt`, or None on other systems."""
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int)
    return _function(b"mallopt", signature, b"GLIBC_2.2.5", b"GLIBC_2.17")  # on x86-64, and on Arm


def _function(name: bytes, signature: Any, *versions: bytes) -> Any:
    # A look-up without a version passes over the checking allocator, and finds the one that it has replaced.
    if (find := getattr(ctypes.CDLL(None), "dlvsym", None)) is None:
        return None
    find.restype = ctypes.c_void_p
    return next((signature(address) for version in versions if (address := find(None, name, version))), None)
