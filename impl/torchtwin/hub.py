"""Downloading pretrained weights into PyTorch's cache, and loading models from a local `hubconf.py`."""

from __future__ import annotations

import importlib.util
import io
import os
import re
import sys
import zipfile
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlparse

import torchtwin as torch
from torchtwin._names.gaps import gap
from torchtwin._names.lazy import namespace
from torchtwin.utils._downloads import PathLike, fetch

__all__ = ["HASH_REGEX", "download_url_to_file", "get_dir", "load", "load_state_dict_from_url", "set_dir"]
__getattr__, __dir__ = namespace(__name__)

HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")
_chosen_dir: str | None = None


def _get_torch_home() -> str:
    default = os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
    return os.path.expanduser(os.environ.get("TORCH_HOME", default))


def get_dir() -> str:
    """The cache: what `set_dir` chose, or `hub` in `$TORCH_HOME`, which defaults to `~/.cache/torch`."""
    return os.path.join(_get_torch_home(), "hub") if _chosen_dir is None else _chosen_dir


def set_dir(d: PathLike) -> None:
    """Chooses the cache's folder."""
    global _chosen_dir
    _chosen_dir = os.path.expanduser(d)


def download_url_to_file(url: str, dst: PathLike, hash_prefix: str | None = None, progress: bool = True) -> None:
    """Fetches a file. It gets its name only once it is whole and its SHA-256 starts with `hash_prefix`."""
    fetch(url, Path(dst).expanduser(), sha256_prefix=hash_prefix, progress=progress)


def load_state_dict_from_url(
    url: str,
    model_dir: PathLike | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = False,
) -> Any:
    """Loads a checkpoint, fetching it unless it is in the cache. `check_hash` needs a name like `net-HASH.pth`."""
    folder = Path(get_dir(), "checkpoints") if model_dir is None else Path(model_dir)
    path = folder / (file_name or os.path.basename(urlparse(url).path))
    if not path.exists():
        in_name = HASH_REGEX.search(path.name) if check_hash else None
        download_url_to_file(url, path, in_name[1] if in_name else None, progress)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if len(names := archive.namelist()) == 1:  # a checkpoint in the legacy format, zipped by hand
                return torch.load(io.BytesIO(archive.read(names[0])), map_location, weights_only=weights_only)
    return torch.load(path, map_location, weights_only=weights_only)


def load(
    repo_or_dir: PathLike,
    model: str,
    *args: Any,
    source: str = "github",
    trust_repo: Any = "check",
    force_reload: bool = False,
    verbose: bool = True,
    skip_validation: bool = False,
    **kwargs: Any,
) -> Any:
    """Calls the function `model` of a folder's `hubconf.py`. As in PyTorch, the options concern only GitHub."""
    if source.lower() == "github":
        raise gap("hub.load from GitHub", "Clone the repository, and pass its folder with source='local'.")
    if source.lower() != "local":
        raise ValueError(f"hub.load: source is 'github' or 'local', not {source!r}")
    folder = os.fspath(repo_or_dir)
    sys.path.insert(0, folder)
    try:
        hubconf = ModuleType("hubconf")
        hubconf.__file__ = os.path.join(folder, "hubconf.py")
        SourceFileLoader("hubconf", hubconf.__file__).exec_module(hubconf)
        entries = vars(hubconf)
        if missing := [name for name in entries.get("dependencies", ()) if importlib.util.find_spec(name) is None]:
            raise RuntimeError(f"hub.load: the models of {folder} need {missing}, which are not installed")
        if not callable(entries.get(model)):
            raise RuntimeError(f"hub.load: the hubconf.py of {folder} has no function {model!r}")
        return entries[model](*args, **kwargs)
    finally:
        sys.path.remove(folder)
