"""Files in the user's cache folder. Any of them may be missing, damaged or unwritable at no cost but time."""

from __future__ import annotations

import hashlib
import os
import re
import zlib
from contextlib import suppress
from itertools import chain
from pathlib import Path

from torchtwin_reports.storage import replace_files

from ..errors import CannotRun

_DIGEST = re.compile(r"[0-9a-f]{24}")


def folder() -> Path:
    if chosen := os.environ.get("TORCHTWIN_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "torchtwin"


def digest(*parts: bytes | str) -> str:
    joined = b"\0".join(part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(joined).hexdigest()[:24]


def size_limit() -> int:
    """In bytes."""
    given = os.environ.get("TORCHTWIN_CACHE_GB") or "2"
    if not re.fullmatch(r"\d+\.?\d*|\.\d+", given.strip()):
        raise CannotRun(f"TORCHTWIN_CACHE_GB is {given!r}; set it to a number of gigabytes, such as 2 or 0.5")
    return int(float(given) * 1e9)


def read(path: Path) -> bytes | None:
    """A file's payload. The file then counts as used now."""
    if payload := _payload(path):
        with suppress(OSError):
            os.utime(path)
    return payload


def write(path: Path, payload: bytes) -> None:
    with suppress(OSError):
        replace_files({path: _checksum(payload) + payload})


def trim(limit: int, in_use: tuple[str, ...] = ()) -> None:
    """Remove the files that were used longest ago, until the rest take `limit` bytes at most.

    Those under the folders `in_use` go last, and the largest first: the oldest are what the next run needs first.
    The folder may hold a user's files too. One of ours is named by a digest, and starts with its own checksum.
    """
    files = []
    for place, _, names in chain.from_iterable(os.walk(folder() / part) for part in ("oracle", "results")):
        for path in (os.path.join(place, name) for name in names if _DIGEST.fullmatch(name)):
            with suppress(OSError):
                status = os.lstat(path)
                rank = (1, -status.st_size) if path.startswith(in_use) else (0, status.st_mtime)
                files.append((rank, status.st_size, path))
    excess = sum(size for _, size, _ in files) - limit
    for _, size, path in sorted(files):
        if excess <= 0:
            break
        excess -= size
        if _payload(Path(path)):
            with suppress(OSError):
                os.unlink(path)
                os.rmdir(os.path.dirname(path))  # which fails unless that was its last file


def _payload(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    payload = content[4:]
    return payload if payload and content[:4] == _checksum(payload) else None


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(4, "little")
