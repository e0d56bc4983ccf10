"""Writes a program that steps an optimizer, and observes the parameters and the whole state after each step.

The gradients are scripted, not a function of the parameters, so that rounding does not grow from step to step and
the last step can be judged as tightly as the first. LBFGS needs a real objective, and gets a strictly convex one.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ... import Builder, Data, Recipe, Rule, Sym, host, probe, torch
from ...layouts import relaid
from ...symptoms import Symptom
from .table import KINDS, pick

STEPS = 50
Shape = tuple[int, ...]

_MATRICES = ((2, 3), (3, 2), (4, 5), (1, 4), (9, 2))
_SHAPES = (*_MATRICES, (), (1,), (3,), (17,), (35,), (2, 3, 2))
_LBFGS_STATE = ("n_iter", "func_evals", "d", "old_dirs", "old_stps", "ro", "H_diag", "prev_flat_grad", "prev_loss")


@dataclass(frozen=True)
class Param:
    """A parameter, and its gradient at step i: `base + swing · sin(pace · i)`, which changes sign now and then."""

    it: Any
    shape: Shape
    base: Any
    swing: Any
    pace: float

    def gradient(self, i: Any) -> Any:
        return self.base + Sym(self.swing) * host.math.sin(self.pace * i)

    def sparse_gradient(self, i: Any) -> Any:
        """Two of its rows, which move on with each step and at times are the same one."""
        rows = [i % self.shape[0], i // 2 % self.shape[0]]
        return torch.sparse_coo_tensor([rows], self.gradient(i)[rows], self.shape)


#: Given a parameter's scripted gradient and the step, what it gets.
Feed = Callable[[Any, Any], Any]


class Trajectory:
    def __init__(self, kind: str, options: dict[str, Any], dtype: str, rng: np.random.Generator) -> None:
        self.kind, self.options, self.dtype, self.rng = kind, options, dtype, rng
        self.b = Builder()
        self.params: list[Param] = []
        self.opt: Any = None
        self.sparse = "dense" not in KINDS[kind].takes
        #: The size of the terms that the state is made of, which a mean near 0 does not show.
        self.state_scale: float | None = 0.05
        self.watches_state = True
        self._done = 0

    def rule(self, symptom: Symptom = "value") -> Rule:
        # Muon computes in bfloat16. LBFGS divides by differences of nearly equal gradients.
        precision = {"Muon": "bfloat16", "LBFGS": "float32"}.get(self.kind)
        scale = self.state_scale if symptom == "state" else 1.0
        return Rule("trajectory", symptom, precision=precision, scale=scale)

    def values(self, shape: Shape, size: float = 1.0) -> Data:
        count = int(np.prod(shape))
        if count > 1000:
            return Data(self.dtype, shape, Recipe(int(self.rng.integers(2**31)), count, -size, size))
        parts = self.rng.uniform(0.2, 1.5, (2, count)).round(2) * self.rng.choice([-size, size], (2, count))
        return Data.of((parts[0] + 1j * parts[1] if "complex" in self.dtype else parts[0]).reshape(shape), self.dtype)

    def param(self, shape: Shape | None = None, *, layout: str = "", grad_layout: str = "", size: float = 1.0) -> Param:
        """A new parameter, whose gradients are about `size`."""
        if shape is None:
            shape = pick(self.rng, _MATRICES if self.kind == "Muon" or self.sparse else _SHAPES)
        start, base, swing = self.values(shape), self.values(shape, size / 2), self.values(shape, size)
        start = relaid(start, layout) if layout else start
        if grad_layout:
            base, swing = relaid(base, grad_layout), relaid(swing, grad_layout)
        name = f"p{len(self.params) + 1}"
        it = self.b.let(name, replace(start, requires_grad=True))
        self.params.append(Param(it, shape, base, swing, pick(self.rng, (0.4, 0.9, 1.7))))
        return self.params[-1]

    def optimizer(self, params: Any = None, **options: Any) -> Any:
        """Make `opt`, by default over all parameters."""
        params = [p.it for p in self.params] if params is None else params
        self.opt = self.b.let("opt", getattr(torch.optim, self.kind)(params, **self.options | options))
        return self.opt

    def observe_groups(self) -> None:
        """Each group's parameters, and the options that shape a step: a port need not have `capturable`."""
        names = ("params", *KINDS[self.kind].options, *self.options)
        pick_options = self.b.function("options_of", ("group",), lambda group: {name: group[name] for name in names})
        groups = host.list(host.map(pick_options, self.opt.state_dict()["param_groups"]))
        self.b.observe("param_groups", groups, Rule("exact", "state"))

    def observe(self) -> None:
        self.b.observe("params", [p.it for p in self.params], self.rule())
        if not self.watches_state:
            return
        state = self.opt.state_dict()["state"]
        if self.kind == "LBFGS":
            # Its step length is a tensor or a number, as it happens to have been computed.
            state = {key: state[0].get(key) for key in _LBFGS_STATE} | {"t": host.float(state[0].get("t", 0))}
        self.b.observe("state", state, self.rule("state"))

    def steps(self, count: int, body: Callable[[Any], None]) -> None:
        """Run `body(i)`, which takes a step, `count` times."""
        with self.b.loop("i", host.range(self._done, self._done + count) if self._done else count) as i:
            body(i)
            self.observe()
        self._done += count

    def assigned(self, count: int, *feeds: Feed, watch_gradients: bool = True) -> None:
        """Steps on gradients assigned by hand. The first parameters get theirs through `feeds`."""
        if self.kind == "LBFGS":
            return self.closed(count)

        def body(i: Any) -> None:
            for index, p in enumerate(self.params):
                grad = p.sparse_gradient(i) if self.sparse else p.gradient(i)
                self.b.assign(p.it.grad, feeds[index](grad, i) if index < len(feeds) else grad)
            self.b.do(self.opt.step())

        self.steps(count, body)
        if watch_gradients:
            self.b.observe("gradients after the step", [p.it.grad for p in self.params], self.rule("mutation"))

    def loss(self, p: Param, i: Any) -> Any:
        if self.sparse:
            rows = torch.tensor([i % p.shape[0], i // 2 % p.shape[0]])
            return (torch.nn.functional.embedding(rows, p.it, sparse=True) * p.gradient(i)[0]).sum()
        if self.kind != "LBFGS":
            return (p.it * p.gradient(i)).sum().real
        square = ((p.it - p.base) * (p.it - p.base).conj()).real
        return (square * torch.abs(p.swing) * 0.5 + square * square * 0.02).sum()

    def closed(self, count: int, idle: int = 0) -> None:
        """Steps through a closure, which the last `idle` parameters play no part in."""
        i, used = self.b.let("i", 0), self.params[: len(self.params) - idle]

        def closure() -> Any:
            self.b.do(self.opt.zero_grad())
            loss = self.b.let("loss", host.sum([self.loss(p, i) for p in used]))
            self.b.do(loss.backward())
            return loss

        function = self.b.function("closure", (), closure)
        # A sum of both signs may cancel, so only its being the closure's very result is judged.
        self.steps(count, lambda i: self.b.observe("loss", self.opt.step(function), Rule("metadata")))

    def observe_sharing(self) -> None:
        """No entry of the state may be the gradient's memory, or the parameter's."""
        p = self.params[0].it
        entries = host.list(self.opt.state[p].values())
        self.b.observe(
            "sharing", host.len(probe("aliases", {"p": p, "grad": p.grad, "state": entries})), Rule("exact", "state")
        )
