"""Modes and wrappers that change what autograd records, or in which precision ops run."""

from __future__ import annotations

import math
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from ... import Rule, host, probe, same, torch
from .draw import COMPUTED, GRADIENT, Draw, F, Writer

_METADATA = Rule("metadata")


def _leaves(d: Draw) -> tuple[Any, Any]:
    return d.b.let("x", d.weight(3, 4)), d.b.let("w", d.weight(4, 4))


def _gradients(d: Draw, y: Any, rule: Rule = GRADIENT, **leaves: Any) -> None:
    with d.b.attempt("backward"):
        d.b.do(y.backward(probe("upstream", y, 0)))
    for name, leaf in leaves.items():
        d.b.observe(f"{name}.grad", leaf.grad, rule)


def _mode(d: Draw) -> Any:
    flag = d.chance()
    return d.one_of(torch.no_grad(), torch.enable_grad(), torch.set_grad_enabled(flag), torch.inference_mode(flag))


def _state() -> list[Any]:
    return [torch.is_grad_enabled(), torch.is_inference_mode_enabled()]


def nested(d: Draw) -> None:
    """Grad modes inside one another, which an exception may leave."""
    b, (x, w), depth = d.b, _leaves(d), d.one_of(1, 2, 3)
    with b.attempt("the block"), ExitStack() as stack:
        for _ in range(depth):
            stack.enter_context(b.within(_mode(d)))
            d.fact("modes", _state())
        y = b.let(
            "y", d.one_of(d.chain(x, w), x.t(), x[0], x.clone(), torch.ones(2, requires_grad=True), x.to(x.dtype))
        )
        b.do(x.view(5) if d.chance(0.3) else None)
    d.fact("modes afterwards", _state())
    b.observe("y", y, COMPUTED)
    d.fact("y's kind", [y.is_leaf, y.is_inference(), same(y.grad_fn, None)], "requires_grad")


def decorated(d: Draw) -> None:
    b, (x, w) = d.b, _leaves(d)
    function = b.function("function", ("t",), lambda t: [_state(), d.chain(t, w)])
    for _ in range(d.one_of(1, 2)):
        decorator = _mode(d) if d.chance(0.8) else d.one_of(torch.no_grad, torch.enable_grad, torch.inference_mode)
        function = b.let("function", decorator(function))
        d.fact("modes after decorating", _state())
    with b.within(_mode(d)):
        b.observe("result", function(x), COMPUTED)
        d.attempt("a call that raises", function(None))
        d.fact("modes after the calls", _state())


def inference_tensors(d: Draw) -> None:
    """What a tensor from inference mode may do outside it."""
    b, (x, w) = d.b, _leaves(d)
    plain = b.let("plain", d.dense((3, 4)))
    with b.within(torch.inference_mode()):
        y = b.let("y", d.one_of(d.chain(x, w), plain.t().t(), plain.clone(), plain.add_(1), torch.ones(3, 4)))
    uses = (y * x, y + x, y.clone().mul_(x), y.requires_grad_(), plain.copy_(y), y.detach())
    # A write comes last, since PyTorch makes it before refusing it.
    for number, use in enumerate([*d.some(uses, 3), d.one_of(y.add_(1), y[0].zero_())]):
        with b.attempt(f"use {number}"):
            z = b.let("z", use)
            b.observe("z", z, COMPUTED)
            d.fact("z.is_inference()", z.is_inference())


def checkpointed(d: Draw) -> None:
    b, (x, w), calls = d.b, _leaves(d), d.b.let("calls", [])

    def segment(t: Any, scale: Any) -> Any:
        b.do(calls.append(torch.is_grad_enabled()))
        return d.chain(t, w, dropout=True) * scale

    function = b.function("segment", ("t", "scale"), segment)
    options = {"use_reentrant": d.chance(), "preserve_rng_state": d.chance(0.8)}
    b.do(torch.manual_seed(d.one_of(1, 2, 3)))
    y = x.detach() if d.chance(0.2) else x
    for _ in range(d.one_of(1, 2)):
        y = b.let("y", torch.utils.checkpoint.checkpoint(function, y, d.one_of(0.5, w[3]), **options))
    b.observe("y", y, COMPUTED)
    b.do(torch.rand(3))
    _gradients(d, y, x=x, w=w)
    d.fact("calls", calls)
    d.fact("next draw", torch.rand(2), "generator")


def checkpointed_in_sequence(d: Draw) -> None:
    b, (x, w) = d.b, _leaves(d)
    stages = [b.function(f"stage{i}", ("t",), lambda t: d.chain(t, w, dropout=True)) for i in range(d.one_of(3, 4, 5))]
    b.do(torch.manual_seed(1))
    y = b.let("y", torch.utils.checkpoint.checkpoint_sequential(stages, d.one_of(1, 2, 3), x, use_reentrant=d.chance()))
    b.observe("y", y, COMPUTED)
    _gradients(d, y, x=x, w=w)


def saved_tensors(d: Draw) -> None:
    """Which tensors an op saves is its own affair, so hooks are seen by their effect on a product's gradients."""
    b, (x, w) = d.b, _leaves(d)
    pack = b.function("pack", ("t",), lambda t: [t.detach() * d.one_of(1, 2)])
    unpack = b.function("unpack", ("packed",), lambda packed: packed[0] + d.one_of(0, 1))
    graph = torch.autograd.graph
    hooks = graph.saved_tensors_hooks(pack, unpack)
    with ExitStack() as stack:
        for context in d.one_of([hooks], [hooks], [graph.save_on_cpu(), hooks], [hooks, graph.save_on_cpu()]):
            stack.enter_context(b.within(context))
        y = b.let("y", d.one_of(x @ w, x * w[0]))
    _gradients(d, b.let("z", d.chain(y, w)), x=x, w=w)
    with b.attempt("hooks where they are disabled"), b.within(graph.disable_saved_tensors_hooks("off")):
        b.do(hooks.__enter__())
        b.do(hooks.__exit__())


