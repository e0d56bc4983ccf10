"""Drawn models through the interfaces of `fx`, `jit` and the profiler."""

from __future__ import annotations

from functools import partial
from typing import Any

from ... import Rule, host, torch
from ..api.draw import GRADIENT, Draw, F, Writer
from ..modules.sample import load_weights
from .ops import saved_and_loaded

nn, fx = torch.nn, torch.fx
_NAMES = Rule("exact", "structure")


def drawn_model(d: Draw) -> Any:
    """Nested containers of layers that keep a matrix of four columns."""
    layers = (nn.Linear(4, 4), nn.Linear(4, 4, d.chance()), nn.Tanh(), nn.ReLU(), nn.LayerNorm(4), nn.BatchNorm1d(4))
    parts = [nn.Sequential(*d.some(layers, d.one_of(1, 2))) if d.chance(0.4) else d.one_of(*layers) for _ in range(3)]
    model = d.b.let("model", nn.Sequential(nn.Linear(4, 4), *parts).eval())
    load_weights(d.b, model, d.rng, "float32")
    return model


def of_each(name: str, items: Any) -> Any:
    return host.list(host.map(host.operator.attrgetter(name), items))


def _nodes(d: Draw, label: str, graph: Any) -> None:
    d.b.observe(label, [of_each("op", graph.nodes), of_each("name", graph.nodes)], _NAMES)
    d.b.observe(f"{label}: users", host.list(host.map(host.len, of_each("users", graph.nodes))), _NAMES)


def _of_proxies(d: Draw, name: str, count: int, write: Any) -> Any:
    """A `GraphModule` of what `write` does to so many proxies."""
    graph = d.b.let(f"{name}_graph", fx.Graph())
    tracer = d.b.let("tracer", fx.proxy.GraphAppendingTracer(graph))
    proxies = [d.b.let(f"p{place}", fx.Proxy(graph.placeholder(f"x{place}"), tracer)) for place in range(count)]
    d.b.do(graph.output(tracer.create_arg(write(*proxies))))
    return d.b.let(name, fx.GraphModule(nn.Module(), graph))


def traced_symbolically(d: Draw) -> None:
    b, x = d.b, d.b.let("x", d.weight(3, 4))
    # A layer at the root is traced into, and one that branches on a value is refused.
    roots = (nn.Linear(4, 4), nn.LayerNorm(4), nn.BatchNorm1d(4), nn.PReLU(), nn.Softmax(1), nn.Dropout(0.0))
    if d.chance(0.3):
        load_weights(b, model := b.let("model", d.one_of(*roots)), d.rng, "float32")
    else:
        model = drawn_model(d)
    with b.attempt("tracing"):
        traced = b.let("traced", fx.symbolic_trace(model))
        _nodes(d, "nodes", traced.graph)
        b.observe("state dict keys", host.list(traced.state_dict()), _NAMES)
        copies = (host.copy.copy(traced), host.copy.deepcopy(traced), host.pickle.loads(host.pickle.dumps(traced)))
        twin = b.let("twin", d.one_of(*copies, fx.Transformer(traced).transform(), fx.symbolic_trace(traced)))
        b.observe("output", output := b.let("output", twin(x)))
        b.do(output.square().sum().backward())
        b.observe("x.grad", x.grad, GRADIENT)
        b.observe("its text", host.len(host.str(traced.graph).splitlines()), _NAMES)
        _nodes(d, "copied", host.copy.deepcopy(traced.graph))
        b.do(fx.passes.shape_prop.ShapeProp(traced).propagate(x))
        with b.loop("node", traced.graph.nodes) as node:
            b.observe("shape and dtype", node.meta["tensor_meta"][:2], _NAMES)


