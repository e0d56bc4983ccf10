"""Adam (Kingma and Ba, 2015) and its AMSGrad variant (Reddi et al., 2018)."""

from __future__ import annotations

from typing import Any, ClassVar

from torchtwin import Tensor

from ._functional import step_once
from ._options import BETAS, NON_NEGATIVE, Options, options_of
from ._rule import Buffers, RuleOptimizer, State, add_quotient, average_square, decayed, raise_to
from .optimizer import ParamsT

__all__ = ["Adam", "adam"]


class Adam(RuleOptimizer):
    """Steps by the gradient's running mean over the root of its running square, both corrected for their start at 0."""

    _limits: ClassVar = {"lr": NON_NEGATIVE, "betas": BETAS, "eps": NON_NEGATIVE, "weight_decay": NON_NEGATIVE}
    _kernel = "adam"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        options = options_of(locals())
        owner, pair = type(self).__name__, (betas[0], betas[1])
        if not any(all(isinstance(beta, kind) for beta in pair) for kind in (float, Tensor)):
            raise ValueError(f"{owner}: betas is {betas!r}, but must be two floats or two tensors")
        if any(isinstance(beta, Tensor) and beta.numel() != 1 for beta in pair):
            raise ValueError(f"{owner}: a tensor in betas needs exactly one element")
        if foreach and not capturable and any(isinstance(value, Tensor) for value in (lr, *pair)):
            raise ValueError(f"{owner}: foreach=True needs lr and betas as numbers, not tensors")
        options["betas"] = tuple(
            beta.reshape(()) if isinstance(beta, Tensor) and beta.dim() else beta for beta in betas
        )
        super().__init__(params, options)

    def _buffers(self, options: Options) -> Buffers:
        return "exp_avg", "exp_avg_sq", "max_exp_avg_sq" if options["amsgrad"] else None

    def _coefficients(self, state: State, options: Options) -> tuple[Any, ...]:
        (beta1, beta2), step = options["betas"], state["step"].item()
        return beta1, beta2, options["lr"] / (1 - beta1**step), (1 - beta2**step) ** -0.5, options["eps"]

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        beta1, beta2, rate, scale, eps = self._coefficients(state, options)
        grad = decayed(param, grad, options)
        mean = state["exp_avg"].lerp_(grad, 1 - beta1)
        square = average_square(state["exp_avg_sq"], grad, beta2)
        if options["amsgrad"]:
            square = raise_to(state["max_exp_avg_sq"], square)
        add_quotient(param, mean, square.sqrt() * scale + eps, -rate)


def adam(
    params: list[Tensor],
    grads: list[Tensor],
    exp_avgs: list[Tensor],
    exp_avg_sqs: list[Tensor],
    max_exp_avg_sqs: list[Tensor],
    state_steps: list[Tensor],
    foreach: bool | None = None,
    capturable: bool = False,
    differentiable: bool = False,
    fused: bool | None = None,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    has_complex: bool = False,
    decoupled_weight_decay: bool = False,
    *,
    amsgrad: bool,
    beta1: float,
    beta2: float,
    lr: float | Tensor,
    weight_decay: float,
    eps: float,
    maximize: bool,
) -> None:
    """One step of `Adam` on the given tensors. It finds complex parameters itself."""
    entries = {"step": state_steps, "exp_avg": exp_avgs, "exp_avg_sq": exp_avg_sqs}
    entries |= {"max_exp_avg_sq": max_exp_avg_sqs} if amsgrad else {}
    states = [dict(zip(entries, row)) for row in zip(*entries.values(), strict=True)]
    options: Options = {"lr": lr, "betas": (float(beta1), float(beta2)), "eps": eps, "weight_decay": weight_decay}
    options |= {"amsgrad": amsgrad, "maximize": maximize, "decoupled_weight_decay": decoupled_weight_decay}
    options |= {"foreach": foreach, "fused": fused, "capturable": capturable}
    unsupported = {"differentiable": differentiable, "grad_scale": grad_scale, "found_inf": found_inf}
    step_once(Adam, params, grads, states, options, unsupported)
