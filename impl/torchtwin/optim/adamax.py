"""Adamax (Kingma and Ba, 2015)."""

from __future__ import annotations

from typing import Any, ClassVar

from torchtwin import Tensor

from ._options import BETAS, NON_NEGATIVE, Options, options_of
from ._rule import Buffers, RuleOptimizer, State, add_quotient, decayed, raise_to
from .optimizer import ParamsT

__all__ = ["Adamax"]


class Adamax(RuleOptimizer):
    """Adam with a decaying maximum of the gradient's size in place of its running square."""

    _limits: ClassVar = {"lr": NON_NEGATIVE, "betas": BETAS, "eps": NON_NEGATIVE, "weight_decay": NON_NEGATIVE}
    _kernel = "adamax"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, options_of(locals()))

    def _buffers(self, options: Options) -> Buffers:
        return "exp_avg", "exp_inf"

    def _coefficients(self, state: State, options: Options) -> tuple[Any, ...]:
        beta1, beta2 = options["betas"]
        return beta1, beta2, options["lr"] / (1 - beta1 ** state["step"].item()), options["eps"]

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        beta1, beta2, rate, eps = self._coefficients(state, options)
        grad = decayed(param, grad, options)
        mean = state["exp_avg"].lerp_(grad, 1 - beta1)
        add_quotient(param, mean, raise_to(state["exp_inf"].mul_(beta2), grad.abs() + eps), -rate)
