"""The `lifetimes` suite: repeat a step, and see whether tensors, native memory or Python objects pile up.

Each count is taken over several windows after a warm-up, and the least growth is judged: a cache or a table that
grows once spoils one window, and a leak spoils them all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...builder import Builder, Sym, host, lift, probe, torch
from ...program import Let, Rule, Var
from ...runtime.companions import is_installed
from ...suite import Case, Context
from ...tensors import Data
from ..domains import audio, distributions, vision
from ..domains.uses import Draw, Use
from ..optimizers.table import KINDS
from . import new_arguments, sweeps

#: Adds its set-up to the builder, and returns what adds the repeated step.
Subject = Callable[[Builder], Callable[[], None]]

_WARM_UP, _WINDOWS = 20, 3
_NEW_ARGUMENTS = "torch/new_arguments"
# By measure: how to take it, and the least that one leaked object a step adds to it.
_MEASURES = {
    "tensors": (probe("live_tensors"), 1),
    "native": (probe("native_bytes"), 16),
    "objects": (host.sys.getallocatedblocks(), 1),
}


def _values(*shape: int, requires_grad: bool = False) -> Data:
    return Data.of(
        np.sin(np.arange(1, np.prod(shape) + 1)).reshape(shape).round(2), "float32", requires_grad=requires_grad
    )


def _expression(write: Callable[[Any], Any], b: Builder) -> Callable[[], None]:
    x = b.let("x", _values(2, 3, requires_grad=True))
    return lambda: b.do(write(x))


def _steps(write: Callable[[Builder, Any], None], b: Builder) -> Callable[[], None]:
    x = b.let("x", _values(2, 3, requires_grad=True))
    return lambda: write(b, x)


def _refused(b: Builder, x: Any) -> None:
    for call in (x + torch.ones(5), x.view(7), (x * 2).backward(), host.setattr(x, "grad", torch.ones(5))):
        with b.within(host.contextlib.suppress(host.RuntimeError)):
            b.do(call)


def _assigned(b: Builder, x: Any) -> None:
    b.assign(x.grad, torch.ones(2, 3))
    b.do((x * x).sum().backward())


def _written_view(b: Builder, x: Any) -> None:
    y = b.let("y", x * 2)
    b.do(y[0].mul_(x[1]))
    b.do(y.sum().backward())


def _hooked(b: Builder, x: Any) -> None:
    y = b.let("y", x * 2)
    b.do(y.register_hook(torch.neg))
    b.do(y.retain_grad())
    b.do(y.sum().backward())
    b.do(x.register_hook(torch.neg).remove())


def _grad_cycle(b: Builder, x: Any) -> None:
    first, second = b.let("a", torch.ones(3)), b.let("b", torch.ones(3))
    b.assign(first.grad, second)
    b.assign(second.grad, first)


def _graph_cycle(b: Builder, x: Any) -> None:
    leaf = b.let("leaf", torch.ones(3, requires_grad=True))
    b.do((leaf * leaf).sum().backward(create_graph=True))


def _hook_cycle(b: Builder, x: Any) -> None:
    y = b.let("y", x * 2)
    b.do(y.register_hook(host.functools.partial(torch.mul, y)))
    b.do(y.sum().backward())


def _optimizer(name: str, options: dict[str, Any], b: Builder) -> Callable[[], None]:
    p = b.let("p", _values(2, 3, requires_grad=True))
    opt = b.let("opt", getattr(torch.optim, name)([p], **options))
    rows = p if "dense" in KINDS[name].takes else torch.nn.functional.embedding(torch.tensor([1]), p, sparse=True)

    def closure() -> Any:
        b.do(opt.zero_grad())
        loss = b.let("loss", (rows * rows).sum())
        b.do(loss.backward())
        return loss

    function = b.function("closure", (), closure)
    return lambda: b.do(opt.step(function))


def _layer(
    name: str, args: tuple[Any, ...], shape: tuple[int, ...], options: dict[str, Any], b: Builder
) -> Callable[[], None]:
    layer, x = (
        b.let("layer", getattr(torch.nn, name)(*args, **options)),
        b.let("x", _values(*shape, requires_grad=True)),
    )

    def step() -> None:
        b.do(layer.zero_grad())
        b.do(layer(x).sum().backward())

    return step


def _new_shapes(name: str, args: tuple[Any, ...], shape: tuple[int, ...], b: Builder) -> Callable[[], None]:
    """Each step has a batch of its own size, for which a library may keep a plan.

    The sizes are scattered over one doubling, so that a cache of blocks by size is soon full, and is no leak.
    """
    layer = b.let("layer", getattr(torch.nn, name)(*args).double())
    turns = b.let("turns", host.itertools.count(0, 167))

    def step() -> None:
        b.do(layer.zero_grad())
        size = host.next(turns) % 512 + 512
        b.do(layer(torch.ones(size, *shape[1:], dtype=torch.float64, requires_grad=True)).sum().backward())

    return step


def _used(use: Use, b: Builder) -> Callable[[], None]:
    expression = use(Draw(b, np.random.default_rng(0), "float32", (2,)))
    return lambda: b.do(expression)


_EXPRESSIONS: dict[str, Callable[[Any], Any]] = {
    "Tensor/scalar_arithmetic": lambda x: (1.5 - x * 2 + 1) / 0.5,
    "Tensor/scalar_options": lambda x: x.detach().clone().add_(x.detach(), alpha=0.5).clamp_(-1, 1).pow(2) > 0.5,
    "Tensor/numbers": lambda x: [x.sum().item(), x.tolist(), x.detach().numpy(), torch.tensor([1.5, 2])],
    "Tensor/views": lambda x: [x[0, 1:], x.t(), x.unbind(), x[[0, 1]], x.detach()],
    "Tensor.backward/run": lambda x: (x * x).exp().sum().backward(),
    "Tensor.backward/never_run": lambda x: (x * x).exp().sum(),
    "Tensor.backward/retained": lambda x: (x * x).exp().sum().backward(retain_graph=True),
    "autograd.grad/create_graph": lambda x: torch.autograd.grad((x * x).exp().sum(), [x], create_graph=True),
}
_STEPS = {
    "Tensor/refused": _refused,
    "Tensor.grad/assigned": _assigned,
    "Tensor.backward/views": _written_view,
    "Tensor.register_hook/hooked": _hooked,
}
# These are garbage only to the cycle collector, which runs before each count.
_CYCLES = {
    "Tensor.grad/cycle": _grad_cycle,
    "Tensor.backward/cycle": _graph_cycle,
    "Tensor.register_hook/cycle": _hook_cycle,
}
_TRACKED = {"affine": True, "track_running_stats": True}
_LAYERS: dict[str, tuple[tuple[Any, ...], tuple[int, ...], dict[str, Any]]] = {
    **{
        f"{kind}{rank}d": ((2,), (2, 2, *[2] * rank), _TRACKED)
        for kind in ("BatchNorm", "InstanceNorm")
        for rank in (1, 2, 3)
    },
    "LayerNorm": ((3,), (2, 3), {}),
    "RMSNorm": ((3,), (2, 3), {}),
    "GroupNorm": ((2, 4), (2, 4, 2), {}),
    "LocalResponseNorm": ((2,), (2, 3, 2), {}),
    "Linear": ((3, 2), (2, 3), {}),
    "Conv2d": ((1, 2, 2), (1, 1, 3, 3), {}),
    "Dropout": ((), (2, 3), {}),
}
_RESIZED = ("Linear", "Conv2d", "BatchNorm2d", "LayerNorm", "Dropout")


def _busiest(name: str) -> dict[str, Any]:
    """Options under which every part of an optimizer's rule runs, at every step."""
    if name == "LBFGS":
        return {"lr": 1e-3, "max_iter": 2, "history_size": 2}
    options = {option: values[0 if option == "lr" else -1] for option, values in KINDS[name].options.items()}
    return options | next(iter(KINDS[name].modes.values()), {})


