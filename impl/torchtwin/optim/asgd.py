"""Averaged stochastic gradient descent (Polyak and Juditsky, 1992)."""

from __future__ import annotations

from typing import Any

from torchtwin import Tensor

from ._options import NON_NEGATIVE, Options, options_of
from ._rule import Buffers, RuleOptimizer, State, add_scaled, decayed, scalar
from .optimizer import ParamsT

__all__ = ["ASGD"]


class ASGD(RuleOptimizer):
    """Descends at a falling rate `eta`, and from step `t0` on keeps the mean of the parameters in `ax`."""

    _limits = dict.fromkeys(("lr", "weight_decay"), NON_NEGATIVE)
    _scalars = ("step", "eta", "mu")
    _kernel = "asgd"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, options_of(locals()))

    def _buffers(self, options: Options) -> Buffers:
        return ("ax",)

    def _new_state(self, param: Tensor, options: Options) -> State:
        return super()._new_state(param, options) | {"eta": scalar(options["lr"]), "mu": scalar(1)}

    def _coefficients(self, state: State, options: Options) -> tuple[Any, ...]:
        lr, lambd = options["lr"], options["lambd"]
        step, rate, weight = (state[name].item() for name in self._scalars)
        state["eta"].copy_(scalar(lr / (1 + lambd * lr * step) ** options["alpha"]))
        state["mu"].copy_(scalar(1 / max(1, step - options["t0"])))
        return rate, 1 - lambd * rate, weight

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        (rate, kept, weight), mean = self._coefficients(state, options), state["ax"]
        grad = decayed(param, grad, options)
        add_scaled(param.mul_(kept), grad, -rate)
        if weight == 1:
            mean.copy_(param)
        else:
            mean.add_((param - mean) * weight)
