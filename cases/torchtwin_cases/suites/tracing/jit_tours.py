"""The rest of `jit`, and the reports of the profiler and of the counter of operations."""

from __future__ import annotations

from ... import host, torch
from ..api.draw import F
from ..api.tours import Tour, Tours
from .graphs import drawn_model
from .ops import saved_and_loaded

nn, jit = torch.nn, torch.jit


def traces(t: Tour) -> None:
    b, x, y = t.b, t.b.let("x", t.dense((3, 4))), t.b.let("y", t.dense((3, 4)))
    nested = t.function("nested", "parts, named", lambda parts, named: ({"a": parts[0] * named["y"]}, [parts[1] - 1]))
    for copy in (lambda traced: traced, lambda traced: saved_and_loaded(b, traced)):
        with t.stop():
            traced = b.let("traced", jit.trace(nested, ([x, y], {"y": y}), strict=False))
            t.see(copy(traced)([y, x], {"y": x}))
    pair = t.function("pair", "x, y", lambda x, y: x * 2 - y)
    t.each(
        jit.trace(pair, example_kwarg_inputs={"y": y, "x": x})(y, x),
        jit.trace(pair, (x, y), check_inputs=[(y[:1], x[:1])])(x, y),
    )
    t.each(
        jit.wait(jit.fork(pair, x, y)),
        [jit.is_scripting(), jit.annotate(host.int, 3), jit.export(pair)(x, y), jit.ignore(pair)(x, y)],
    )
    for body in (
        lambda u: torch.stack(host.list(u)[::-1]),
        lambda u: u.new_ones(torch.Size([u.size(0), 2])) * 1j + u.to("cpu")[:, :2],
        lambda u: (
            F.dropout2d(u[None, None], training=False) + torch.as_tensor(u) + torch.tensor(u, dtype=torch.float64)
        ),
        lambda u: F.affine_grid(u[None, :2, :3], [1, 1, 2, 2], align_corners=False),
        lambda u: torch.index_put(u, (torch.tensor([0, 0]),), u[0], True) + torch.randint(1, u.shape),
    ):
        with t.stop():
            t.see(saved_and_loaded(b, b.let("traced", jit.trace(t.function("f", "u", body), x)))(y))
    with t.stop("gradient"):
        rules = {
            "forward": t.function("forward", "ctx, u", lambda ctx, u: u * 2),
            "backward": t.function("backward", "ctx, g", lambda ctx, g: g * 5),
        }
        function = t.subclass(
            "Own", torch.autograd.Function, **{name: host.staticmethod(rule) for name, rule in rules.items()}
        )
        traced = b.let("traced", jit.trace(t.function("f", "u", lambda u: function.apply(u.sin()) + 1), x))
        t.see(result := b.let("result", traced(y.requires_grad_())))
        b.do(result.sum().backward())
        t.see_gradients(y)
    counter = b.let("counter", host.itertools.count())
    for body, example in (
        (lambda u: None, x),
        (lambda u: {"a": u}, x),
        (lambda u: 1, x),
        (lambda u: u, (1,)),
        (lambda u: u * y.requires_grad_(), x),
        (lambda u: u + host.next(counter), x),
    ):
        with t.refusal():
            b.do(jit.trace(t.function("f", "u", body), example))
    t.refuses(*(jit.trace(pair, (x, y))(*args) for args in ((x,), (x, y, y), (x, [y]))))