SUBJECTS: dict[str, Subject] = {
    **{name: partial(_expression, write) for name, write in _EXPRESSIONS.items()},
    **{name: partial(_steps, write) for name, write in (_STEPS | _CYCLES).items()},
    **{f"{name}/step": partial(_optimizer, name, _busiest(name)) for name in KINDS},
    **{f"nn.{name}/train": partial(_layer, name, *how) for name, how in _LAYERS.items()},
    **{f"nn.{name}/new_shapes": partial(_new_shapes, name, *_LAYERS[name][:2]) for name in _RESIZED},
}
_DOMAINS: dict[str, Subject] = {
    f"{prefix}.{name}/use": partial(_used, use)
    for prefix, suite in (("distributions", distributions), ("vision", vision), ("audio", audio))
    if all(map(is_installed, getattr(suite, "PACKAGES", ())))
    for name, use in suite.USES.items()
}


def ids(context: Context) -> Iterable[str]:
    return [f"lifetimes/{name}" for name in (*SUBJECTS, *_DOMAINS, *sweeps.NAMES, _NEW_ARGUMENTS)]


def cases(id: str, context: Context) -> Iterator[Case]:
    name = id.removeprefix("lifetimes/")
    if name in sweeps.NAMES:
        b = Builder()
        b.function("step", (), lambda: b.add(*sweeps.statements(name, context)))
        # A step is long, so one run takes all three measures.
        yield _measured(b, tuple(_MEASURES), warm_up=1, repeats=context.by_depth(4, 4, 40), collects=True)
        return
    if name == _NEW_ARGUMENTS:
        b = Builder()
        counted = Let(new_arguments.TURN, lift(host.next(b.let("turns", host.itertools.count()))))
        b.function("step", (), lambda: b.add(counted, *sweeps.unfailing(new_arguments.programs(id, context))))
        # A cache of blocks grows at some new sizes, and a leak at all of them.
        yield _measured(b, ("native",), warm_up=1, repeats=1, collects=True, windows=20)
        return
    # A domain's step is dozens of ops.
    repeats = context.by_depth(20, 30, 300) if name in _DOMAINS else context.by_depth(40, 100, 1000)
    if name.endswith("/new_shapes"):  # its 512 sizes must last for all windows, or the later ones would see no leak
        repeats = min(repeats, 100)
    for measure in _MEASURES:
        # Its collections are slow, and the domains are many.
        if measure != "objects" or name not in _DOMAINS or context.depth == "deep":
            b = Builder()
            b.function("step", (), (SUBJECTS | _DOMAINS)[name](b))
            # A collection also empties the interpreter's free lists, which would count as objects.
            yield _measured(b, (measure,), _WARM_UP, repeats, collects=name in _CYCLES or measure == "objects")


