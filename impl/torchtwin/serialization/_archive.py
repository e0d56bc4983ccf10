"""The zip container of checkpoints and TorchScript archives: named records under one root folder."""

import contextlib
import mmap
import os
import struct
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any, cast

from torchtwin import UntypedStorage

from .._names.gaps import gap
from ..utils.serialization import config
from . import _limits
from ._options import assumed_byte_order, skipping

_NEWEST_VERSION = 10
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # signature, length of the name, length of the extra fields
_CENTRAL_HEADER = struct.Struct("<16xI8xHHH12x")  # checksum, lengths of the name, the extra fields and the comment
_SIGNATURE = b"PK\x03\x04"
_ZIP64_FIELD_BYTES = 20
_CHUNK = 2**22


def bytes_of(storage: UntypedStorage) -> memoryview:
    """A storage's memory, not copied."""
    return memoryview(storage) if storage.nbytes() else memoryview(bytearray())


def read_exactly(stream: Any, target: memoryview) -> None:
    """Fill `target`, from a stream that may give less than it is asked for."""
    while target:
        if hasattr(stream, "readinto"):
            count = stream.readinto(target[:_CHUNK])
        else:
            chunk = stream.read(min(len(target), _CHUNK))
            count = len(chunk)
            target[:count] = chunk
        if not count:
            raise RuntimeError(f"load: the file is cut short: at least {len(target)} bytes are missing")
        target = target[count:]


@contextlib.contextmanager
def _zip_errors(cause: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, NotImplementedError) as error:
        raise RuntimeError(f"load: {cause} ({error})") from None


class ArchiveReader:
    """Reads records, having checked that their stated sizes are possible."""

    @staticmethod
    def recognises(head: bytes) -> bool:
        return head.startswith(_SIGNATURE)

    def __init__(self, stream: IO[bytes], mapped: bool = False) -> None:
        self._stream = stream
        start = stream.tell()
        stream.seek(0, os.SEEK_END)
        self._size = stream.tell()
        with _zip_errors("the file is cut short or damaged: its table of contents cannot be read"):
            self._zip = zipfile.ZipFile(stream)
        entries = self._zip.infolist()
        self._entries = {entry.filename.partition("/")[2]: entry for entry in entries if entry.filename[-1:] != "/"}
        if "data.pkl" not in self:
            raise RuntimeError("load: the file is a zip archive, but not a checkpoint: it has no data.pkl")
        # A zip file is read from its end, so this would silently give the last of several.
        if min(entry.header_offset for entry in entries) > start:
            raise RuntimeError(
                "load: the file is damaged, or holds several checkpoints in a row; save one list instead"
            )
        parsed = [entry for entry in entries if entry.filename.endswith((".pkl", ".py"))]
        self._limit("its records", entries, _limits.EXPANSION_FLOOR, _limits.EXPANSION_RATIO)
        self._limit("its pickles and code", parsed, _limits.PARSED_FLOOR, _limits.PARSED_RATIO)
        for name in {"version", ".data/version"} & self._entries.keys():
            version = self.read(name).strip()
            if not version.isdigit() or int(version[:9]) > _NEWEST_VERSION:
                raise gap(f"version {version[:20].decode(errors='replace')} of the archive format")
        order = self.read("byteorder") if "byteorder" in self else assumed_byte_order().encode()
        if order not in (b"little", b"big"):
            raise RuntimeError(f"load: the file's byte order is {order[:20]!r}, neither little nor big")
        self.foreign_byte_order = order.decode() != sys.byteorder
        self._map = self._mapping() if mapped else None

    def _mapping(self) -> memoryview:
        if config.load.mmap_flags != mmap.MAP_SHARED:
            return memoryview(mmap.mmap(self._stream.fileno(), 0, access=mmap.ACCESS_COPY))
        records = [self._locate(name) for name in self if name.startswith("data/")]
        if self.foreign_byte_order or not all(self._is_mappable(*record) for record in records):
            raise RuntimeError("load: MAP_SHARED needs records that are uncompressed, aligned and in native byte order")
        with open(self._stream.name, "r+b") as file:
            memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_WRITE))
        # Writes will outdate these checksums. Zero says that there is none, so the file is not taken for damaged.
        place, outdated = self._zip.start_dir, {entry for entry, _ in records}
        for entry in self._zip.infolist():
            checksum, *lengths = _CENTRAL_HEADER.unpack_from(memory, place)
            if checksum and entry in outdated:
                memory[place + 16 : place + 20] = bytes(4)
            place += _CENTRAL_HEADER.size + sum(lengths)
        return memory

    @staticmethod
    def _is_mappable(entry: zipfile.ZipInfo, start: int) -> bool:
        """Another tool may have repacked the archive, and kernels need their elements aligned."""
        return entry.compress_type == zipfile.ZIP_STORED and start % 16 == 0

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def read(self, name: str) -> bytes:
        entry, start = self._locate(name)
        contents = bytearray(entry.file_size)
        self._fill(entry, start, memoryview(contents))
        return bytes(contents)

    def storage(self, name: str) -> UntypedStorage:
        entry, start = self._locate(name)
        if self._map is not None and entry.file_size and self._is_mappable(entry, start):
            return UntypedStorage._borrow(self._map[start : start + entry.file_size])
        storage = UntypedStorage(entry.file_size)
        if not skipping.is_on:
            self._fill(entry, start, bytes_of(storage))
        return storage

    def _limit(self, what: str, entries: list[zipfile.ZipInfo], floor: int, ratio: int) -> None:
        claimed, limit = sum(entry.file_size for entry in entries), max(floor, ratio * self._size)
        if claimed > limit:
            raise RuntimeError(
                f"load: the file has {self._size} bytes, and {what} would expand to {claimed}; the limit is {limit}"
            )

    def _locate(self, name: str) -> tuple[zipfile.ZipInfo, int]:
        """A record's entry, and where its data starts."""
        if name not in self:
            raise RuntimeError(f"load: the file is damaged: it lacks the record {name!r}")
        entry = self._entries[name]
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
            raise RuntimeError(f"load: the record {name!r} is encrypted, or compressed other than by deflate")
        if 0 <= entry.header_offset <= self._size - _LOCAL_HEADER.size:
            self._stream.seek(entry.header_offset)
            signature, name_length, extra_length = _LOCAL_HEADER.unpack(self._stream.read(_LOCAL_HEADER.size))
            start = entry.header_offset + _LOCAL_HEADER.size + name_length + extra_length
            length = entry.file_size if entry.compress_type == zipfile.ZIP_STORED else entry.compress_size
            if signature == _SIGNATURE and start + length <= self._size:
                return entry, start
        raise RuntimeError(f"load: the file is damaged: the record {name!r} is not where its table of contents says")

    def _fill(self, entry: zipfile.ZipInfo, start: int, target: memoryview) -> None:
        damaged = f"the file is damaged in {entry.filename}"
        if entry.compress_type == zipfile.ZIP_DEFLATED:
            with _zip_errors(damaged), self._zip.open(entry) as source:
                read_exactly(source, target)
            return
        self._stream.seek(start)
        read_exactly(self._stream, target)
        # PyTorch can be told to skip checksums, and then writes zero.
        if entry.CRC and zlib.crc32(target) != entry.CRC:
            raise RuntimeError(
                f"load: {damaged} (the checksum does not match). If a shared mapping changed it, pass mmap=True"
            )


