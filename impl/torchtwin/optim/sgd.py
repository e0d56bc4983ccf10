"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from torchtwin import Tensor

from ._functional import step_once
from ._options import Options, options_of
from ._rule import Buffers, RuleOptimizer, State, add_scaled, decayed
from .optimizer import ParamsT

__all__ = ["SGD", "sgd"]


class SGD(RuleOptimizer):
    """Gradient descent, with optional heavy-ball or Nesterov momentum."""

    # These let NaN through, as PyTorch's SGD does.
    _limits = dict.fromkeys(("lr", "momentum", "weight_decay"), ("at least 0", lambda value: not value < 0))
    _scalars = ()
    _takes_sparse = True
    _kernel = "sgd"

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

    def _buffers(self, options: Options) -> Buffers:
        return ("momentum_buffer",) if options["momentum"] != 0 else ()

    def _coefficients(self, state: State, options: Options) -> tuple[Any, ...]:
        return options["lr"], options["momentum"], options["dampening"], options["nesterov"]

    def _step_group(self, group: Options, differentiable: bool) -> None:
        # New velocities are stored last: for a parameter that is listed twice, both of its steps are first ones.
        started: dict[Tensor, Tensor] = {}
        super()._step_group(group | {"started": started}, differentiable)
        for param, velocity in started.items():
            self.state[param]["momentum_buffer"] = velocity

    def _step_param(self, options: Options, param: Tensor) -> None:
        # The rule is linear, so it needs no real view of a complex parameter; without momentum it has no state.
        lr, momentum, dampening, nesterov = self._coefficients({}, options)
        grad = param.grad
        assert grad is not None
        grad = decayed(param, -grad if options["maximize"] else grad, options)
        if momentum != 0:
            velocity = self.state[param].get("momentum_buffer")
            if velocity is None:
                velocity = options["started"][param] = grad.detach().clone()
            else:
                add_scaled(velocity.mul_(momentum), grad, 1 - dampening)
            grad = add_scaled(grad.clone(), velocity, momentum) if nesterov else velocity
        add_scaled(param, grad, -lr)


def sgd(
    params: list[Tensor],
    d_p_list: list[Tensor],
    momentum_buffer_list: list[Tensor | None],
    has_sparse_grad: bool = False,
    foreach: bool | None = None,
    fused: bool | None = None,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    *,
    weight_decay: float,
    momentum: float,
    lr: float,
    dampening: float,
    nesterov: bool,
    maximize: bool,
) -> None:
    """One step of `SGD` on the given tensors. It fills in buffers that are None, and finds sparse gradients itself."""
    states = [{"momentum_buffer": momentum_buffer_list[i]} if momentum != 0 else {} for i in range(len(params))]
    options: Options = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
    options |= {"nesterov": nesterov, "maximize": maximize, "foreach": foreach, "fused": fused}
    step_once(SGD, params, d_p_list, states, options, {"grad_scale": grad_scale, "found_inf": found_inf})
    if momentum != 0:
        momentum_buffer_list[:] = [state["momentum_buffer"] for state in states]
