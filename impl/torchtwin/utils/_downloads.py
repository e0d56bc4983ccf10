"""Downloads that leave either the whole, right file or nothing."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]
_CHUNK = 1 << 16
# A mirror that sends less than this within one timeout has stalled, though the connection lives.
_LEAST_PROGRESS = 1024


class BadDownload(RuntimeError):
    """The server answered, but not with the file."""


def _checksum(path: PathLike, algorithm: str) -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
    return digest.hexdigest()


def check_integrity(fpath: PathLike, md5: str | None = None) -> bool:
    """Whether the file exists and, if `md5` is given, has that checksum."""
    return os.path.isfile(fpath) and (md5 is None or _checksum(fpath, "md5") == md5.lower())


@contextlib.contextmanager
def replacing(path: Path, md5: str | None = None, sha256_prefix: str | None = None) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete and has the checksum."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex}.part")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not check_integrity(partial, md5):
            raise BadDownload(f"wrong bytes: the MD5 is {_checksum(partial, 'md5')}, not {md5}")
        if sha256_prefix is not None and not (found := _checksum(partial, "sha256")).startswith(sha256_prefix):
            raise BadDownload(f"wrong bytes: the SHA-256 is {found}, which does not start with {sha256_prefix}")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class _ProgressBar(contextlib.AbstractContextManager["_ProgressBar"]):
    """Redraws a line of stderr on a terminal. A log gets only the last state."""

    def __init__(self, name: str, total: int | None, shown: bool) -> None:
        self.shown = shown
        self.name, self.total, self.done, self.drawn_at = name, total, 0, 0.0

    def update(self, count: int) -> None:
        self.done += count
        if self.shown and sys.stderr.isatty() and time.monotonic() > self.drawn_at + 0.1:
            self.drawn_at = time.monotonic()
            print(self, end="\r", file=sys.stderr, flush=True)

    def __exit__(self, *exception: object) -> None:
        if self.shown:
            print(self, file=sys.stderr)

    def __str__(self) -> str:
        bar = f" [{'#' * (30 * self.done // self.total):30}] {self.done / self.total:4.0%}" if self.total else ""
        return f"{self.name}{bar} {self.done / 1e6:.1f} MB"


def fetch(
    url: str,
    path: Path,
    md5: str | None = None,
    timeout: float = 30.0,
    max_bytes: int | None = None,
    *,
    sha256_prefix: str | None = None,
    progress: bool = True,
) -> None:
    """Downloads one address to `path`, or raises and leaves `path` as it was."""
    import urllib.request

    request = urllib.request.Request(url, headers={"User-Agent": "torchtwin"})
    with urllib.request.urlopen(request, timeout=timeout) as response, replacing(path, md5, sha256_prefix) as file:
        announced = response.headers.get("Content-Length", "")
        with _ProgressBar(path.name, int(announced) if announced.isdigit() else None, progress) as bar:
            goal, deadline = _LEAST_PROGRESS, time.monotonic() + timeout
            while chunk := response.read1(_CHUNK):
                file.write(chunk)
                bar.update(len(chunk))
                if max_bytes is not None and bar.done > max_bytes:
                    raise BadDownload(f"wrong bytes: more than {max_bytes} of them")
                if bar.done >= goal:
                    goal, deadline = bar.done + _LEAST_PROGRESS, time.monotonic() + timeout
                elif time.monotonic() > deadline:
                    raise TimeoutError
        if bar.total is not None and bar.done < bar.total:
            raise BadDownload(f"cut off after {bar.done} of {bar.total} bytes")


def download_from_mirrors(
    urls: Sequence[str], path: PathLike, md5: str | None = None, *, timeout: float = 30.0, max_bytes: int | None = None
) -> None:
    """Fetches `path` from the first of `urls` that serves it whole, unless it is there already.

    A mirror is passed over if it refuses, stalls for `timeout` seconds, cuts off, sends more than `max_bytes`
    or fails the checksum. If all do, the RuntimeError gives each one's reason.
    """
    import http.client
    import urllib.error

    if isinstance(urls, str):
        raise TypeError(f"download_from_mirrors: needs a list of addresses, but got the string {urls!r}")
    if check_integrity(path, md5):
        return
    reasons = []
    for url in urls:
        try:
            return fetch(url, Path(path), md5, timeout, max_bytes)
        except (OSError, ValueError, http.client.HTTPException, BadDownload) as error:
            cause = error.reason if type(error) is urllib.error.URLError else error
            reason = f"stalled for {timeout:g} s" if isinstance(cause, TimeoutError) else str(cause) or repr(cause)
            if isinstance(error, urllib.error.HTTPError):
                error.close()
        reasons.append(f"{url}: {reason}")
        print(f"Passing over {reasons[-1]}", file=sys.stderr)
    raise RuntimeError("\n  ".join([f"could not download {path}:", *(reasons or ["the list of mirrors is empty"])]))
