"""The format before PyTorch 1.6: five pickles, then each storage as an element count and raw bytes.

The pickles are a magic number, a version, facts about the system, the object, and the order of the storages.
"""

import os
import pickle
import sys
from typing import IO, Any

from torchtwin import UntypedStorage

from ..storage import TypedStorage
from ._allowed import STANDARD
from ._archive import bytes_of, read_exactly
from ._pickling import dumps
from ._storages import LoadedStorages, MapLocation, Reference, SavedStorages, goes_to_meta
from ._unpickling import GuardedUnpickler, Unpickle

_MAGIC = 0x1950A86A20F9469CFC6C
_VERSION = 1001


def recognises(head: bytes) -> bool:
    return any(head.startswith(pickle.dumps(_MAGIC, protocol)) for protocol in range(pickle.HIGHEST_PROTOCOL + 1))


def write(obj: object, stream: IO[bytes], pickle_module: Any, protocol: int) -> None:
    storages = SavedStorages()
    body = dumps(obj, lambda storage: (*storages.refer_to(storage), None), pickle_module, protocol)
    system = {
        "protocol_version": _VERSION,
        "little_endian": sys.byteorder == "little",
        "type_sizes": {"short": 2, "int": 4, "long": 4},
    }
    for part in (_MAGIC, _VERSION, system):
        stream.write(pickle.dumps(part, protocol))
    stream.write(body)
    stream.write(pickle.dumps(list(storages.by_key), protocol))
    for storage in storages.by_key.values():
        stream.write(storage.size().to_bytes(8, "little"))
        stream.write(bytes_of(storage.untyped()))


class Skimmer(GuardedUnpickler):
    """Walks through a pickle without calling anything, to find its end, its storages and the names that it uses."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream, self._note, encoding="latin1")
        self.references: dict[str, Reference] = {}
        self.names: set[tuple[str, str]] = set()

    def _note(self, saved: Any) -> None:
        if saved[0] != "module":
            reference = Reference.parse(saved)
            self.references.setdefault(reference.key, reference)

    def find_class(self, module: str, name: str) -> Any:
        self.names.add((module, name))
        return STANDARD.get((module, name))

    def call(self, function: Any, args: tuple[Any, ...]) -> None:
        return None

    def create(self, cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        return None

    def build(self, obj: Any, state: Any) -> None:
        return None

    def container(self, obj: Any, kind: type) -> Any:
        return obj if type(obj) is kind else kind()


def read(stream: IO[bytes], unpickle: Unpickle, map_location: MapLocation) -> Any:
    _, version, _ = (Skimmer(stream).load() for _ in range(3))
    if version != _VERSION:
        raise RuntimeError(f"load: the file is damaged: its legacy format should have version {_VERSION}")
    # The data comes last, yet rebuilding an object may read it. So the object is unpickled in a second pass.
    body = stream.tell()
    skimmer = Skimmer(stream)
    skimmer.load()
    keys = Skimmer(stream).load()
    if (
        not isinstance(keys, list)
        or not all(isinstance(key, str) for key in keys)
        or sorted(keys) != sorted(skimmer.references)
    ):
        raise RuntimeError("load: the file is damaged: its list of storages does not match its tensors")
    contents = _read_storages(stream, [skimmer.references[key] for key in keys], map_location)
    end = stream.tell()
    storages = LoadedStorages(lambda reference: contents[reference.key], map_location)

    def resolve(saved: Any) -> Any:
        # With encoding="bytes", the strings of a file from Python 2 arrive undecoded.
        saved = tuple(part.decode("latin1") if isinstance(part, bytes) else part for part in saved)
        match saved:
            case ("module", cls, *_):  # The rest is the class's source, which was kept only to warn of changes.
                return cls
            case (*_, (_, int(offset), int(count))):
                return _part_of(storages.resolve(saved), offset, count)
        return storages.resolve(saved)

    stream.seek(body)
    obj = unpickle(stream, resolve)
    stream.seek(end)
    return obj


def _read_storages(
    stream: IO[bytes], references: list[Reference], map_location: MapLocation
) -> dict[str, UntypedStorage]:
    start = stream.tell()
    stream.seek(0, os.SEEK_END)
    missing = start + sum(8 + reference.nbytes for reference in references) - stream.tell()
    if missing > 0:
        raise RuntimeError(f"load: the file is cut short: {missing} bytes are missing")
    stream.seek(start)
    contents = {}
    for reference in references:
        if int.from_bytes(stream.read(8), "little") * reference.dtype.itemsize != reference.nbytes:
            raise RuntimeError(f"load: the file is damaged: it gives two sizes for storage {reference.key!r}")
        if goes_to_meta(map_location, reference):
            stream.seek(reference.nbytes, os.SEEK_CUR)
            continue
        contents[reference.key] = UntypedStorage(reference.nbytes)
        read_exactly(stream, bytes_of(contents[reference.key]))
    return contents


def _part_of(whole: TypedStorage, offset: int, count: int) -> TypedStorage:
    if not 0 <= offset <= offset + count <= whole.size():
        raise RuntimeError(f"load: {count} elements from {offset} on do not fit a storage of {whole.size()}")
    width = whole.element_size()
    if whole.device.type == "meta":
        return TypedStorage(count, dtype=whole.dtype, device="meta")
    memory = bytes_of(whole.untyped())[offset * width : (offset + count) * width]
    return TypedStorage(wrap_storage=UntypedStorage._borrow(memory), dtype=whole.dtype)
