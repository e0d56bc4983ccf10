"""Files in the user's cache folder. Any of them may be missing, damaged or unwritable at no cost but time."""

from __future__ import annotations

import hashlib
import os
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

from torchtwin_reports.storage import replace_files


def folder() -> Path:
    if chosen := os.environ.get("TORCHTWIN_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "torchtwin"


def digest(*parts: bytes | str) -> str:
    joined = b"\0".join(part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(joined).hexdigest()[:24]


def read(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    payload = content[4:]
    return payload if payload and content[:4] == _checksum(payload) else None


def write(path: Path, payload: bytes) -> None:
    with suppress(OSError):
        replace_files({path: _checksum(payload) + payload})


def keep_recent(used: Path, count: int) -> None:
    """Mark a folder as used now, and remove its siblings but for the `count` that were used last."""
    with suppress(OSError):
        used.mkdir(parents=True, exist_ok=True)
        os.utime(used)
        for old in sorted(used.parent.iterdir(), key=lambda path: -path.stat().st_mtime)[count:]:
            shutil.rmtree(old, ignore_errors=True)


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(4, "little")
