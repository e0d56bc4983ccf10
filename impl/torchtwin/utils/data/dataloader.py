"""The loader: a dataset, a sampler and a way to collate, iterated here or in worker processes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from torchtwin import Generator

from ._utils.collate import default_collate, default_convert
from ._utils.fetch import Fetcher
from ._utils.worker import get_worker_info
from .dataset import Dataset, IterableDataset
from .sampler import BatchSampler, RandomSampler, Sampler, SequentialSampler, _batch_count, _draw_seed

if TYPE_CHECKING:
    import typing_extensions

    from ._utils.pool import Pool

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

    _built = False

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
        self._pool: Pool | None = None
        self._built = True

    def __setattr__(self, name: str, value: Any) -> None:
        _refuse(self._built and name in _FIXED, f"{name} is fixed once the loader is built; make another")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pool": None}

    @property
    def _keys(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if isinstance(self.dataset, IterableDataset):
            return _batch_count(len(self.dataset), self.batch_size or 1, self.drop_last)  # type: ignore[arg-type]
        return len(self._keys)

    def __iter__(self) -> _BaseDataLoaderIter:
        if self.pin_memory:
            warnings.warn("DataLoader: pin_memory has no effect, since there is no accelerator", stacklevel=2)
        fetcher = Fetcher(
            self.dataset, self.collate_fn, self.batch_sampler is not None, self.batch_size, self.drop_last
        )
        if self.num_workers:
            return _MultiProcessingDataLoaderIter(self, self._in_workers(fetcher))
        return _SingleProcessDataLoaderIter(self, self._here(fetcher))

    def _here(self, fetcher: Fetcher) -> Callable[[], Any]:
        if self.timeout:
            raise AssertionError("DataLoader: a timeout needs num_workers above 0")
        keys = iter(self._keys)
        _draw_seed(self.generator)  # unused without workers, but PyTorch draws it, and the stream has to stay in step
        fetch = fetcher.open()
        return lambda: fetch(next(keys))

    def _in_workers(self, fetcher: Fetcher) -> Callable[[], Any]:
        from ._utils.pool import Pool

        if self.prefetch_factor == 0:
            raise AssertionError("DataLoader: prefetch_factor must be at least 1")
        pool = self._pool
        if pool is None or not pool.close.alive:
            iter(self._keys)  # a sampler that draws here does so twice in PyTorch, once on each side of the seed
            seed = _draw_seed(self.generator)
            pool = Pool(fetcher, self.num_workers, seed, self.worker_init_fn, self.multiprocessing_context)
            self._pool = pool if self.persistent_workers else None
        pool.begin(iter(self._keys), self.prefetch_factor or 2, self.timeout)

        def take() -> Any:
            try:
                return pool.take(self.timeout, self.in_order)
            except StopIteration:
                if not self.persistent_workers:
                    pool.close()
                raise

        return take


class _BaseDataLoaderIter:
    """One epoch. Unlike a generator, it can go on after a batch that raised."""

    def __init__(self, loader: DataLoader[Any], take: Callable[[], Any]) -> None:
        self._loader, self._take = loader, take

    def __iter__(self) -> _BaseDataLoaderIter:
        return self

    def __next__(self) -> Any:
        return self._take()

    def __len__(self) -> int:
        return len(self._loader)


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    """An epoch without workers. Training frameworks test for this class and the next."""


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    """An epoch with workers."""
