import collections
import multiprocessing
import os
import random
import signal
import time

import numpy as np
import pytest

import torchtwin as torch
from torchtwin.utils import data
from torchtwin.utils.data import DataLoader


class Computed(data.Dataset):
    def __init__(self, size, sample):
        self.size, self.sample = size, sample

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.sample(index)


class Uneven(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info()
        return iter(range(5) if worker is None or worker.id == 0 else [10, 11])


def listed(loader):
    return [batch.tolist() for batch in loader]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_shuffle_and_what_it_leaves_of_the_stream_are_pytorchs(workers):
    torch.manual_seed(0)
    assert listed(DataLoader(range(6), 4, shuffle=True, num_workers=workers)) == [[0, 4, 3, 5], [2, 1]]
    assert torch.rand(1).item() == 0.30742281675338745


def test_workers_seed_all_three_generators_as_pytorchs_do():
    torch.manual_seed(0)
    draws = Computed(2, lambda _: (torch.initial_seed(), random.random(), np.random.rand()))
    assert list(DataLoader(draws, None, num_workers=2)) == [
        [900450186894289455, 0.21315340548154382, 0.8371640508861415],
        [900450186894289456, 0.7733861492043289, 0.6702704958690073],
    ]


def test_random_split_deals_out_what_shares_leave_over():
    parts = data.random_split(range(10), [0.35, 0.35, 0.3], torch.Generator().manual_seed(0))
    assert [list(part) for part in parts] == [[4, 1, 7, 5], [3, 9, 0], [8, 6, 2]]
    with pytest.raises(ValueError, match="add up to 3"):
        data.random_split(range(10), [1, 2])


def test_sampling_with_replacement_is_lazy():
    assert next(iter(data.RandomSampler(range(5), True, 10**10))) in range(5)


def test_ranks_get_equally_many_indices():
    shares = [list(data.DistributedSampler(range(5), 2, rank, shuffle=False)) for rank in (0, 1)]
    assert shares == [[0, 2, 4], [1, 3, 0]]


def test_joined_datasets_index_their_parts():
    joined = data.ConcatDataset([[1, 2], [], [3]])
    assert [joined[i] for i in (0, 2, -1, -3)] == [1, 3, 3, 1]
    assert next(iter(DataLoader(data.StackDataset(a=[1, 2], b="xy"), 2)))["b"] == ["x", "y"]
    assert list(Uneven() + Uneven()) == 2 * list(range(5))


def test_a_gathered_batch_equals_a_stacked_one():
    rows = data.Subset(data.TensorDataset(torch.arange(12.0).view(6, 2), torch.arange(6)), [5, 0, -2])
    gathered, stacked = next(iter(DataLoader(rows, 3))), data.default_collate(list(rows))
    assert listed(gathered) == listed(stacked) == [[[10, 11], [0, 1], [8, 9]], [5, 0, 4]]


def test_collation_keeps_the_samples_containers():
    Pair = collections.namedtuple("Pair", "x y")
    batch = data.default_collate([{"pair": Pair(i, np.ones(2)), "rest": (0.5, "a")} for i in range(3)])
    assert batch["pair"].x.tolist() == [0, 1, 2] and batch["pair"].y.shape == (3, 2)
    assert batch["rest"][0].dtype == torch.float64 and batch["rest"][1] == ("a", "a", "a")
    with pytest.raises(RuntimeError, match="lengths"):
        data.default_collate([[1], [1, 2]])
    with pytest.raises(TypeError, match="NoneType"):
        data.default_collate([None])


def test_streams_take_turns_until_each_has_ended():
    assert listed(DataLoader(Uneven(), 2, num_workers=2)) == [[0, 1], [10, 11], [2, 3], [4]]
    assert listed(DataLoader(Uneven(), 2, drop_last=True)) == [[0, 1], [2, 3]]


def test_a_workers_exception_comes_in_its_place_and_the_epoch_goes_on():
    batches = iter(DataLoader(Computed(3, lambda i: 6 // (i - 1)), None, num_workers=2))
    assert next(batches) == -6
    with pytest.raises(ZeroDivisionError, match="worker process 1"):
        next(batches)
    assert list(batches) == [6]


@pytest.mark.parametrize(
    ("sample", "message"),
    [(lambda _: os._exit(3), "code 3"), (lambda _: os.kill(os.getpid(), signal.SIGKILL), "signal 9")],
)
def test_a_workers_death_is_an_error(sample, message):
    with pytest.raises(RuntimeError, match=message):
        list(DataLoader(Computed(4, sample), num_workers=2))
    assert not multiprocessing.active_children()


def test_a_failed_start_and_a_batch_that_cannot_travel_are_errors():
    with pytest.raises(KeyError):
        list(DataLoader(range(2), num_workers=1, worker_init_fn={}.__getitem__))
    with pytest.raises(TypeError, match="pickle"):
        list(DataLoader(Computed(1, lambda _: (i for i in ())), None, num_workers=1))


def test_a_stuck_worker_times_out():
    with pytest.raises(RuntimeError, match="timed out"):
        list(DataLoader(Computed(1, lambda _: time.sleep(60)), num_workers=1, timeout=0.2))


def test_persistent_workers_outlive_an_epoch_that_is_cut_short():
    loader = DataLoader(Computed(6, lambda i: (i, os.getpid())), None, num_workers=2, persistent_workers=True)
    first = next(iter(loader))
    again = list(loader)
    assert [index for index, _ in again] == list(range(6)) and again[0] == first


def test_out_of_order_loading_does_not_wait_for_a_slow_worker():
    slow_first = Computed(4, lambda i: time.sleep(1.0 * (i == 0)) or i)
    order = list(DataLoader(slow_first, None, num_workers=2, in_order=False))
    assert order[0] == 1 and sorted(order) == [0, 1, 2, 3]


def test_spawned_workers_load_large_batches():
    rows = data.TensorDataset(torch.arange(600_000.0).view(6, -1))
    batches = DataLoader(rows, 2, num_workers=1, multiprocessing_context="spawn")
    assert [batch[1, 0].item() for (batch,) in batches] == [100_000, 300_000, 500_000]


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True, "sampler": [0]},
        {"batch_sampler": [[0]], "batch_size": 2},
        {"prefetch_factor": 2},
        {"batch_size": 0},
    ],
)
def test_options_that_contradict_are_refused(options):
    with pytest.raises(ValueError):
        DataLoader(range(3), **options)


def test_rows_arrive_without_their_data_set_and_large_batches_without_descriptors():
    data = torch.arange(400_000.0).view(20, -1)

    def collate(rows):
        return rows[0][:3], torch.stack(rows), rows[1].numpy().copy()

    before = len(os.listdir("/dev/fd"))
    batches = list(DataLoader(data, 2, collate_fn=collate, num_workers=1, multiprocessing_context="fork"))
    assert len(os.listdir("/dev/fd")) <= before + 3
    assert torch.cat([batch[1] for batch in batches]).equal(data)
    head, whole, array = batches[-1]
    assert (head.tolist(), head.untyped_storage().nbytes()) == (data[-2, :3].tolist(), 12)
    assert array.flags.writeable and array.tolist() == data[-1].tolist()
    assert whole.resize_(3, 20_000)[:2].equal(data[-2:])


def test_a_subclass_of_the_loader_may_bring_its_own_iterator():
    class Doubling(data.dataloader._SingleProcessDataLoaderIter):
        def _next_index(self):
            return super()._next_index() * 2

    class Loader(data.DataLoader):
        def _get_iterator(self):
            return Doubling(self)

    batches = iter(Loader(range(3), 2))
    assert [batch.tolist() for batch in batches] == [[0, 1, 0, 1], [2, 2]] and batches._num_yielded == 2
