"""Opening the paths and file objects that `save` and `load` are given."""

import contextlib
import errno
import io
import os
import pickle
import stat
from collections.abc import Iterator
from typing import IO, TypeAlias

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


@contextlib.contextmanager
def opened(f: File) -> Iterator[tuple[IO[bytes], bytes]]:
    """A seekable stream, and the bytes that it is about to give."""
    with open(f, "rb") if isinstance(f, str | os.PathLike) else contextlib.nullcontext(f) as stream:
        if isinstance(stream, io.TextIOBase):
            raise TypeError("load: the file is open as text; open it with 'rb'")
        try:
            start = stream.tell()
            stream.seek(start)
        except (AttributeError, OSError) as error:
            raise type(error)(f"load: needs a path or a seekable file, such as io.BytesIO ({error})") from None
        head = stream.read(512)
        stream.seek(start)
        yield stream, head


@contextlib.contextmanager
def replacing(f: File) -> Iterator[IO[bytes]]:
    """A stream to write to. A path changes only once the block has ended without an error."""
    if not isinstance(f, str | os.PathLike):
        if not hasattr(f, "write"):
            raise AttributeError(f"save: needs a path or a file with a write method, but got a {type(f).__name__}")
        if isinstance(f, io.TextIOBase):
            raise TypeError("save: the file is open as text; open it with 'wb'")
        yield f
        return
    old = os.stat(f) if os.path.exists(f) else None
    if old is not None and not stat.S_ISREG(old.st_mode):
        # A pipe or a device must be written to, not replaced.
        with open(f, "wb") as stream:
            yield stream
        return
    path = os.path.realpath(f)
    folder = os.path.dirname(path)
    if not os.path.isdir(folder):
        raise RuntimeError(f"save: the folder {folder} does not exist")
    if old is not None and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    draft = os.path.join(folder, f".torchtwin-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as stream:
            if old is not None:
                os.chmod(draft, stat.S_IMODE(old.st_mode))
            yield stream
            if old is not None:
                # Otherwise a power cut could keep the renaming, lose the data, and leave neither version.
                stream.flush()
                os.fsync(stream.fileno())
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
        raise


def describe_foreign(head: bytes, wanted: str = "a checkpoint") -> Exception:
    """The error for a file that starts with `head` and is in neither of PyTorch's formats."""
    if not head:
        return EOFError("load: the file is empty, or is already at its end")
    if head.startswith(b"version https://git-lfs"):
        kind = "it is a Git LFS pointer; fetch the real file with `git lfs pull`"
    elif head[8:10] == b'{"':
        kind = "it is in the safetensors format; open it with safetensors.torch.load_file"
    elif head.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        kind = "it is a web page, perhaps from a download that failed"
    elif head.startswith(b"\x93NUMPY"):
        kind = "it is a NumPy array; open it with numpy.load"
    elif head.startswith(b"\x1f\x8b"):
        kind = "it is compressed with gzip; unpack it first"
    elif head[257:262] == b"ustar":
        kind = "it is a tar archive; if it is in PyTorch's earliest format, that is a gap in torchtwin"
    elif head.startswith(pickle.PROTO):
        kind = "it is a plain pickle or is cut short, as it lacks the mark that torch.save writes"
    else:
        kind = f"it starts with {head[:16]!r}"
    return pickle.UnpicklingError(f"load: the file is not {wanted}: {kind}")
