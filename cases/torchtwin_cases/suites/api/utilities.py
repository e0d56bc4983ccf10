"""Dtypes, devices, generators and the small tools around tensors."""

from __future__ import annotations

import math
from typing import Any

from ... import Data, Rule, host, torch
from ...tensors import DTYPES, FLOATS, INTEGERS
from .draw import Draw, Writer


def dtypes(d: Draw) -> None:
    first, second = (getattr(torch, d.one_of(*DTYPES)) for _ in range(2))
    d.b.observe("promotion", [torch.promote_types(first, second), torch.can_cast(first, second)])
    operands = [d.one_of(d.dense(d.one_of((), (2,)), d.one_of(*DTYPES)), d.one_of(True, 2, 0.5, 1j)) for _ in range(2)]
    d.b.observe("result_type", torch.result_type(*operands))
    d.b.observe("facts", [first.itemsize, first.is_floating_point, first.is_complex, first.is_signed, host.str(first)])
    floats, whole = torch.finfo(getattr(torch, d.one_of(*FLOATS))), torch.iinfo(getattr(torch, d.one_of(*INTEGERS)))
    d.b.observe("limits", [floats.eps, floats.min, floats.max, floats.tiny, floats.bits, whole.min, whole.max])


def sizes_and_devices(d: Draw) -> None:
    size = d.b.let("size", d.b.let("x", d.data()).shape)
    d.b.observe("size", [host.repr(size), size.numel(), host.repr(size[1:]), host.repr(size + (2,)), size == (2,)])  # noqa: RUF005
    name = d.one_of("cpu", "cpu:0", "meta", "cuda:1", "cpu:-1", "gpu", "cpu:x", "")
    with d.b.attempt("device"):
        device = d.b.let("device", torch.device(name))
        d.b.observe("device", [host.repr(device), device.type, device.index, device == torch.device("cpu")])
    with d.b.within(torch.device("meta")):
        d.b.observe(
            "default", [torch.ones(2).is_meta, torch.nn.Linear(1, 1).weight.is_meta, torch.get_default_device()]
        )


def compared(d: Draw) -> None:
    """The verdicts of `assert_close`, on differences far from its tolerances."""
    dtype = d.one_of("float32", "float64", "bfloat16", "int64", "complex64", "bool")
    x = d.b.let("x", d.dense((2, 3), dtype))
    others = (x.clone(), x.t().contiguous().t(), x + 1, x * (1 + 1e-9), x.to(torch.complex128), x[0], x.tolist(), 1.0)
    nan = Data.of([1.0, math.nan])
    actual, expected = d.one_of(*((x, other) for other in others), (nan, nan), (1.0, 1.0 + 1e-12))
    wrap = d.one_of(lambda v: v, lambda v: v, lambda v: [v, x], lambda v: {"a": (v,)})
    loose = ({"rtol": 0, "atol": 2}, {"equal_nan": True}, {"check_dtype": False}, {"check_stride": True})
    d.attempt("one tolerance alone", torch.testing.assert_close(x, x, **d.one_of({"rtol": 0.1}, {"atol": 0.1})))
    d.attempt("assert_close", torch.testing.assert_close(wrap(actual), wrap(expected), **d.one_of({}, {}, *loose)))


def made_for_tests(d: Draw) -> None:
    d.b.do(torch.manual_seed(d.one_of(1, 2, 3)))
    options = d.one_of({}, {"low": 0, "high": 3}, {"low": 2}, {"noncontiguous": True}, {"exclude_zero": True})
    made = torch.testing.make_tensor(d.shape(), dtype=getattr(torch, d.one_of(*DTYPES)), device="cpu", **options)
    d.attempt("make_tensor", made, Rule("elementwise", "random"))


def sobol(d: Draw) -> None:
    engine = d.b.let("engine", torch.quasirandom.SobolEngine(d.one_of(1, 3, 40), d.chance(), d.one_of(1, 2)))
    moves = (
        engine.draw(d.one_of(1, 4, 7)),
        engine.draw_base2(2),
        engine.fast_forward(3).draw(),
        engine.reset().draw(2),
    )
    for number in range(3):
        d.attempt(f"draw {number}", d.one_of(*moves, engine.draw(2, dtype=torch.float64)), Rule("exact", "random"))


