"""Rectified Adam (Liu et al., 2020)."""

from __future__ import annotations

from typing import Any, ClassVar

from torchtwin import Tensor

from ._options import BETAS, NON_NEGATIVE, Options, options_of
from ._rule import Buffers, RuleOptimizer, State, add_quotient, add_scaled, average_square, decayed
from .optimizer import ParamsT

__all__ = ["RAdam"]


class RAdam(RuleOptimizer):
    """Plain momentum until the running square rests on enough samples, then Adam scaled down by its uncertainty."""

    _limits: ClassVar = {"lr": NON_NEGATIVE, "betas": BETAS, "eps": NON_NEGATIVE, "weight_decay": NON_NEGATIVE}
    _kernel = "adam"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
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

    def _coefficients(self, state: State, options: Options) -> tuple[Any, ...]:
        (beta1, beta2), step = options["betas"], state["step"].item()
        rate = options["lr"] / (1 - beta1**step)
        # The length of a plain moving average that would be as steady: in the limit, and now.
        limit = 2 / (1 - beta2) - 1
        length = limit - 2 * step * beta2**step / (1 - beta2**step)
        if length > 5:
            trust = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
            rate = rate * (trust * (1 - beta2**step)) ** 0.5
        return beta1, beta2, rate, length > 5, options["eps"]

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        beta1, beta2, rate, adapts, eps = self._coefficients(state, options)
        grad = decayed(param, grad, options)
        mean = state["exp_avg"].lerp_(grad, 1 - beta1)
        square = average_square(state["exp_avg_sq"], grad, beta2)
        if adapts:
            add_quotient(param, mean, square.sqrt() + eps, -rate)
        else:
            add_scaled(param, mean, -rate)
