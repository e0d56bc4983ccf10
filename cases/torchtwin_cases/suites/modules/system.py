"""Programs for what every module shares: members, hooks, state dicts, conversion and containers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...builder import Builder, host, probe, same, torch
from ...program import Rule
from .sample import EXACT, GRADIENT, pattern, values

nn = torch.nn
IDENTITY = Rule("exact", "identity")
Script = Callable[[Builder], None]


def _model(b: Builder, name: str = "model") -> Any:
    """Two linear layers with one weight, around a batch norm."""
    model = b.let(name, nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3, bias=False)))
    b.assign(model[2].weight, model[0].weight)
    with b.within(torch.no_grad()), b.loop("entry", host.enumerate(model.parameters())) as entry:
        b.do(entry[1].copy_(pattern(entry[1], entry[0] + len(name))))
    return model


def _names(members: Any) -> Any:
    return host.list(host.dict(members))


def attempts(b: Builder, *calls: Any) -> None:
    """Observe each call's result, or how it is refused."""
    for number, call in enumerate(calls):
        with b.attempt(f"call {number}"):
            b.observe(f"result {number}", call)


def members(b: Builder) -> None:
    model = _model(b)
    b.assign(model.scale, nn.Parameter(torch.ones(1)))
    b.assign(model.count, nn.Buffer(torch.zeros(1), persistent=False))
    b.assign(model.again, model[0])
    b.do(model.register_buffer("mask", None))
    b.assign(model.mask, torch.ones(2))
    b.assign(model[0].bias, None)
    for walk in (model.named_parameters, model.named_buffers, model.named_modules):
        b.observe("names", [_names(walk()), _names(walk(prefix="top", remove_duplicate=False))], EXACT)
    b.observe("own", [_names(model.named_parameters(recurse=False)), _names(model.named_children())], EXACT)
    b.observe("state dict keys", host.list(model.state_dict()), EXACT)
    b.observe("repr(model)", host.repr(model), EXACT)
    b.delete(model.scale)
    attempts(
        b,
        host.hasattr(model, "scale"),
        host.setattr(model[0], "weight", torch.ones(3, 3)),
        host.setattr(model, "again", 3),
        host.setattr(model, "mask", 3),
        *(model.register_buffer(name, None) for name in ("a.b", "", "again", 3)),
        model.add_module("forward", nn.ReLU()),
        *(model.get_parameter(path) for path in ("0.weight", "1.running_mean", "7.weight")),
        *(model.get_buffer(path) for path in ("1.running_var", "0.weight")),
        *(model.set_submodule(path, nn.ReLU(), True) for path in ("again", "new", "0.weight", "")),
        nn.Module()(1),
        model.train(1),
    )


def modes(b: Builder) -> None:
    model = _model(b)
    b.do(model.eval()[1].train())
    b.do(model[1].requires_grad_(False))
    visited = b.let("visited", [])
    b.do(model.apply(b.function("visit", ("layer",), lambda m: visited.append([host.repr(m), m.training]))))
    b.observe("visited", visited, EXACT)
    b.do(model(values(4, 3)).square().sum().backward())
    b.observe("gradients", [model[0].weight.grad, model[1].weight.grad], GRADIENT)


def forward_hooks(b: Builder) -> None:
    model, log, x = _model(b), b.let("log", []), b.let("x", values(4, 3))

    def noting(name: str, parameters: tuple[str, ...], result: Callable[..., Any]) -> Any:
        def write(*args: Any) -> Any:
            b.do(log.append(name))
            return result(*args)

        return b.function(name, parameters, write)

    double = noting("double", ("m", "args"), lambda m, args: args[0] * 2)
    shift = noting("shift", ("m", "args", "kwargs"), lambda m, args, kwargs: ((args[0] + 1,), kwargs))
    square = noting("square", ("m", "args", "out"), lambda m, args, out: out * out)
    watch = noting("watch", ("m", "args", "kwargs", "out"), lambda *_: None)
    everywhere = noting("everywhere", ("m", "args", "out"), lambda *_: None)
    first = b.let("first", model[2].register_forward_pre_hook(double))
    b.do(model[2].register_forward_pre_hook(shift, prepend=True, with_kwargs=True))
    b.do(model.register_forward_hook(square))
    b.do(model.register_forward_hook(watch, prepend=True, with_kwargs=True, always_call=True))
    with b.within(nn.modules.module.register_module_forward_hook(everywhere)):
        attempts(b, model(x))
    b.do(first.remove())
    attempts(b, model(x), model(torch.ones(4, 5)), model.forward(x))
    b.observe("log", log, EXACT)


