"""Losses between probability distributions. Those over a class index are native."""

from __future__ import annotations

import warnings
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.loss_reduction import MEAN, SUM, TINY, chosen_reduction, reduced, reduction_number
from torchtwin._ops.promotion import compute_dtype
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


def _scaled(losses: Tensor, weight: Tensor | None) -> Tensor:
    return losses if weight is None else losses * weight.expand(losses.shape)


@op()
def _binary_cross_entropy(chance: Tensor, target: Tensor) -> Tensor:
    return (target - 1) * (-chance).log1p().clamp(min=-100) - target * chance.log().clamp(min=-100)


@derivative("_binary_cross_entropy", "chance")
def _(grad: Tensor, chance: Tensor, target: Tensor) -> Tensor:
    return grad * (chance - target) / ((1 - chance) * chance).clamp(min=TINY)


@derivative("_binary_cross_entropy", "target")
def _(grad: Tensor, chance: Tensor) -> Tensor:
    return grad * ((1 - chance) / chance).log()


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
    return reduced(_scaled(_binary_cross_entropy(_widened(input), _widened(target)), weight), how).to(input.dtype)


def _log_weight(target: Tensor, pos_weight: Tensor) -> Tensor:
    return (pos_weight - 1) * target + 1


@op()
def _logistic_loss(logit: Tensor, target: Tensor, pos_weight: Tensor | None) -> Tensor:
    log_chance = torch.nn.functional.logsigmoid(logit)
    return (1 - target) * logit - (log_chance if pos_weight is None else log_chance * _log_weight(target, pos_weight))


@derivative("_logistic_loss", "logit")
def _(grad: Tensor, logit: Tensor, target: Tensor, pos_weight: Tensor | None) -> Tensor:
    if pos_weight is None:
        return grad * (logit.sigmoid() - target)
    return grad * (_log_weight(target, pos_weight) * logit.sigmoid() - pos_weight * target)


@derivative("_logistic_loss", "target")
def _(grad: Tensor, logit: Tensor, pos_weight: Tensor | None) -> Tensor:
    return grad * (
        -logit
        if pos_weight is None
        else torch.nn.functional.logsigmoid(-logit) - pos_weight * torch.nn.functional.logsigmoid(logit)
    )


@op("binary_cross_entropy_with_logits")
def _with_logits(
    input: Tensor, target: Tensor, weight: Tensor | None = None, pos_weight: Tensor | None = None, reduction: int = MEAN
) -> Tensor:
    """`nn.functional.binary_cross_entropy_with_logits` with a numbered reduction."""
    _need_floats("binary_cross_entropy_with_logits", input, target)
    if torch.is_grad_enabled() and any(scale is not None and scale.requires_grad for scale in (weight, pos_weight)):
        raise RuntimeError("binary_cross_entropy_with_logits: weight and pos_weight cannot require a gradient")
    positive = None if pos_weight is None else _widened(pos_weight).expand(target.shape)
    losses = _logistic_loss(_widened(input).expand(target.shape), _widened(target), positive)
    return reduced(_scaled(losses, weight), reduction).to(target.dtype)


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


@op()
def _soft_margin(score: Tensor, sign: Tensor) -> Tensor:
    return (-score * sign).exp().log1p()


@derivative("_soft_margin", "score", "sign")
def _(grad: Tensor, score: Tensor, sign: Tensor) -> tuple[Tensor, Tensor]:
    odds = (-score * sign).exp()
    slope = -odds / (1 + odds)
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
def _kl_div(input: Tensor, target: Tensor, reduction: int = MEAN, *, log_target: bool = False) -> Tensor:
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
    reduction: int = MEAN,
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


@op("nn.functional.")
def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
) -> Tensor:
    """The cross entropy of a linear layer whose weight is (classes, ..., features). `options` bounds its memory."""
    outputs, soft = linear_weight.shape[:-1], target.is_floating_point()
    if (
        input.dim() not in (1, 2)
        or not outputs
        or input.size(-1) != linear_weight.size(-1)
        or (input.dim() == 1 and len(outputs) > 1)
    ):
        shapes = f"{tuple(input.shape)} and weight of shape {tuple(linear_weight.shape)}"
        raise RuntimeError(f"linear_cross_entropy: cannot multiply input of shape {shapes}")
    if linear_bias is not None and linear_bias.shape != outputs:
        raise RuntimeError(f"linear_cross_entropy: the bias has shape {tuple(linear_bias.shape)}, not {tuple(outputs)}")
    if soft and ignore_index is not None:
        raise RuntimeError("linear_cross_entropy: ignore_index needs class indices, but the target has probabilities")
    ignored = -100 if ignore_index is None else ignore_index
    dtype = input.dtype if options is None else options.acc_dtype or compute_dtype(input.dtype)
    # PyTorch chunks only these calls, and leaves the others to be refused by the ops below.
    is_plain = not soft and len(outputs) == 1 and label_smoothing == 0
    if options is not None and is_plain and not dtype.is_floating_point:
        raise ValueError(f"linear_cross_entropy: cannot accumulate in {dtype}; expected a floating-point dtype")
    if linear_weight.dtype is not input.dtype:
        raise RuntimeError(f"linear_cross_entropy: the input is of {input.dtype}, the weight of {linear_weight.dtype}")

    def cast(tensor: Any) -> Any:
        return tensor.to(dtype) if options and tensor is not None and tensor.is_floating_point() else tensor

    def loss(rows: Tensor, truth: Tensor, how: str, matrix: Tensor, bias: Tensor | None) -> Tensor:
        logits = torch.nn.functional.linear(cast(rows), matrix, bias).unflatten(-1, outputs)
        return torch.nn.functional.cross_entropy(
            logits, cast(truth), cast(weight), None, ignored, None, how, label_smoothing
        )

    layer = cast(linear_weight.flatten(0, -2)), None if linear_bias is None else cast(linear_bias.flatten())
    size = len(input) if options is None else options._chunk_rows(len(input), input.size(-1), len(layer[0]))
    if input.dim() == 1 or size >= len(input):
        whole = loss(input, target, reduction, *layer)
        return whole if options is None else whole.to(input.dtype)

    from torchtwin.utils.checkpoint import checkpoint

    how, chunks = reduction_number(reduction), zip(input.split(size), target.split(size), strict=True)
    losses = torch.cat([checkpoint(loss, *chunk, "none", *layer, use_reentrant=False) for chunk in chunks])
    if how != MEAN or soft:
        return reduced(losses, how).to(input.dtype)
    counted = target[target != ignored]
    return (losses.sum() / (len(counted) if weight is None else cast(weight)[counted].sum())).to(input.dtype)
