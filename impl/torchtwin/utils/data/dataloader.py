"""The loader: a dataset, a sampler and a way to collate, iterated here or in worker processes."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from torchtwin import Generator

from ._utils.collate import default_collate, default_convert
from ._utils.fetch import Fetching, _DatasetKind
from ._utils.worker import get_worker_info
from .dataset import Dataset, IterableDataset
from .sampler import BatchSampler, RandomSampler, Sampler, SequentialSampler, _batch_count, _draw_seed

if TYPE_CHECKING:
    import typing_extensions

    _T_co = typing_extensions.TypeVar("_T_co", covariant=True, default=Any)  # so that a loader needs no annotation
else:
    _T_co = TypeVar("_T_co", covariant=True)

__all__ = ["DataLoader", "Dataset", "Sampler", "default_collate", "default_convert", "get_worker_info"]


# The samplers were built from these, so a later change would have no effect.
_FIXED = frozenset({"dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers"})


class _Endless(Sampler[None]):
    """The keys of a stream, which needs none."""

    def __iter__(self) -> Iterator[None]:
        return repeat(None)


_InfiniteConstantSampler = _Endless


def _refuse(condition: Any, reason: str) -> None:
    if condition:
        raise ValueError(f"DataLoader: {reason}")


def _process_context(context: Any) -> Any:
    if context is None:
        return None
    import multiprocessing.context

    if isinstance(context, str):
        return multiprocessing.get_context(context)
    if not isinstance(context, multiprocessing.context.BaseContext):
        raise TypeError(f"DataLoader: multiprocessing_context is {context!r}, but must be a context or a start method")
    return context


class DataLoader(Generic[_T_co]):
    """Iterates a dataset in batches. Under a seed, their order and the workers' seeds are PyTorch's."""

    __initialized = False
    _iterator: _BaseDataLoaderIter | None = None

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        stream = isinstance(dataset, IterableDataset)
        ordered = shuffle or sampler is not None
        _refuse(
            min(num_workers, timeout, prefetch_factor or 0) < 0,
            "num_workers, timeout and prefetch_factor cannot be negative",
        )
        _refuse(
            not num_workers and (prefetch_factor is not None or persistent_workers or multiprocessing_context),
            "prefetch_factor, persistent_workers and multiprocessing_context need num_workers above 0",
        )
        _refuse(stream and (ordered or batch_sampler is not None), "an IterableDataset sets its own order")
        _refuse(shuffle and sampler is not None, "give shuffle or a sampler, not both")
        _refuse(
            batch_sampler is not None and (batch_size != 1 or ordered or drop_last),
            "a batch_sampler takes the place of batch_size, shuffle, sampler and drop_last",
        )
        _refuse(batch_size is None and drop_last, "drop_last needs a batch_size")

        if sampler is None and stream:
            sampler = _Endless()
        elif sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last, self.generator = batch_size, drop_last, generator
        self.collate_fn = collate_fn or (default_convert if batch_sampler is None else default_collate)
        self.num_workers, self.timeout, self.worker_init_fn = num_workers, timeout, worker_init_fn
        self.prefetch_factor = 2 if num_workers and prefetch_factor is None else prefetch_factor
        self.persistent_workers, self.in_order = persistent_workers, in_order
        self.multiprocessing_context = _process_context(multiprocessing_context)
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self.__initialized = True

    def __setattr__(self, name: str, value: Any) -> None:
        _refuse(self.__initialized and name in _FIXED, f"{name} is fixed once the loader is built; make another")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_iterator": None}

    # Other packages' loaders read and override the private members below, so those have PyTorch's names.

    @functools.cached_property
    def _dataset_kind(self) -> int:
        return _DatasetKind.Iterable if isinstance(self.dataset, IterableDataset) else _DatasetKind.Map

    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if self._dataset_kind == _DatasetKind.Iterable:
            return _batch_count(len(self.dataset), self.batch_size or 1, self.drop_last)
        return len(self._index_sampler)

    def check_worker_number_rationality(self) -> None:
        """Warns if there are more workers than CPUs for them."""
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        if cpus is not None and self.num_workers > cpus:
            warnings.warn(f"DataLoader: {self.num_workers} workers will share {cpus} CPUs", stacklevel=2)

    def _get_iterator(self) -> _BaseDataLoaderIter:
        return _MultiProcessingDataLoaderIter(self) if self.num_workers else _SingleProcessDataLoaderIter(self)

    def __iter__(self) -> _BaseDataLoaderIter:
        if self.pin_memory:
            warnings.warn("DataLoader: pin_memory has no effect, since there is no accelerator", stacklevel=2)
        if not (self.persistent_workers and self.num_workers):
            return self._get_iterator()
        if self._iterator is None or self._iterator._has_lost_its_workers:
            self._iterator = self._get_iterator()
        else:
            self._iterator._reset(self)
        return self._iterator


class _BaseDataLoaderIter:
    """One epoch. Unlike a generator, it can go on after a batch that raised.

    Other packages subclass this, or hand it a loader of their own, so the private names are PyTorch's.
    """

    _pin_memory = _has_lost_its_workers = False
    _IterableDataset_len_called = _shared_seed = None

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._dataset, self._dataset_kind, self._collate_fn = loader.dataset, loader._dataset_kind, loader.collate_fn
        self._auto_collation, self._drop_last = loader._auto_collation, loader.drop_last
        self._num_workers, self._timeout = loader.num_workers, loader.timeout
        self._persistent_workers, self._index_sampler = loader.persistent_workers, loader._index_sampler
        self._sampler_iter, self._num_yielded = iter(self._index_sampler), 0
        # Unused without workers, but PyTorch draws it, and the stream has to stay in step.
        self._base_seed = _draw_seed(loader.generator)

    def _fetching(self) -> Fetching:
        return Fetching(self._dataset_kind, self._dataset, self._auto_collation, self._collate_fn, self._drop_last)

    def _reset(self, loader: DataLoader[Any], first_iter: bool = False) -> None:
        self._sampler_iter, self._num_yielded = iter(self._index_sampler), 0

    def _next_index(self) -> Any:
        return next(self._sampler_iter)

    def _next_data(self) -> Any:
        raise NotImplementedError

    def __iter__(self) -> _BaseDataLoaderIter:
        return self

    def __next__(self) -> Any:
        batch = self._next_data()
        self._num_yielded += 1
        return batch

    def __len__(self) -> int:
        return len(self._index_sampler)


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    """An epoch without workers."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        if loader.timeout:
            raise AssertionError("DataLoader: a timeout needs num_workers above 0")
        super().__init__(loader)
        self._dataset_fetcher = self._fetching().open()

    def _next_data(self) -> Any:
        return self._dataset_fetcher.fetch(self._next_index())


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    """An epoch with workers, or if those persist, one epoch after another."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        from ._utils.pool import Pool

        if loader.prefetch_factor == 0:
            raise AssertionError("DataLoader: prefetch_factor must be at least 1")
        super().__init__(loader)
        self._prefetch_factor, self._in_order = loader.prefetch_factor or 2, getattr(loader, "in_order", True)
        context = _process_context(loader.multiprocessing_context)
        self._pool = Pool(self._fetching(), self._num_workers, self._base_seed, loader.worker_init_fn, context)
        self._reset(loader)  # A sampler that draws as it starts does so twice in PyTorch, on each side of the seed.

    @property
    def _has_lost_its_workers(self) -> bool:  # type: ignore[override]
        return not self._pool.close.alive

    def _reset(self, loader: DataLoader[Any], first_iter: bool = False) -> None:
        super()._reset(loader)
        self._pool.begin(self._sampler_iter, self._prefetch_factor, self._timeout)

    def _shutdown_workers(self) -> None:
        self._pool.close()

    def _next_data(self) -> Any:
        try:
            return self._pool.take(self._timeout, self._in_order)
        except StopIteration:
            if not self._persistent_workers:
                self._shutdown_workers()
            raise
