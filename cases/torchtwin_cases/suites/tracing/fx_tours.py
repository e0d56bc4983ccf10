"""The rest of `fx`: what a tracer takes and refuses, and the tools that read, build and run a graph."""

from __future__ import annotations

from typing import Any

from ... import host, torch
from ..api.tours import Tour, Tours
from .graphs import drawn_model, of_each

nn, fx = torch.nn, torch.fx


def _outline(module: Any) -> Any:
    return [of_each("op", module.graph.nodes), of_each("name", module.graph.nodes)]


def _keeping(t: Tour, forward: Any) -> Any:
    """A module with a layer, a parameter, a buffer and a plain tensor, and this `forward`."""
    b = t.b
    module = b.let("module", t.subclass("Model", nn.Module, forward=t.function("forward", "self, x", forward))())
    b.assign(module.layer, nn.Tanh())
    b.assign(module.weight, nn.Parameter(t.dense((4,))))
    b.assign(module.plain, t.dense((4,)))
    b.do(module.register_buffer("shift", t.dense((4,))))
    return module


def signatures(t: Tour) -> None:
    b, x, y = t.b, t.b.let("x", t.dense((3, 4))), t.b.let("y", t.dense((4,)))
    scaled = t.function("scaled", "x, scale=2, flag=None", lambda x, scale, flag: x * scale)
    nested = t.function("nested", "x, parts", lambda x, parts: {"sum": x + parts["a"][0] * parts["b"], "x": [x]})
    starred = t.function("starred", "x, *rest, **named", lambda x, rest, named: x + rest[0] * named["scale"])
    keyed = t.function("keyed", "x, *, scale=2", lambda x, scale: x - scale)
    shape, parts = {"a": [fx.PH], "b": t.one_of(fx.PH, 3)}, {"a": [y], "b": 3}
    for function, fixed, calls in (
        (scaled, None, [(x,), (x, 3)]),
        (scaled, {"scale": 3}, [(x, 3), (x, 4)]),
        (scaled, {"flag": None}, [(x, 3, None), (x, 3, 1)]),
        (scaled, (fx.PH, 5, True), [(x, 5, True)]),
        (nested, {"parts": shape}, [(x, parts)]),
        (keyed, None, [(x,)]),
    ):
        with t.stop():
            traced = b.let("traced", fx.symbolic_trace(function, fixed))
            t.see(of_each("op", traced.graph.nodes))
            for number, args in enumerate(calls):
                t.attempt(f"call {number}", traced.forward(*args))
            t.see(
                fx.Interpreter(traced).run(*calls[0]),
                host.pickle.loads(host.pickle.dumps(traced))(*calls[0]) if not fixed else None,
            )
    with t.stop():
        t.see(_outline(traced := b.let("traced", fx.symbolic_trace(starred))), traced(x, y, scale=2))
    t.each(fx.symbolic_trace(scaled).code.strip())
    t.refuses(fx.symbolic_trace(scaled, (fx.PH,)))


def bodies(t: Tour) -> None:
    b, x = t.b, t.b.let("x", t.dense((3, 4)))
    pair = b.let("Pair", host.collections.namedtuple("Pair", "first second"))
    constant, unpacked = b.let("constant", t.dense((4,))), host.eval("lambda pair: [a * b for a, b in [pair]][0]")
    for forward in (
        lambda self, x: self.layer(x * self.weight + self.shift - self.plain),
        lambda self, x: x * constant + torch.ones(4) * 1j,
        lambda self, x: pair(-x, host.abs(x)[..., 1:3]),
        lambda self, x: unpacked(x.max(1)),
        lambda self, x: torch.ops.aten.add.Tensor(x, torch.ops.aten.sin(x)),
        lambda self, x: x.to(torch.device("cpu"), torch.float64).sum(host.range(1)[0]) + float("inf"),
    ):
        with t.stop():
            traced = b.let("traced", fx.symbolic_trace(_keeping(t, forward)))
            t.see(_outline(traced), traced(x), fx.Transformer(traced).transform()(x), host.copy.deepcopy(traced)(x))
    for forward in (
        lambda self, x: host.len(x),
        lambda self, x: host.list(x),
        lambda self, x: host.bool(x > 0),
        lambda self, x: nn.Sigmoid()(x),
        lambda self, x: x + host.object(),
        lambda self, x: host.dict([(x, 1)]),
    ):
        with t.refusal():
            b.do(fx.symbolic_trace(_keeping(t, forward)))
    with t.stop():
        module = _keeping(t, lambda self, x: x.view(-1, self.weight.shape[0]) * self.weight.numel() + self.weight.sum())
        traced = b.let("traced", fx.GraphModule(module, fx.Tracer(param_shapes_constant=True).trace(module)))
        t.see(_outline(traced), traced(x))
    with t.stop():
        b.assign((tracer := b.let("tracer", fx.Tracer())).record_stack_traces, True)
        graph = b.let("graph", tracer.trace(t.function("f", "x", lambda x: x(1).keys())))
        t.see(of_each("op", graph.nodes), host.repr(fx.Proxy(host.list(graph.nodes)[0])), host.repr(fx.PH))
    with t.stop():
        # A function that is named as a leaf is one node, whatever it does.
        names = b.let("names", {"leaf": host.statistics.fmean})
        caller = b.let("caller", host.eval("lambda x: leaf(x[0]) * x + leaf([1, 2])", names))
        traced = b.let("traced", fx.GraphModule({}, fx.Tracer(autowrap_functions=(names["leaf"],)).trace(caller)))
        t.see(_outline(traced), traced(x), fx.Transformer(traced).transform()(x))