def backward_hooks(b: Builder) -> None:
    layer, log = b.let("layer", nn.PairwiseDistance()), b.let("log", [])

    def after(m: Any, grad_input: Any, grad_output: Any) -> Any:
        b.do(log.append([grad_input, grad_output]))
        return grad_input[::-1]

    b.do(layer.register_full_backward_pre_hook(b.function("triple", ("m", "grads"), lambda m, grads: (grads[0] * 3,))))
    b.do(layer.register_full_backward_hook(b.function("swap", ("m", "grad_input", "grad_output"), after)))
    x, y = b.let("x", values(2, 3)), b.let("y", values(2, 3))
    b.do(layer(x, y).sum().backward())
    b.observe("gradients", [x.grad, y.grad], GRADIENT)
    first = b.let("first", _model(b)[0])
    b.do(first.register_full_backward_hook(b.function("note", ("m", "i", "o"), lambda m, i, o: log.append([i, o]))))
    b.do(first(x.detach()).square().sum().backward())
    b.observe("log", log)
    attempts(b, layer(x, y).add_(1), layer.register_backward_hook(host.print))


def state_dicts(b: Builder) -> None:
    model, other = _model(b), _model(b, "donor_model")
    b.do(other(values(4, 3)))
    state = b.let("state", other.state_dict())
    b.observe(
        "shared memory", probe("aliases", {"entry": state["0.bias"], "bias": other[0].bias}), Rule("exact", "alias")
    )
    b.observe("metadata", state._metadata, EXACT)
    b.observe("keep_vars", same(other.state_dict(keep_vars=True, prefix="a.")["a.0.bias"], other[0].bias), IDENTITY)
    weight = b.let("weight", model[0].weight)
    partial = {"0.bias": state["0.bias"], "1.extra": weight, "0.bias.x": weight, "9.weight": weight}
    attempts(b, model.load_state_dict(partial, strict=False), model.load_state_dict(partial), model.load_state_dict([]))
    attempts(
        b, *(model.load_state_dict({"0.bias": wrong}, strict=False) for wrong in (torch.ones(4), torch.ones(1), 3))
    )
    for assign in (False, True):
        b.observe("result", model.load_state_dict(state, assign=assign), EXACT)
        b.observe("loaded", model.state_dict(keep_vars=True))
        b.observe("same weight", [same(model[0].weight, weight), same(model[2].weight, model[0].weight)], IDENTITY)


def state_dict_hooks(b: Builder) -> None:
    model, log = _model(b), b.let("log", [])
    b.do(model[1].register_state_dict_pre_hook(b.function("before", ("m", "p", "k"), lambda m, p, k: log.append(p))))
    forget = b.function("forget", ("m", "s", "p", "meta"), lambda m, s, p, _: host.operator.delitem(s, p + "bias"))
    b.do(model[0].register_state_dict_post_hook(forget))
    state = b.let("state", model.state_dict())
    b.observe("keys", host.list(state), EXACT)
    names = ("m", "s", "p", "meta", "strict", "missing", "unexpected", "errors")
    b.do(
        model[0].register_load_state_dict_pre_hook(b.function("note", names, lambda m, s, *_: log.append(host.list(s))))
    )
    attempts(b, model.load_state_dict(state))
    b.do(model.register_load_state_dict_post_hook(b.function("excuse", ("m", "keys"), lambda m, keys: keys[0].clear())))
    attempts(b, model.load_state_dict(state))
    b.observe("log", log, EXACT)


