"""Adam for sparse gradients."""

from __future__ import annotations

import math
from typing import ClassVar

from torchtwin import Tensor

from ._options import BETAS, POSITIVE, Options, options_of
from ._rows import TouchedRows
from ._rule import RuleOptimizer, State, zero_state
from .optimizer import ParamsT

__all__ = ["SparseAdam"]


class SparseAdam(RuleOptimizer):
    """Adam that touches the moments and the parameter only where the gradient has entries."""

    _limits: ClassVar = {"lr": POSITIVE, "betas": BETAS, "eps": POSITIVE}
    _scalars = ()
    _takes_dense = False
    _takes_sparse = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, options_of(locals()))
        if any(param.is_sparse or param.is_complex() for group in self.param_groups for param in group["params"]):
            raise ValueError("SparseAdam: the params must be dense and real; only their gradients are sparse")

    def _new_state(self, param: Tensor, options: Options) -> State:
        return zero_state(param, "exp_avg", "exp_avg_sq") | {"step": 0}

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        (beta1, beta2), step, rows = options["betas"], state["step"], TouchedRows(grad)
        if not rows.values.numel():
            return

        def approach(moment: Tensor, goal: Tensor, decay: float) -> Tensor:
            rows.add(moment, (goal - rows.read(moment)) * (1 - decay))
            return rows.read(moment)

        mean = approach(state["exp_avg"], rows.values, beta1)
        square = approach(state["exp_avg_sq"], rows.values * rows.values, beta2)
        rate = options["lr"] * math.sqrt(1 - beta2**step) / (1 - beta1**step)
        rows.add(param, mean / (square.sqrt() + options["eps"]) * -rate)
