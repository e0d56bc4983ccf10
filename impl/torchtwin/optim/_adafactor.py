"""Adafactor (Shazeer and Stern, 2018)."""

from __future__ import annotations

import math
from typing import ClassVar

import torchtwin
from torchtwin import Tensor

from ._options import NON_NEGATIVE, Options, options_of
from ._rule import RuleOptimizer, State, add_scaled, scalar, zero_state
from .optimizer import ParamsT


def _root_mean_square(values: Tensor) -> float:
    return values.norm().item() / math.sqrt(values.numel())


class Adafactor(RuleOptimizer):
    """Keeps a matrix's running square as one row and one column, and steps in proportion to the parameter's size."""

    _limits: ClassVar = {
        "lr": NON_NEGATIVE,
        "beta2_decay": ("at most 0", lambda decay: decay <= 0),
        "eps": (
            "two numbers of at least 0, or None and one",
            lambda eps: (eps[0] is None or eps[0] >= 0) and eps[1] >= 0,
        ),
        "d": ("at least 1", lambda d: d >= 1),
        "weight_decay": NON_NEGATIVE,
    }
    _takes_complex = False

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, options_of(locals()))

    def _new_state(self, param: Tensor, options: Options) -> State:
        if param.dim() < 2:
            return zero_state(param, "variance")
        *batch, rows, columns = param.shape
        return {
            "step": scalar(0),
            "row_var": param.new_zeros((*batch, rows, 1)),
            "col_var": param.new_zeros((*batch, 1, columns)),
        }

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        (floor, least_scale), lr, step = options["eps"], options["lr"], state["step"].item()
        floor = torchtwin.finfo(param.dtype).eps if floor is None else floor
        weight = step ** options["beta2_decay"]
        rate = max(least_scale, _root_mean_square(param)) * min(lr, 1 / math.sqrt(step))
        if options["weight_decay"] != 0:
            param.mul_(1 - lr * options["weight_decay"])
        if param.dim() < 2:
            square = state["variance"].lerp_(grad * grad, weight)
        else:
            rows, columns = (
                state[name].lerp_(grad.norm(dim=dim, keepdim=True).square() / grad.shape[dim], weight)
                for name, dim in (("row_var", -1), ("col_var", -2))
            )
            square = rows * columns / rows.mean(-2, keepdim=True).clamp(min=floor)
        move = square.clamp(min=floor * floor).rsqrt() * grad
        add_scaled(param, move, -rate / max(1.0, _root_mean_square(move) / options["d"]))
