"""Muon (Jordan et al., 2024)."""

from __future__ import annotations

import math

import torchtwin
from torchtwin import Tensor

from ._options import NON_NEGATIVE, Options, options_of
from ._rule import RuleOptimizer, State, add_scaled
from .optimizer import ParamsT

# How a matrix's rows and columns scale its rate, by `adjust_lr_fn`.
_RATE_SCALES = {
    "original": lambda rows, columns: math.sqrt(max(1, rows / columns)),
    "match_rms_adamw": lambda rows, columns: 0.2 * math.sqrt(max(rows, columns)),
}


def _orthogonalized(matrix: Tensor, options: Options) -> Tensor:
    """`matrix` with its singular values pushed toward 1 by a quintic Newton–Schulz iteration in bfloat16."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalized(matrix.t(), options).t()
    linear, cubic, quintic = options["ns_coefficients"]
    x = matrix.to(torchtwin.bfloat16)
    x = x / x.norm().clamp(min=options["eps"])
    for _ in range(options["ns_steps"]):
        gram = x @ x.t()
        x = x.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


class Muon(RuleOptimizer):
    """Steps each matrix along its orthogonalized momentum."""

    _limits = dict.fromkeys(("lr", "momentum", "weight_decay"), NON_NEGATIVE) | {
        "adjust_lr_fn": (f"None or one of {list(_RATE_SCALES)}", lambda name: name is None or name in _RATE_SCALES)
    }
    _scalars = ()
    _takes_complex = False

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        super().__init__(params, options_of(locals()))
        for group in self.param_groups:
            self._check_matrices(group["params"])

    @staticmethod
    def _check_matrices(params: list[Tensor]) -> None:
        for param in params:
            if param.dim() != 2:
                raise ValueError(f"Muon: a param has shape {tuple(param.shape)}; give all but matrices to AdamW")

    def _check_step(self, params: list[Tensor], group: Options) -> None:
        super()._check_step(params, group)
        self._check_matrices(params)
        if params and group["ns_steps"] >= 100:
            raise ValueError(f"Muon: ns_steps is {group['ns_steps']}, but must be below 100")
        if params and len(group["ns_coefficients"]) != 3:
            raise ValueError(f"Muon: ns_coefficients is {group['ns_coefficients']}, but must be three numbers")

    def _new_state(self, param: Tensor, options: Options) -> State:
        assert param.grad is not None
        return {"momentum_buffer": torchtwin.zeros_like(param.grad)}

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        lr, momentum = options["lr"], options["momentum"]
        mean = state["momentum_buffer"].lerp_(grad, 1 - momentum)
        move = _orthogonalized(grad.lerp(mean, momentum) if options["nesterov"] else mean, options)
        scale = _RATE_SCALES[options["adjust_lr_fn"] or "original"](*param.shape)
        add_scaled(param.mul_(1 - lr * options["weight_decay"]), move, -lr * scale)