def graphs(t: Tour) -> None:
    b, x = t.b, t.b.let("x", t.dense((3, 4)))
    traced = b.let("traced", fx.symbolic_trace(drawn_model(t)))
    graph, run = b.let("graph", traced.graph), fx.Interpreter(traced)
    first, node, other = (
        b.let(name, each)
        for name, each in (
            ("first", host.list(graph.nodes)[0]),
            ("node", host.list(graph.nodes)[2]),
            ("other", fx.Graph()),
        )
    )
    t.each(run.boxed_run([x]), run.run(x, initial_env=host.dict([(node, x * 2)])), node.is_impure())
    t.each(
        host.len(traced.print_readable(False).strip()) > 0,
        traced.add_submodule("0.weight.inner", nn.Tanh()),
        node.format_node(),
    )
    t.each(fx.GraphModule(traced, host.pickle.loads(host.pickle.dumps(host.copy.deepcopy(graph))))(x))
    t.each(fx.GraphModule(host.dict(traced.named_modules()), host.copy.deepcopy(graph))(x))
    with t.stop():
        with b.within(graph.inserting_after(node)):
            new = b.let("new", graph.call_function(torch.add, (1,)))
            b.do(graph.call_module("0", (first,)))
        b.assign(node.meta["note"], 1)
        b.do(
            [
                node.replace_all_uses_with(new, propagate_meta=True),
                new.insert_arg(0, node),
                new.update_kwarg("alpha", 3),
            ]
        )
        b.assign(new.stack_trace, "here")
        b.do([graph.lint(), traced.recompile()])
        t.see(traced(x), new.meta["note"], new.stack_trace, host.dict(new.kwargs))
    with t.stop():
        scaled = b.function("scaled", ("lines",), lambda lines: host.operator.add(["input = input * 2\n"], lines))
        b.do(graph.on_generate_code(b.function("chosen", ("before",), lambda before: scaled)))
        b.do(traced.recompile())
        t.see(traced(x))
    with t.stop():
        b.do(fx.passes.shape_prop.ShapeProp(traced).propagate(x))
        t.see(host.operator.contains(traced.print_readable(False), '"f32[3, 4]"'))
    t.refuses(
        run.run(),
        run.run(x[:, :3]),
        run.fetch_attr("0.absent"),
        fx.passes.shape_prop.ShapeProp(traced).propagate(x[:, :3]),
    )
    t.refuses(
        other.erase_node(host.list(graph.nodes)[-1]),
        other.inserting_after(node),
        node.prepend(other.placeholder("y")),
        node.insert_arg(5, 1),
    )
    t.refuses(
        other.create_node("call", "f"),
        other.create_node("call_function", "f"),
        other.create_node("call_method", torch.sin),
    )
    t.refuses(other.call_function(torch.sin, [1]), fx.GraphModule({}, graph), host.setattr(traced, "graph", 1))
    t.refuses(node.kwargs.update(a=1), [other.output(node), other.lint()])
    for place, value in (
        (node.op, "other"),
        (node.name, first.name),
        (node.target, "absent"),
        (node.target, "0.weight"),
    ):
        with t.stop():
            b.assign(place, value)
            t.attempt("lint", graph.lint())


def patterns(t: Tour) -> None:
    """A replacement brings its own members, and a pattern's numbers must be matched."""
    b, x, number = t.b, t.b.let("x", t.dense((3, 4))), t.one_of(2, 3)
    traced = b.let(
        "traced", fx.symbolic_trace(t.function("whole", "x", lambda x: (x * 2).sin() + (x * 3).sin() + x * x))
    )
    patterns = (lambda x: (x * number).sin(), lambda x: x * x)
    for pattern in patterns:
        with t.stop():
            new = _keeping(t, lambda self, x: self.layer(x) * self.weight + self.shift)
            t.see(host.len(fx.replace_pattern(traced, t.function("old", "x", pattern), new)), traced(x))
    with t.refusal():
        b.do(
            fx.replace_pattern(
                traced, t.function("old", "x", patterns[0]), t.function("new", "x, y", lambda x, y: x + y)
            )
        )


TOURS: Tours = {
    "fx.symbolic_trace/signatures": signatures,
    "fx.Tracer/tour": bodies,
    "fx.Graph/tour": graphs,
    "fx.replace_pattern/tour": patterns,
}
