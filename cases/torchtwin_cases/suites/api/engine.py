"""The rarer ways into autograd: options of the engine, hooks, a user's Function, checks, scaling and checkpoints."""

from __future__ import annotations

from typing import Any

from ... import Data, host, torch
from .tours import Tour, Tours

autograd, func, forward_ad = torch.autograd, torch.func, torch.autograd.forward_ad


def _function(t: Tour, name: str, **rules: Any) -> Any:
    """A Function with these rules, each of which is a signature and a writer, or else a plain attribute."""
    members = {
        key: host.staticmethod(t.function(key, *rule)) if type(rule) is tuple else rule for key, rule in rules.items()
    }
    return t.subclass(name, autograd.Function, **members)


def _after(t: Tour, step: Any, result: Any) -> Any:
    t.b.do(step)
    return result


def passes(t: Tour) -> None:
    b, x, w = t.b, t.b.let("x", t.weight(3, 4)), t.b.let("w", t.weight(4, 4))
    y, idle, seeds = b.let("y", t.chain(x, w)), b.let("idle", t.weight(2)), b.let("seeds", t.dense((2, 3, 4)))
    t.each(autograd.grad(y, (x, w), seeds, is_grads_batched=True), autograd.grad(y.sum(), {"x": x, "w": w}))
    t.each(autograd.grad(y.sum(), (x, idle), materialize_grads=True, create_graph=t.chance()))
    t.each(autograd.grad(y, (x, idle), seeds, is_grads_batched=True, allow_unused=True))
    t.each(autograd.grad(y.sum(), x, only_inputs=False), autograd.graph.get_gradient_edge(x).node.variable)
    with t.stop("gradient"):
        b.do(autograd.backward(y, grad_variables=seeds[0]))
        t.see_gradients(x, w)
    t.refuses(autograd.backward(y, seeds[0], grad_variables=seeds[0]))
    t.refuses(
        autograd.grad(y.sum(), x, allow_unused=False, materialize_grads=True), autograd.graph.get_gradient_edge(seeds)
    )
    t.refuses(
        autograd.grad(y, x, seeds[0], is_grads_batched=True),
        autograd.graph.register_multi_grad_hook([x], host.len, mode="some"),
    )
    t.refuses(host.getattr(y.grad_fn, "variable"), seeds.register_hook(host.abs))
    for register, result in (
        (y.register_hook, 1),
        (y.register_hook, seeds),
        (x.register_post_accumulate_grad_hook, seeds),
        (y.grad_fn.register_prehook, 1),
        (y.grad_fn.register_prehook, (seeds[0], seeds[0])),
        (y.grad_fn.register_hook, (1,) * 5),
    ):
        with t.refusal():
            b.do(register(t.function("hook", "*given", lambda _, result=result: result)))
            b.do(y.sum().backward())
    with t.refusal(), b.within(autograd.graph.saved_tensors_hooks(torch.Tensor.zero_, torch.clone)):
        b.do(x * seeds)
    with (
        t.refusal(),
        b.within(autograd.graph.disable_saved_tensors_hooks("no")),
        b.within(autograd.graph.save_on_cpu()),
    ):
        b.do(x * x)
    with t.refusal(), b.within(autograd.graph.allow_mutation_on_saved_tensors()):
        b.do(autograd.graph.allow_mutation_on_saved_tensors().__enter__())
    with t.refusal():
        with b.within(autograd.graph.allow_mutation_on_saved_tensors()):
            z = b.let("z", x.sin().sum())
        b.do(z.backward())


def generators(t: Tour) -> None:
    """A mode that decorates a generator holds while it runs, and not between its items."""
    b, state = t.b, [torch.is_grad_enabled(), torch.is_inference_mode_enabled()]
    ask = b.function("ask", ("given",), lambda given: [given, *state])
    steps = b.let("steps", host.eval("lambda: ask((yield ask((yield ask(0)))))", {"ask": ask}))
    for mode in (torch.no_grad(), torch.inference_mode(), torch.enable_grad(), torch.set_grad_enabled(False)):
        for end in ("close", "throw", "send"):
            with t.stop(), t.undoing(torch.set_grad_enabled, True):
                running = b.let("running", mode(steps)())
                t.see(host.next(running), state, running.send(1), state)
                t.attempt(
                    "the end", getattr(running, end)(*{"close": (), "throw": (host.KeyError(),), "send": (2,)}[end])
                )
                t.see(state)
    threads = autograd.is_multithreading_enabled()
    with t.stop():
        with b.within(autograd.set_multithreading_enabled(False)):
            t.see(threads)
        t.see(threads)


