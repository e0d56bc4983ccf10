"""The rarer members of `nn.Module`, its containers and its utilities, and what each refuses."""

from __future__ import annotations

from typing import Any

from ... import host, same, torch
from ..api.tours import Tour, Tours
from .sample import load_weights

nn, utils, every = torch.nn, torch.nn.utils, torch.nn.modules.module


def _loaded(t: Tour, module: Any, name: str = "model") -> Any:
    load_weights(t.b, model := t.b.let(name, module), t.rng, "float32")
    return model


def members(t: Tour) -> None:
    b, x, model = t.b, t.b.let("x", t.weight(3, 4)), _loaded(t, nn.Sequential(nn.Linear(4, 2), nn.BatchNorm1d(2)))
    t.each(
        *(each.state_dict() for each in (model.half(), model.type(torch.float64), model.cpu())),
        model.share_memory()[0].bias.is_shared(),
    )
    t.each([host.operator.contains(host.dir(model[1]), name) for name in ("running_mean", "weight", "forward")])
    t.each([model.register_module("last", nn.Tanh()), model(x)], host.list(model.state_dict(None, "old.")))
    t.each(*(host.repr(model.load_state_dict(state, False)) for state in ({"a": x}, model.state_dict())))
    with t.stop():
        state = b.let("state", model.state_dict(prefix="module."))
        b.do(nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module."))
        t.see(host.list(state), host.sorted(state._metadata))
    with t.stop():
        get = b.function("get", ("self",), lambda self: {"note": self.note})
        put = b.function("put", ("self", "extra"), lambda self, extra: b.assign(self.note, extra["note"] + 1))
        noted = b.let("noted", t.subclass("Noted", nn.Module, get_extra_state=get, set_extra_state=put, note=1)())
        t.see(
            noted.state_dict(), noted.load_state_dict(noted.state_dict()), noted.note, noted.load_state_dict({}, False)
        )
    unready = t.subclass("Unready", nn.Module, __init__=b.function("nothing", ("self",), lambda self: None))()
    t.refuses(unready(x), host.setattr(unready, "w", model[0].bias), unready.register_buffer("b", x), nn.Module(1))
    t.refuses(model.register_parameter("w", x * 2), model.get_extra_state(), model.set_extra_state(1))
    t.refuses([model.register_state_dict_post_hook(t.function("new", "*given", lambda _: {})), model.state_dict()])
    t.refuses(
        [
            model.register_load_state_dict_post_hook(t.function("new", "*given", lambda _: 1)),
            model.load_state_dict({}, False),
        ]
    )
    t.refuses(
        model.insert(3, nn.Tanh()), model.insert(-3, nn.Tanh()), model.insert(0, 1), model + 1, model * 0, model * 1.5
    )
    t.refuses(
        nn.ParameterDict().popitem(), host.operator.setitem(nn.ParameterDict(), 1, x), nn.factory_kwargs({"size": 1})
    )
    t.each(
        host.list(host.dict(nn.ModuleDict({"b": model, "a": model}).items())),
        nn.Parameter(),
        host.len(host.operator.iadd(nn.ModuleList(), model)),
    )
    lazy = b.let("lazy", nn.LazyLinear(2))
    t.each(
        *(
            host.repr(copy(lazy.weight))
            for copy in (host.copy.deepcopy, lambda p: host.pickle.loads(host.pickle.dumps(p)))
        )
    )
    t.refuses(
        lazy.share_memory(),
        utils.weight_norm(lazy),
        utils.skip_init(nn.Tanh),
        utils.vector_to_parameters([1], model.parameters()),
    )


def conversions(t: Tour) -> None:
    """Under each of the switches of `__future__`, which parameters stay the same objects."""
    b, x, model = t.b, t.b.let("x", t.dense((3, 4))), _loaded(t, nn.Linear(4, 2))
    held, state = b.let("held", model.weight), b.let("state", {"weight": t.dense((2, 4)), "bias": t.dense((2,))})
    b.do(model(x).sum().backward())
    for switch in ("overwrite", "swap"):
        write = getattr(torch.__future__, f"set_{switch}_module_params_on_conversion")
        for change in (model.double(), model.load_state_dict(state), model.load_state_dict(state, assign=True)):
            with t.stop(), t.undoing(write, False):
                b.do([write(True), change])
                t.see(same(model.weight, held), held, model.weight, model.weight.grad)
    for rank, layout in ((2, torch.channels_last), (3, torch.channels_last_3d)):
        with t.stop():
            layer = b.let("layer", getattr(nn, f"Conv{rank}d")(2, 3, 2))
            b.do(
                [
                    getattr(utils, f"convert_conv{rank}d_weight_memory_format")(layer, layout),
                    torch.manual_seed(1),
                    layer.reset_parameters(),
                ]
            )
            t.see(layer.weight.stride(), layer.weight)


def hooks(t: Tour) -> None:
    b, x, model, seen = (
        t.b,
        t.b.let("x", t.weight(3, 4)),
        _loaded(t, nn.Sequential(nn.Linear(4, 2), nn.Tanh())),
        t.b.let("seen", []),
    )
    noted = t.function("noted", "module, *given", lambda module, given: seen.append([host.type(module), given[-1]]))
    registrations = [
        getattr(every, f"register_module_{kind}_registration_hook") for kind in ("buffer", "module", "parameter")
    ]
    with t.stop():
        for register in (every.register_module_full_backward_pre_hook, every.register_module_full_backward_hook):
            with b.within(register(noted)):
                b.do(model(x).sum().backward())
        t.see(seen)
    for register in registrations:
        with t.stop(), b.within(register(noted)):
            b.do(nn.Sequential(nn.BatchNorm1d(2)))
            t.see(seen)
    with t.stop(), b.within(registrations[0](t.function("other", "*given", lambda _: x.detach()))):
        t.see(nn.BatchNorm1d(2).running_var)
    with t.stop("gradient"):
        b.do([model[1].register_backward_hook(noted), model(x).sum().backward()])
        t.see(seen)
    for register, result in ((model.register_full_backward_hook, (x, x)), (model.register_full_backward_pre_hook, ())):
        with t.refusal():
            b.do([register(t.function("wrong", "*given", lambda _, result=result: result)), model(x).sum().backward()])
    t.refuses([model.register_forward_pre_hook(t.function("wrong", "*given", lambda _: x), with_kwargs=True), model(x)])


def utilities(t: Tour) -> None:
    b, x, model = t.b, t.b.let("x", t.dense((3, 4))), _loaded(t, nn.Linear(4, 3))
    b.do(model(x).square().sum().backward())
    grads, weights = [model.weight.grad, model.bias.grad], [model.weight, model.bias]
    total = utils.get_total_norm(grads, t.one_of(1, 2.0, float("inf")))
    t.each(
        [total, utils.clip_grads_with_norm_(weights, 0.5, total), grads], [utils.clip_grad_norm(weights, 0.5), grads]
    )
    packed = b.let("packed", utils.rnn.pack_sequence([x, x[:1]]))
    t.each(
        *(
            [getattr(packed, cast)().data, packed.is_cuda, packed.is_pinned()]
            for cast in ("cpu", "float", "half", "long", "int", "short", "char", "byte")
        )
    )
    renamed = b.let("renamed", utils.parametrizations.weight_norm(nn.Linear(4, 3)))
    t.each([renamed.load_state_dict(utils.weight_norm(model).state_dict()), renamed.weight])
    prune, parametrize, constrained = utils.prune, utils.parametrize, utils.parametrizations
    t.each(prune.L1Unstructured(0.5).prune(model.weight), prune.random_structured(model, "weight", 0, 0).weight_mask)
    t.each(
        constrained.spectral_norm(model, "bias").bias,
        utils.fuse_linear_bn_weights(*weights, x[0, :3], x[1, :3] + 1, 1e-5, x[2, :3], x[0, 1:]),
    )
    t.refuses(
        *(prune.l1_unstructured(model, "weight", amount) for amount in (-1, 13, 1.5, "a")),
        prune.ln_structured(model, "bias", 1, 2, 0),
    )
    t.refuses(
        prune.l1_unstructured(model, "weight", 1, x[0]),
        prune.global_unstructured([(model, "weight")], prune.RandomStructured, amount=1),
    )
    t.refuses(
        prune.PruningContainer().add_pruning_method(1),
        utils.weight_norm(utils.weight_norm(model)),
        utils.spectral_norm(model, n_power_iterations=0),
    )
    t.refuses(
        constrained.orthogonal(model, "bias"),
        constrained.orthogonal(model, orthogonal_map="any"),
        constrained.spectral_norm(model, dim=2),
    )
    t.refuses(constrained.weight_norm(model, "absent"), host.setattr(constrained.orthogonal(model), "weight", x[:2]))
    t.refuses(
        *(
            parametrize.register_parametrization(model, name, layer)
            for name, layer in (("absent", nn.Tanh()), ("weight", nn.Flatten(0)))
        )
    )
    t.refuses(
        host.pickle.dumps(constrained.weight_norm(model)),
        parametrize.remove_parametrizations(constrained.weight_norm(model), "weight", False),
    )
    t.refuses(
        utils.fuse_linear_bn_eval(model, nn.BatchNorm1d(3)),
        utils.fuse_linear_bn_eval(model.eval(), nn.BatchNorm1d(2).eval()),
    )
    init = nn.init
    t.each(
        *(fill(torch.empty(0, 3)) for fill in (init.kaiming_uniform_, init.orthogonal_, init.trunc_normal_)),
        init.constant(x, 2),
    )
    t.refuses(
        init.calculate_gain("leaky_relu", "a"),
        init.dirac_(x[None], 2),
        init.kaiming_normal_(x, mode="any"),
        init.eye_(x[0]),
    )
    recurrent = _loaded(t, nn.GRU(4, 2, bidirectional=t.chance()), "recurrent")
    t.each(recurrent.all_weights, recurrent.check_input(x[None], None))
    t.refuses(recurrent.check_input(x, None), recurrent.check_forward_args(x[None], x, None), nn.GRU(4, 2, proj_size=1))


def functional_steps(t: Tour) -> None:
    b, optim = t.b, torch.optim
    p, grad, first, second = (b.let(name, t.dense((2, 3))) for name in ("p", "grad", "first", "second"))
    common = {"lr": 0.1, "weight_decay": t.one_of(0.0, 0.1), "maximize": t.chance()}
    for buffer in (None, first):
        with t.stop():
            buffers = b.let("buffers", [buffer])
            b.do(optim.sgd.sgd([p], [grad], buffers, momentum=0.9, dampening=0.1, nesterov=False, **common))
            t.see(p, buffers)
    for step in (optim.adam.adam, optim.adamw.adamw):
        with t.stop():
            state = b.let("state", [[first], [second], [second * 0.5 + 1], [torch.tensor(3.0)]])
            b.do(
                step(
                    [p],
                    [grad],
                    *(state[i] for i in range(4)),
                    amsgrad=t.chance(),
                    beta1=0.9,
                    beta2=0.99,
                    eps=1e-8,
                    **common,
                )
            )
            t.see(p, state)
    b.assign(p.requires_grad_().grad, grad)
    optimizer, seen = b.let("optimizer", optim.SGD([p], 0.1)), b.let("seen", [])
    with t.stop():
        hooking = optim.optimizer
        noted = b.function("noted", ("optimizer", "args", "kwargs"), lambda *_: seen.append(p.clone()))
        with (
            b.within(hooking.register_optimizer_step_pre_hook(noted)),
            b.within(hooking.register_optimizer_step_post_hook(noted)),
        ):
            b.do(optimizer.step())
        t.see(optimizer.step(), seen)
    t.refuses([optimizer.register_step_pre_hook(t.function("wrong", "*given", lambda _: 1)), optimizer.step()])
    schedulers, other = optim.lr_scheduler, optim.SGD([first], 0.1)
    members = (1, schedulers.ReduceLROnPlateau(optimizer), schedulers.StepLR(other, 1))
    t.refuses(*(schedulers.ChainedScheduler([schedulers.StepLR(optimizer, 1), member]) for member in members))
    t.refuses(optim.Optimizer([p], {}).step(), schedulers.StepLR(1, 1), schedulers.LRScheduler(optimizer))
    t.refuses(
        schedulers.CyclicLR(optim.Adagrad([p]), 0.1, 1), schedulers.CosineAnnealingWarmRestarts(optimizer, 2).step(-1)
    )
    t.refuses(
        optim.swa_utils.get_ema_avg_fn(1.5),
        optim.swa_utils.AveragedModel(nn.Tanh(), avg_fn=host.max, multi_avg_fn=host.max),
    )
    with t.stop():
        plateau = b.let("plateau", schedulers.ReduceLROnPlateau(optimizer, patience=0, min_lr=0.02))
        b.do([optimizer.add_param_group({"params": [first]}), plateau.step(1), plateau.step(2)])
        t.see(plateau.get_last_lr())


TOURS: Tours = {
    "nn.Module/tour": members,
    "nn.Module/future_conversions": conversions,
    "nn.modules.module/global_hooks": hooks,
    "nn.utils/tour": utilities,
    "optim/tour": functional_steps,
}
