"""Collectives, messages, groups and failures.

Left out, because Gloo's answer is an accident: tensors with gaps, which it reads as if they had none; NaN under MIN and
MAX; what `reduce` leaves on the other ranks; and collectives that do not match, on which it hangs or aborts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from ...builder import host, same, torch
from ...program import Rule
from ...tensors import Data
from .job import Job, dist

_FLOATS = ("float32", "float64", "float16", "bfloat16")
_INTEGERS = ("int64", "int32", "int8", "uint8", "bool")
_DTYPES = (*_FLOATS, *_INTEGERS, "complex64", "complex128")
_SHAPES = ((), (0,), (1,), (2,), (7,), (3, 5), (2, 0, 3), (130,))
_LARGE = 700_001  # elements, past where implementations change their algorithm, and no multiple of the ranks


def _ops(dtype: str) -> tuple[str, ...]:
    if "complex" in dtype:
        return ("SUM", "AVG")
    return ("SUM", "PRODUCT", "MIN", "MAX", *(("AVG",) if dtype in _FLOATS else ("BAND", "BOR", "BXOR")))


def _rule(op: str) -> Rule:
    return Rule("elementwise" if op == "AVG" else "exact")


def _call(job: Job, function: Any, *args: Any, **kwargs: Any) -> None:
    """At once, or through `async_op`."""
    if job.choice(False, True):
        work = job.b.let("work", function(*args, **kwargs, async_op=True))
        job.note("wait", work.wait())
    else:
        job.note("returns", function(*args, **kwargs))


def _samples(job: Job, name: str, dtypes: tuple[str, ...] = _DTYPES) -> Iterator[tuple[str, tuple[int, ...], Any]]:
    """For each dtype a part, in which `x` differs among the ranks."""
    for dtype in dtypes:
        shape = job.choice(*_SHAPES)
        with job.part(f"{name} of {dtype} {shape}"):
            yield dtype, shape, job.each("x", lambda _: job.whole(shape, dtype))  # noqa: B023


def _long(job: Job, dtype: str, count: int = _LARGE) -> Any:
    return job.b.let("x", ((torch.arange(count) * (job.rank + 2)) % 13).to(getattr(torch, dtype)))


def _digest(x: Any) -> Any:
    """A few exact numbers in which every element counts, by its place."""
    weighted = x.double() * (torch.arange(x.numel()) % 251 + 1)
    return [weighted.sum(), x[:3].clone(), x[-3:].clone()]


def _blank(x: Any, count: int) -> list[Any]:
    return [torch.ones_like(x) for _ in range(count)]


def all_reduce(job: Job) -> None:
    b = job.b
    for dtype in _DTYPES:
        for op in _ops(dtype):
            shape = job.choice(*_SHAPES[2:])
            with job.part(f"{op} of {dtype}"):
                x = job.each("x", lambda _: job.whole(shape, dtype))  # noqa: B023
                _call(job, dist.all_reduce, x, getattr(dist.ReduceOp, op))
                job.note("result", x, _rule(op))
    for dtype in ("float32", "bfloat16", "int64"):
        with job.part(f"a long {dtype}"):
            _call(job, dist.all_reduce, x := _long(job, dtype, job.choice(_LARGE, 40_001)))
            job.note("result", _digest(x))
    for dtype in ("float32", "float64"):
        with job.part(f"fractions in {dtype}"):
            x = job.each("x", lambda _: Data.of(job.rng.normal(size=50), dtype))  # noqa: B023
            b.do(dist.all_reduce(x))
            job.note("result", x, Rule("sum", terms=job.size))
    with job.part("a row of a parameter"):
        x = job.each("x", lambda _: Data.of(job.rng.integers(9, size=(3, 4)), "float32", requires_grad=True))
        b.do(dist.all_reduce(x[1]))
        job.note("base", x)
    with job.part("several at once, awaited in reverse"):
        xs = job.each("xs", lambda _: [job.whole((count,), "float32") for count in (3, 3, 200)])
        works = b.let("works", [dist.all_reduce(xs[i], async_op=True) for i in range(3)])
        job.note("future", works[2].get_future().wait())
        b.do([works[i].wait() for i in (2, 1, 0)])
        job.note("results", [xs, works[0].is_completed()])
        job.note("the same tensor", same(works[0].result()[0], xs[0]), Rule("exact", "identity"))
    with job.part("sparse"):
        x = b.let("x", job.each("x", lambda _: job.whole((6, 2), "float32")).relu().to_sparse(1))
        b.do(dist.all_reduce(x))
        job.note("result", x.to_dense())
    for op, dtype in (("AVG", "int64"), ("BAND", "float32"), ("MAX", "complex64")):
        with job.attempt(f"{op} of {dtype}"):
            b.do(dist.all_reduce(job.whole((2,), dtype), getattr(dist.ReduceOp, op)))


def reduce(job: Job) -> None:
    for dtype, _, x in _samples(job, "reduce"):
        root, op = job.choice(*range(job.size)), job.choice(*_ops(dtype))
        _call(job, dist.reduce, x, root, getattr(dist.ReduceOp, op))
        job.note(op, x, _rule(op), on=[root])
    with job.part("a long one"):
        _call(job, dist.reduce, x := _long(job, "float32"), job.size - 1)
        job.note("result", _digest(x), on=[job.size - 1])
    for dtype in (*_FLOATS, *_INTEGERS):
        op, rows = job.choice(*_ops(dtype)), job.choice(1, 3)
        with job.part(f"reduce_scatter, {op} of {dtype}"):
            x = job.each("x", lambda _: job.whole((job.size * rows, 2), dtype))  # noqa: B023
            out = job.b.let("out", x.new_ones(rows, 2))
            if job.choice(False, True):
                _call(job, dist.reduce_scatter, out, host.list(x.split(rows)), getattr(dist.ReduceOp, op))
            else:
                _call(job, dist.reduce_scatter_tensor, out, x, getattr(dist.ReduceOp, op))
            job.note("result", out, _rule(op))
            job.note("input", x, Rule("exact", "mutation"))


def broadcast(job: Job) -> None:
    for _, _, x in _samples(job, "broadcast"):
        _call(job, dist.broadcast, x, **{job.choice("src", "group_src"): job.choice(*range(job.size))})
        job.note("result", x)
    with job.part("a long one"):
        _call(job, dist.broadcast, x := _long(job, "float16"), 1)
        job.note("result", _digest(x))
    for dtype, shape, x in _samples(job, "scatter"):
        root = job.choice(*range(job.size))
        parts = job.each("parts", lambda r: [job.whole(shape, dtype) for _ in range(job.size)] if r == root else None)  # noqa: B023
        _call(job, dist.scatter, x, parts, root)
        job.note("result", x)
    for label, arguments in (("no source", ()), ("a source past the end", (job.size,))):
        with job.attempt(label):
            job.b.do(dist.broadcast(torch.ones(2), *arguments))


def all_gather(job: Job) -> None:
    b = job.b
    for _, shape, x in _samples(job, "all_gather"):
        _call(job, dist.all_gather, outputs := b.let("outputs", _blank(x, job.size)), x)
        job.note("list", outputs)
        if shape and 0 not in shape:
            _call(job, dist.all_gather_into_tensor, out := b.let("out", torch.cat(_blank(x, job.size))), x)
            job.note("tensor", out)
    for _, _, x in _samples(job, "gather", (*_FLOATS, *_INTEGERS)):
        root = job.choice(*range(job.size))
        outputs = job.each("outputs", lambda r: _blank(x, job.size) if r == root else None)  # noqa: B023
        _call(job, dist.gather, x, outputs, root)
        job.note("list", outputs)
    with job.part("a long one"):
        x = _long(job, "float32", 100_003)
        b.do(dist.all_gather(outputs := b.let("outputs", _blank(x, job.size)), x))
        job.note("result", _digest(torch.cat(outputs)))
    x = torch.ones(2)
    for label, wrong in (("too few", [x]), ("a shape", [torch.ones(3)] * job.size), ("a dtype", [x.long()] * job.size)):
        with job.attempt(label):
            b.do(dist.all_gather(wrong, x))


def all_to_all(job: Job) -> None:
    for dtype in _DTYPES:
        counts = job.rng.integers(0, 4, (job.size, job.size)).tolist()
        with job.part(f"uneven parts of {dtype}"):
            x = job.each("x", lambda r: job.whole((sum(counts[r]), 2), dtype))  # noqa: B023
            sent = job.each("sent", counts.__getitem__)
            received = job.each("received", lambda r: [row[r] for row in counts])  # noqa: B023
            out = job.b.let("out", x.new_ones(host.sum(received), 2))
            _call(job, dist.all_to_all_single, out, x, received, sent)
            job.note("result", out)
    for dtype in ("float32", "bfloat16", "int64"):
        with job.part(f"equal parts of {dtype}"):
            x = job.each("x", lambda _: job.whole((2 * job.size, 3), dtype))  # noqa: B023
            _call(job, dist.all_to_all_single, out := job.b.let("out", torch.ones_like(x)), x)
            job.note("tensor", out)
            _call(job, dist.all_to_all, outputs := job.b.let("outputs", _blank(x[:2], job.size)), host.list(x.split(2)))
            job.note("list", outputs)


def send(job: Job) -> None:
    b, after, before = job.b, (job.rank + 1) % job.size, (job.rank - 1) % job.size
    for _, _, x in _samples(job, "a ring"):
        y = b.let("y", torch.ones_like(x))
        if job.choice(False, True):
            works = [dist.isend(x, after), dist.irecv(y, before)]
        else:
            works = dist.batch_isend_irecv([dist.P2POp(dist.isend, x, after), dist.P2POp(dist.irecv, y, before)])
        with b.loop("work", works) as work:
            b.do(work.wait())
        job.note("result", y)
    with job.part("tags, received in another order"):
        x, y = _long(job, "float32", 50_000), b.let("y", torch.zeros(3, 50_000))
        works = b.let("works", [dist.isend(x + i, after, tag=tag) for i, tag in enumerate((5, 5, 9))])
        job.note("senders", [dist.recv(y[i], before, tag=tag) for i, tag in enumerate((9, 5, 5))])
        b.do([works[i].wait() for i in range(3)])
        job.note("results", _digest(y.flatten()))
    with job.part("from any rank"):
        y = b.let("y", torch.zeros(2))
        with job.on(job.size - 1):
            b.do(dist.send(y + 4, 0))
        with job.on(0):
            job.note("sender and result", [dist.recv(y), y], on=[0])
    with job.attempt("to itself"):
        b.do(dist.send(torch.ones(1), job.rank))
    with job.attempt("a negative tag"):
        b.do(dist.send(torch.ones(1), after, tag=-1))


def objects(job: Job) -> None:
    b, last = job.b, job.size - 1

    def thing(rank: int) -> Any:
        return {"rank": rank, "text": "é" * int(job.rng.integers(300)), "tensor": job.whole((rank + 1,), "bfloat16")}

    with job.part("all_gather_object"):
        b.do(dist.all_gather_object(things := b.let("things", [None] * job.size), job.each("own", thing)))
        job.note("list", things)
    with job.part("gather_object"):
        things = job.each("things", lambda rank: [None] * job.size if rank == last else None)
        b.do(dist.gather_object(job.each("own", thing), things, last))
        job.note("list", things)
    with job.part("broadcast_object_list"):
        b.do(dist.broadcast_object_list(things := job.each("things", lambda rank: [thing(rank), rank, None]), last))
        job.note("list", things)
    with job.part("scatter_object_list"):
        things = job.each("things", lambda rank: list(map(thing, range(job.size))) if rank == last else None)
        b.do(dist.scatter_object_list(own := b.let("own", [None]), things, last))
        job.note("list", own)
    with job.part("send_object_list"):
        things = job.each("things", lambda rank: [thing(rank), rank])
        with job.on(last):
            b.do(dist.send_object_list(things, 0))
        with job.on(0):
            job.note("sender", dist.recv_object_list(things, last), on=[0])
        job.note("list", things)


def new_group(job: Job) -> None:
    b = job.b
    with job.part("the world"):
        job.note("facts", [dist.get_rank(), dist.get_world_size(), host.str(dist.get_backend()), dist.is_initialized()])
    for members in ([job.size - 1], [job.size - 1, job.size - 2], sorted({0, job.size - 1}), list(range(job.size))):
        with job.part(f"ranks {members}"):
            group = b.let("group", dist.new_group(members))
            job.note("rank and size", [dist.get_rank(group), dist.get_world_size(group)])
            x, y = job.each("x", lambda _: job.whole((5,), "float32")), b.let("y", torch.tensor([job.rank]))
            b.do(dist.all_reduce(x, group=group))
            with job.on(*members):
                b.do(dist.broadcast(y, max(members), group))
                ranks = dist.get_process_group_ranks(group), dist.get_global_rank(group, 0)
                job.note("ranks", [*ranks, dist.get_group_rank(group, max(members))], on=members)
                b.do(dist.barrier(group))
            job.note("results", [x, y])
    with job.part("subgroups"):
        own = b.let("own", dist.new_subgroups_by_enumeration([[0], list(range(1, job.size))])[0])
        job.note("ranks", dist.get_process_group_ranks(own))
    for label, members in (("a rank twice", [0, 0]), ("a rank past the end", [job.size])):
        with job.attempt(label):
            b.do(dist.new_group(members))
    with job.attempt("a second default group"):
        b.do(dist.init_process_group("gloo"))
    with job.part("sampler"):
        for count in (1, 10, 11):
            options = {"shuffle": job.choice(False, True), "seed": job.choice(0, 5), "drop_last": count == 11}
            sampler = b.let("sampler", torch.utils.data.DistributedSampler(host.range(count), **options))
            b.do(sampler.set_epoch(job.choice(0, 3)))
            job.note(f"indices of {count}", [host.list(sampler), host.len(sampler)])
    with job.part("the end"):
        b.do(dist.barrier())
        b.do(dist.destroy_process_group())
        job.note("is_initialized", dist.is_initialized())


def failure(how: str) -> Callable[[Job], None]:
    """The last rank fails, and the collective of every other must raise."""

    def write(job: Job) -> None:
        x = job.b.let("x", torch.ones(1000))
        job.b.do(dist.all_reduce(x))
        job.note("before", x[0].clone(), on=range(job.size - 1))
        with job.on(job.size - 1):
            job.b.do(host.time.sleep(0.2))  # so that the others are done with the first
            job.b.do(host.os._exit(1) if how == "dies" else host.int("a rank's own error"))
        job.b.do(dist.all_reduce(x))

    return write


def differentiable(job: Job) -> None:
    """The collectives of `distributed.nn`, whose gradients cross the ranks too."""
    b, through, size, root = job.b, dist.nn.functional, job.size, int(job.rng.integers(job.size))
    x = job.each("x", lambda _: job.whole((size, 2), "float64"))
    rows, room = host.list(x * 1), [torch.empty(2, dtype=torch.float64) for _ in range(size)]
    for name, result in {
        "all_reduce": through.all_reduce(x),
        "broadcast": through.broadcast(x * 1, root),
        "reduce": through.reduce(x * 1, root) * (job.rank == root),
        "all_gather": torch.stack(through.all_gather(x)),
        "reduce_scatter": through.reduce_scatter(room[0], rows),
        "all_to_all": torch.stack(through.all_to_all(room, rows)),
        "all_to_all_single": through.all_to_all_single(torch.empty_like(x), x),
    }.items():
        with job.part(name):
            b.assign(x.requires_grad_().grad, None)
            job.note("result", (y := b.let("y", result)).detach(), Rule("exact", ignore=("strides",)))
            b.do((y * y * (job.rank + 1)).sum().backward())
            job.note("gradient", x.grad, Rule("exact", "gradient", ignore=("strides",)))
    with job.part("all_reduce_coalesced"):
        both = job.each("both", lambda _: [job.whole(shape, "float32") for shape in ((2, 2), (3,))])
        b.do([dist.all_reduce_coalesced(both), dist.monitored_barrier()])
        job.note("results", both)
    with job.part("outside the group"):
        group, x = b.let("group", dist.new_group([0])), b.let("x", torch.ones(2))
        with job.on(*range(1, size)):
            rooted = (dist.broadcast, dist.reduce, dist.recv)
            calls = [call(x, 0, group=group) for call in rooted] + [dist.broadcast_object_list([1], 0, group)]
            calls += [
                dist.all_gather([x], x, group),
                dist.all_to_all([x], [x], group),
                dist.reduce_scatter(x, [x], group=group),
            ]
            calls += [
                dist.gather(x, None, 0, group),
                dist.scatter(x, None, 0, group),
                dist.all_to_all_single(x, x, group=group),
            ]
            job.note("returns", [*calls, x], on=range(1, size))
    with job.part("facts"):
        own = b.let("own", dist.new_subgroups(1)[0])
        job.note(
            "facts",
            [
                dist.get_process_group_ranks(own),
                dist.get_node_local_rank(5),
                dist.is_gloo_available(),
                host.str(dist.get_default_backend_for_device("cpu")),
            ],
        )
    x = b.let("x", torch.ones(2))
    for label, call in {
        "subgroups that do not divide": dist.new_subgroups(size + 1),
        "a message that blocks": dist.P2POp(dist.send, x, 0),
        "a tensor for a message": dist.batch_isend_irecv([x]),
        "a list for a tensor": dist.all_reduce([x]),
        "a tensor for a list": dist.all_gather(x, x),
        "a rank outside": dist.get_group_rank(dist.new_group([0]), size),
    }.items():
        with job.attempt(label):
            b.do(call)
