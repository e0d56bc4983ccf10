"""Adadelta (Zeiler, 2012)."""

from __future__ import annotations

from typing import Any, ClassVar

from torchtwin import Tensor

from ._options import NON_NEGATIVE, Options, options_of
from ._rule import Buffers, RuleOptimizer, State, add_scaled, average_square, decayed
from .optimizer import ParamsT

__all__ = ["Adadelta"]


class Adadelta(RuleOptimizer):
    """Scales the gradient by the size of recent updates over the size of recent gradients."""

    _limits: ClassVar = {
        "lr": NON_NEGATIVE,
        "rho": ("in [0, 1]", lambda rho: 0 <= rho <= 1),
        "eps": NON_NEGATIVE,
        "weight_decay": NON_NEGATIVE,
    }
    _kernel = "adadelta"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, options_of(locals()))

    def _buffers(self, options: Options) -> Buffers:
        return "square_avg", "acc_delta"

    def _coefficients(self, state: State, options: Options) -> tuple[Any, ...]:
        return options["rho"], options["lr"], options["eps"]

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        rho, lr, eps = self._coefficients(state, options)
        grad = decayed(param, grad, options)
        square = average_square(state["square_avg"], grad, rho)
        move = (state["acc_delta"] + eps).sqrt() / (square + eps).sqrt() * grad
        average_square(state["acc_delta"], move, rho)
        add_scaled(param, move, -lr)
