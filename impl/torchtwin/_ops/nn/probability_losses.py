"""Losses between probability distributions. Those over a class index are native."""

from __future__ import annotations

import warnings
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.promotion import compute_dtype
from torchtwin._ops.nn.loss_reduction import DEFAULT, MEAN, NONE, SUM, TINY, chosen_reduction, reduced, reduction_number
from torchtwin._ops.registry import derivative, op


def _check_pair(name: str, input: Tensor, target: Tensor) -> None:
    if input.shape != target.shape:
        raise ValueError(f"{name}: input has shape {tuple(input.shape)}, but the target {tuple(target.shape)}")


def _need_floats(name: str, *tensors: Tensor) -> None:
    for tensor in tensors:
        if not tensor.is_floating_point():
            raise RuntimeError(f"{name}: needs floating tensors, but got {tensor.dtype}")


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(compute_dtype(tensor.dtype))


def _need_constants(name: str, *weights: Tensor | None) -> None:
    if torch.is_grad_enabled() and any(weight is not None and weight.requires_grad for weight in weights):
        raise RuntimeError(f"{name}: has no derivative with respect to a weight, but one requires grad")


def _gathered(losses: Tensor, weight: Tensor | None, reduction: int, like: Tensor) -> Tensor:
    """The weighted and reduced losses, with the dtype and, if not reduced, the layout of `like`."""
    result = reduced(losses if weight is None else losses * weight.expand(losses.shape), reduction)
    return torch.empty_like(like).copy_(result) if reduction == NONE else result.to(like.dtype)


def _spread(grad: Tensor, weight: Tensor | None, reduction: int, input: Tensor) -> Tensor:
    """The gradient of each loss, given that of `_gathered`."""
    share = _widened(grad) / input.numel() if reduction == MEAN else _widened(grad)
    return share if weight is None else share * weight


@op()
def _binary_cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None, reduction: int) -> Tensor:
    chance, truth = _widened(input), _widened(target)
    losses = (truth - 1) * (-chance).log1p().clamp(min=-100) - truth * chance.log().clamp(min=-100)
    return _gathered(losses, weight, reduction, input)


@derivative("_binary_cross_entropy", "input")
def _(grad: Tensor, input: Tensor, target: Tensor, weight: Tensor | None, reduction: int) -> Tensor:
    chance = _widened(input)
    return (
        _spread(grad, weight, reduction, input) * (chance - _widened(target)) / ((1 - chance) * chance).clamp(min=TINY)
    )


@derivative("_binary_cross_entropy", "target")
def _(grad: Tensor, input: Tensor, weight: Tensor | None, reduction: int) -> Tensor:
    chance = _widened(input)
    return _spread(grad, weight, reduction, input) * ((1 - chance) / chance).log()


@op("nn.functional.")
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """−target · log(input) − (1 − target) · log(1 − input), with each logarithm kept above −100."""
    how = reduction_number(reduction, size_average, reduce)
    _check_pair("binary_cross_entropy", input, target)
    _need_floats("binary_cross_entropy", input)
    if target.dtype != input.dtype:
        raise RuntimeError(f"binary_cross_entropy: the input is {input.dtype}, but the target {target.dtype}")
    for name, values in (("input", input), ("target", target)):
        if values.numel() and not values.is_meta and not 0 <= values.min().item() <= values.max().item() <= 1:
            raise RuntimeError(f"binary_cross_entropy: the {name} has a value outside [0, 1]")
    _need_constants("binary_cross_entropy", weight)
    return _binary_cross_entropy(input, target, weight, how)


def _log_weight(target: Tensor, pos_weight: Tensor) -> Tensor:
    return (pos_weight - 1) * target + 1


@op()
def _binary_cross_entropy_with_logits(
    input: Tensor, target: Tensor, weight: Tensor | None, pos_weight: Tensor | None, reduction: int
) -> Tensor:
    logit, truth = _widened(input).expand(target.shape), _widened(target)
    log_chance = torch.nn.functional.logsigmoid(logit)
    if pos_weight is not None:
        log_chance = log_chance * _log_weight(truth, pos_weight.expand(target.shape))
    return _gathered((1 - truth) * logit - log_chance, weight, reduction, target)


@derivative("_binary_cross_entropy_with_logits", "input")
def _(
    grad: Tensor, input: Tensor, target: Tensor, weight: Tensor | None, pos_weight: Tensor | None, reduction: int
) -> Tensor:
    chance, truth = _widened(input).sigmoid(), _widened(target)
    slope = chance - truth if pos_weight is None else _log_weight(truth, pos_weight) * chance - pos_weight * truth
    return _spread(grad, weight, reduction, target) * slope


@derivative("_binary_cross_entropy_with_logits", "target")
def _(
    grad: Tensor, input: Tensor, target: Tensor, weight: Tensor | None, pos_weight: Tensor | None, reduction: int
) -> Tensor:
    logit, log_chance = _widened(input).expand(target.shape), torch.nn.functional.logsigmoid
    slope = -logit if pos_weight is None else log_chance(-logit) - pos_weight * log_chance(logit)
    return _spread(grad, weight, reduction, target) * slope