def misused_functions(t: Tour) -> None:
    b, x = t.b, t.b.let("x", t.weight(3))
    doubled, tripled = ("ctx, x", lambda ctx, x: x * 2), ("ctx, g", lambda ctx, g: g * 3)
    for rules in (
        {},
        {"forward": doubled},
        {"forward": doubled, "backward": tripled, "vjp": tripled},
        {"forward": doubled, "backward": ("ctx, g", lambda ctx, g: (g, g))},
        {"forward": doubled, "backward": ("ctx, g", lambda ctx, g: ())},
        {"forward": doubled, "backward": ("ctx, g", lambda ctx, g: 1.0)},
        {"forward": doubled, "backward": ("ctx, g", lambda ctx, g: g[:2])},
        {"forward": doubled, "backward": ("ctx, g", lambda ctx, g: g * 1j)},
        {"forward": ("ctx, x", lambda ctx, x: _after(t, ctx.save_for_backward(1), x * 2)), "backward": tripled},
        {"forward": ("ctx, x", lambda ctx, x: _after(t, ctx.mark_dirty(x), x * 2)), "backward": tripled},
    ):
        with t.refusal():
            b.do(_function(t, "Faulty", **rules).apply(x * 1).sum().backward())
    with t.stop("gradient"):
        b.do(_function(t, "ByVjp", forward=doubled, vjp=tripled).apply(x).sum().backward())
        t.see_gradients(x)
    once = host.staticmethod(autograd.function.once_differentiable(t.function("rule", *tripled)))
    sound = _function(t, "Once", forward=doubled, backward=once)
    for loss in (sound.apply(x).sum(), sound.apply(x).square().sum()):
        t.each(*(autograd.grad(loss, x, create_graph=keeps) for keeps in (False, True)))
    t.refuses(autograd.grad(sound.apply(x).square().sum(), x, create_graph=True)[0].sum().backward())
    t.refuses(sound()(x), torch.vmap(sound.apply)(x), func.jvp(sound.apply, (x,), (x,)))
    with t.refusal(), b.within(forward_ad.dual_level()):
        b.do(sound.apply(forward_ad.make_dual(x, x)))
    with t.refusal(), b.within(forward_ad.dual_level()):
        b.do(forward_ad.enter_dual_level())
    for tangent in (x[:2], torch.ones(3, dtype=torch.int64)):
        with t.refusal(), b.within(forward_ad.dual_level()):
            b.do(forward_ad.make_dual(x, tangent))
    t.refuses(forward_ad.make_dual(x, x), forward_ad.exit_dual_level())


def transformed_functions(t: Tour) -> None:
    """Two transforms in a row over a Function, whose batching rule is its own or generated."""
    b, x, v = t.b, t.b.let("x", t.dense((2, 3))), t.b.let("v", t.dense((2, 3)))

    def keep(ctx: Any, inputs: Any, output: Any) -> None:
        b.do([ctx.save_for_backward(inputs[0]), ctx.save_for_forward(inputs[0])])

    rules = {
        "forward": ("x, scale", lambda x, scale: x.sin() * scale),
        "setup_context": ("ctx, inputs, output", keep),
        "backward": ("ctx, g", lambda ctx, g: (g * ctx.saved_tensors[0].cos() * 2, None)),
        "jvp": ("ctx, tangent, none", lambda ctx, tangent, none: tangent * ctx.saved_tensors[0].cos() * 2),
    }
    own = ("info, dims, x, scale", lambda info, dims, x, scale: (x.sin() * scale, dims[0]))
    function = _function(t, "Sine", **rules, generate_vmap_rule=True)
    f = b.function("f", ("u",), lambda u: function.apply(u, 2.0))
    pushed = b.function("pushed", ("u",), lambda u: func.jvp(f, (u,), (u * u,))[1])
    t.each(func.jacrev(torch.vmap(f))(x), func.jvp(torch.vmap(f), (x,), (v,)), func.jacrev(pushed)(x[0]))
    # Not forward mode twice, for which PyTorch gives zeros: it does not differentiate a Function's `jvp`.
    t.each(func.jacfwd(func.jacrev(f))(x[0]), func.jacrev(func.jacfwd(f))(x[0]), func.jacrev(func.jacrev(f))(x[0]))
    with t.stop("gradient"):
        with b.within(forward_ad.dual_level()):
            dual = b.let("dual", forward_ad.make_dual(x.requires_grad_(), v.requires_grad_()))
            t.see(pair := b.let("pair", forward_ad.unpack_dual(f(dual))))
        b.do((pair[0] * pair[1]).sum().backward())
        t.see_gradients(x, v)
    with t.stop():
        t.see(torch.vmap(_function(t, "Mapped", **rules, vmap=own).apply, (1, None))(x, 2.0))
    for extra in ({}, {"vmap": own, "generate_vmap_rule": True}, {"vmap": (own[0], lambda *given: given[2])}):
        with t.refusal():
            b.do(torch.vmap(_function(t, "Faulty", **rules, **extra).apply, (0, None))(x, 2.0))