def _measured(
    b: Builder, measures: tuple[str, ...], warm_up: int, repeats: int, collects: bool, windows: int = _WINDOWS
) -> Case:
    """The case that repeats the builder's function `step`."""
    step = Sym(Var("step"))
    # What is not a cycle has to be freed by its count alone.
    b.do(host.gc.disable())
    if "native" in measures:  # its first count leaves garbage, whose collection would hide as much of a leak
        b.do(_MEASURES["native"][0])
    with b.loop("_", warm_up):
        b.do(step())
    # An array holds its numbers without an object for each.
    counts = {measure: b.let(f"{measure}_counts", host.array.array("q")) for measure in measures}
    # Walking the heap for tensors is slow, and their count has no noise to filter.
    with b.loop("window", 2 if measures == ("tensors",) else windows + 1):
        with b.loop("_", repeats):
            b.do(step())
        if collects:
            b.collect()
        if "objects" in measures:
            # It keeps up to 4,096 of the strings by which native code looks up attributes.
            b.do(host.sys._clear_type_cache())
        for measure in reversed(measures):
            b.do(counts[measure].append(_MEASURES[measure][0]))
    for measure, taken in counts.items():
        growth = host.min(host.map(host.operator.sub, taken[1:], taken))
        rule = Rule("growth", "leak", bound=repeats * _MEASURES[measure][1] / 2)
        b.observe(f"growth in {measure} over {repeats} steps", growth, rule)
    return Case(b.program(), measures, Rule("growth", "leak"), timeout=60)
