"""Opening the paths and file objects that `save` and `load` are given."""

import contextlib
import errno
import io
import os
import pickle
import shutil
import stat
import tempfile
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
    """A stream to write to. A path changes only once the block has ended without an error.

    The new contents go to a draft first. That takes the old file's name if nobody could tell the difference, and is
    otherwise copied over the old contents.
    """
    if isinstance(f, str | os.PathLike):
        with _replacing_path(os.fspath(f)) as stream:
            yield stream
        return
    if not hasattr(f, "write"):
        raise AttributeError(f"save: needs a path or a file with a write method, but got a {type(f).__name__}")
    if isinstance(f, io.TextIOBase):
        raise TypeError("save: the file is open as text; open it with 'wb'")
    yield f
    if hasattr(f, "flush"):
        f.flush()


@contextlib.contextmanager
def _replacing_path(name: str) -> Iterator[IO[bytes]]:
    if not os.path.basename(name) or os.path.isdir(name):
        raise RuntimeError(f"save: needs the name of a file, but {name!r} names a folder")
    old = os.stat(name) if os.path.exists(name) else None
    if old is not None and not stat.S_ISREG(old.st_mode):
        with open(name, "wb") as stream:  # a pipe or a device
            yield stream
        return
    path = os.path.realpath(name)
    folder = os.path.dirname(path)
    if not os.path.isdir(folder):
        raise RuntimeError(f"save: the folder {folder} does not exist")
    if old is not None and not os.access(name, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)
    drafts = folder if old is None or os.access(folder, os.W_OK) else tempfile.gettempdir()
    draft = os.path.join(drafts, f".torchtwin-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "x+b", opener=lambda file, flags: os.open(file, flags, 0o600 if old else 0o666)) as stream:
            looks_alike = old is not None and drafts == folder and _take_attributes(draft, name, old)
            yield stream
            stream.flush()
            if old is None:
                return os.replace(draft, path)
            # Otherwise a power cut could keep the change of the old file, lose the draft, and leave neither version.
            os.fsync(stream.fileno())
            is_mapped = _is_mapped(path, old)
            if looks_alike and (is_mapped or not _is_held(old)):
                with contextlib.suppress(OSError):  # as for a file that is mounted by itself
                    return os.replace(draft, path)
            if is_mapped:
                raise RuntimeError(f"save: {name} can only be overwritten, but tensors are mapped from it; clone them")
            _overwrite(name, stream, drafts)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def _take_attributes(draft: str, name: str, old: os.stat_result) -> bool:
    """Gives the draft the old file's owner, permissions and extended attributes. Tells whether that was allowed."""
    try:
        os.chown(draft, old.st_uid, old.st_gid)
        shutil.copystat(name, draft)
    except OSError:
        return False
    return True


def _is_held(file: os.stat_result) -> bool:
    """Whether another name or a handle leads to the file. An empty one may be another process's temporary file."""
    if file.st_nlink != 1 or not file.st_size:
        return True
    for descriptor in os.listdir("/proc/self/fd") if os.path.isdir("/proc/self/fd") else ():
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(int(descriptor)), file):
                return True
    return False


def _is_mapped(path: str, file: os.stat_result) -> bool:
    """Overwriting such a file would change the tensors that `load(mmap=True)` gave."""
    identity = f" {os.major(file.st_dev):02x}:{os.minor(file.st_dev):02x} {file.st_ino} ".encode()
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as mappings:
        return any(identity in line or line.endswith(b" %b\n" % os.fsencode(path)) for line in mappings)
    return False


def _copy(source: IO[bytes], target: IO[bytes]) -> None:
    source.seek(0)
    target.seek(0)
    shutil.copyfileobj(source, target)
    target.truncate()
    target.flush()


def _overwrite(name: str, draft: IO[bytes], folder: str) -> None:
    with tempfile.TemporaryFile(dir=folder) as backup:
        with open(name, "rb") as old:
            _copy(old, backup)
        try:
            with open(name, "r+b") as target:
                _copy(draft, target)
                os.fsync(target.fileno())
        except BaseException:
            with open(name, "r+b") as target:
                _copy(backup, target)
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
