"""The tools around a training loop: trees, weak maps, futures, data sets, failing workers, and the options of files."""

from __future__ import annotations

from typing import Any

from ... import host, same, torch
from .tours import Tour, Tours

data, files = torch.utils.data, torch.serialization


def trees(t: Tour) -> None:
    b, tools, x = t.b, torch.utils._pytree, t.b.let("x", t.dense((2, 2)))
    pair = b.let("Pair", host.collections.namedtuple("Pair", "first second"))
    tree = b.let("tree", {"a": pair(x, [1, 2]), "b": t.one_of(x.max(0), (x,), [None, x])})
    spec, is_tensor = b.let("spec", tools.tree_structure(tree)), torch.is_tensor
    t.each(
        [spec.num_nodes, spec.num_children, spec.child(0).num_leaves, host.len(spec.children())],
        host.list(tools.tree_iter(tree)),
    )
    t.each([tools.tree_all(is_tensor, tree), tools.tree_any(is_tensor, tree)], tools.arg_tree_leaves(tree, key=1))
    t.each([tools.tree_all_only(host.int, host.bool, tree), tools.tree_any_only(host.int, host.operator.not_, tree)])
    t.each(tools.tree_map_(torch.Tensor.neg_, [x]), tools.tree_map_only_(torch.Tensor, torch.Tensor.zero_, tree))
    t.each(tools.tree_map_with_path(b.function("spelt", ("path", "leaf"), lambda path, leaf: tools.keystr(path)), tree))
    t.each(*(tools._broadcast_to_and_flatten(prefix, spec) for prefix in (0, {"a": 1, "b": 2}, {"a": 1}, [0, 1])))
    t.each(
        [
            tools.is_namedtuple_instance(tree["a"]),
            tools.is_structseq_instance(x.max(0)),
            tools.is_namedtuple_instance(()),
        ]
    )
    t.refuses(
        tools.tree_unflatten([1], spec),
        tools.tree_unflatten([1], [1]),
        tools.register_pytree_node(host.list, host.list, host.list),
    )
    with t.stop():
        record = b.let("Record", host.dataclasses.make_dataclass("Record", ["left", "right"]))
        b.do(tools.register_dataclass(record))
        with t.undoing(tools._deregister_pytree_node, record):
            t.see(host.vars(tools.tree_map(torch.neg, record(x, t.one_of(None, [x])))))
            with b.loop("entry", tools.tree_flatten_with_path(record(1, x))[0]) as entry:
                t.see(tools.keystr(entry[0]), tools.key_get(record(3, 4), entry[0]))


def weak_maps(t: Tour) -> None:
    b, keys = t.b, t.b.let("keys", [t.dense((2,)) for _ in range(3)])
    table = b.let("table", torch.utils.weak.WeakTensorKeyDictionary(host.zip(keys, "abc")))
    t.each(
        table[keys[t.one_of(0, 1, 2)]],
        table.get(keys[0].clone()),
        host.operator.contains(table, keys[1]),
        table.pop(keys[1]),
    )
    t.each(host.list(table.copy().items()), torch.utils.weak.WeakIdRef(keys[0]) == torch.utils.weak.WeakIdRef(keys[0]))
    for dropped in (keys[t.one_of(0, 2)], table[keys[0]]):
        with t.stop():
            b.delete(dropped)
    t.refuses(table[keys[0].clone()], torch.utils.swap_tensors(keys[0], keys[1]))
    b.observe("what is left", [host.len(table), host.list(table.values())])


def failed_futures(t: Tour) -> None:
    future = t.b.let("future", torch.futures.Future())
    failed = future.set_exception(t.one_of(host.KeyError, host.ValueError)("lost"))
    t.refuses([failed, future.wait()], [failed, future.value()], future.set_exception(1))
    t.refuses([future.set_result(1), future.then(host.len).wait()], torch.futures.collect_all([None]))


def data_sets(t: Tour) -> None:
    b, x = t.b, t.b.let("x", t.dense((5, 2)))
    rows, stream = b.let("rows", data.TensorDataset(x)), data.ChainDataset([])
    t.each(
        host.list(rows + rows),
        data.Subset(rows, [3, 1]).__getitems__([1, 0]),
        host.len(host.iter(data.DataLoader(rows, 2))),
    )
    t.each(
        host.list(data.DataLoader(data.Subset(data.Subset(rows, [4, 2, 0]), [2, 1]), 2)),
        host.list(host.map(host.len, data.random_split(rows, [0.95, 0.05, 0]))),
    )
    t.each(
        host.list(host.copy.copy(data.DataLoader(rows, 2, pin_memory=True))), data.default_collate([host.range(2)] * 2)
    )
    t.refuses(
        data.Dataset()[0],
        data.TensorDataset(x, x[1:]),
        data.StackDataset(),
        data.StackDataset(rows, a=rows),
        data.ConcatDataset([]),
    )
    t.refuses(
        *((rows + rows)[index] for index in (10, -11)),
        data.ConcatDataset([stream]),
        host.list(data.ChainDataset([rows])),
    )
    t.refuses(data.random_split(rows, [1.5, -0.5]), data.random_split(rows, [2, 2]), host.iter(data.Sampler()))
    t.refuses(*map(data.default_collate, ([[1], [1, 2]], [None], [x.to_sparse()])))
    t.refuses(
        data.BatchSampler(rows, 0, False),
        data.BatchSampler(rows, 2, 1),
        data.RandomSampler(rows, 1),
        data.RandomSampler(rows, num_samples=0),
    )
    t.refuses(data.WeightedRandomSampler(x, 2), *(data.DistributedSampler(rows, 2, rank) for rank in (2, -1)))
    t.refuses(
        host.iter(data.DataLoader(rows, timeout=1)), host.iter(data.DataLoader(rows, num_workers=1, prefetch_factor=0))
    )
    for options in (
        {"num_workers": 1, "multiprocessing_context": "none"},
        {"multiprocessing_context": "fork"},
        {"num_workers": 1, "multiprocessing_context": 1},
    ):
        t.refuses(data.DataLoader(rows, **options))


