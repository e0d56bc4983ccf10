"""Storages travel beside a pickle, which refers to each as `("storage", class, key, location, element count)`."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import torchtwin
from torchtwin import UntypedStorage

from .._tensor.storage_classes import _CLASS_OF_DTYPE, TypedStorage

_S = TypeVar("_S", TypedStorage, UntypedStorage)
MapLocation: TypeAlias = Callable[[Any, str], Any] | torchtwin.device | str | dict[str, str] | None


class Reference(NamedTuple):
    dtype: torchtwin.dtype
    key: str
    location: str
    nbytes: int

    @classmethod
    def parse(cls, saved: Any) -> "Reference":
        match saved:
            case ("storage", type() as kind, str(key), str(location), int(count), *_) if count >= 0:
                if kind is UntypedStorage:
                    return cls(torchtwin.uint8, key, location, count)
                if issubclass(kind, TypedStorage):
                    return cls(kind.dtype, key, location, count * kind.dtype.itemsize)
        raise RuntimeError("load: the file is damaged: it has a malformed reference to a storage")


class SavedStorages:
    """Gives each storage a key the first time that a pickler meets it."""

    def __init__(self) -> None:
        self.by_key: dict[str, TypedStorage] = {}
        self._keys: dict[int, str] = {}

    def refer_to(self, storage: TypedStorage | UntypedStorage) -> tuple[Any, ...]:
        if isinstance(storage, TypedStorage) and storage.dtype in _CLASS_OF_DTYPE:
            kind: type = _CLASS_OF_DTYPE[storage.dtype]
        else:
            untyped = storage.untyped() if isinstance(storage, TypedStorage) else storage
            kind, storage = UntypedStorage, TypedStorage(wrap_storage=untyped, dtype=torchtwin.uint8)
        key = self._keys.setdefault(id(storage.untyped()), str(len(self._keys)))
        first = self.by_key.setdefault(key, storage)
        if first.dtype != storage.dtype and storage.nbytes():
            # PyTorch would read both with the first dtype.
            raise RuntimeError(f"save: one storage is viewed as {first.dtype} and as {storage.dtype}; clone one view")
        return "storage", kind, key, "cpu", storage.size()


def goes_to_meta(mapping: MapLocation, reference: Reference) -> bool:
    """Whether the storage's bytes will not be needed. A function has to be shown them."""
    return str(mapping.get(reference.location) if isinstance(mapping, dict) else mapping) == "meta"


class LoadedStorages:
    """Resolves references: each storage is fetched once, checked, and placed as `map_location` says."""

    def __init__(self, fetch: Callable[[Reference], UntypedStorage], map_location: MapLocation) -> None:
        if not (isinstance(map_location, str | dict | torchtwin.device | None) or callable(map_location)):
            raise TypeError(f"load: map_location must be a device, a dict or a function, but is {map_location!r}")
        self.by_key: dict[str, UntypedStorage] = {}
        self._fetch = fetch
        self._map_location = map_location

    def resolve(self, saved: Any) -> TypedStorage:
        reference = Reference.parse(saved)
        if reference.key not in self.by_key:
            is_read = not goes_to_meta(self._map_location, reference)
            fetched = self._fetch(reference) if is_read else UntypedStorage(reference.nbytes, device="meta")
            self.by_key[reference.key] = self._place(fetched, reference)
        storage = TypedStorage(wrap_storage=self.by_key[reference.key], dtype=reference.dtype)
        if storage.nbytes() != reference.nbytes:
            raise RuntimeError(
                f"load: storage {reference.key!r} should have {reference.nbytes} bytes, but has {storage.nbytes()}"
            )
        return storage

    def _place(self, storage: UntypedStorage, reference: Reference) -> UntypedStorage:
        mapping, location = self._map_location, reference.location
        if isinstance(mapping, dict):
            location = str(mapping.get(location, location))
        elif isinstance(mapping, str | torchtwin.device):
            location = str(mapping)
        elif mapping is not None and (placed := mapping(storage, location)) is not None:
            return placed.untyped() if isinstance(placed, TypedStorage) else placed
        return default_restore_location(storage, location)


def location_tag(storage: TypedStorage | UntypedStorage) -> str:
    """The name under which a checkpoint notes the storage's device."""
    return storage.device.type


def default_restore_location(storage: _S, location: str) -> _S:
    """The storage on the device that a checkpoint names, as `load` places it without a `map_location`."""
    if location.partition(":")[0] not in ("cpu", "meta"):
        raise RuntimeError(f"load: a tensor belongs on {location!r}, but there is only a CPU; pass map_location='cpu'")
    return storage.to(device="meta") if location == "meta" else storage