def edited(d: Draw) -> None:
    b, x = d.b, d.b.let("x", d.weight(3, 4))
    traced = b.let("traced", fx.symbolic_trace(drawn_model(d)))
    graph = b.let("graph", traced.graph)
    for number in range(3):
        node = b.let("node", host.list(graph.nodes)[d.one_of(1, 2, -2)])
        with b.attempt(f"edit {number}"):
            d.one_of(_insert, _insert, _bypass, _dead_end, _new_module, _misplace)(d, traced, node)
    _nodes(d, "edited", graph)
    d.attempt("dead code", graph.eliminate_dead_code())
    with b.attempt("lint"):
        b.do([graph.lint(), traced.delete_all_unused_submodules(), traced.recompile()])
        b.observe("modules", host.list(host.dict(traced.named_modules())), _NAMES)
        b.observe("output", traced(x))


def _insert(d: Draw, traced: Any, node: Any) -> None:
    graph = traced.graph
    with d.b.within(graph.inserting_after(node)):
        calls = (graph.call_function(torch.sin, (node,)), graph.call_method("mul", (node,), {"other": 0.5}))
        new = d.b.let("new", d.one_of(*calls, graph.node_copy(node)))
    d.b.observe("users", of_each("name", node.replace_all_uses_with(new)), _NAMES)
    d.b.do(new.update_arg(0, node))


def _bypass(d: Draw, traced: Any, node: Any) -> None:
    """Erasing a node that is still used is refused."""
    if d.chance(0.7):
        d.b.do(node.next.replace_input_with(node, node.all_input_nodes[0]))
    d.b.do(traced.graph.erase_node(node))


def _dead_end(d: Draw, traced: Any, node: Any) -> None:
    with d.b.within(traced.graph.inserting_before(node.next)):
        d.b.do(traced.graph.call_function(host.operator.add, (node, traced.graph.get_attr("0.bias"))))


def _new_module(d: Draw, traced: Any, node: Any) -> None:
    d.b.observe("added", traced.add_submodule(name := d.one_of("extra", "deep.extra"), nn.Softsign()))
    d.b.assign(node.target, name)


def _misplace(d: Draw, traced: Any, node: Any) -> None:
    """A use before its definition, which only `lint` refuses."""
    d.b.do(d.one_of(node.prepend(node.next), node.append(node.next)))


def rewritten(d: Draw) -> None:
    steps = (lambda a, b: torch.add(a, b), lambda a, b: a * b, lambda a, b: a.neg() - b, lambda a, b: F.relu(a) + b)
    chain, (old, new) = [d.one_of(*steps) for _ in range(5)], d.some(steps, 2)

    def body(value: Any, other: Any) -> Any:
        for step in chain:
            value = step(value, other)
        return {"value": value[0, 1:], "size": value.shape[0]}

    module = _of_proxies(d, "module", 2, body)
    matches = fx.replace_pattern(module, _of_proxies(d, "pattern", 2, old), _of_proxies(d, "replacement", 2, new))
    d.b.observe("matches", host.len(matches))
    d.b.observe("kinds of node", of_each("op", module.graph.nodes), _NAMES)
    d.b.observe("output", module(d.weight(3, 4), d.weight(4)))


def _assigned(d: Draw, t: Any) -> Any:
    y = d.b.let("y", t.clone())
    key, value = d.one_of((0, 1.5), ((slice(None), [1, 3]), y[:, :2] * 2), (y > 0, 0), (slice(1), t[None, -1:]))
    d.b.assign(y[key], value)
    return y


