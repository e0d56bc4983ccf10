"""Resilient backpropagation (Riedmiller and Braun, 1993)."""

from __future__ import annotations

from typing import Any, ClassVar

import torchtwin
from torchtwin import Tensor

from ._options import NON_NEGATIVE, Options, options_of
from ._rule import Buffers, RuleOptimizer, State, filled_like, zero_state
from .optimizer import ParamsT

__all__ = ["Rprop"]


class Rprop(RuleOptimizer):
    """Moves each coordinate by a step of its own, which grows while the gradient keeps its sign and else shrinks."""

    _limits: ClassVar = {
        "lr": NON_NEGATIVE,
        "etas": ("a factor in (0, 1) and one above 1", lambda etas: 0 < etas[0] < 1 < etas[1]),
    }
    _kernel = "rprop"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, options_of(locals()))

    def _buffers(self, options: Options) -> Buffers:
        return "prev", "step_size"

    def _new_state(self, param: Tensor, options: Options) -> State:
        assert param.grad is not None
        return zero_state(param, "prev") | {"step_size": filled_like(param.grad, options["lr"])}

    def _coefficients(self, state: State, options: Options) -> tuple[Any, ...]:
        return *options["etas"], *options["step_sizes"]

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        shrink, grow, least, most = self._coefficients(state, options)
        agreement = grad.detach() * state["prev"].detach()
        flipped = agreement < 0
        factor = torchtwin.ones_like(agreement).masked_fill_(agreement > 0, grow).masked_fill_(flipped, shrink)
        size = state["step_size"].mul_(factor).clamp_(least, most)
        # A coordinate that has overshot rests for this step, and counts as fresh in the next.
        grad = grad.masked_fill(flipped, 0)
        param.addcmul_(grad.sign(), size, value=-1)
        state["prev"].copy_(grad)
