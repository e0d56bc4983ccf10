"""Calls that an optimizer must refuse, and values at the edge of what it takes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ... import Builder, Case, Data, Rule, host, torch
from .table import KINDS

_EDGES = (-0.1, 0.0, 1.0, 1.5, float("nan"))
_ODD_OPTIONS: dict[str, list[dict[str, Any]]] = {
    "SGD": [{"nesterov": True}, {"nesterov": True, "momentum": 0.5, "dampening": 0.1}],
    "Adam": [{"betas": (0, 0.9)}, {"lr": torch.tensor(0.1), "foreach": True}],
    "Muon": [{"adjust_lr_fn": "other"}],
}


def _matrix(dtype: str = "float32") -> Data:
    return Data.of([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], dtype, requires_grad=True)


def _edge_options(name: str) -> Iterator[dict[str, Any]]:
    kind = KINDS[name]
    for option, values in kind.options.items():
        usual = values[0]
        if isinstance(usual, float):
            yield from ({option: edge} for edge in _EDGES)
        elif isinstance(usual, tuple) and len(usual) == 2:
            yield from ({option: pair} for edge in _EDGES for pair in ((edge, usual[1]), (usual[0], edge)))
    yield from _ODD_OPTIONS.get(name, ())
    yield {"lr": torch.tensor([0.1, 0.2])}
    yield {"fused": True, "foreach": True}
    yield {"fused": True, "differentiable": True}


def _built(name: str, options: dict[str, Any]) -> Case:
    b = Builder()
    b.do(getattr(torch.optim, name)([_matrix()], **options))
    return Case(b.program(), ("refused",), expect="refused")


def _stepped(name: str, dtype: str = "float32", *, sparse: bool = False, **options: Any) -> Case:
    b = Builder()
    p = b.let("p", _matrix(dtype))
    opt = b.let("opt", getattr(torch.optim, name)([p], **options))
    grad = torch.ones_like(p)
    b.assign(p.grad, torch.sparse_coo_tensor([[1]], grad[:1], (2, 3)) if sparse else grad)
    with b.attempt("step"):
        b.do(opt.step())
    b.observe("the parameter afterwards", p, Rule("trajectory", "mutation"))
    return Case(b.program(), ("refused",), expect="refused")


def of_optimizer(name: str) -> Iterator[Case]:
    takes = KINDS[name].takes
    yield from (_built(name, options) for options in _edge_options(name))
    if {"dense", "sparse"} <= takes:
        yield _stepped(name, sparse=True, weight_decay=0.1)
    else:
        yield _stepped(name, sparse="dense" in takes)
    if "complex" not in takes:
        yield _stepped(name, "complex64")
    if "fused" in takes:
        yield _stepped(name, "complex64", fused=True)
        yield _stepped(name, sparse=True, fused=True)
    if "differentiable" in takes:
        yield _stepped(name, differentiable=True)
        yield _stepped(name, capturable=True)


def of_parameters() -> Iterator[Case]:
    """What `Optimizer` refuses for all its subclasses."""
    b = Builder()
    p, q = b.let("p", _matrix()), b.let("q", _matrix())
    opt = b.let("opt", torch.optim.SGD([p]))
    lists: Any = (p, [], [1.0], [p * 2], [{"params": host.set([p])}], [{"params": [p]}, {"params": [p]}], [{"lr": 0.1}])
    mixed = ([("p", p), q], [{"params": [("p", p)]}, {"params": [q]}], [{"params": [p]}, q], [p, p])
    calls = [torch.optim.SGD(params) for params in (*lists, *mixed)]
    calls += [opt.add_param_group(group) for group in ({"params": [p]}, [q], {"params": [q * 2]})]
    calls += [
        opt.load_state_dict(torch.optim.SGD(params).state_dict()) for params in ([p, q], [{"params": p}, {"params": q}])
    ]
    calls += [torch.optim.Muon([torch.ones(3)]), torch.optim.LBFGS([{"params": p}, {"params": q}])]
    for call in calls:
        case = Builder()
        case.add(*b.program().steps)
        with case.attempt("call", warnings=True):
            case.do(call)
        with case.loop("group", opt.state_dict()["param_groups"]) as group:
            case.observe("group", [group["params"], group["lr"]], Rule("exact", "state"))
        yield Case(case.program(), ("refused",))
