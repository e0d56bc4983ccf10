"""Drawn uses of the helpers around modules: averaging, pruning, ensembles, and layers made from tensors."""

from __future__ import annotations

from typing import Any

from ...builder import host, torch
from ..api.draw import Draw, Writer
from .sample import EXACT, GRADIENT, load_weights

nn = torch.nn


def _model(d: Draw, name: str = "model") -> Any:
    model = d.b.let(name, nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Tanh(), nn.Linear(3, 2)))
    load_weights(d.b, model, d.rng, "float32")
    return model


def averaged(d: Draw) -> None:
    b, model, swa = d.b, _model(d), torch.optim.swa_utils
    single = ({"avg_fn": swa.get_ema_avg_fn(0.75)}, {"avg_fn": swa.get_swa_avg_fn()})
    together = ({"multi_avg_fn": swa.get_ema_multi_avg_fn(0.5)}, {"multi_avg_fn": swa.get_swa_multi_avg_fn()})
    # With a function for all at once, PyTorch cannot average a count.
    options = d.one_of({}, *single, *together)
    average = b.let("average", swa.AveragedModel(model, use_buffers="avg_fn" in options and d.chance(), **options))
    for _ in range(3):
        b.do([model(d.weight(5, 4)), model[0].weight.data.add_(0.25), average.update_parameters(model)])
    b.do(swa.update_bn([d.weight(5, 4), (d.weight(3, 4), 0)], average.train(d.chance())) if d.chance() else None)
    b.observe("average", [average.state_dict(), average.training, average.eval()(d.weight(2, 4))])


def pruned(d: Draw) -> None:
    b, model, prune = d.b, _model(d), nn.utils.prune
    mask = torch.arange(12).view(3, 4) % 3 > 0
    both = [(model[0], "weight"), (model[3], "weight")]
    together = prune.global_unstructured(both, prune.L1Unstructured, amount=d.one_of(0.5, 3, 99))
    steps = (together, prune.custom_from_mask(model[0], "weight", mask), prune.identity(model[3], "bias"))
    for number, step in enumerate(d.some((*steps, prune.ln_structured(model[0], "weight", 1, 1, 0)), 2)):
        with b.attempt(f"step {number}"):
            b.do(step)
        b.observe("pruned", [prune.is_pruned(model), model.state_dict(), model(d.weight(3, 4))])


def parametrized(d: Draw) -> None:
    b, model, tools = d.b, _model(d), nn.utils.parametrize
    layer, other = model[0], b.let("other", nn.Linear(4, 3, bias=False))
    by_hand = tools.register_parametrization(layer, "weight", nn.Tanh())
    b.do(d.one_of(by_hand, nn.utils.parametrizations.weight_norm(layer)))
    d.attempt("assignment", host.setattr(layer, "weight", d.dense((3, 4))))
    b.do(tools.transfer_parametrizations_and_params(layer, other, d.one_of(None, "weight")))
    with b.within(tools.cached()):
        b.observe("weights", [layer.weight, other.weight, host.copy.deepcopy(layer).weight])
        b.observe("cached", host.operator.is_(layer.weight, layer.weight), EXACT)
    b.observe("kinds", [tools.is_parametrized(other), tools.type_before_parametrizations(layer)], EXACT)


def dictionaries(d: Draw) -> None:
    b, holds_modules = d.b, d.chance()
    item = nn.Tanh if holds_modules else lambda: nn.Parameter(d.dense((1,)))
    box = b.let("box", (nn.ModuleDict if holds_modules else nn.ParameterDict)({"b": item(), "a": item()}))
    moves = [box.pop("a"), box.clear(), box.update([("c", item())]), box.update([("c",)]), box.update(3), box["z"]]
    if not holds_modules:
        others = (box | box.copy(), box.__ior__(nn.ParameterDict({"e": item()})), box.fromkeys(["k"], item()))
        moves += [box.popitem(), box.setdefault("d", item()), box.get("z", 1), *map(host.list, others)]
    for number, move in enumerate(d.some(moves, 4)):
        d.attempt(f"move {number}", move, EXACT)
        b.observe("box", [host.list(box), host.len(box), host.list(box.state_dict()), host.repr(box)], EXACT)


def from_tensors(d: Draw) -> None:
    b, table, tokens = d.b, d.b.let("table", d.weight(5, 3)), torch.tensor([[1, 4], [1, 0]])
    kind = d.one_of(nn.Embedding, nn.EmbeddingBag)
    layer = b.let("layer", kind.from_pretrained(table, freeze=d.chance(), padding_idx=d.one_of(None, 1)))
    b.observe("output", [layer(tokens), layer.weight])
    d.attempt("from a vector", kind.from_pretrained(table[0]).weight)
    synced = b.let("synced", nn.SyncBatchNorm.convert_sync_batchnorm(_model(d).eval()))
    b.observe("converted", [host.repr(synced), synced.state_dict(), synced(d.weight(2, 4))])
    head = b.let("head", nn.AdaptiveLogSoftmaxWithLoss(16, 6, [2, 4], 2.0, d.chance()))
    load_weights(b, head, d.rng, "float32")
    b.observe("classes", [head.log_prob(rows := b.let("rows", d.weight(4, 16))), head.predict(rows)])
    b.observe("uninitialized", host.repr(nn.utils.skip_init(nn.Linear, 2, 3, bias=d.chance())), EXACT)


def ensembles(d: Draw) -> None:
    b, func = d.b, torch.func
    models = [_model(d, name).train(False) for name in ("first", "second")]
    b.do([func.replace_all_batch_norm_modules_(model) for model in models] if d.chance() else None)
    state, x = b.let("state", func.stack_module_state(models)), b.let("x", d.weight(3, 4))
    f = b.function("f", ("p", "q"), lambda p, q: func.functional_call(models[0], (p, q), x).square().sum())
    b.observe("gradients and values", torch.vmap(func.grad_and_value(f))(state[0], state[1]), GRADIENT)
    g = b.function("g", ("t",), lambda t: (t * t).sin())
    linear = b.let("linear", func.linearize(g, x.detach()))
    b.observe("linearized", [linear[0], linear[1](d.dense((3, 4)))], GRADIENT)


WRITERS: dict[str, Writer] = {
    "optim.swa_utils.AveragedModel/drawn": averaged,
    "nn.utils.prune/drawn": pruned,
    "nn.utils.parametrize/drawn": parametrized,
    "nn.ParameterDict/drawn": dictionaries,
    "nn.Embedding.from_pretrained/drawn": from_tensors,
    "func.stack_module_state/drawn": ensembles,
}
