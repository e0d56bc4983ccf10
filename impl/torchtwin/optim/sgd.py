"""Stochastic gradient descent."""

from __future__ import annotations

from torchtwin import Tensor

from ._options import Options, options_of
from ._rule import (
    RuleOptimizer,
    add_scaled,
    decayed,
)
from .optimizer import ParamsT


class SGD(RuleOptimizer):
    """Gradient descent, with optional heavy-ball or Nesterov momentum."""

    # These let NaN through, as PyTorch's SGD does.
    _limits = dict.fromkeys(("lr", "momentum", "weight_decay"), ("at least 0", lambda value: not value < 0))
    _scalars = ()
    _takes_sparse = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError(f"SGD: nesterov needs momentum above 0 and dampening 0, not {momentum} and {dampening}")
        super().__init__(params, options_of(locals()))

    def _step_param(self, param: Tensor, options: Options) -> None:
        # The rule is linear, so it needs no real view of a complex parameter; without momentum it has no state.
        grad = param.grad
        assert grad is not None
        grad = decayed(param, -grad if options["maximize"] else grad, options)
        momentum = options["momentum"]
        if momentum != 0:
            state = self.state[param]
            velocity = state.get("momentum_buffer")
            if velocity is None:
                velocity = state["momentum_buffer"] = grad.detach().clone()
            else:
                add_scaled(velocity.mul_(momentum), grad, 1 - options["dampening"])
            grad = add_scaled(grad.clone(), velocity, momentum) if options["nesterov"] else velocity
        add_scaled(param, grad, -options["lr"])
