"""The current format: `data.pkl`, and one record for each storage."""

import io
from typing import Any

from torchtwin import UntypedStorage

from ._archive import ArchiveReader, ArchiveWriter, bytes_of
from ._options import skipping
from ._pickling import dumps
from ._storages import LoadedStorages, MapLocation, Reference, SavedStorages
from ._unpickling import Unpickle


def write(obj: object, archive: ArchiveWriter, pickle_module: Any, protocol: int) -> None:
    storages = SavedStorages()
    archive.write("data.pkl", dumps(obj, storages.refer_to, pickle_module, protocol))
    write_storages(archive, storages)
    archive.write("version", b"3\n")


def write_storages(archive: ArchiveWriter, storages: SavedStorages) -> None:
    for key, storage in storages.by_key.items():
        if skipping.is_on:
            archive.write_zeros(f"data/{key}", storage.nbytes())
        else:
            archive.write(f"data/{key}", bytes_of(storage.untyped()))


def read(archive: ArchiveReader, unpickle: Unpickle, map_location: MapLocation) -> Any:
    return unpickle(io.BytesIO(archive.read("data.pkl")), storages_in(archive, "data", map_location).resolve)


def storages_in(archive: ArchiveReader, folder: str, map_location: MapLocation) -> LoadedStorages:
    def fetch(reference: Reference) -> UntypedStorage:
        storage = archive.storage(f"{folder}/{reference.key}")
        if archive.foreign_byte_order:
            storage.byteswap(reference.dtype)
        return storage

    return LoadedStorages(fetch, map_location)
