"""NAdam (Dozat, 2016)."""

from __future__ import annotations

from typing import Any

from torchtwin import Tensor

from ._options import BETAS, NON_NEGATIVE, Options, options_of
from ._rule import Buffers, RuleOptimizer, State, add_quotient, average_square, decayed, scalar
from .optimizer import ParamsT

__all__ = ["NAdam"]


class NAdam(RuleOptimizer):
    """Adam with Nesterov's look-ahead, and a momentum that warms up to `betas[0]`."""

    _limits = dict.fromkeys(("lr", "eps", "weight_decay", "momentum_decay"), NON_NEGATIVE) | {"betas": BETAS}
    _scalars = ("step", "mu_product")
    _kernel = "adam"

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

    def _buffers(self, options: Options) -> Buffers:
        return "exp_avg", "exp_avg_sq"

    def _new_state(self, param: Tensor, options: Options) -> State:
        return super()._new_state(param, options) | {"mu_product": scalar(1)}

    def _coefficients(self, state: State, options: Options) -> tuple[Any, ...]:
        (beta1, beta2), lr, step = options["betas"], options["lr"], state["step"].item()
        now, ahead = (beta1 * (1 - 0.5 * 0.96 ** (t * options["momentum_decay"])) for t in (step, step + 1))
        product: Any = state["mu_product"].mul_(now)
        product = product.clone() if product.requires_grad else product.item()
        mean_rate, grad_rate = lr * ahead / (1 - product * ahead), lr * (1 - now) / (1 - product)
        return beta1, beta2, mean_rate, (1 - beta2**step) ** -0.5, options["eps"], grad_rate

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        beta1, beta2, mean_rate, scale, eps, grad_rate = self._coefficients(state, options)
        grad = decayed(param, grad, options)
        mean = state["exp_avg"].lerp_(grad, 1 - beta1)
        spread = (average_square(state["exp_avg_sq"], grad, beta2) * scale**2).sqrt() + eps
        add_quotient(param, grad, spread, -grad_rate)
        add_quotient(param, mean, spread, -mean_rate)
