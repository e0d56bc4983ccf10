"""What `autograd` offers beside `backward`: whole derivatives, checks of gradients, and hooks on the graph."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

from ... import Data, Rule, host, probe, torch
from ..transforms import bodies
from .draw import COMPUTED, GRADIENT, Draw, F, Writer

autograd = torch.autograd
_DERIVATIVE = Rule("solver", "gradient", scale=1.0, ignore=("strides",))


def functional(name: str, d: Draw) -> None:
    b, f = d.b, bodies.function(d.b, d.rng, writes=False)
    is_scalar, unused = name in ("hessian", "vhp", "hvp"), d.chance(0.2)
    results = (lambda y: y.cos().sum()) if is_scalar else d.one_of(lambda y: y, lambda y: (y, y[0].sin()))
    g = b.function("g", ("x", "y"), lambda x, y: results(f(x, x if unused else y)))
    inputs = tuple(b.let(each, bodies.matrix(d.rng)).requires_grad_(d.chance()) for each in "uv")
    options: dict[str, Any] = {"create_graph": d.chance(0.3), "strict": d.chance(0.2)}
    if name in ("jacobian", "hessian"):
        strategy = {"strategy" if name == "jacobian" else "outer_jacobian_strategy": "forward-mode"}
        options |= d.one_of({}, {}, {"vectorize": True}, {"vectorize": True, **strategy})
    elif name == "vjp":
        b.do(seeds := b.let("outputs", g(*inputs)))
        options["v"] = seeds if d.chance(0.9) else None
    else:
        options["v"] = tuple(bodies.matrix(d.rng) for _ in range(d.one_of(2, 2, 2, 2, 1)))
    # Whether a derivative that is zero throughout has a history depends on how it was made.
    has_history = options["create_graph"] or any("strategy" in key for key in options)
    rule = replace(_DERIVATIVE, ignore=("strides", "requires_grad")) if has_history else _DERIVATIVE
    # PyTorch vectorizes with an older vmap, which refuses some functions.
    d.is_guess = "vectorize" in options and not options["strict"]
    (b.observe if d.is_guess else d.attempt)(name, getattr(autograd.functional, name)(g, inputs, **options), rule)


def _scaled_square(d: Draw, slope: float, tangent: float = 2.0, differentiable_once: bool = False) -> Any:
    """A Function whose rules are right if both factors are 2."""
    b = d.b

    def setup(ctx: Any, inputs: Any, output: Any) -> None:
        b.do([ctx.save_for_backward(inputs[0]), ctx.save_for_forward(inputs[0])])

    rules = {
        "forward": b.function("forward", ("x",), lambda x: x * x),
        "setup_context": b.function("setup", ("ctx", "inputs", "output"), setup),
        "backward": b.function("backward", ("ctx", "g"), lambda ctx, g: g * ctx.saved_tensors[0].conj() * slope),
        "jvp": b.function("jvp", ("ctx", "t"), lambda ctx, t: t * ctx.saved_tensors[0] * tangent),
    }
    rules["backward"] = (
        autograd.function.once_differentiable(rules["backward"]) if differentiable_once else rules["backward"]
    )
    members = {name: host.staticmethod(rule) for name, rule in rules.items()}
    return b.let("Square", host.type("Square", (autograd.Function,), members | {"generate_vmap_rule": True}))


def checked(d: Draw) -> None:
    """A check must pass what is right, and fail what is wrong by far more than its tolerance."""
    square = _scaled_square(d, d.one_of(2.0, 2.0, 2.0, 2.5, 0.0, -2.0), d.one_of(2.0, 2.0, 3.0), d.chance(0.2))
    dtype = d.one_of("float64", "float64", "complex128")
    x, y = (Data.of(d.dense((2,), dtype).array() / 4 + 1, dtype, requires_grad=trains) for trains in (True, d.chance()))
    f = d.b.function(
        "f", ("x", "y"), lambda x, y: d.one_of(square.apply(x) * y, (square.apply(x), y.abs(), y.real.long()))
    )
    options = {"raise_exception": d.chance(), "fast_mode": d.chance(0.3), "check_undefined_grad": d.chance()}
    if d.chance(0.3):
        d.attempt("gradgradcheck", autograd.gradgradcheck(f, (x, y), **options))
    else:
        d.attempt("gradcheck", autograd.gradcheck(f, (x, y), check_forward_ad=d.chance(0.4), **options))


def anomalies(d: Draw) -> None:
    b, x = d.b, d.b.let("x", Data.of([d.one_of(0.0, 1.0, math.nan), 4.0], requires_grad=True))
    check_nan = d.chance(0.8)
    mode = d.one_of(autograd.detect_anomaly(check_nan), autograd.set_detect_anomaly(d.chance(0.8), check_nan))
    with b.attempt("backward"), b.within(mode):
        d.fact("enabled", [torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()])
        b.do(d.one_of(x.sqrt() * 0, x * x, x / x).sum().backward())
    d.fact("enabled afterwards", torch.is_anomaly_enabled())
    b.observe("x.grad", x.grad, GRADIENT)


def hooked_together(d: Draw) -> None:
    b, x, w, seen = d.b, d.b.let("x", d.weight(3, 4)), d.b.let("w", d.weight(4, 4)), d.b.let("seen", [])
    y = b.let("y", d.chain(x, w))
    z = b.let("z", d.chain(y, w).sum())
    # Which gradient comes first is the engine's choice, so the mode `any` only counts its calls.
    mode = d.one_of("all", "any")
    hook = b.function("hook", ("gradients",), lambda gradients: seen.append(gradients if mode == "all" else 1))
    handle = b.let(
        "handle", autograd.graph.register_multi_grad_hook(d.some((x, w, y, d.weight(1)), 3), hook, mode=mode)
    )
    edge = autograd.graph.get_gradient_edge
    passes = (z.backward(retain_graph=True), z.backward(inputs=[d.one_of(x, w, edge(x))], retain_graph=True))
    for _ in range(3):
        b.observe("gradients", d.one_of(*passes, autograd.grad(z, [edge(y)], retain_graph=True)), GRADIENT)
        b.do(handle.remove() if d.chance(0.2) else None)
    b.observe("seen", seen, GRADIENT)


def backward_from_duals(d: Draw) -> None:
    """Forward over reverse mode, with a hook and a Function on the way."""
    b, forward_ad, seen = d.b, autograd.forward_ad, d.b.let("seen", [])
    x, square = b.let("x", d.weight(3)), _scaled_square(d, 2.0)
    hook = b.function("hook", ("g",), partial(_noted, d, seen))
    with b.within(forward_ad.dual_level()):
        y = b.let("y", forward_ad.make_dual(x, d.dense((3,))).sin())
        b.do(d.one_of(y.register_hook(hook), y.retain_grad(), None))
        z = b.let("z", d.one_of(square.apply(y), y * y, y.exp()).sum())
        b.observe("z", forward_ad.unpack_dual(z), COMPUTED)
        if d.chance():
            b.observe("gradient", forward_ad.unpack_dual(autograd.grad(z, x)[0]), GRADIENT)
        else:
            b.do(z.backward())
            # Whether `.grad` keeps its tangent depends on whether PyTorch happens to copy it.
            b.observe("x.grad", forward_ad.unpack_dual(x.grad)[0], GRADIENT)
    d.fact("calls of the hook", seen)


def _noted(d: Draw, seen: Any, gradient: Any) -> Any:
    d.b.do(seen.append(1))
    return d.one_of(None, gradient * 2)


def overwritten(d: Draw) -> None:
    """A saved tensor is written to, which backward must notice, or survive where that is allowed."""
    b, x = d.b, d.b.let("x", d.weight(3, 4))
    allowing = autograd.graph.allow_mutation_on_saved_tensors() if d.chance(0.7) else host.contextlib.nullcontext()
    with b.attempt("backward"), b.within(allowing):
        y = b.let("y", x * 2)
        z = b.let("z", d.one_of(y.sin(), y * y, y[0].cos(), y @ y.t()).sum())
        # PyTorch overlooks a write through a view that starts elsewhere.
        b.do(d.one_of(y.mul_(3), y[:1].zero_(), y.t().add_(1), y.sin_().cos_(), None))
        b.do((z + y.sum()).backward())
    b.observe("x.grad", x.grad, GRADIENT)


def checkpointed_selectively(d: Draw) -> None:
    b, x, w = d.b, d.b.let("x", d.weight(3, 4)), d.b.let("w", d.weight(4, 4))
    checkpoints, aten = torch.utils.checkpoint, torch.ops.aten
    saved = d.some((aten.mm.default, aten.sin.default, aten.tanh.default), d.one_of(0, 1, 2))
    contexts = host.functools.partial(checkpoints.create_selective_checkpoint_contexts, saved)
    f = b.function("segment", ("t",), lambda t: (t @ w).tanh().sin() * d.one_of(t, w[0]))
    y = b.let("y", checkpoints.checkpoint(f, x, use_reentrant=False, context_fn=contexts))
    b.observe("y", y, COMPUTED)
    b.do(y.backward(probe("upstream", y, 0)))
    b.observe("gradients", [x.grad, w.grad], GRADIENT)


def of_convolutions(d: Draw) -> None:
    rank, groups = d.one_of(1, 2, 3), d.one_of(1, 2)
    x, w = d.b.let("x", d.weight(2, 2, *[5] * rank)), d.b.let("w", d.weight(4, 2 // groups, *[2] * rank))
    options = {"stride": d.one_of(1, 2), "padding": d.one_of(0, 1), "dilation": d.one_of(1, 2), "groups": groups}
    g = d.b.let("g", probe("upstream", getattr(F, f"conv{rank}d")(x, w, **options), 0))
    by_input, by_weight = (getattr(torch.nn.grad, f"conv{rank}d_{part}") for part in ("input", "weight"))
    d.b.observe("gradients", [by_input(x.shape, w, g, **options), by_weight(x, w.shape, g, **options)], _DERIVATIVE)


WRITERS: dict[str, Writer] = {
    **{
        f"autograd.functional.{name}/options": partial(functional, name)
        for name in ("jacobian", "hessian", "vjp", "jvp", "vhp", "hvp")
    },
    "autograd.gradcheck/verdicts": checked,
    "autograd.detect_anomaly/nan": anomalies,
    "autograd.graph.register_multi_grad_hook/passes": hooked_together,
    "autograd.graph.allow_mutation_on_saved_tensors/writes": overwritten,
    "utils.checkpoint.create_selective_checkpoint_contexts/gradients": checkpointed_selectively,
    "autograd.forward_ad.dual_level/backward": backward_from_duals,
    "nn.grad/convolutions": of_convolutions,
}
