"""The `schedulers` suite: rates and momenta over whole schedules, alone, chained and resumed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..builder import Builder, Sym, host, torch
from ..program import Rule
from ..suite import Case, Context
from .optimizers.table import pick

_EPOCHS = 30
# A rate that is a difference, as near the end of a cosine, keeps a few roundings of the first rate. A product does not.
_RULE = Rule("elementwise", "state", bound=1e-15)
_PRODUCTS = (
    "LambdaLR",
    "MultiplicativeLR",
    "StepLR",
    "MultiStepLR",
    "ConstantLR",
    "ExponentialLR",
    "ReduceLROnPlateau",
)
_LAMBDAS = (lambda epoch: 1 / (1 + epoch), lambda epoch: 0.9**epoch, lambda epoch: 0.8)
_GAMMA, _ITERS, _FLOOR = (0.1, 0.5, 0.95, 1.05), (1, 4, 7, 40), (0.0, 0.001, 0.02)
_MOMENTA = {"cycle_momentum": (True, False), "base_momentum": (0.5, [0.6, 0.7]), "max_momentum": (0.99, [0.8, 0.9])}

Choices = dict[str, tuple[Any, ...]]
#: By scheduler, values for the arguments that it needs, and for those that it may be given.
_ARGUMENTS: dict[str, tuple[Choices, Choices]] = {
    "LambdaLR": ({"lr_lambda": (*_LAMBDAS, list(_LAMBDAS[:2]))}, {}),
    "MultiplicativeLR": ({"lr_lambda": (*_LAMBDAS, list(_LAMBDAS[1:]))}, {}),
    "StepLR": ({"step_size": (1, 3, 7)}, {"gamma": _GAMMA}),
    "MultiStepLR": ({"milestones": ([3, 8], [0, 5, 5], [9, 2, 20], [])}, {"gamma": _GAMMA}),
    "ConstantLR": ({}, {"factor": (0.1, 0.5, 1.0), "total_iters": (0, *_ITERS)}),
    "LinearLR": ({}, {"start_factor": (0.01, 0.5, 1.0), "end_factor": (0.0, 0.3, 1.0), "total_iters": _ITERS}),
    "ExponentialLR": ({"gamma": _GAMMA}, {}),
    "PolynomialLR": ({}, {"total_iters": _ITERS, "power": (0.5, 2.0, 3)}),
    "CosineAnnealingLR": ({"T_max": _ITERS}, {"eta_min": _FLOOR}),
    "CosineAnnealingWarmRestarts": ({"T_0": (1, 3, 5)}, {"T_mult": (1, 2, 3), "eta_min": _FLOOR}),
    "CyclicLR": (
        {"base_lr": (0.01, [0.02, 0.005]), "max_lr": (0.2, [0.3, 0.1]), "step_size_up": (1, 3, 4)},
        {
            "step_size_down": (1, 5),
            "mode": ("triangular2", "exp_range"),
            "gamma": (0.9,),
            "scale_fn": _LAMBDAS[:1],
            "scale_mode": ("iterations",),
            **_MOMENTA,
        },
    ),
    "OneCycleLR": (
        {"max_lr": (0.5, [0.3, 0.1]), "total_steps": (_EPOCHS, 37, 100)},
        {
            "pct_start": (0.1, 0.25, 0.45),
            "anneal_strategy": ("linear",),
            "div_factor": (10.0,),
            "final_div_factor": (100.0,),
            "three_phase": (True,),
            **_MOMENTA,
        },
    ),
    "ReduceLROnPlateau": (
        {"patience": (0, 1, 3)},
        {
            "mode": ("max",),
            "factor": (0.5, 0.9),
            "threshold": (0.05, 0.2),
            "threshold_mode": ("abs",),
            "cooldown": (1, 3),
            "min_lr": (0.01, [0.001, 0.1]),
            "eps": (0.01,),
        },
    ),
    "SWALR": ({"swa_lr": (0.05, [0.01, 0.6])}, {"anneal_epochs": (0, 1, 7), "anneal_strategy": ("linear",)}),
}
_COMPOSITES = ("SequentialLR", "ChainedScheduler")
_CHAINABLE = (
    "MultiplicativeLR",
    "StepLR",
    "MultiStepLR",
    "ConstantLR",
    "LinearLR",
    "ExponentialLR",
    "PolynomialLR",
    "CosineAnnealingLR",
)
_SEQUENCEABLE = (*_CHAINABLE, "LambdaLR", "CosineAnnealingWarmRestarts")
_WRONG: dict[str, list[dict[str, Any]]] = {
    "LambdaLR": [{"lr_lambda": [_LAMBDAS[0]]}],
    "MultiplicativeLR": [{"lr_lambda": [_LAMBDAS[0]] * 3}, {"lr_lambda": 0.5}],
    "ConstantLR": [{"factor": 1.5}, {"factor": -0.1}],
    "LinearLR": [{"start_factor": 0.0}, {"start_factor": 1.5}, {"end_factor": -0.1}, {"end_factor": 1.5}],
    "CosineAnnealingWarmRestarts": [{"T_0": 0}, {"T_0": 2.0}, {"T_mult": 0}, {"T_mult": 1.5}, {"eta_min": "0"}],
    "CyclicLR": [{"mode": "other", "scale_fn": None}, {"max_lr": [0.1]}, {"base_lr": [0.1] * 3}],
    "OneCycleLR": [
        {"total_steps": None},
        {"total_steps": 0},
        {"total_steps": 5},
        {"total_steps": None, "epochs": 3},
        {"pct_start": 1},
        {"pct_start": 1.5},
        {"anneal_strategy": "other"},
        {"max_lr": [0.1]},
    ],
    "ReduceLROnPlateau": [{"factor": 1.0}, {"mode": "other"}, {"threshold_mode": "other"}, {"min_lr": [0.1]}],
    "SWALR": [{"anneal_epochs": -1}, {"anneal_epochs": 1.5}, {"anneal_strategy": "other"}, {"swa_lr": [0.1]}],
    "SequentialLR": [{"milestones": []}, {"schedulers": [], "milestones": []}],
    "ChainedScheduler": [{"schedulers": []}],
}


class _Schedule:
    """Writes a program around one drawn scheduler, which can be built more than once."""

    def __init__(self, name: str, rng: np.random.Generator) -> None:
        self.name, self.rng = name, rng
        self.b = Builder()
        self._seed = rng.integers(2**63)
        # Adam keeps its momentum in its betas.
        self._adam = rng.random() < 0.3
        self._metrics = (1 + 0.1 * rng.normal(size=_EPOCHS).cumsum()).round(2).tolist()
        self._functions = 0
        self.subtracts = False
        self.opt: Any = None

    def optimizer(self, rate: Any = 0.1) -> Any:
        groups = [{"params": [torch.zeros(1)]}, {"params": [torch.zeros(1)], "lr": 0.4}]
        made = torch.optim.Adam(groups, lr=rate) if self._adam else torch.optim.SGD(groups, lr=rate, momentum=0.5)
        self.opt = self.b.let("opt", made)
        return self.opt

    def scheduler(self, **overrides: Any) -> Any:
        return self.b.let("scheduler", self.drawn(self.name, np.random.default_rng(self._seed), **overrides))

    def drawn(self, name: str, rng: np.random.Generator, **overrides: Any) -> Any:
        arguments: dict[str, Any] = {"optimizer": self.opt}
        self.subtracts |= name not in (*_PRODUCTS, *_COMPOSITES)
        if name in _COMPOSITES:
            kinds = [
                pick(rng, _SEQUENCEABLE if name == "SequentialLR" else _CHAINABLE) for _ in range(pick(rng, (2, 3)))
            ]
            arguments["schedulers"] = [self.drawn(kind, rng) for kind in kinds]
            if name == "SequentialLR":
                arguments["milestones"] = sorted(rng.choice(np.arange(1, 20), len(kinds) - 1, replace=False).tolist())
        else:
            needed, optional = _ARGUMENTS[name]
            choices = needed | {key: values for key, values in optional.items() if rng.random() < 0.6}
            arguments |= {key: pick(rng, values) for key, values in choices.items()}
        arguments = {key: self._spelled(value) for key, value in (arguments | overrides).items()}
        home = torch.optim.swa_utils if name == "SWALR" else torch.optim.lr_scheduler
        return getattr(home, name)(**arguments)

    def _spelled(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._spelled(item) for item in value]
        if type(value) is not type(_LAMBDAS[0]):
            return value
        self._functions += 1
        return self.b.function(f"scale{self._functions}", ("epoch",), value)

    def observe(self, scheduler: Any) -> None:
        for key in ("lr", "betas" if self._adam else "momentum"):
            self.b.observe(key, [self.opt.param_groups[index][key] for index in (0, 1)])
        self.b.observe("get_last_lr", scheduler.get_last_lr())

    def epochs(self, start: int, stop: int, scheduler: Any, *others: Any) -> None:
        self.observe(scheduler)
        with self.b.loop("i", host.range(start, stop)) as i:
            self.b.do(self.opt.step())
            self.b.do(scheduler.step(*[Sym(self._metrics)[i]] * (self.name == "ReduceLROnPlateau")))
            for other in others:
                self.b.do(other.step())
            self.observe(scheduler)


def _whole(s: _Schedule) -> None:
    opt, scheduler = s.optimizer(), s.scheduler()
    s.epochs(0, _EPOCHS, scheduler)
    s.b.observe("state dict", scheduler.state_dict())
    s.b.observe("param_groups", opt.state_dict()["param_groups"])


def _chained(s: _Schedule) -> None:
    """Beside another scheduler, and with a rate that is set by hand midway."""
    opt, scheduler = s.optimizer(), s.scheduler()
    other = s.b.let("other", s.drawn(pick(s.rng, _CHAINABLE), s.rng))
    s.epochs(0, 3, scheduler, other)
    s.b.assign(opt.param_groups[0]["lr"], 0.3)
    s.epochs(3, _EPOCHS, scheduler, other)


def _resumed(s: _Schedule) -> None:
    opt, scheduler, stop = s.optimizer(), s.scheduler(), pick(s.rng, (1, 3, 4, 11))
    s.epochs(0, stop, scheduler)
    saved = s.b.let("saved", host.copy.deepcopy([opt.state_dict(), scheduler.state_dict()]))
    opt, scheduler = s.optimizer(), s.scheduler()
    s.b.do(opt.load_state_dict(saved[0]))
    s.b.do(scheduler.load_state_dict(saved[1]))
    s.epochs(stop, _EPOCHS, scheduler)


def _last_epoch(s: _Schedule) -> None:
    """A new scheduler that is told the epoch."""
    s.optimizer()
    stop = pick(s.rng, (1, 3, 4, 7))
    s.epochs(0, stop, s.scheduler())
    s.epochs(stop, _EPOCHS - 1, s.scheduler(last_epoch=stop - pick(s.rng, (0, 1))))


def _jumps(s: _Schedule) -> None:
    """Steps to a given epoch, forward and back."""
    s.optimizer()
    scheduler, epochs = s.scheduler(), s.rng.integers(0, _EPOCHS, 8).tolist()
    if s.name == "CosineAnnealingWarmRestarts":
        epochs += [2.5, 7.25]
    with s.b.loop("epoch", epochs) as epoch:
        s.b.do(scheduler.step(epoch))
        s.observe(scheduler)


def _tensor_rate(s: _Schedule) -> None:
    """A rate that is a tensor stays that tensor."""
    rate = s.b.let("rate", torch.tensor(0.1, dtype=torch.float64))
    s.optimizer(rate)
    s.epochs(0, 12, s.scheduler())
    s.b.observe("rate", rate)


_SCENARIOS = {
    scenario.__name__[1:]: scenario for scenario in (_whole, _chained, _resumed, _last_epoch, _jumps, _tensor_rate)
}


def ids(context: Context) -> Iterable[str]:
    return [
        f"schedulers/{name}/{variant}"
        for name in (*_ARGUMENTS, *_COMPOSITES)
        for variant in (*_SCENARIOS, "refused")
        if not (variant in ("last_epoch", "jumps") and name in (*_COMPOSITES, "ReduceLROnPlateau"))
    ]


def cases(id: str, context: Context) -> Iterator[Case]:
    _, name, variant = id.split("/")
    rng = context.rng(id)
    if variant == "refused":
        unprepared = [{"last_epoch": 3}] * (name not in (*_COMPOSITES, "ReduceLROnPlateau"))
        for overrides in (*_WRONG.get(name, ()), *unprepared):
            s = _Schedule(name, rng)
            s.optimizer()
            s.epochs(0, 8, s.scheduler(**overrides))
            yield Case(s.b.program(), ("refused",), _RULE, expect="refused")
        return
    for _ in range(context.by_depth(1, 4, 30) * (3 if variant == "whole" else 1)):
        s = _Schedule(name, rng)
        _SCENARIOS[variant](s)
        yield Case(s.b.program(), (variant,), _RULE if s.subtracts else replace(_RULE, bound=None))
