"""How a batch travels from a worker: as a pickle, with its large buffers beside that in a file in shared memory.

The receiver copies them out, so a batch is ordinary memory, and holds no descriptor however long it is kept.
"""

from __future__ import annotations

import io
import pickle
import socket
from dataclasses import dataclass
from typing import IO, Any

from torchtwin import Tensor, UntypedStorage
from torchtwin._core.layouts import strided
from torchtwin._storage import _restore
from torchtwin._tensor.shared_memory import memory_file

_LARGE_BYTES = 2**16


def _as_storage(buffer: Any) -> UntypedStorage:
    return buffer if isinstance(buffer, UntypedStorage) else _restore(buffer)


def _is_small_part(tensor: Tensor) -> bool:
    if tensor.layout is not strided or tensor.is_meta:
        return False
    return tensor.untyped_storage().nbytes() > max(2 * tensor.nbytes, _LARGE_BYTES)


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, UntypedStorage) and not obj._is_meta():
            return _as_storage, (pickle.PickleBuffer(obj),)
        if not (isinstance(obj, Tensor) and _is_small_part(obj)):
            return NotImplemented
        # A row of a data set would take the whole set along.
        compact = Tensor._make_subclass(type(obj), obj.detach().clone(), obj.requires_grad)
        vars(compact).update(vars(obj))
        return compact.__reduce_ex__(pickle.HIGHEST_PROTOCOL)


@dataclass(frozen=True)
class Packed:
    """A batch as it was when it was packed."""

    message: bytes
    sizes: list[int]
    file: IO[bytes] | None

    @staticmethod
    def of(batch: Any) -> Packed:
        large: list[memoryview] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if is_large := buffer.raw().nbytes >= _LARGE_BYTES:
                large.append(buffer.raw())
            return not is_large

        stream = io.BytesIO()
        _Pickler(stream, pickle.HIGHEST_PROTOCOL, buffer_callback=stays_inside).dump(batch)
        if file := memory_file() if large else None:
            file.writelines(large)
            file.seek(0)
        return Packed(stream.getvalue(), [part.nbytes for part in large], file)

    def send(self, connection: Any, files: socket.socket) -> None:
        if self.file:
            with self.file:
                socket.send_fds(files, [b"\0"], [self.file.fileno()])
        connection.send((self.message, self.sizes))

    @staticmethod
    def receive(connection: Any, files: socket.socket) -> Packed:
        message, sizes = connection.recv()
        if not sizes:
            return Packed(message, sizes, None)
        if not (received := socket.recv_fds(files, 1, 1)[1]):
            raise RuntimeError("DataLoader: a batch cannot be received, since too many files are open")
        return Packed(message, sizes, open(received[0], "rb"))

    def close(self) -> None:
        if self.file:
            self.file.close()

    def unpack(self) -> Any:
        buffers: list[Any] = [UntypedStorage(size) for size in self.sizes]
        if self.file:
            with self.file:
                for buffer in buffers:
                    self.file.readinto(buffer)  # type: ignore[attr-defined]
        return pickle.loads(self.message, buffers=buffers)