def conversion(b: Builder) -> None:
    model = _model(b)
    b.do(model(values(4, 3)).square().sum().backward())
    weight, grad = b.let("weight", model[0].weight), b.let("grad", model[0].weight.grad)
    casts = model.double(), model.to("cpu", torch.float16), model.to(torch.ones(1)), model.bfloat16(), model.float()
    for cast in casts:
        b.do(cast)
        b.observe(
            "kept", [same(model[0].weight, weight), same(model[2].weight, weight), same(weight.grad, grad)], IDENTITY
        )
        b.observe("state", [model.state_dict(), grad], Rule("metadata"))
    attempts(b, model.to(torch.int32))
    conv = b.let("conv", nn.Conv2d(3, 2, 2).to(memory_format=torch.channels_last))
    b.observe("strides", conv.weight.stride(), EXACT)


def meta_device(b: Builder) -> None:
    with b.within(torch.device("meta")):
        model = b.let("model", nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Embedding(2, 3), nn.GRU(2, 2)))
    b.observe("no draws", torch.rand(2))
    b.observe("on meta", [model[0].weight.is_meta, model[1].num_batches_tracked.is_meta], EXACT)
    b.observe("shape", host.tuple(model[:2](torch.empty(4, 3, device="meta")).shape), EXACT)
    attempts(b, model.to("cpu"))
    b.observe("emptied", host.copy.deepcopy(model).to_empty(device="cpu").state_dict(), Rule("metadata"))
    b.do(model[0].load_state_dict({"weight": values(3, 3), "bias": values(3)}, assign=True))
    b.observe("assigned", model[0](values(2, 3)))


def copies(b: Builder) -> None:
    model = _model(b)
    for copied in (host.copy.deepcopy(model), host.pickle.loads(host.pickle.dumps(model))):
        twin = b.let("twin", copied)
        b.observe("tied", [same(twin[0].weight, twin[2].weight), same(twin[0].weight, model[0].weight)], IDENTITY)
        b.observe("still a parameter", host.isinstance(twin[0].weight, nn.Parameter), EXACT)
        b.observe("state", twin.state_dict(keep_vars=True))


def lazy(b: Builder) -> None:
    layer = b.let("layer", nn.LazyLinear(2))
    weight = b.let("weight", layer.double().weight)
    attempts(b, host.repr(weight), weight.shape, weight + 1, layer.has_uninitialized_params())
    b.do(layer(torch.ones(3, dtype=torch.float64)))
    b.observe("became", [host.repr(layer), host.repr(host.type(weight).__name__), same(weight, layer.weight)], EXACT)
    b.observe("weight", weight, Rule("metadata"))


def module_lists(b: Builder) -> None:
    for kind in (nn.Sequential(nn.ReLU(), nn.Tanh()), nn.ModuleList([nn.ReLU(), nn.Tanh()])):
        box = b.let("box", kind)
        edits = box.append(nn.ELU()), box.insert(1, nn.SiLU()), box.extend(box[:1]), box.pop(-2), box.append(box[-1])
        for edit in (*edits, host.operator.setitem(box, -1, nn.GELU()), host.operator.delitem(box, slice(0, 2))):
            b.do(edit)
            b.observe("repr(box)", [host.repr(box), host.len(box)], EXACT)
        attempts(b, *map(host.repr, (box[1:], box + box, box * 2, box[9], box.append(3), box.extend(3))))


def dicts(b: Builder) -> None:
    for kind, make in ((nn.ModuleDict, nn.ReLU()), (nn.ParameterDict, torch.ones(2))):
        box = b.let("box", kind({"b": make, "a": make}))
        for edit in (box.update([("z", make), ("c", make)]), box.pop("a"), host.operator.delitem(box, "z")):
            b.do(edit)
            b.observe("repr(box)", [host.repr(box), host.list(box.keys()), host.list(box.state_dict())], EXACT)
        attempts(b, box["q"], box.update(3), box.update([1]), box.update([(1, 2, 3)]))
    numbered = b.let("numbered", nn.ParameterList([torch.ones(2), 3]).append(torch.zeros(1, 2)))
    attempts(b, host.repr(numbered), numbered[-1], host.len(numbered[1:]), numbered[3], numbered())


SCRIPTS: dict[str, Script] = {
    f"nn.Module/{script.__name__}": script
    for script in (
        *(members, modes, forward_hooks, backward_hooks, state_dicts, state_dict_hooks),
        *(conversion, meta_device, copies, lazy, module_lists, dicts),
    )
}
