"""Fetching and checking the files of data sets."""

from __future__ import annotations

from pathlib import Path

from torchtwin.utils._downloads import PathLike, check_integrity, download_from_mirrors

__all__ = ["check_integrity", "download_from_mirrors", "download_url"]


def download_url(url: str, root: PathLike, filename: str | None = None, md5: str | None = None) -> None:
    """Fetches one address into the folder `root`."""
    download_from_mirrors([url], Path(root).expanduser() / (filename or url.rpartition("/")[2]), md5)
