"""Ops of a user's own, and ATen's ops by name."""

from __future__ import annotations

from typing import Any

from ... import Rule, host, probe, torch
from .draw import COMPUTED, GRADIENT, Draw, Writer

library = torch.library


def _uses(d: Draw, op: Any) -> None:
    b, x, w = d.b, d.b.let("x", d.weight(3, 4)), d.b.let("w", d.weight(4))
    with b.attempt("backward"):
        b.observe("result", y := b.let("y", op(x, w, d.one_of(0.5, 2.0))), COMPUTED)
        b.do(y.backward(probe("upstream", y, 0)))
    b.observe("gradients", [x.grad, w.grad], GRADIENT)
    d.attempt("mapped", torch.vmap(op, (0, None, None))(x.detach(), w.detach(), 2.0), COMPUTED)
    d.attempt("on meta", op(x.detach().to("meta"), w.detach().to("meta"), 1.0).shape, Rule("exact", "shape"))


def _rules(d: Draw) -> dict[str, Any]:
    """The gradient is not the derivative, so that it shows whether the rule was called."""
    b = d.b
    return {
        "kernel": b.function("kernel", ("x", "w", "scale"), lambda x, w, scale: x.sin() * w * scale),
        "fake": b.function("fake", ("x", "w", "scale"), lambda x, w, scale: torch.empty_like(x)),
        "backward": b.function("backward", ("ctx", "g"), lambda ctx, g: (g * 3, (g * 5).sum(0), None)),
    }


def custom_op(d: Draw) -> None:
    b, rules, schema = d.b, _rules(d), "(Tensor x, Tensor w, float scale) -> Tensor"
    op = b.let("op", library.custom_op("torchtwin_cases::scaled", rules["kernel"], mutates_args=(), schema=schema))
    mapped = b.function("mapped", ("info", "dims", "x", "w", "scale"), lambda info, dims, x, w, scale: (x + w, dims[0]))
    for step in (op.register_fake(rules["fake"]), op.register_autograd(rules["backward"]), op.register_vmap(mapped)):
        b.do(step if d.chance(0.7) else None)
    _uses(d, d.one_of(op, torch.ops.torchtwin_cases.scaled, torch.ops.torchtwin_cases.scaled.default))


def defined_op(d: Draw) -> None:
    b, rules, name = d.b, _rules(d), "torchtwin_cases::defined"
    own = b.let("own", library.Library("torchtwin_cases", "FRAGMENT"))
    schema, key = "(Tensor x, Tensor w, float scale=1.5) -> Tensor", d.one_of("CPU", "CompositeImplicitAutograd")
    b.do(d.one_of(own.define(f"defined{schema}"), library.define(name, schema, lib=own)))
    with b.attempt("the uses"):
        b.do(own.impl("defined", rules["kernel"], key))
        if key == "CPU":
            b.do([library.register_fake(name, rules["fake"], lib=own)])
            b.do([library.register_autograd(name, rules["backward"], lib=own)])
        _uses(d, torch.ops.torchtwin_cases.defined)
    b.do(own._destroy())


def under_autocast(d: Draw) -> None:
    """A Function that says in which precision it runs."""
    b, amp, w = d.b, torch.amp, d.b.let("w", d.weight(4, 4))
    forward = b.function("forward", ("ctx", "x"), lambda ctx, x: x @ w)
    backward = b.function("backward", ("ctx", "g"), lambda ctx, g: (g.float() @ w.t()).float())
    rules = {
        "forward": amp.custom_fwd(forward, device_type="cpu", cast_inputs=d.one_of(None, torch.float32)),
        "backward": amp.custom_bwd(backward, device_type="cpu"),
    }
    members = {name: host.staticmethod(rule) for name, rule in rules.items()}
    product, x = b.let("Product", host.type("Product", (torch.autograd.Function,), members)), b.let("x", d.weight(3, 4))
    with b.within(torch.autocast("cpu", enabled=d.chance(0.8))):
        y = b.let("y", product.apply(x))
    b.do(y.backward(probe("upstream", y, 0)))
    b.observe("y and x.grad", [y, x.grad], Rule("solver", scale=1.0, precision="bfloat16"))


def writing_op(d: Draw) -> None:
    b = d.b
    kernel = b.function("kernel", ("x", "out"), lambda x, out: b.do(out.copy_(x * 2)))
    schema = "(Tensor x, Tensor(a!) out) -> ()"
    op = b.let("op", library.custom_op("torchtwin_cases::doubled", kernel, mutates_args=("out",), schema=schema))
    x, out = b.let("x", d.weight(3)), b.let("out", d.one_of(d.dense((3,)), torch.ones(3), torch.zeros(3)))
    y = b.let("y", x * d.one_of(out, out.clone()))
    b.do(op(d.dense((3,)), d.one_of(out, out[:])))
    b.observe("out", out)
    d.attempt("backward", y.sum().backward())


def by_name(d: Draw) -> None:
    x, y, aten = d.b.let("x", d.weight(3, 4)), d.b.let("y", d.weight(3, 4)), torch.ops.aten
    calls = (
        *(aten.add.Tensor(x, y, alpha=2), aten.mul.Scalar(x, 3), aten.mm.default(x, aten.t(y)), aten.relu(x)),
        *(aten.sum.dim_IntList(x, [1], True), aten.view.default(x, [2, 6]), aten.select.int(x, 1, -1)),
        *(aten.slice.Tensor(x, 1, 1, 4, 2), aten.cat([x, y], 1), aten._softmax(x, 1, False), aten.max.dim(x, 0)[0]),
        *(aten._to_copy(x, dtype=torch.float64), aten.index.Tensor(x, [None, torch.tensor([2, 0])])),
        *(aten.addmm(y[0, :3], x, y.t(), beta=2), aten.where.self(x > 0, x, y), aten.expand(x[:1], [2, 4])),
        *(
            aten.threshold_backward(x, y, 0.0),
            aten.tanh_backward(y, x),
            aten.native_layer_norm(x, [4], None, None, 1)[0],
        ),
    )
    d.b.observe("result", result := d.b.let("result", d.one_of(*calls)), COMPUTED)
    d.b.do(result.square().sum().backward())
    d.b.observe("x.grad", x.grad, GRADIENT)


WRITERS: dict[str, Writer] = {
    "library.custom_op/rules": custom_op,
    "library.custom_op/writes": writing_op,
    "library.Library/rules": defined_op,
    "amp.custom_fwd/precision": under_autocast,
    "ops.aten/calls": by_name,
}
