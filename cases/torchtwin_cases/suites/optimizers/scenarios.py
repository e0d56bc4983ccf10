"""The situations that each optimizer is stepped through. Each writes its steps into a trajectory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ... import Data, Rule, Sym, host, probe, torch
from .table import KINDS, pick
from .trajectory import STEPS, Trajectory


def dense(t: Trajectory) -> None:
    t.param()
    t.param()
    t.optimizer()
    t.observe_groups()
    t.assigned(STEPS)
    if t.kind != "LBFGS":
        t.observe_sharing()


def parameters(t: Trajectory) -> None:
    """The least that a port can offer: a rate and the long-standing options, and no state to look at."""
    usual = KINDS[t.kind].options
    t.options = {"lr": usual["lr"][1]} | {
        name: value for name, value in t.options.items() if name in usual or t.kind == "LBFGS"
    }
    t.watches_state = False
    t.param()
    t.param()
    t.optimizer()
    t.assigned(STEPS)


def param_groups(t: Trajectory) -> None:
    """Every key of the groups, as a checkpoint holds them: when made, with one more, and loaded into another."""
    first = t.param()
    grouped = t.kind != "LBFGS"
    old = t.optimizer()
    t.b.observe("param_groups", old.state_dict()["param_groups"], Rule("exact", "state"))
    if grouped:
        t.b.do(old.add_param_group({"params": t.param().it, **_group_options(t)}))
    saved = t.b.let("saved", old.state_dict())
    t.b.observe("param_groups", saved["param_groups"], Rule("exact", "state"))
    t.options = {"lr": 9.0}
    new = t.optimizer([{"params": [p.it]} for p in t.params] if grouped else [first.it])
    t.b.do(new.load_state_dict(saved))
    t.b.observe("param_groups", new.state_dict()["param_groups"], Rule("exact", "state"))


def undefined(t: Trajectory) -> None:
    """A parameter without a gradient keeps its value, its state and its own count of steps."""
    for _ in range(4):
        t.param()
    t.optimizer()
    if t.kind == "LBFGS":
        return t.closed(STEPS, idle=2)
    t.assigned(STEPS, lambda g, i: Sym([g, None, g])[i % 3], lambda g, i: Sym([None, g])[i >= 7], lambda g, i: None)


def together(t: Trajectory) -> None:
    """Several parameters for a step over all at once. They start together, which PyTorch's fused SGD needs."""
    for _ in range(4):
        t.param()
    t.optimizer()
    # PyTorch's foreach SGD overwrites the gradients under `nesterov`.
    t.assigned(STEPS, lambda g, i: Sym([g, None, g])[i % 3], lambda g, i: None, watch_gradients=False)


def zeros(t: Trajectory) -> None:
    """A gradient of zeros is a step like any other: moments fade, weights decay and the count goes up."""
    t.param()
    t.param()
    t.optimizer()
    t.assigned(STEPS, lambda g, i: g * Sym([0, 1, 1, 0, 0])[i % 5], lambda g, i: g * 0)


def extreme(t: Trajectory) -> None:
    """Gradients as small as the default eps, which shows where it is added, and huge ones."""
    t.options.pop("weight_decay", None)
    t.state_scale = None
    t.param((2, 3), size=pick(t.rng, (1e-8, 1e-5, 1e-3)))
    t.param((3, 2), size=1e6)
    t.optimizer()
    t.assigned(STEPS)


def mixed_scales(t: Trajectory) -> None:
    """Gradients of very different sizes within one parameter, each of whose elements has a state of its own."""
    t.options.pop("weight_decay", None)
    t.watches_state = False
    t.param((2, 3))
    t.optimizer()
    sizes = Data.of([1.0, 1e-2, 1e-5], t.dtype)
    t.assigned(STEPS, lambda g, i: g if t.sparse else g * sizes)


def long(t: Trajectory) -> None:
    """Past the first hundred steps and the first thousand, after which a port may stop correcting or counting."""
    t.options = {}  # the default decays are the slowest
    p = t.param((2, 3))
    opt = t.optimizer()

    def body(hundred: Any) -> None:
        with t.b.loop("j", 100) as j:
            t.b.assign(p.it.grad, (p.sparse_gradient if t.sparse else p.gradient)(hundred * 100 + j))
            t.b.do(opt.step())

    t.steps(11, body)


def tiny_steps(t: Trajectory) -> None:
    """In 16 bits, steps that are too small to move a parameter. One that is truncated shrinks at each."""
    t.options |= {"lr": 1e-6} | ({"step_sizes": (1e-7, 1e-6)} if t.kind == "Rprop" else {})
    dense(t)


def zero_grad(t: Trajectory) -> None:
    """Gradients from backward passes that miss a parameter every other step, cleared in either mode."""
    always, sometimes = t.param(), t.param()
    opt, drop = t.optimizer(), bool(t.rng.integers(2))

    def body(i: Any) -> None:
        t.b.do(opt.zero_grad(set_to_none=drop))
        t.b.do(t.loss(always, i).backward())
        with t.b.loop("_", host.range(i % 2)):
            t.b.do(t.loss(sometimes, i).backward())
        t.b.do(opt.step())

    t.steps(STEPS, body)


def closure(t: Trajectory) -> None:
    t.param()
    t.param()
    t.optimizer()
    t.closed(STEPS)


def strided(t: Trajectory) -> None:
    """Parameters and gradients whose layouts are not row-major, and not each other's."""
    layouts = ("", "transposed", "stepped", "offset")
    t.param((3, 5), layout="transposed")
    t.param((4, 3), layout=pick(t.rng, layouts), grad_layout="transposed")
    t.param((2, 3), layout=pick(t.rng, layouts[2:]))
    if t.kind != "Muon":
        t.param((2, 3, 2, 2), layout="channels_last", grad_layout=pick(t.rng, ("", "channels_last")))
    t.optimizer()
    if t.sparse:
        return t.assigned(STEPS)
    t.assigned(STEPS, lambda g, i: g, lambda g, i: g, lambda g, i: g[0].expand(2, 3))


