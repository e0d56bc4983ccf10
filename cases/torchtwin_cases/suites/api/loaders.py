"""Data sets, samplers and loaders: what each batch holds, over two epochs, and what that leaves of the generator."""

from __future__ import annotations

from functools import partial
from typing import Any

from ... import host, torch
from .draw import Draw, Writer

data = torch.utils.data


def _dataset(d: Draw, size: int) -> Any:
    tensors = data.TensorDataset(d.data((size, 2)), torch.arange(size))
    records = [{"x": d.dense((2,)), "label": index, "pair": (index / 2, f"name {index}")} for index in range(size)]
    half = size // 2
    joined = data.ConcatDataset(
        [data.Subset(tensors, list(range(half, size))), data.Subset(tensors, list(range(half)))]
    )
    return d.b.let("dataset", d.one_of(tensors, tensors, records, joined, host.numpy.arange(2 * size).reshape(size, 2)))


def _order(d: Draw, dataset: Any, size: int) -> dict[str, Any]:
    own = {"generator": torch.Generator().manual_seed(5)} if d.chance() else {}
    samplers = (
        data.RandomSampler(dataset, d.chance(), d.one_of(None, 3, 2 * size + 1), **own),
        data.SubsetRandomSampler(list(range(1, size, 2)), **own),
        data.WeightedRandomSampler(d.rng.integers(1, 9, size).tolist(), 4, d.chance(), **own),
        data.DistributedSampler(dataset, 3, d.one_of(0, 2), d.chance(), 7, d.chance()),
    )
    batching = {"batch_size": d.one_of(1, 3, 4), "drop_last": d.chance()}
    batches = data.BatchSampler(data.SequentialSampler(dataset), **batching)
    shuffled = batching | own | {"shuffle": True}
    sampled = batching | {"sampler": d.one_of(*samplers)}
    return dict(
        d.one_of(batching, shuffled, shuffled, sampled, sampled, {"batch_sampler": batches}, {"batch_size": None})
    )


def batches(d: Draw, workers: bool) -> None:
    b, size = d.b, d.one_of(5, 8, 11)
    dataset = _dataset(d, size)
    options = _order(d, dataset, size)
    if workers:
        options |= {"num_workers": d.one_of(1, 2), "persistent_workers": d.chance(), "prefetch_factor": d.one_of(1, 2)}
        # Each worker has a seed of its own.
        drawing = b.function("collate", ("items",), lambda items: [items, data.get_worker_info().id, torch.rand(1)])
        options |= {"collate_fn": drawing} if d.chance() else {}
    b.do(torch.manual_seed(int(d.rng.integers(100))))
    loader = b.let("loader", data.DataLoader(dataset, **options))
    b.observe("length", host.len(loader))
    with b.loop("epoch", 2):
        b.observe("batches", host.list(loader))
    d.fact("next draw", torch.rand(2), "generator")


def composed(d: Draw) -> None:
    b, rows = d.b, d.b.let("rows", d.data((4, 2)))
    stream = host.type(
        "Stream", (data.IterableDataset,), {"__iter__": b.function("items", ("self",), lambda _: host.iter(rows))}
    )
    streams = (stream(), stream() + stream(), data.ChainDataset([stream(), stream()]))
    others = d.one_of([1, 2, 3, 4], [1, 2, 3, 4], [1])
    stacks = (data.StackDataset(rows, others), data.StackDataset(x=rows, y=others))
    options = {"batch_size": d.one_of(None, 3), "shuffle": d.chance(0.1), "num_workers": d.one_of(0, 0, 0, 0, 1)}
    # An error in a worker reaches the caller with its type.
    options |= {"collate_fn": host.operator.itemgetter(9)} if d.chance(0.2) else {}
    d.attempt("batches", host.list(data.DataLoader(d.one_of(*streams, *stacks), **options)))


def split(d: Draw) -> None:
    d.b.do(torch.manual_seed(int(d.rng.integers(100))))
    lengths = d.one_of([3, 8], [0.5, 0.5], [0.3, 0.3, 0.4], [11, 0], [4, 4], [0.5, 0.6])
    with d.b.attempt("random_split"), d.b.loop("part", data.random_split(host.range(11), lengths)) as part:
        d.b.observe("part", host.list(part))


WRITERS: dict[str, Writer] = {
    "utils.data.DataLoader/batches": partial(batches, workers=False),
    "utils.data.DataLoader/workers": partial(batches, workers=True),
    "utils.data.IterableDataset/composed": composed,
    "utils.data.random_split/parts": split,
}
