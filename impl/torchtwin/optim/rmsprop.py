"""RMSprop (Tieleman and Hinton, 2012) and its centred form (Graves, 2013)."""

from __future__ import annotations

from typing import Any

from torchtwin import Tensor

from ._options import NON_NEGATIVE, Options, options_of
from ._rule import Buffers, RuleOptimizer, State, add_quotient, add_scaled, average_square, decayed
from .optimizer import ParamsT

__all__ = ["RMSprop"]


class RMSprop(RuleOptimizer):
    """Divides the gradient by the root of its running square, or if `centered` of its running variance."""

    _limits = dict.fromkeys(("lr", "alpha", "eps", "weight_decay", "momentum"), NON_NEGATIVE)
    _kernel = "rmsprop"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, options_of(locals()))

    def _buffers(self, options: Options) -> Buffers:
        velocity = "momentum_buffer" if options["momentum"] > 0 else None
        return "square_avg", velocity, "grad_avg" if options["centered"] else None

    def _coefficients(self, state: State, options: Options) -> tuple[Any, ...]:
        return options["alpha"], options["lr"], options["eps"], options["momentum"]

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        alpha, lr, eps, momentum = self._coefficients(state, options)
        grad = decayed(param, grad, options)
        square = average_square(state["square_avg"], grad, alpha)
        if options["centered"]:
            mean = state["grad_avg"].lerp_(grad, 1 - alpha)
            square = square.addcmul(mean, mean, value=-1)
        spread = square.sqrt() + eps
        if momentum > 0:
            add_scaled(param, add_quotient(state["momentum_buffer"].mul_(momentum), grad, spread, 1), -lr)
        else:
            add_quotient(param, grad, spread, -lr)