def sparse(t: Trajectory) -> None:
    t.sparse = True
    t.options.pop("weight_decay", None)
    t.param()
    t.param()
    t.optimizer()
    t.assigned(STEPS)


def tied(t: Trajectory) -> None:
    """A parameter that is listed twice is stepped twice, and so is memory that two parameters share."""
    first, second = t.param(), t.param()
    twin = t.b.let("twin", second.it.detach().requires_grad_())
    t.params.append(replace(second, it=twin, pace=0.3))
    t.optimizer([first.it, second.it, first.it, twin])
    t.observe_groups()
    t.assigned(STEPS)


def groups(t: Trajectory) -> None:
    """Groups with options of their own: one joins midway, and then a rate is changed by hand."""
    first, second = t.param(), t.param()
    opt = t.optimizer([{"params": [first.it]}, {"params": [second.it], **_group_options(t)}])
    t.assigned(STEPS // 3)
    t.b.do(opt.add_param_group({"params": t.param().it, **_group_options(t)}))
    t.observe_groups()
    t.assigned(STEPS // 3)
    t.b.assign(opt.param_groups[pick(t.rng, (0, 1, 2))]["lr"], 0.05)
    t.assigned(STEPS // 3 + 2)


def _group_options(t: Trajectory) -> dict[str, Any]:
    options = KINDS[t.kind].draw(t.rng, share=0.9)
    return {name: value for name, value in options.items() if not (t.sparse and name == "weight_decay")}


def resumed(t: Trajectory) -> None:
    """A new optimizer with other options takes over the state dict, and the old one's state is cleared."""
    first, second = t.param(), t.param()
    grouped = t.kind != "LBFGS"
    old = t.optimizer([{"params": [first.it]}, {"params": [second.it], "lr": 0.07}] if grouped else None)
    t.assigned(pick(t.rng, (1, 3, 20)), *[lambda g, i: None] * (t.rng.random() < 0.3))
    saved = t.b.let("saved", host.copy.deepcopy(old.state_dict()) if t.rng.random() < 0.5 else old.state_dict())
    t.b.do(old.state.clear())
    t.options = {"lr": 9.0}
    new = t.optimizer([{"params": [first.it]}, {"params": [second.it]}] if grouped else None)
    t.b.do(new.load_state_dict(saved))
    t.observe_groups()
    t.observe()
    t.assigned(STEPS - 1)


def recast(t: Trajectory) -> None:
    """Loading gives the state its new parameter's dtype, but not the count of steps."""
    p = t.param()
    old = t.optimizer()
    t.assigned(3)
    saved = t.b.let("saved", old.state_dict())
    dtype = pick(t.rng, [name for name in ("float16", "float32", "float64") if name != t.dtype])
    t.b.do(t.optimizer([p.it.detach().to(getattr(torch, dtype))]).load_state_dict(saved))
    t.b.observe("loaded state", t.opt.state_dict()["state"], Rule("metadata", "state"))


def large(t: Trajectory) -> None:
    """Long enough for vector loops, their tails and several threads."""
    t.param((pick(t.rng, (257, 263)), 521) if t.kind != "Muon" else (33, 65))
    t.options.pop("weight_decay", None)  # among so many elements, one would cancel its gradient
    t.optimizer()
    t.assigned(2)


def tensor_rate(t: Trajectory) -> None:
    """A rate that is a tensor, changed in place."""
    t.param()
    rate = t.b.let(
        "lr", torch.tensor(0.125 if t.kind == "LBFGS" else pick(t.rng, (0.125, [0.125])), dtype=torch.float64)
    )
    t.optimizer(lr=rate)
    t.assigned(STEPS // 2)
    if t.kind == "LBFGS":
        # PyTorch keeps the tensor itself as the length of its last step, so a write would falsify its history.
        t.b.assign(t.opt.param_groups[0]["lr"], rate * 0.5)
    else:
        t.b.do(rate.mul_(0.5))
    t.assigned(STEPS // 2)


def stale_graph(t: Trajectory) -> None:
    """A step counts as a write, so that a graph that saved the parameter can no longer run."""
    p = t.param()
    t.optimizer()
    t.assigned(1)
    square, version = t.b.let("square", (p.it * p.it).sum()), t.b.let("version", probe("version", p.it))
    t.assigned(1)
    t.b.observe("was written", probe("version", p.it) != version, Rule("exact", "version"))
    with t.b.attempt("backward"):
        t.b.do(square.backward())


def differentiable(t: Trajectory) -> None:
    """The step joins the graph, so the new parameter has a gradient with respect to the old one and to its `.grad`."""
    # PyTorch computes a differentiable step's bias corrections in the dtype of its count, which follows the default.
    t.b.do(torch.set_default_dtype(torch.float64))
    p = t.param((3,))
    t.options["eps" if "eps" in KINDS[t.kind].options else "lr"] = 0.1
    grad, moved = t.b.let("grad", replace(p.swing, requires_grad=True)), t.b.let("moved", p.it.clone())
    t.b.assign(moved.grad, grad)
    t.b.do(t.optimizer([moved], differentiable=True).step())
    t.b.observe("param", moved, t.rule())
    slopes = torch.autograd.grad(moved, [p.it, grad], p.base, materialize_grads=True)
    t.b.observe("gradients", slopes, t.rule("gradient"))


Scenario = Callable[[Trajectory], None]
