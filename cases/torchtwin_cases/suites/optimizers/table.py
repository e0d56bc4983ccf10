"""The 15 optimizers: what each takes, and values for its options that make each term of its rule show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def pick(rng: np.random.Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]


@dataclass(frozen=True)
class Kind:
    options: dict[str, tuple[Any, ...]]
    #: Named ways to run that have ids of their own, as the options that select each.
    modes: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: Which of `dense`, `sparse`, `complex`, `maximize`, `foreach`, `fused` and `differentiable` it takes.
    takes: frozenset[str] = frozenset({"dense", "complex", "maximize", "foreach", "differentiable"})

    def draw(self, rng: np.random.Generator, share: float = 0.6) -> dict[str, Any]:
        """About `share` of the options, the rest being left at their defaults; and at times a mode."""
        options = {name: pick(rng, values) for name, values in self.options.items() if rng.random() < share}
        if self.modes and rng.random() < 0.5:
            options |= pick(rng, list(self.modes.values()))
        if "maximize" in self.takes and rng.random() < 0.15:
            options["maximize"] = True
        return options


_USUAL = Kind({}).takes
_LR, _DECAY = {"lr": (0.003, 0.02, 0.1, 0.25)}, {"weight_decay": (0.01, 0.1, 0.4)}
_EPS = {"eps": (1e-10, 1e-6, 1e-3, 0.1)}
_BETAS = {"betas": ((0.5, 0.9), (0.8, 0.99), (0.95, 0.5), (0.0, 0.999), (0.3, 0.7))}
_ADAM = _LR | _BETAS | _EPS | _DECAY
_AMSGRAD = {"amsgrad": {"amsgrad": True}}
_DECOUPLED = {"decoupled": {"decoupled_weight_decay": True, "weight_decay": 0.3}}

KINDS = {
    "SGD": Kind(
        _LR | _DECAY | {"momentum": (0.3, 0.9), "dampening": (0.1, 0.5)},
        {
            "nesterov": {"momentum": 0.8, "dampening": 0, "nesterov": True},
            "dampening": {"momentum": 0.7, "dampening": 0.4, "nesterov": False},
        },
        _USUAL | {"sparse", "fused"},
    ),
    "Adam": Kind(_ADAM, _AMSGRAD | _DECOUPLED, _USUAL | {"fused"}),
    "AdamW": Kind(_ADAM, _AMSGRAD, _USUAL | {"fused"}),
    "Adadelta": Kind(_LR | _EPS | _DECAY | {"rho": (0.0, 0.5, 0.95)}),
    "Adafactor": Kind(
        _DECAY
        | {
            "lr": (0.003, 0.05, 0.2),
            "beta2_decay": (-1.0, -0.5, 0.0),
            "eps": ((1e-30, 1e-3), (0.3, 1e-3), (None, 2.0)),
            "d": (1.0, 1.2, 3.0),
        },
        takes=frozenset({"dense", "maximize", "foreach"}),
    ),
    "Adagrad": Kind(
        _LR | _EPS | _DECAY | {"lr_decay": (0.01, 0.5), "initial_accumulator_value": (0.1, 2.0)},
        takes=_USUAL | {"sparse", "fused"},
    ),
    "Adamax": Kind(_ADAM),
    "ASGD": Kind(_LR | _DECAY | {"lambd": (0.01, 0.5), "alpha": (0.5, 1.0), "t0": (0, 3, 20.5)}),
    "LBFGS": Kind(
        {
            "lr": (0.1, 0.3, 0.8),
            "max_iter": (1, 2, 5),
            "max_eval": (2, 4, 30),
            "history_size": (1, 3),
            "tolerance_change": (1e-9, 1e-4),
        },
        {"strong_wolfe": {"line_search_fn": "strong_wolfe"}},
        frozenset({"dense", "complex"}),
    ),
    "Muon": Kind(
        _LR
        | _DECAY
        | {
            "momentum": (0.0, 0.5, 0.9),
            "ns_steps": (1, 3),
            "ns_coefficients": ((1.5, -0.5, 0.0), (2.0, -1.5, 0.5)),
            "eps": (1e-3, 10.0),
        },
        {"heavy_ball": {"nesterov": False}, "match_rms": {"adjust_lr_fn": "match_rms_adamw"}},
        frozenset({"dense"}),
    ),
    "NAdam": Kind(_ADAM | {"momentum_decay": (0.0, 0.05, 0.5)}, _DECOUPLED),
    "RAdam": Kind(_ADAM, _DECOUPLED),
    "RMSprop": Kind(
        _LR | _EPS | _DECAY | {"alpha": (0.5, 0.9), "momentum": (0.3, 0.9)}, {"centered": {"centered": True}}
    ),
    "Rprop": Kind(_LR | {"etas": ((0.3, 1.5), (0.9, 1.05)), "step_sizes": ((0.004, 0.03), (1e-4, 1.0))}),
    "SparseAdam": Kind(_LR | _BETAS | _EPS, takes=frozenset({"sparse", "maximize"})),
}
