"""NAdam (Dozat, 2016)."""

from __future__ import annotations

from torchtwin import Tensor

from ._options import BETAS, NON_NEGATIVE, Options, options_of
from ._rule import (
    RuleOptimizer,
    State,
    add_quotient,
    average_square,
    decayed,
    scalar,
    zero_state,
)
from .optimizer import ParamsT


class NAdam(RuleOptimizer):
    """Adam with Nesterov's look-ahead, and a momentum that warms up to `betas[0]`."""

    _limits = dict.fromkeys(("lr", "eps", "weight_decay", "momentum_decay"), NON_NEGATIVE) | {"betas": BETAS}
    _scalars = ("step", "mu_product")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, options_of(locals()))

    def _new_state(self, param: Tensor, options: Options) -> State:
        return {"step": scalar(0), "mu_product": scalar(1)} | zero_state(param, "exp_avg", "exp_avg_sq")

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        (beta1, beta2), lr, step = options["betas"], options["lr"], state["step"].item()
        now, ahead = (beta1 * (1 - 0.5 * 0.96 ** (t * options["momentum_decay"])) for t in (step, step + 1))
        product = state["mu_product"].mul_(now).item()
        grad = decayed(param, grad, options)
        mean = state["exp_avg"].lerp_(grad, 1 - beta1)
        spread = (average_square(state["exp_avg_sq"], grad, beta2) / (1 - beta2**step)).sqrt() + options["eps"]
        add_quotient(param, grad, spread, -lr * (1 - now) / (1 - product))
        add_quotient(param, mean, spread, -lr * ahead / (1 - product * ahead))
