"""Adagrad (Duchi et al., 2011)."""

from __future__ import annotations

from typing import Any

from torchtwin import Tensor

from ._options import NON_NEGATIVE, Options, options_of
from ._rows import TouchedRows
from ._rule import Buffers, RuleOptimizer, State, add_quotient, decayed, filled_like, scalar
from .optimizer import ParamsT

__all__ = ["Adagrad"]


class Adagrad(RuleOptimizer):
    """Divides the gradient by the root of the sum of all its squares so far."""

    _limits = dict.fromkeys(("lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps"), NON_NEGATIVE)
    _takes_sparse = True
    _kernel = "adagrad"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, options_of(locals()))
        # The sums exist from the start, so that `share_memory` has something to share.
        for group in self.param_groups:
            for param in group["params"]:
                self.state[param] = self._new_state(param, group)

    def share_memory(self) -> None:
        """Move the sums into memory that other processes can reach."""
        for state in self.state.values():
            state["sum"].share_memory_()

    def _new_state(self, param: Tensor, options: Options) -> State:
        # As in PyTorch, the constructor's starting value holds for every group.
        return {"step": scalar(0), "sum": filled_like(param, self.defaults["initial_accumulator_value"])}

    def _buffers(self, options: Options) -> Buffers:
        return ("sum",)

    def _coefficients(self, state: State, options: Options) -> tuple[Any, ...]:
        return options["lr"] / (1 + (state["step"].item() - 1) * options["lr_decay"]), options["eps"]

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        rate, eps = self._coefficients(state, options)
        grad = decayed(param, grad, options)
        if grad.is_sparse:
            rows = TouchedRows(grad)
            rows.add(state["sum"], rows.values * rows.values)
            rows.add(param, rows.values / (rows.read(state["sum"]).sqrt() + eps) * -rate)
        else:
            add_quotient(param, grad, state["sum"].addcmul_(grad, grad).sqrt() + eps, -rate)