def autocast_regions(d: Draw) -> None:
    """Regions inside one another, and a weight that changes between two of them or within one."""
    b, (x, w), dtype = d.b, _leaves(d), d.one_of("bfloat16", "float16")
    rule = replace(COMPUTED, kind="solver", precision="bfloat16")
    for _ in range(2):
        with b.within(torch.autocast("cpu", getattr(torch, dtype), cache_enabled=d.chance(0.7))):
            y = b.let("y", F.linear(x, w))
            with b.within(torch.autocast("cpu", d.one_of(None, torch.float16), enabled=d.chance())):
                d.fact("state", [torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")])
                # Not of the leaves themselves, for which PyTorch would reuse the outer region's cast.
                products = (x * 1) @ w.t(), x.double() @ w.double()
                b.observe("inner", d.one_of(*products, F.mse_loss(y, x), torch.cat([x, y])), rule)
            with b.within(torch.autocast("cpu", enabled=False)):
                exact = b.let("exact", (u := b.let("u", d.weight(3, 4))) @ (w / 3))
            b.observe("y", y, rule)
        b.observe("gradient in float32", torch.autograd.grad(exact, u, probe("upstream", exact, 1)), GRADIENT)
        _gradients(d, y, replace(rule, symptom="gradient"), x=x, w=w)
        with b.within(torch.no_grad()):
            b.do(w.mul_(0.5))
    function = b.let("function", torch.autocast("cpu")(b.function("product", ("t",), lambda t: t @ w)))
    b.observe("decorated", [function(x), x @ w], _METADATA)


def scaled_steps(d: Draw) -> None:
    b, (x, w) = d.b, _leaves(d)
    options = {
        "init_scale": d.one_of(4.0, 65536.0),
        "growth_factor": d.one_of(2.0, 4.0),
        "backoff_factor": d.one_of(0.5, 0.125),
        "growth_interval": d.one_of(1, 2, 3),
        "enabled": (enabled := d.chance(0.9)),
    }
    scaler = b.let("scaler", torch.amp.GradScaler("cpu", **options))
    kinds = [d.one_of(torch.optim.SGD([p], 0.25, 0.5), torch.optim.Adam([p], 0.25, eps=0.5)) for p in (x, w)]
    optimizers = [b.let(f"opt{index}", kind) for index, kind in enumerate(kinds)]
    for _ in range(6):
        b.do(scaler.scale(d.chain(x, w).mean()).backward())
        if enabled and d.chance(0.3):
            b.assign(d.one_of(x, w).grad[1, 2], d.one_of(math.inf, -math.inf, math.nan))
        for optimizer in optimizers:
            for _ in range(d.one_of(0, 0, 1, 1, 2)):
                d.attempt("unscale_", scaler.unscale_(optimizer))
            b.do(scaler.step(optimizer))
        b.observe("gradients", [x.grad, w.grad], GRADIENT)
        b.do(scaler.update(8.0 if d.chance(0.1) else None))
        b.observe("parameters", [x, w], COMPUTED)
        d.fact("state", [scaler.get_scale(), scaler.state_dict()], "state")
        b.do([optimizer.zero_grad() for optimizer in optimizers])
        if d.chance(0.2):
            state = b.let("state", scaler.state_dict())
            b.do(b.let("scaler", torch.amp.GradScaler("cpu", enabled=enabled)).load_state_dict(state))


def default_dtype(d: Draw) -> None:
    """Whatever makes floats out of numbers or integers follows the default."""
    b, whole = d.b, d.b.let("whole", d.dense((3,), d.one_of("int64", "uint8", "bool")))
    b.do(torch.set_default_dtype(getattr(torch, d.one_of("float64", "float16", "bfloat16"))))
    made = (
        *(torch.tensor([0.5]), torch.Tensor([1, 2]), torch.ones(2), torch.arange(0.0, 2), torch.linspace(0, 1, 3)),
        *(torch.rand(2), torch.eye(2), torch.full((2,), 1.5), whole / 2, whole * 0.5, whole.exp(), whole.sqrt()),
        *(torch.nn.Linear(2, 2).weight, torch.where(whole > 0, 1.0, 0.0), torch.scalar_tensor(1), torch.as_tensor(0.5)),
    )
    b.observe("made", d.some(made, 6), _METADATA)
    d.fact("default", [torch.get_default_dtype(), host.float(torch.finfo().eps)])


WRITERS: dict[str, Writer] = {
    "no_grad/nested": nested,
    "no_grad/decorator": decorated,
    "inference_mode/tensors": inference_tensors,
    "utils.checkpoint.checkpoint/gradients": checkpointed,
    "utils.checkpoint.checkpoint_sequential/gradients": checkpointed_in_sequence,
    "autograd.graph.saved_tensors_hooks/gradients": saved_tensors,
    "autocast/regions": autocast_regions,
    "amp.GradScaler/steps": scaled_steps,
    "set_default_dtype/results": default_dtype,
}
