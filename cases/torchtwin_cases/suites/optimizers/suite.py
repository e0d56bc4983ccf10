"""Each optimizer through each scenario that applies to it, under drawn options and those of PyTorch's database."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ... import Case, Context
from . import protocol, refusals, scenarios
from .table import KINDS, pick
from .trajectory import Trajectory


@dataclass(frozen=True)
class _Variant:
    scenario: scenarios.Scenario
    options: dict[str, Any] = field(default_factory=dict)
    dtypes: tuple[str, ...] = ("float32", "float64")
    needs: str | None = None  # what the optimizer has to take
    weight: float = 1.0  # how many cases it gets, against the others


_VARIANTS = {
    "options": _Variant(scenarios.dense, weight=4),
    # NAdam and ASGD keep scalars in float32, which a port need not copy.
    "parameters": _Variant(scenarios.parameters, dtypes=("float32",), weight=2),
    "maximize": _Variant(scenarios.dense, {"maximize": True}, needs="maximize"),
    "complex": _Variant(scenarios.dense, dtypes=("complex64", "complex128"), needs="complex"),
    "half": _Variant(scenarios.dense, dtypes=("bfloat16", "float16"), needs="dense"),
    "half_tiny_steps": _Variant(scenarios.tiny_steps, dtypes=("bfloat16", "float16"), needs="dense"),
    "long": _Variant(scenarios.long, dtypes=("float32",), weight=0.5),
    "sparse": _Variant(scenarios.sparse, needs="sparse"),
    # PyTorch's own forms of a step agree only to float32, in which they keep their scalars.
    "foreach": _Variant(scenarios.together, {"foreach": True}, ("float32",), needs="foreach"),
    "fused": _Variant(scenarios.together, {"fused": True}, ("float32",), needs="fused"),
    **{
        f"{form}_{scenario.__name__}": _Variant(scenario, {form: True}, ("float32",), needs=form)
        for form, scenario in (
            ("foreach", scenarios.resumed),
            ("fused", scenarios.resumed),
            ("fused", scenarios.tensor_rate),
        )
    },
    "differentiable": _Variant(scenarios.differentiable, dtypes=("float64",), needs="differentiable"),
    "large": _Variant(scenarios.large, weight=0.5),
    **{
        scenario.__name__: _Variant(scenario)
        for scenario in (
            scenarios.undefined,
            scenarios.zeros,
            scenarios.extreme,
            scenarios.mixed_scales,
            scenarios.zero_grad,
            scenarios.closure,
            scenarios.strided,
            scenarios.tied,
            scenarios.groups,
            scenarios.param_groups,
            scenarios.resumed,
            scenarios.recast,
            scenarios.tensor_rate,
            scenarios.stale_graph,
        )
    },
}
# LBFGS takes its gradients from a closure, and has one group.
_OF_LBFGS = ("options", "parameters", "param_groups", "complex", "undefined", "resumed", "tensor_rate")
_PROTOCOL = {
    "hooks": protocol.hooks,
    "subclass": protocol.subclass,
    "names": protocol.names,
    "copies": protocol.copies,
    "refused": refusals.of_parameters,
}


def _variants(name: str) -> dict[str, _Variant]:
    kind = KINDS[name]
    shared = {key: variant for key, variant in _VARIANTS.items() if variant.needs in (None, *kind.takes)}
    if name == "LBFGS":
        # In float32, rounding soon decides its branches.
        shared = {key: replace(shared[key], dtypes=shared[key].dtypes[1:] or ("float64",)) for key in _OF_LBFGS}
    return shared | {key: replace(shared["options"], options=options, weight=2) for key, options in kind.modes.items()}


def ids(context: Context) -> Iterable[str]:
    own = [f"optimizers/{name}/{key}" for name in KINDS for key in ("database", "refused", *_variants(name))]
    own = [id for id in own if context.depth != "quick" or not id.endswith("/long")]
    return own + [f"optimizers/Optimizer/{key}" for key in _PROTOCOL]


def cases(id: str, context: Context) -> Iterator[Case]:
    _, name, key = id.split("/")
    rng = context.rng(id)
    if name == "Optimizer":
        yield from _PROTOCOL[key]()
    elif key == "refused":
        yield from refusals.of_optimizer(name)
    elif key == "database":
        variant = _variants(name)["options"]
        for index, options in enumerate(context.oracle("torchtwin_oracle.optim_db:configurations")[name]):
            dtype = variant.dtypes[index % len(variant.dtypes)]
            yield replace(_case(name, variant, options, dtype, rng), generated=False)
    else:
        variant = _variants(name)[key]
        for index in range(max(1, round(variant.weight * context.by_depth(0.5, 2, 12)))):
            dtype = variant.dtypes[index % len(variant.dtypes)]
            options = KINDS[name].draw(rng, pick(rng, (0.3, 0.6, 0.9))) | variant.options
            yield replace(_case(name, variant, options, dtype, rng), axes=(key,))


def _case(name: str, variant: _Variant, options: dict[str, Any], dtype: str, rng: np.random.Generator) -> Case:
    seed = rng.integers(2**63)
    if name == "LBFGS":
        # It stops well before its history would be made of rounding errors.
        options = options | {"tolerance_grad": 1e-3}
    if dtype == "float16" and isinstance(KINDS[name].options.get("eps", [None])[0], float):
        options = options | {"eps": 1e-3}  # a smaller one is 0 in float16

    def written(options: dict[str, Any]) -> Trajectory:
        trajectory = Trajectory(name, dict(options), dtype, np.random.default_rng(seed))
        variant.scenario(trajectory)
        return trajectory

    # PyTorch's fused steps have faults of their own, so its plain step is the reference for them.
    plain = {option: value for option, value in options.items() if option not in ("foreach", "fused")}
    target, reference = written(options), written(plain).b.program() if plain.keys() != options.keys() else None
    return Case(target.b.program(), rule=target.rule(), reference=reference)