def workers(t: Tour) -> None:
    """What a worker raises reaches the loop under its own class, and large batches arrive whole."""
    options = {"num_workers": 1, "multiprocessing_context": "fork"}
    fails = t.one_of(host.operator.itemgetter(9), host.operator.attrgetter("absent"), host.operator.neg)
    t.refuses(host.list(data.DataLoader([1, 2], collate_fn=fails, **options)))
    t.refuses(host.list(data.DataLoader([1, 2], worker_init_fn=host.len, **options)))
    large = t.b.let("large", torch.arange(600_000.0).view(2, -1))
    with t.stop(), t.b.loop("batch", data.DataLoader(large, **options)) as batch:
        t.see(batch.shape, batch[0, :: t.one_of(29_989, 30_011)])


def _reloaded(t: Tour, value: Any, saving: dict[str, Any] | None = None, **loading: Any) -> Any:
    file = t.b.let("file", host.io.BytesIO())
    t.b.do(torch.save(value, file, **saving or {}))
    return torch.load(host.io.BytesIO(file.getvalue()), **loading)


def saved_values(t: Tour) -> None:
    b, x = t.b, t.b.let("x", t.dense((2, 3)))
    marked = b.let("marked", torch.nn.Parameter(x))
    b.assign(marked.note, "kept")
    values = (x.to("meta"), x.to(torch.uint16), x.to(torch.float8_e4m3fn))
    for value in values:
        with t.stop():
            t.see(_reloaded(t, value))
    with t.stop():
        t.see(_reloaded(t, marked).note)
        t.see(_reloaded(t, x.untyped_storage()).tolist())
    with t.stop():
        t.see(_reloaded(t, x, map_location=b.function("stay", ("storage", "place"), lambda storage, place: storage)))
    with t.refusal():
        b.do(_reloaded(t, [x, x.view(torch.int32)]))
    for options in ({"weights_only": True, "pickle_module": host.pickle}, {"mmap": True}, {"map_location": 1}):
        with t.refusal():
            b.do(_reloaded(t, x, **options))
    with t.stop():
        with b.within(files.skip_data()):
            loaded = _reloaded(t, {"x": x})
        t.see(loaded["x"].shape)
    with t.refusal(), b.within(files.skip_data()):
        b.do(_reloaded(t, x, {"_use_new_zipfile_serialization": False}))
    with t.stop(), t.undoing(files.set_crc32_options, True):
        b.do(files.set_crc32_options(False))
        t.see(_reloaded(t, x))
    with t.stop(), b.within(files.safe_globals([(host.fractions.Fraction, "fractions.Fraction")])):
        t.see(host.str(_reloaded(t, host.fractions.Fraction(1, 3))), host.len(files.get_safe_globals()) > 0)
    with t.stop():
        handle = b.let("handle", marked.register_hook(host.abs))
        t.see(host.copy.deepcopy(handle).id == handle.id, same(host.copy.deepcopy(handle), handle))


def real_files(t: Tour) -> None:
    b, x = t.b, t.b.let("x", t.dense((2, 3)))
    folder = b.let("folder", host.tempfile.TemporaryDirectory())
    path = b.let("path", host.pathlib.Path(folder.name, "x.pt"))
    b.do(torch.save(x, path))
    for flags in (host.mmap.MAP_SHARED, host.mmap.MAP_PRIVATE):
        with t.stop():
            with b.within(files.set_default_mmap_options(flags)):
                b.do(torch.load(path, mmap=True).add_(1))
            t.see(torch.load(path))
    for link in (host.os.link, host.os.symlink):
        with t.stop():
            b.do([link(path, other := path.with_name("other.pt")), torch.save(x + 1, other)])
            t.see(torch.load(path), torch.load(other))
    whole = path.read_bytes()
    for damaged in (b"", whole[: t.one_of(30, 200, -30)], b"version https://git-lfs", b"<!DOCTYPE html>", b"\x93NUMPY"):
        t.refuses([path.write_bytes(damaged), torch.load(path)])
    t.refuses(torch.load(path.with_name("absent.pt")), torch.load(1), torch.save(x, 1), torch.jit.load(path))
    t.refuses(
        torch.save(x, path / "inside.pt"), torch.save(x, path.parent), torch.jit.load(path.with_name("absent.pt"))
    )
    with t.refusal():
        with b.within(archive := b.let("archive", host.zipfile.ZipFile(path, "w"))):
            b.do(archive.writestr(t.one_of("notes.txt", "x/notes.txt"), "text"))
        b.do(torch.load(path))
    b.do(folder.cleanup())


TOURS: Tours = {
    "utils._pytree/tour": trees,
    "utils.weak.WeakTensorKeyDictionary/tour": weak_maps,
    "futures.Future/tour": failed_futures,
    "utils.data.Dataset/tour": data_sets,
    "utils.data.DataLoader/tour": workers,
    "save/tour": saved_values,
    "load/tour": real_files,
}