def modules(t: Tour) -> None:
    b, x, model = t.b, t.b.let("x", t.dense((3, 4))), drawn_model(t)
    t.each(jit.trace(model.forward, x)(x + 1), jit.optimize_for_inference(jit.trace(model, x))(x + 1))
    t.each([jit.trace(model, x).original_name, jit.trace(model, x).code.startswith("def forward(self")])
    twice = t.function("twice", "self, x", lambda self, x: self.inner(self.inner(x)))
    holder = b.let(
        "holder",
        t.subclass(
            "Holder",
            nn.Module,
            forward=t.function("forward", "self, x", lambda self, x: self.inner(x) * self.scale),
            twice=twice,
        )(),
    )
    b.assign(holder.inner, model)
    b.do([holder.register_buffer("scale", t.dense((4,))), holder.eval()])
    both = jit.trace_module(holder, {"forward": x, "twice": x})
    with t.stop():
        t.see(b.let("traced", both).twice(x + 1), saved_and_loaded(b, both).twice(x + 1))
    with t.stop():
        frozen = b.let("frozen", jit.freeze(both, ["scale", "twice"]))
        t.see(frozen.twice(x), frozen.scale, host.copy.deepcopy(frozen)(x), host.hasattr(frozen, "inner"))
        b.assign(frozen.scale, x[0])
        t.see(frozen(x))
    with t.stop():
        b.assign(holder.inner, saved_and_loaded(b, jit.trace(model, x)))
        t.see(jit.trace(holder, x)(x + 1))
    with t.stop():
        file, extra = b.let("file", host.io.BytesIO()), b.let("extra", {"note": "", "data": ""})
        b.do(jit.save(jit.trace(model, x), file, {"note": "text", "data": t.rng.bytes(5)}))
        b.do(jit.load(host.io.BytesIO(file.getvalue()), _extra_files=extra))
        t.see(extra)
    t.refuses(
        jit.freeze(model), jit.freeze(both, ["absent"]), jit.optimize_for_inference(model), jit.trace(holder.twice, x)
    )
    t.refuses(jit.trace_module(host.len, {"forward": x}), jit.trace_module(model, x))


def reports(t: Tour) -> None:
    """Times differ, so a report is asked only whether it has a label, and how often."""
    b, x, profiler = t.b, t.b.let("x", t.dense((3, 4))), torch.profiler
    for kind in (torch.autograd.profiler.profile, profiler.profile):
        with t.stop():
            with (
                b.within(session := b.let("session", kind(profile_memory=True))),
                b.loop("_", t.one_of(1, 3)),
                b.within(profiler.record_function("label")),
            ):
                b.do(x @ x.t())
            averages = b.let("averages", session.key_averages())
            t.see(host.operator.contains(averages.table(), "Self CPU Mem"), averages.total_average().key)
            with b.within(folder := b.let("folder", host.tempfile.TemporaryDirectory())):
                path = b.let("path", host.pathlib.Path(folder.name, "trace.json"))
                b.do(session.export_chrome_trace(host.str(path)))
                events = host.json.loads(path.read_text())["traceEvents"]
                t.see(host.list(host.map(host.operator.itemgetter("name"), events)).count("label"))
    with t.stop(), b.within(folder := b.let("folder", host.tempfile.TemporaryDirectory())):
        with b.within(
            session := b.let(
                "session", profiler.profile(on_trace_ready=profiler.tensorboard_trace_handler(folder.name, "worker"))
            )
        ):
            b.do([session.add_metadata("note", "text"), session.add_metadata_json("sizes", "[1, 2]"), x.sin()])
        trace = b.let(
            "trace",
            host.json.loads(host.next(host.pathlib.Path(folder.name).glob("worker.*.pt.trace.json")).read_text()),
        )
        t.see(trace["note"], trace["sizes"])
    t.refuses(profiler.schedule(wait=1, warmup=1, active=0), profiler.schedule(wait=-1, warmup=1, active=1))


def counts(t: Tour) -> None:
    b, x, model, counting = t.b, t.b.let("x", t.weight(300, 4)), drawn_model(t), torch.utils.flop_counter
    formula = t.function("formula", "shape, out_shape=None", lambda shape, out_shape: shape[0] * out_shape[1])
    for options in ({}, {"depth": 1}, {"custom_mapping": host.dict([(torch.ops.aten.sin, formula)])}):
        with t.stop():
            with b.within(counter := b.let("counter", counting.FlopCounterMode(display=False, **options))):
                b.do(model(x).sin())
            t.see(counter.get_total_flops())
    t.refuses(counting.register_flop_formula(torch.ops.aten.mm)(formula), counting.register_flop_formula(1)(formula))


TOURS: Tours = {
    "jit.trace/tour": traces,
    "jit.trace_module/tour": modules,
    "profiler.profile/tour": reports,
    "utils.flop_counter.FlopCounterMode/tour": counts,
}
