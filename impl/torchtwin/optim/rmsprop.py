"""RMSprop (Tieleman and Hinton, 2012) and its centred form (Graves, 2013)."""

from __future__ import annotations

from torchtwin import Tensor

from ._options import NON_NEGATIVE, Options, options_of
from ._rule import (
    RuleOptimizer,
    State,
    add_quotient,
    add_scaled,
    average_square,
    decayed,
    zero_state,
)
from .optimizer import ParamsT


class RMSprop(RuleOptimizer):
    """Divides the gradient by the root of its running square, or if `centered` of its running variance."""

    _limits = dict.fromkeys(("lr", "alpha", "eps", "weight_decay", "momentum"), NON_NEGATIVE)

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

    def _new_state(self, param: Tensor, options: Options) -> State:
        wanted = {"square_avg": True, "momentum_buffer": options["momentum"] > 0, "grad_avg": options["centered"]}
        return zero_state(param, *(name for name in wanted if wanted[name]))

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        grad = decayed(param, grad, options)
        square = average_square(state["square_avg"], grad, options["alpha"])
        if options["centered"]:
            mean = state["grad_avg"].lerp_(grad, 1 - options["alpha"])
            square = square.addcmul(mean, mean, value=-1)
        spread = square.sqrt() + options["eps"]
        if options["momentum"] > 0:
            velocity = add_quotient(state["momentum_buffer"].mul_(options["momentum"]), grad, spread, 1)
            add_scaled(param, velocity, -options["lr"])
        else:
            add_quotient(param, grad, spread, -options["lr"])
