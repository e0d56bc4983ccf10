"""Getting batches out of a dataset, in whichever process does that."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torchtwin
from torchtwin import Tensor
from torchtwin._core.layouts import strided

from ..dataset import IterableDataset, Subset, TensorDataset, _samples_at
from ..sampler import _batches
from .collate import default_collate, default_collate_fn_map

_STACK = default_collate_fn_map[Tensor]


@dataclass(frozen=True)
class Fetcher:
    """A dataset and how to batch it."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    batched: bool
    batch_size: int | None
    drop_last: bool

    def open(self) -> Callable[[Any], Any]:
        """A function from a sampler's key to a batch. A stream ignores the key, and raises StopIteration at its end."""
        if not isinstance(self.dataset, IterableDataset):
            return self._look_up
        stream: Iterator[Any] = iter(self.dataset)
        if self.batch_size is not None:
            stream = _batches(stream, self.batch_size, self.drop_last)
        return lambda key: self.collate_fn(next(stream))

    def _look_up(self, key: Any) -> Any:
        if not self.batched:
            return self.collate_fn(self.dataset[key])
        if self.collate_fn is default_collate and (batch := _gathered(self.dataset, key)) is not None:
            return batch
        return self.collate_fn(_samples_at(self.dataset, key))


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
