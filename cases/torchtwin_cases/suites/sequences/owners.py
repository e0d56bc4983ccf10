"""Moves on the owners of parameters: modules and optimizers."""

from __future__ import annotations

from typing import Any

from ...builder import host, same, torch
from ...program import Rule
from .world import Known, NotNow, Owner, World

# A large eps keeps the adaptive rules smooth where a gradient cancels to nearly 0.
_SMOOTH = {"lr": 0.25, "eps": 0.5}
OPTIMIZERS: dict[str, tuple[dict[str, Any], ...]] = {
    "SGD": ({"lr": 0.5}, {"lr": 0.5, "momentum": 0.5}, {"lr": 0.5, "weight_decay": 0.5}),
    "Adam": (_SMOOTH, _SMOOTH | {"amsgrad": True}),
    "AdamW": (_SMOOTH | {"weight_decay": 0.5},),
    "Adagrad": (_SMOOTH,),
    "RMSprop": (_SMOOTH | {"momentum": 0.5},),
}


def _some_parameters(w: World, need: Any) -> list[Known]:
    candidates = [t for t in w.tensors if need(t) and not t.opaque]
    return [t for t in candidates if w.chance(0.7)] or [w.pick(candidates)]


def _attach(w: World, owner: Owner, member: Known) -> None:
    name = f"w{len(owner.members)}"
    with w.attempt("attach"):  # a parameter that has gained a history is refused
        w.b.assign(getattr(owner.it, name), member.it)
    owner.members[name] = member


def module(w: World) -> None:
    """A module of some parameters, often with an earlier module as its child."""
    members, owner = _some_parameters(w, lambda t: t.parameter), Owner(w.name("net"))
    w.b.let(owner.name, torch.nn.Module())
    for member in members:
        _attach(w, owner, member)
    if w.modules and w.chance(0.6):
        w.b.assign(owner.it.child, w.pick(w.modules).it)
    w.modules.append(owner)


def tie(w: World) -> None:
    """Put a parameter into a module under a further name."""
    owner, member = w.pick(w.modules), w.tensor(lambda t: t.parameter)
    _attach(w, owner, member)
    w.b.observe("names", host.list(host.dict(owner.it.named_parameters())), Rule("exact", "structure"))


def fetch(w: World) -> None:
    """Name a module's parameter, to see whether it is still the tensor that was put in."""
    owner = w.pick(w.modules)
    name, member = w.pick(list(owner.members.items()))
    facts = {"tracked": member.tracked, "has_grad": member.has_grad}
    w.derive("p", getattr(owner.it, name), member.shape, member.dtype, parameter=True, **facts)


def convert(w: World) -> None:
    """A module's change of dtype keeps its parameters, and their gradients, the same objects."""
    owner, dtype = w.pick(w.modules), w.pick(("float32", "float64"))
    if w.dtype.startswith("complex"):
        raise NotNow
    short = owner.it.float() if dtype == "float32" else owner.it.double()
    with w.attempt("convert"):
        w.b.do(short if w.chance(0.5) else owner.it.to(getattr(torch, dtype)))
    for name, member in owner.members.items():
        member.dtype = dtype
        if member in w.tensors:
            kept = same(host.getattr(owner.it, name, None), member.it)
            w.b.observe(f"{name} is kept", kept, Rule("exact", "identity"))


def freeze_module(w: World) -> None:
    owner, tracked = w.pick(w.modules), w.chance(0.5)
    with w.attempt("freeze a module"):
        w.b.do(owner.it.requires_grad_(tracked))
    for member in owner.members.values():
        member.tracked = tracked


def optimizer(w: World) -> None:
    """An optimizer over a module, a list, a list with a repeat, or two groups."""
    members = _some_parameters(w, lambda t: t.leaf and (t.tracked or t.parameter))
    params: Any = [member.it for member in members]
    form = w.pick(("list", "list", "repeat", "groups", "module"))
    if form == "repeat":
        params.append(params[0])
    elif form == "groups" and len(params) > 1:
        params = [{"params": params[:1], "lr": 0.125}, {"params": params[1:]}]
    elif form == "module" and w.modules:
        source = w.pick(w.modules)
        params, members = source.it.parameters(), list(source.members.values())
    kind = w.optimizer or w.pick(("SGD", "SGD", *OPTIMIZERS))
    owner = Owner(w.name("opt"), {member.name: member for member in members})
    with w.attempt("make an optimizer", binds=owner.name):
        w.b.let(owner.name, getattr(torch.optim, kind)(params, **w.pick(OPTIMIZERS[kind])))
    w.optimizers.append(owner)


def step(w: World) -> None:
    """A step skips an undefined gradient, and does not skip one of zeros."""
    owner = w.pick(w.optimizers)
    with w.attempt("step"):
        w.b.do(owner.it.step())
        w.b.observe("state", owner.it.state_dict()["state"], Rule("trajectory", "state", scale=0.1))


def _zero_grad(w: World, owner: Owner) -> None:
    zero_grad = owner.it.zero_grad
    index = w.pick(range(5))
    calls = (zero_grad(), zero_grad(set_to_none=True), zero_grad(False), *[zero_grad(set_to_none=False)] * 2)
    with w.attempt("zero_grad"), w.within(torch.no_grad() if w.chance(0.1) else None):
        w.b.do(calls[index])
    for member in owner.members.values():
        member.has_grad &= index >= 2


def zero_module(w: World) -> None:
    _zero_grad(w, w.pick(w.modules))


def zero_optimizer(w: World) -> None:
    _zero_grad(w, w.pick(w.optimizers))
