"""Getting batches out of a dataset, in whichever process does that."""

from __future__ import annotations

from collections.abc import Callable
from itertools import repeat
from typing import Any, NamedTuple

import torchtwin
from torchtwin import Tensor
from torchtwin._core.layouts import strided

from ..dataset import Subset, TensorDataset, _samples_at
from .collate import default_collate, default_collate_fn_map

_STACK = default_collate_fn_map[Tensor]


class _BaseDatasetFetcher:
    """A dataset and how to batch it. Other packages' loaders use these classes, so their names are PyTorch's."""

    def __init__(self, dataset: Any, auto_collation: bool, collate_fn: Callable[[Any], Any], drop_last: bool) -> None:
        self.dataset, self.auto_collation = dataset, auto_collation
        self.collate_fn, self.drop_last = collate_fn, drop_last


class _MapDatasetFetcher(_BaseDatasetFetcher):
    def fetch(self, key: Any) -> Any:
        if not self.auto_collation:
            return self.collate_fn(self.dataset[key])
        if self.collate_fn is default_collate and (batch := _gathered(self.dataset, key)) is not None:
            return batch
        return self.collate_fn(_samples_at(self.dataset, key))


class _IterableDatasetFetcher(_BaseDatasetFetcher):
    def __init__(self, dataset: Any, auto_collation: bool, collate_fn: Callable[[Any], Any], drop_last: bool) -> None:
        super().__init__(dataset, auto_collation, collate_fn, drop_last)
        self.dataset_iter, self.ended = iter(dataset), False

    def fetch(self, key: Any) -> Any:
        """Of the key only its length counts. Raises StopIteration at the stream's end."""
        if not self.auto_collation:
            return self.collate_fn(next(self.dataset_iter))
        # `iter` of a stream that is its own iterator might start it again.
        samples = [] if self.ended else list(map(next, repeat(self.dataset_iter, len(key))))
        self.ended = len(samples) < len(key)
        if not samples or (self.ended and self.drop_last):
            raise StopIteration
        return self.collate_fn(samples)


class _DatasetKind:
    Map, Iterable = range(2)

    @staticmethod
    def create_fetcher(kind: int, dataset: Any, auto_collation: bool, collate_fn: Any, drop_last: bool) -> Any:
        fetcher = _MapDatasetFetcher if kind == _DatasetKind.Map else _IterableDatasetFetcher
        return fetcher(dataset, auto_collation, collate_fn, drop_last)


class Fetching(NamedTuple):
    """The arguments of `create_fetcher`, for the process that is to call it."""

    kind: int
    dataset: Any
    auto_collation: bool
    collate_fn: Callable[[Any], Any]
    drop_last: bool

    def open(self) -> Any:
        return _DatasetKind.create_fetcher(*self)


def _gathered(dataset: Any, indices: Any) -> list[Tensor] | None:
    """A `TensorDataset`'s batch in one gather for each tensor, where that equals stacking its rows."""
    while type(dataset) is Subset:
        dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
    if type(dataset) is not TensorDataset or default_collate_fn_map.get(Tensor) is not _STACK:
        return None
    plain = all(
        type(tensor) is Tensor and tensor.layout is strided and tensor.is_contiguous() for tensor in dataset.tensors
    )
    if not plain or set(map(type, indices)) != {int}:
        return None
    rows = torchtwin.tensor(indices)
    return [tensor[rows] for tensor in dataset.tensors]