def traced_for_other_sizes(d: Draw) -> None:
    """Sizes that the code reads are followed, and what else Python decided stays."""
    b, w = d.b, d.b.let("w", d.weight(4, 4))
    uses = (
        lambda t: t.view(t.size(0), 2, -1).sum(1),
        lambda t: t.reshape(t.shape[0] * 2, t.shape[1] // 2),
        lambda t: t[: t.size(0) - 1] + torch.arange(t.size(1)),
        lambda t: torch.cat([t, t.new_ones(t.size(0), 1)], 1),
        lambda t: t * host.len(t),
        partial(_assigned, d),
        lambda t: t + torch.tensor([1.0, 2, 3, 4]) * t.detach(),
        lambda t: t[0].expand(t.size(0), -1) / t.numel(),
        lambda t: torch.zeros(t.shape).add_(t).chunk(2, 1)[1],
    )
    f = b.function("f", ("t", "u"), lambda t, u: (d.one_of(*uses)(d.chain(t, u)), t.sum(0)))
    traced = b.let("traced", torch.jit.trace(f, (d.weight(3, 4), w), check_trace=d.chance()))
    traced = saved_and_loaded(b, traced) if d.chance() else traced
    for rows in (3, 5, 2):
        b.observe("output", output := b.let("output", traced(d.weight(rows, 4), w)))
    b.do(output[0].square().sum().backward())
    b.observe("w.grad", w.grad, GRADIENT)


def frozen(d: Draw) -> None:
    b, x, model = d.b, d.b.let("x", d.weight(3, 4)), drawn_model(d)
    made = (torch.jit.trace(model, x), torch.jit.trace_module(model, {"forward": x}), torch.jit.script(model))
    module = b.let("module", saved_and_loaded(b, made[0]) if d.chance(0.25) else d.one_of(*made))
    b.observe("state dict keys", host.list(module.state_dict()), _NAMES)
    with b.attempt("freezing"):
        fixed = b.let("fixed", torch.jit.freeze(module.train(d.chance(0.2))))
        b.observe("converted", host.copy.deepcopy(module).double()(x.double()).float())
        b.observe("its parameters", host.list(fixed.parameters()))
        b.observe("outputs", [module(x), fixed(x.detach())])


def profiled(d: Draw) -> None:
    """Which ops a library records is its own affair. Labels, their counts and the schedule are not."""
    b, x, model, ready = d.b, d.b.let("x", d.weight(3, 4)), drawn_model(d), d.b.let("ready", [])
    profiler = torch.profiler
    labels = b.function("labels", ("s",), lambda s: ready.append(of_each("key", s.key_averages()).count("step")))
    plan = {"wait": d.one_of(0, 1), "warmup": 1, "active": d.one_of(1, 2), "repeat": d.one_of(0, 1)}
    options = {name: d.chance() for name in ("record_shapes", "with_flops")}
    session = b.let("session", profiler.profile(schedule=profiler.schedule(**plan), on_trace_ready=labels, **options))
    with b.within(session), b.loop("turn", 6):
        with b.within(profiler.record_function("step")):
            b.do(model(x).square().sum().backward())
        b.do(session.step())
    b.observe("traces with the label", ready)
    with b.within(whole := b.let("whole", profiler.profile(**options))), b.within(profiler.record_function("my step")):
        b.do(model(x))
    table = whole.key_averages(options["record_shapes"]).table(sort_by="cpu_time_total", row_limit=d.one_of(1, 5))
    b.observe("its table has the label", host.operator.contains(table, "my step"))
    b.observe("x.grad", x.grad, GRADIENT)


def counted(d: Draw) -> None:
    b, x, model = d.b, d.b.let("x", d.weight(3, 4)), drawn_model(d)
    with b.within(counter := b.let("counter", torch.utils.flop_counter.FlopCounterMode(display=False))):
        image = b.let("image", F.conv2d(model(x).view(1, 1, 3, 4), d.weight(2, 1, 2, 2), padding=d.one_of(0, 1)))
        y = b.let("y", image @ image.mT)
        b.do(y.sum().backward() if d.chance() else None)
    b.observe("flops", [counter.get_total_flops(), host.sum(counter.get_flop_counts()["Sequential"].values())])
    b.observe("x.grad", x.grad, GRADIENT)


WRITERS: dict[str, Writer] = {
    "fx.symbolic_trace/models": traced_symbolically,
    "fx.Graph/edits": edited,
    "fx.replace_pattern/chains": rewritten,
    "jit.trace/sizes": traced_for_other_sizes,
    "jit.freeze/models": frozen,
    "profiler.profile/schedule": profiled,
    "utils.flop_counter.FlopCounterMode/models": counted,
}