def printed_with_options(d: Draw) -> None:
    b, dtype = d.b, d.one_of("float32", "float32", "float64", "complex64", "int64")
    scale = d.one_of(1, 1, 1e-5, 1e9, math.inf) if dtype != "int64" else 1000
    x = b.let("x", b.let("x", d.dense(d.one_of((3,), (2, 30), (9, 9), (2, 2, 2)), dtype)) * scale)
    options = {"precision": d.one_of(1, 8), "threshold": 20, "edgeitems": 1, "linewidth": 40, "sci_mode": d.chance()}
    with b.attempt("printing"):
        b.do(torch.set_printoptions(**dict(d.some([*options.items(), ("profile", d.one_of("short", "full"))], 2))))
        b.observe("text", host.repr(d.one_of(x, torch.nn.Parameter(x, False), x.to("meta"))))
    b.do(torch.set_printoptions(profile="default", sci_mode=None))


def generators(d: Draw) -> None:
    b, g = d.b, d.b.let("g", torch.Generator().manual_seed(d.one_of(1, -3, 2**63 + 5)))
    b.do([torch.manual_seed(d.one_of(1, 2)), torch.randn(d.one_of(1, 20), generator=g)])
    twin = b.let("twin", d.one_of(g.clone_state(), host.pickle.loads(host.pickle.dumps(g)), host.copy.deepcopy(g)))
    with b.within(torch.random.fork_rng(enabled=d.chance(0.8))):
        b.do(torch.rand(3))
    draws = [torch.randn(2, generator=twin), torch.randn(2, generator=g), torch.rand(2)]
    b.observe("draws", draws, Rule("elementwise", "random"))
    b.observe("seeds", [twin.initial_seed(), torch.initial_seed(), g.device])
    d.attempt("a bad state", g.set_state(d.one_of(torch.zeros(3, dtype=torch.uint8), g.get_state().float())))


def trees(d: Draw) -> None:
    """The nested containers that transforms and other packages take apart."""

    def nest(depth: int) -> Any:
        if not depth or d.chance(0.2):
            return d.one_of(1, 2.5, d.dense((1,)))
        items = [nest(depth - 1) for _ in range(d.one_of(0, 1, 2, 2))]
        named = dict(zip("ba", items))
        mappings = (named, host.collections.OrderedDict(named), host.collections.defaultdict(host.list, named))
        return d.one_of(items, tuple(items), host.collections.deque(items), *mappings)

    b, tools = d.b, torch.utils._pytree
    tree, other = b.let("tree", nest(3)), nest(1)
    flat = b.let("flat", tools.tree_flatten(tree))
    b.observe("leaves", [flat[0], flat[1].num_leaves, host.repr(tools.tree_unflatten(flat[0], flat[1]))])
    b.observe("mapped", host.repr(tools.tree_map_only(torch.Tensor, torch.neg, tree)))
    with b.loop("entry", tools.tree_flatten_with_path(tree)[0]) as entry:
        b.observe("path", [tools.keystr(entry[0]), tools.key_get(tree, entry[0])])
    d.attempt("with another", tools.tree_leaves(tools.tree_map(host.operator.add, tree, d.one_of(tree, other))))


def futures(d: Draw) -> None:
    b, seen = d.b, d.b.let("seen", [])
    first, second = b.let("first", torch.futures.Future()), b.let("second", torch.futures.Future())
    chained = b.let("chained", first.then(b.function("doubled", ("f",), lambda f: f.wait() * 2)))
    b.do(second.add_done_callback(b.function("noted", ("f",), lambda f: seen.append(f.done()))))
    both = b.let("both", torch.futures.collect_all([first, second]))
    for step in d.some((first.set_result(d.data((2,))), second.set_result(3)), 2):
        b.observe("done", [first.done(), chained.done(), both.done(), seen])
        b.do(step)
    b.observe("results", [torch.futures.wait_all([chained, second]), both.wait()[1].value()])
    d.attempt("a second result", first.set_result(1))


def swapped(d: Draw) -> None:
    b = d.b
    x, y = b.let("x", d.weight(2, 3)), b.let("y", d.one_of(d.data(), torch.nn.Parameter(d.dense((4,)))))
    b.let("held", d.one_of(None, None, x[0], x * x))
    d.attempt("swap", torch.utils.swap_tensors(x, y))
    b.observe("tensors", [x, y, host.type(x), host.type(y)])


WRITERS: dict[str, Writer] = {
    "result_type/pairs": dtypes,
    "device/names": sizes_and_devices,
    "testing.assert_close/verdicts": compared,
    "testing.make_tensor/seeded": made_for_tests,
    "quasirandom.SobolEngine/draws": sobol,
    "set_printoptions/text": printed_with_options,
    "Generator/states": generators,
    "utils._pytree/nested": trees,
    "futures.Future/chained": futures,
    "utils.swap_tensors/pairs": swapped,
}
