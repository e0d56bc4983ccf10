"""Typed storages, tensors on files and in shared memory, and the options of `save` and `load`."""

from __future__ import annotations

from typing import Any

from ... import host, torch
from .draw import Draw, Writer

_TYPED = {"float32": "Float", "int64": "Long", "uint8": "Byte", "float64": "Double", "int16": "Short"}


def _some_of(d: Draw, count: int, *uses: Any) -> None:
    for number, use in enumerate(d.some(uses, count)):
        d.attempt(f"use {number}", use)


def typed(d: Draw) -> None:
    dtype, word = d.one_of(*_TYPED.items())
    x, kind = d.b.let("x", d.dense((2, 3), dtype)), getattr(torch, f"{word}Storage")
    s, order = d.b.let("s", x.storage()), d.one_of("little", "big", "native")
    raw = torch.UntypedStorage.from_buffer(bytes(range(16)), byte_order=order, dtype=getattr(torch, dtype))
    questions = (s.size(), s.element_size(), s.nbytes(), s.dtype, s.device, s[-1], s[9], s.is_shared(), s.type())
    made = (kind(2).size(), kind([1, 2]).tolist(), kind.from_buffer(bytes(range(16)), order).tolist(), raw.tolist())
    changed = (s.double(), s.int(), s.clone().fill_(2), s.cpu(), host.copy.deepcopy(s), s.copy_(s.clone()), s.untyped())
    others = (host.repr(s), host.list(s), torch.is_storage(s), host.pickle.loads(host.pickle.dumps(s)).tolist())
    _some_of(d, 8, *questions, *made, *others, *(each.tolist() for each in changed))
    d.b.assign(s[d.one_of(0, slice(1, 3))], 7)
    d.b.observe("x", x)


def legacy_types(d: Draw) -> None:
    dtype, word = d.one_of(*_TYPED.items())
    x, kind = d.b.let("x", d.dense((2, 3), dtype)), getattr(torch, f"{word}Tensor")
    made = (kind([1, 2]), kind(2, 3).shape, kind(x), kind(), kind(x.shape).shape, x.new([1]), x.new(2).shape, kind("a"))
    names = (x.type(), x.type("torch.DoubleTensor"), x.type(torch.IntTensor), torch.typename(x), torch.typename(3))
    _some_of(d, 6, *made, *names, host.isinstance(x, kind), host.isinstance(x, torch.FloatTensor), x.t().dim_order())


def shared(d: Draw) -> None:
    b = d.b
    x = b.let("x", d.data(d.shape(1, empty=False)))
    view = b.let("view", x[0])
    b.observe("shared", [x.is_shared(), x.share_memory_().is_shared(), view.is_shared(), x])
    # A forked child writes to memory that it shares, and to its own copy of what it does not.
    own = b.let("own", d.dense((2,)))
    work = b.function(
        "work", ("rank", "t", "u"), lambda rank, t, u: [t.zero_(), u.zero_(), 1 / (d.one_of(1, 1, 0) + rank)]
    )
    with b.attempt("the children"):
        b.do(torch.multiprocessing.start_processes(work, (view, own), d.one_of(1, 2), start_method="fork"))
        b.observe("afterwards", [x, own])


def on_a_file(d: Draw) -> None:
    b = d.b
    with b.within(folder := b.let("folder", host.tempfile.TemporaryDirectory())):
        name = b.let("name", host.os.path.join(folder.name, "values"))
        b.do(host.pathlib.Path(name).write_bytes(bytes(range(32))))
        with b.attempt("from_file"):
            dtype = getattr(torch, d.one_of("uint8", "int32"))
            b.observe("x", x := b.let("x", torch.from_file(name, d.chance(), d.one_of(3, 8, 40), dtype=dtype)))
            b.do(x.fill_(1))
            b.observe("the file", host.pathlib.Path(name).read_bytes())


def restricted_loads(d: Draw) -> None:
    """What `weights_only` lets through."""
    b, x, options = d.b, d.b.let("x", d.weight(2)), torch.serialization
    plain = (host.set([1]), 1j, host.bytearray(b"a"), b"b", x.dtype, x.shape, x.device, host.collections.Counter("aa"))
    foreign = (host.fractions.Fraction(1, 2), host.range(2), host.types.SimpleNamespace(a=1), host.numpy.ones(2))
    file = b.let("file", host.io.BytesIO())
    b.do(torch.save({"x": x, "other": d.one_of(*plain, *foreign, host.collections.OrderedDict(a=x))}, file))
    fresh = host.io.BytesIO(file.getvalue())
    d.attempt("unsafe names", host.sorted(options.get_unsafe_globals_in_checkpoint(fresh)))
    with (
        b.within(options.safe_globals(d.one_of([], [host.range, host.fractions.Fraction, host.types.SimpleNamespace]))),
        b.attempt("load"),
    ):
        loaded = b.let("loaded", torch.load(fresh, map_location=d.one_of(None, "meta", {"cpu": "cpu"})))
        b.observe("loaded", [host.repr(loaded["other"]), loaded["x"].device, loaded["x"].requires_grad])


WRITERS: dict[str, Writer] = {
    "TypedStorage/uses": typed,
    "Tensor.type/legacy": legacy_types,
    "multiprocessing.start_processes/shared": shared,
    "from_file/mapped": on_a_file,
    "load/weights_only": restricted_loads,
}
