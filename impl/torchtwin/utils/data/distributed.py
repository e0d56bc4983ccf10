"""One process's share of a dataset."""

from __future__ import annotations

from collections.abc import Iterator, Sized

import torchtwin

from .sampler import Sampler, _batch_count

__all__ = ["DistributedSampler"]


class DistributedSampler(Sampler[int]):
    """Every `num_replicas`-th index, from `rank` on, of a shared order. Both default to the world's."""

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        num_replicas = torchtwin.distributed.get_world_size() if num_replicas is None else num_replicas
        rank = torchtwin.distributed.get_rank() if rank is None else rank
        if not 0 <= rank < num_replicas:
            raise ValueError(f"DistributedSampler: needs 0 <= rank < num_replicas, but got {rank} and {num_replicas}")
        self.dataset, self.num_replicas, self.rank = dataset, num_replicas, rank
        self.shuffle, self.seed, self.drop_last, self.epoch = shuffle, seed, drop_last, 0
        self.num_samples = _batch_count(len(dataset), num_replicas, drop_last)
        self.total_size = self.num_samples * num_replicas

    def __iter__(self) -> Iterator[int]:
        size, generator = len(self.dataset), torchtwin.Generator().manual_seed(self.seed + self.epoch)
        order = torchtwin.randperm(size, generator=generator).tolist() if self.shuffle else range(size)
        # The order wraps around, so that all ranks get equally many.
        return (order[place % size] for place in range(self.rank, self.total_size, self.num_replicas))

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch's shuffle; without this call every epoch has the same."""
        self.epoch = epoch
