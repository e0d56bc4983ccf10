"""How much memory tensors hold, and a detector for those that outlive their use."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from traceback import StackSummary

from torchtwin import _C
from torchtwin._C import Tensor, UntypedStorage
from torchtwin._core.dtypes import dtype
from torchtwin._core.layouts import strided
from torchtwin._core.override_levels import DisableTorchFunction
from torchtwin._core.stacks import user_stack
from torchtwin._names.lazy import namespace

__all__ = ["LiveTensor", "Stats", "Tracker", "empty_cache", "stats", "track"]
__getattr__, __dir__ = namespace(__name__)


@dataclass(frozen=True)
class Stats:
    """Counts for the whole process. Memory that is borrowed, as from NumPy, is not in the bytes."""

    live_tensors: int
    live_bytes: int
    cached_bytes: int


def stats() -> Stats:
    """The tensors that exist, the bytes of their storages, and the freed bytes that are kept for reuse."""
    tensors, live_bytes, _, cached_bytes = _C._memory_counts()
    return Stats(tensors, live_bytes, cached_bytes)


def empty_cache() -> None:
    """Gives the cached bytes back to the system."""
    _C._empty_cache()


@dataclass(frozen=True)
class LiveTensor:
    """A tensor that is still alive. A storage that several share counts in the `bytes` of the oldest."""

    shape: tuple[int, ...]
    dtype: dtype
    bytes: int
    stack: StackSummary


def _storages(tensor: Tensor) -> list[UntypedStorage]:
    # A sparse tensor's indices and values are tensors of their own.
    return [] if tensor.is_meta or tensor.layout is not strided else [tensor.untyped_storage()]


class Tracker:
    """What `track()` gives. It keeps no tensor alive, and can be read during its context and after it."""

    def __init__(self) -> None:
        self._made: dict[int, tuple[weakref.ref[Tensor], StackSummary]] = {}
        self._start = self._peak = 0

    def __enter__(self) -> Tracker:
        _settle_peaks()
        self._start = self._peak = stats().live_bytes
        _active.append(self)
        _C._observe_tensors(_note)
        return self

    def __exit__(self, *_: object) -> None:
        _settle_peaks()
        _active.remove(self)
        if not _active:
            _C._observe_tensors(None)

    @property
    def peak_bytes(self) -> int:
        """The most that live bytes rose above their level at the start."""
        _settle_peaks()
        return self._peak - self._start

    @property
    def tensors(self) -> list[LiveTensor]:
        """The tensors that any thread made inside the context and that are alive now, oldest first."""
        counted: set[UntypedStorage] = set()
        found = []
        with DisableTorchFunction():
            for reference, stack in list(self._made.values()):
                if (tensor := reference()) is not None:
                    fresh = [storage for storage in _storages(tensor) if storage not in counted]
                    counted.update(fresh)
                    found.append(LiveTensor(tuple(tensor.shape), tensor.dtype, sum(s.nbytes() for s in fresh), stack))
        return found

    def __iter__(self) -> Iterator[LiveTensor]:
        return iter(self.tensors)

    def __len__(self) -> int:
        return len(self.tensors)

    def __repr__(self) -> str:
        tensors = self.tensors
        by_line: dict[tuple[str, int | None], list[LiveTensor]] = {}
        for tensor in tensors:
            by_line.setdefault((tensor.stack[-1].filename, tensor.stack[-1].lineno), []).append(tensor)
        lines = [f"{_summary(tensors)} still alive; peak {self.peak_bytes:,} bytes"]
        for (file, line), group in sorted(by_line.items(), key=lambda item: -sum(t.bytes for t in item[1])):
            shapes = list(dict.fromkeys(str(tensor.shape) for tensor in group))
            lines.append(
                f"  {file}:{line}: {_summary(group)}, of shape {', '.join(shapes[:3])}{', ...' * (len(shapes) > 3)}"
            )
            lines += [f"    {source}"] if (source := group[0].stack[-1].line) else []
        return "\n".join(lines)

    def _remember(self, tensor: Tensor, stack: StackSummary) -> None:
        made, key = self._made, id(tensor)
        made[key] = weakref.ref(tensor, lambda _: made.pop(key, None)), stack


_active: list[Tracker] = []


def _summary(tensors: list[LiveTensor]) -> str:
    return f"{len(tensors):,} tensor{'s' * (len(tensors) != 1)} ({sum(t.bytes for t in tensors):,} bytes)"


def _note(tensor: Tensor) -> None:
    stack = user_stack()
    for tracker in _active:
        tracker._remember(tensor, stack)


def _settle_peaks() -> None:
    """Hands the native high-water mark to every open tracker, and starts it afresh."""
    _, live_bytes, peak, _ = _C._memory_counts()
    for tracker in _active:
        tracker._peak = max(tracker._peak, peak)
    _C._set_peak_bytes(live_bytes)


def track() -> Tracker:
    """A context that notes every tensor made inside it. Print it to see the survivors by source line."""
    return Tracker()