@op("binary_cross_entropy_with_logits")
def _with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
    reduction: int = DEFAULT,
) -> Tensor:
    """`nn.functional.binary_cross_entropy_with_logits` with a numbered reduction."""
    _need_floats("binary_cross_entropy_with_logits", input, target)
    _need_constants("binary_cross_entropy_with_logits", weight, pos_weight)
    positive = None if pos_weight is None else _widened(pos_weight)
    return _binary_cross_entropy_with_logits(input, target, weight, positive, reduction)


@op("nn.functional.")
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The binary cross entropy of sigmoid(input), without overflow. `pos_weight` scales the positive term."""
    how = reduction_number(reduction, size_average, reduce)
    _check_pair("binary_cross_entropy_with_logits", input, target)
    return _with_logits(input, target, weight, pos_weight, how)


@op(kind="pointwise")
def _soft_margin(score: Tensor, sign: Tensor) -> Tensor:
    return (-score * sign).exp().log1p()


@derivative("_soft_margin", "score", "sign")
def _(grad: Tensor, score: Tensor, sign: Tensor) -> tuple[Tensor, Tensor]:
    # The sigmoid of `miss`, written so that its own derivative does not cancel. As in PyTorch, it is NaN where the
    # loss overflows.
    miss = -score * sign
    is_wrong = miss.real > 0
    odds = torch.where(is_wrong, -miss, miss).exp()
    slope = -torch.where(is_wrong, 1, odds) / (1 + odds) + 0 * miss.detach().exp()
    return grad * (slope * sign).conj(), grad * (slope * score).conj()


@op("nn.functional.")
def soft_margin_loss(
    input: Tensor, target: Tensor, size_average: Any = None, reduce: Any = None, reduction: str = "mean"
) -> Tensor:
    """log(1 + exp(−target · input)), for targets of ±1."""
    how = reduction_number(reduction, size_average, reduce)
    if not input.is_complex():
        _need_floats("soft_margin_loss", input)
    return reduced(_soft_margin(input, target.expand(input.shape).to(input.dtype)), how)


@op("nn.functional.")
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """The binary cross entropy of logits, averaged over the last dimension."""
    how = reduction_number(reduction, size_average, reduce)
    likelihood = target * torch.nn.functional.logsigmoid(input) + (1 - target) * torch.nn.functional.logsigmoid(-input)
    weighted = likelihood if weight is None else likelihood * weight
    return reduced(-weighted.sum(input.dim() - 1) / input.size(-1), how)


@op("kl_div")
def _kl_div(input: Tensor, target: Tensor, reduction: int = DEFAULT, *, log_target: bool = False) -> Tensor:
    """`nn.functional.kl_div` with a numbered reduction."""
    _need_floats("kl_div", input, target)
    return reduced(target.exp() * (target - input) if log_target else target.xlogy(target) - target * input, reduction)


@op("nn.functional.")
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """target · (log(target) − input). The reduction "batchmean" gives the divergence for each sample."""
    name = chosen_reduction(size_average, reduce, reduction)
    if name == "batchmean":
        total = _kl_div(input, target, SUM, log_target=log_target)
        return total / input.size(0) if input.dim() else total
    if reduction == "mean" and size_average is None and reduce is None:
        warnings.warn("kl_div: 'mean' also divides by the number of classes; 'batchmean' does not", stacklevel=2)
    return _kl_div(input, target, reduction_number(name), log_target=log_target)


def _lengths(lengths: Any) -> list[int]:
    if not isinstance(lengths, Tensor):
        return list(lengths)
    if lengths.is_floating_point() or lengths.is_complex() or lengths.dtype is torch.bool:
        raise RuntimeError(f"ctc_loss: lengths must be integers, but are {lengths.dtype}")
    return lengths.flatten().tolist()


@op("ctc_loss")
def _ctc(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: int = DEFAULT,
    zero_infinity: bool = False,
) -> Tensor:
    """`nn.functional.ctc_loss` with a numbered reduction."""
    single, label_counts = log_probs.dim() == 2, _lengths(target_lengths)
    batch = log_probs.unsqueeze(1) if single else log_probs
    losses = torch._ctc_losses(batch, targets.long(), _lengths(input_lengths), label_counts, blank, zero_infinity)
    if reduction == MEAN:
        losses = losses / losses.new_tensor(label_counts).clamp(min=1)
    return reduced(losses.squeeze(0) if single else losses, reduction)


@op("nn.functional.")
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability of each label sequence, summed over its alignments with (time, batch, class) input.

    The mean is of each loss divided by its target's length. As in PyTorch, the gradient is right only once it has
    passed back through the log-softmax that made `log_probs`.
    """
    return _ctc(log_probs, targets, input_lengths, target_lengths, blank, reduction_number(reduction), zero_infinity)
