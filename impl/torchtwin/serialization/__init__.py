"""Checkpoints in PyTorch's formats."""

import io
import os
import pickle
import warnings
from typing import Any

from .._names.lazy import namespace
from ..utils.serialization import config
from . import _legacy, _zip_format
from ._allowed import STANDARD, add_safe_globals, added_by_name, clear_safe_globals, get_safe_globals, safe_globals
from ._archive import ArchiveReader, ArchiveWriter
from ._files import File, describe_foreign, opened, replacing
from ._options import (
    LoadEndianness,
    get_crc32_options,
    get_default_load_endianness,
    get_default_mmap_options,
    set_crc32_options,
    set_default_load_endianness,
    set_default_mmap_options,
    skip_data,
    skipping,
)
from ._storages import MapLocation, default_restore_location, location_tag
from ._unpickling import modern_name, unpickler_for

__all__ = [
    "DEFAULT_PROTOCOL",
    "LoadEndianness",
    "SourceChangeWarning",
    "add_safe_globals",
    "clear_safe_globals",
    "default_restore_location",
    "get_crc32_options",
    "get_default_load_endianness",
    "get_default_mmap_options",
    "get_safe_globals",
    "get_unsafe_globals_in_checkpoint",
    "load",
    "location_tag",
    "safe_globals",
    "save",
    "set_crc32_options",
    "set_default_load_endianness",
    "set_default_mmap_options",
    "skip_data",
]
__getattr__, __dir__ = namespace(__name__)

DEFAULT_PROTOCOL = 2


class SourceChangeWarning(Warning):
    """Scripts filter it. It is never given here, since the source that a legacy file keeps of a class is not read."""


def save(
    obj: object,
    f: File,
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write `obj` to a path or a binary file. If a save to a path fails, the file that was there stays whole."""
    if skipping.is_on and not _use_new_zipfile_serialization:
        raise RuntimeError("save: skip_data needs the zip format")
    with replacing(f) as stream:
        if _use_new_zipfile_serialization:
            with ArchiveWriter(stream) as archive:
                _zip_format.write(obj, archive, pickle_module, pickle_protocol)
        else:
            _legacy.write(obj, stream, pickle_module, pickle_protocol)


def load(
    f: File,
    map_location: MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read what `save` wrote, here or in PyTorch.

    By default the file can make only tensors, plain data and what `safe_globals` allows. With `weights_only=False` it
    can run any code. With `mmap`, data is read when first touched, and writes to it do not reach the file.
    """
    if _is_set("TORCH_FORCE_WEIGHTS_ONLY_LOAD"):
        weights_only = True
    elif weights_only is None:
        weights_only = pickle_module is None and not _is_set("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
    if weights_only and pickle_module is not None:
        raise RuntimeError("load: weights_only uses its own unpickler, so it cannot be given a pickle_module")
    mmap = config.load.mmap if mmap is None else mmap
    if mmap and not isinstance(f, str | os.PathLike):
        raise ValueError(f"load: mmap needs a path, but got a {type(f).__name__}")
    unpickle = unpickler_for(weights_only, pickle_module or pickle, {"encoding": "utf-8", **pickle_load_args})

    with opened(f) as (stream, head):
        if _legacy.recognises(head):
            if mmap:
                raise RuntimeError("load: mmap needs the zip format, but this file has the legacy one; save it again")
            return _legacy.read(stream, unpickle, map_location)
        if not ArchiveReader.recognises(head):
            raise describe_foreign(head)
        archive = ArchiveReader(stream, mapped=bool(mmap))
        if "constants.pkl" not in archive:
            return _zip_format.read(archive, unpickle, map_location)
        if weights_only:
            raise RuntimeError("load: this is a TorchScript archive, which holds code; open it with jit.load")
        from ..jit._reading import read_module

        warnings.warn("load: this is a TorchScript archive, so it is opened as by jit.load", stacklevel=2)
        return read_module(archive, map_location)


def get_unsafe_globals_in_checkpoint(f: File) -> list[str]:
    """The classes and functions in a file that `weights_only` would refuse. Nothing in the file is run."""
    with opened(f) as (stream, head):
        if not ArchiveReader.recognises(head) or "constants.pkl" in (archive := ArchiveReader(stream)):
            raise ValueError(
                "get_unsafe_globals_in_checkpoint: expected a checkpoint that save wrote in the zip format"
            )
        skimmer = _legacy.Skimmer(io.BytesIO(archive.read("data.pkl")))
    skimmer.load()
    names = {modern_name(*name) for name in skimmer.names} - STANDARD.keys()
    return sorted({".".join(name) for name in names} - added_by_name().keys())


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "y", "yes", "true")