def refused_transforms(t: Tour) -> None:
    x, sin, total, functional = t.b.let("x", t.dense((2, 3))), torch.sin, torch.sum, autograd.functional
    first = t.b.function("first", ("tree",), lambda tree: tree["a"][0] + tree["b"])
    tree = {"a": [x, x], "b": x.t()}
    t.each(torch.vmap(first, ({"a": 0, "b": 1},))(tree), torch.vmap(first, ({"a": [0, None], "b": 1},), 1)(tree))
    t.each(torch.vmap(torch.rand_like, randomness="same", chunk_size=1)(x), functional.vjp(total, x))
    t.refuses(*(torch.vmap(first, dims)(tree) for dims in (({"a": 0},), ({"a": 0.5, "b": 1},), (0, 0), [0])))
    t.refuses(torch.vmap(sin, randomness="any")(x), torch.vmap(sin, chunk_size=0)(x), func.jacrev(sin, chunk_size=0)(x))
    t.refuses(
        *(func.grad(total, argnums)(x) for argnums in (1, -2, (0, 0), ())),
        func.grad(sin)(x),
        func.grad(total)(x.long()),
    )
    t.refuses(
        func.grad(total, has_aux=True)(x), func.vjp(torch.argmax, x), func.vjp(sin, x)[1](x[0]), func.vjp(host.len, x)
    )
    t.refuses(func.jvp(sin, x, x), func.jvp(sin, (x,), (x, x)), func.jvp(torch.ones_like, (x,), (x,), strict=True))
    t.refuses(func.jacrev(sin)(x * 1j), func.jacfwd(sin)(x * 1j), func.jacfwd(sin, randomness="any")(x))
    t.refuses(functional.jacobian(sin, [1.0]), functional.hessian(sin, x), functional.jacobian(sin, x, strategy="any"))
    t.refuses(functional.jacobian(sin, x, strategy="forward-mode"), functional.hessian(total, x, strict=True))
    for misuse in (torch.Tensor.requires_grad_, torch.Tensor.item, torch.nonzero):
        t.refuses(torch.vmap(misuse)(x))
    layer = t.b.let("layer", torch.nn.Linear(3, 1))
    t.refuses(*(func.functional_call(layer, given, x) for given in (1, [{"bias": x[0]}] * 2, {"bias": 1.0})))
    t.refuses(
        func.stack_module_state([]), func.stack_module_state([layer, torch.nn.Linear(3, 1).requires_grad_(False)])
    )


def checks(t: Tour) -> None:
    b, check = t.b, autograd.gradcheck
    x = b.let("x", Data.of(t.rng.uniform(0.5, 2, (2, 2)), "float64", requires_grad=True))
    t.each(
        check(torch.sin, x, check_batched_grad=True),
        check(torch.sin, x, check_forward_ad=True, check_batched_forward_grad=True),
    )
    sparse = b.let("sparse", x.detach().tril().to_sparse().requires_grad_())
    for masked in (True, False):
        dense = b.function("dense", ("s",), lambda s, masked=masked: s.to_dense(masked_grad=masked).sin())
        t.each(check(dense, sparse, masked=masked))
    t.refuses(check(torch.sin, x.detach()), check(torch.sin, x[:1].expand(2, 2)), check(torch.sin, x.float(), eps=1e-9))
    t.refuses(check(torch.sin, x, check_backward_ad=False), check(torch.sin, x, check_batched_forward_grad=True))
    forward = ("ctx, x", lambda ctx, x: _after(t, ctx.set_materialize_grads(False), x * 2))
    with t.refusal():
        b.do(check(_function(t, "Unready", forward=forward, backward=("ctx, g", lambda ctx, g: g.mul(2))).apply, x))