class _Counting:
    """A stream that only appends. Offsets count from the archive's start, and pipes work as files do."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._position = 0

    def write(self, data: bytes | memoryview) -> int:
        rest = memoryview(data)
        while rest:
            count = self._stream.write(rest)
            # An unbuffered file may take only a part; a hand-written one may return nothing.
            rest = rest[count or len(rest) :]
        self._position += len(data)
        return len(data)

    def tell(self) -> int:
        return self._position

    def flush(self) -> None:
        if hasattr(self._stream, "flush"):
            self._stream.flush()


class ArchiveWriter:
    """Writes records, each aligned so that it can be mapped. The same records give the same bytes."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._alignment = config.save.storage_alignment
        if not 0 < self._alignment <= 2**15:
            raise ValueError(f"save: storage_alignment must be from 1 to 32768, but is {self._alignment}")
        self._stream = _Counting(stream)
        self._zip = zipfile.ZipFile(cast(IO[bytes], self._stream), "w")

    def __enter__(self) -> "ArchiveWriter":
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.write("byteorder", sys.byteorder.encode())
            self._zip.close()
        else:
            # Closing would add a table of contents, and make half a file look whole.
            self._zip.fp = None

    def write(self, name: str, data: bytes | memoryview, compress: bool = False) -> None:
        chunks = (data[start : start + _CHUNK] for start in range(0, len(data), _CHUNK))
        self._write(name, len(data), chunks, compress, config.save.compute_crc32)

    def write_zeros(self, name: str, size: int) -> None:
        """Without a checksum, so that another program may fill the record in."""
        self._write(name, size, (bytes(min(_CHUNK, size - start)) for start in range(0, size, _CHUNK)), False, False)

    def _write(self, name: str, size: int, chunks: Iterable[bytes | memoryview], compress: bool, checks: bool) -> None:
        entry = zipfile.ZipInfo(f"archive/{name}")
        entry.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
        large = size >= zipfile.ZIP64_LIMIT
        header = _LOCAL_HEADER.size + len(entry.filename.encode()) + 4 + large * _ZIP64_FIELD_BYTES
        padding = -(self._stream.tell() + header) % self._alignment
        entry.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
        if checks or compress:
            with self._zip.open(entry, "w", force_zip64=large) as record:
                for chunk in chunks:
                    record.write(chunk)
        else:
            # zipfile cannot leave a checksum out, so it only learns of the finished record.
            entry.CRC, entry.file_size, entry.compress_size, entry.header_offset = 0, size, size, self._stream.tell()
            self._stream.write(entry.FileHeader(large))
            for chunk in chunks:
                self._stream.write(chunk)
            self._zip.filelist.append(entry)
            self._zip.start_dir = self._stream.tell()
        entry.extra = b""  # The table of contents needs no padding.