def scalers(t: Tour) -> None:
    b, w = t.b, t.b.let("w", t.weight(4))
    for options in ({"enabled": False}, {}):
        for fused in (False, True):
            for unscales, factor in ((False, 1.0), (True, 1.0), (t.chance(), float("inf"))):
                with t.stop():
                    scaler = b.let("scaler", torch.amp.GradScaler("cpu", init_scale=4.0, growth_interval=1, **options))
                    optimizer = b.let(
                        "optimizer", t.one_of(torch.optim.SGD, torch.optim.Adam)([w], lr=0.1, fused=fused)
                    )
                    b.do(torch.autograd.backward(scaler.scale([w.square().sum() * factor, w.sum()])))
                    b.do([scaler.unscale_(optimizer) if unscales else None, scaler.step(optimizer), scaler.update()])
                    t.see(w, scaler.get_scale(), scaler.is_enabled(), scaler.load_state_dict(scaler.state_dict()))
    scaler, optimizer = b.let("scaler", torch.amp.GradScaler("cpu")), b.let("optimizer", torch.optim.SGD([w]))
    for name, value in (("growth_factor", 3.0), ("backoff_factor", 0.25), ("growth_interval", 7)):
        t.each([getattr(scaler, f"set_{name}")(value), getattr(scaler, f"get_{name}")(), scaler.state_dict()])
    scaled = scaler.scale(w.sum()).backward()
    t.refuses(
        [scaled, scaler.step(optimizer, closure=host.float)], [scaled, scaler.step(optimizer), scaler.step(optimizer)]
    )
    t.refuses([scaled, scaler.update()], scaler.load_state_dict({}), scaler.scale(1.0))
    t.refuses(torch.amp.GradScaler("cpu", growth_factor=1.0), torch.amp.GradScaler("cpu", backoff_factor=1.0))
    t.refuses(
        torch.autocast(torch.device("cpu")), torch.is_autocast_enabled("nowhere"), torch.set_autocast_cache_enabled(1)
    )
    with t.stop(), b.within(torch.autocast("cpu", torch.float64)):
        t.see(w @ w)


def checkpoints(t: Tour) -> None:
    b, tools, x, w = t.b, torch.utils.checkpoint, t.b.let("x", t.weight(3, 4)), t.b.let("w", t.weight(4, 4))
    segment = b.function("segment", ("u",), lambda u: t.chain(u, w))
    pure = b.function("pure", ("u",), lambda u: (u @ w).tanh().sin())  # a saved result must not be written
    policies = (tools.CheckpointPolicy.MUST_SAVE, tools.CheckpointPolicy.PREFER_RECOMPUTE)
    policy = t.function("policy", "*args, **kwargs", lambda *_: t.one_of(*policies))
    selective = host.functools.partial(tools.create_selective_checkpoint_contexts, policy)
    t.each_with_gradients(
        [x, w], tools.checkpoint(segment, x), tools.checkpoint(segment, x, use_reentrant=False, debug=True)
    )
    t.each_with_gradients([x, w], tools.checkpoint(pure, x, use_reentrant=False, context_fn=selective))
    for setting in (tools.set_checkpoint_early_stop(False), tools.set_checkpoint_debug_enabled(True)):
        with t.stop("gradient"):
            with b.within(setting):
                y = b.let("y", tools.checkpoint(segment, x, use_reentrant=False))
            b.do(y.square().sum().backward())
            t.see_gradients(x, w)
    t.refuses(tools.checkpoint(segment, x, use_reentrant=True, debug=True), tools.detach_variable([x]))
    t.refuses(tools.checkpoint(segment, x, use_reentrant=False, determinism_check="any"))
    t.refuses(autograd.grad(tools.checkpoint(segment, x, use_reentrant=True).sum(), x))
    t.refuses(*map(tools.create_selective_checkpoint_contexts, ([torch.ops.aten.mm], 1)))
    for debug in (False, True):
        with t.refusal():
            rows = b.let("rows", [1, 2])
            changing = b.function("changing", ("u",), lambda u, rows=rows: u[: rows.pop()].sin())
            b.do(tools.checkpoint(changing, x, use_reentrant=False, debug=debug).sum().backward())


TOURS: Tours = {
    "autograd.grad/tour": passes,
    "no_grad/tour": generators,
    "autograd.Function/tour": misused_functions,
    "autograd.Function/transformed": transformed_functions,
    "vmap/tour": refused_transforms,
    "autograd.gradcheck/tour": checks,
    "amp.GradScaler/tour": scalers,
    "utils.checkpoint.checkpoint/tour": checkpoints,
}
