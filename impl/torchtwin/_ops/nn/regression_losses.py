"""Losses on the difference between a prediction and its target."""

from __future__ import annotations

import math
import warnings
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.promotion import common_dtype, compute_dtype
from torchtwin._ops.nn.loss_reduction import MEAN, NONE, reduced, reduction_number
from torchtwin._ops.registry import derivative, op


def _operands(name: str, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor, torch.dtype]:
    """Both tensors in the dtype to compute in, and the dtype of the loss."""
    if input.shape != target.shape:
        shapes = f"{tuple(input.shape)} and {tuple(target.shape)}"
        warnings.warn(f"{name}: input and target have shapes {shapes}, and are broadcast", stacklevel=3)
    elif input.dtype is target.dtype and input.dtype in (torch.float32, torch.float64):
        return input, target, input.dtype
    dtype = common_dtype(*torch.broadcast_tensors(input, target))
    if not dtype.is_floating_point and name != "l1_loss":
        raise NotImplementedError(f"{name}: needs floating tensors, but got {dtype}")
    wide = compute_dtype(dtype)
    if input.shape != target.shape or input.is_contiguous():
        return input.to(wide), target.to(wide), dtype
    # A cast gives an order to dimensions that were expanded or tied, and so would change the layout of the loss.
    layout = input != target
    guess, truth = (torch.empty_like(layout, dtype=wide).copy_(operand) for operand in (input, target))
    return guess, truth, dtype


def _weighted(name: str, losses: Tensor, input: Tensor, weight: Tensor) -> Tensor:
    if weight.shape != input.shape:
        raise ValueError(f"{name}: weight has shape {tuple(weight.shape)}, but the input {tuple(input.shape)}")
    return losses * weight


def _weighted_mean_or(reduction: int, losses: Tensor, weight: Tensor) -> Tensor:
    return losses.sum() / weight.sum() if reduction == MEAN else reduced(losses, reduction)


@op("nn.functional.")
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """(input − target)². With `weight`, the mean divides by the weights' sum."""
    how = reduction_number(reduction, size_average, reduce)
    guess, truth, dtype = _operands("mse_loss", input, target)
    if weight is None:
        loss = torch._squared_error(guess, truth, how)
        return loss if loss.dtype is dtype else loss.to(dtype)
    squares = torch._squared_error(guess, truth, NONE).to(dtype)
    return _weighted_mean_or(how, _weighted("mse_loss", squares, input, weight), weight)


@op("nn.functional.")
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """|input − target|. With `weight`, the mean divides by the weights' sum."""
    how = reduction_number(reduction, size_average, reduce)
    guess, truth, dtype = _operands("l1_loss", input, target)
    losses = (guess - truth).to(dtype).abs()
    if weight is None:
        return reduced(losses, how)
    return _weighted_mean_or(how, _weighted("l1_loss", losses, input, weight), weight)


@op(kind="pointwise")
def _huber(error: Tensor, width: float, slope: float) -> Tensor:
    """A parabola within ±width that continues in lines of the given slope."""
    return torch._huber_curve(error, width, 1.0 if slope == width else slope / width)


@derivative("_huber")
def _(grad: Tensor, error: Tensor, width: float, slope: float) -> Tensor:
    return grad * (torch.nn.functional.hardtanh(error, -width, width) * (slope / width))


@op("nn.functional.")
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """|input − target| − beta / 2, rounded off to a parabola within `beta`."""
    how = reduction_number(reduction, size_average, reduce)
    if not beta >= 0:
        raise RuntimeError(f"smooth_l1_loss: beta must not be negative, but is {beta}")
    if beta == 0:
        return l1_loss(input, target, size_average, reduce, reduction)
    guess, truth, dtype = _operands("smooth_l1_loss", input, target)
    return reduced(_huber(guess - truth, beta, 1.0), how).to(dtype)


@op("nn.functional.")
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """(input − target)² / 2 within `delta`, continued in straight lines."""
    how = reduction_number(reduction)
    if not delta > 0:
        raise RuntimeError(f"huber_loss: delta must be positive, but is {delta}")
    guess, truth, dtype = _operands("huber_loss", input, target)
    losses = _huber(guess - truth, delta, delta)
    dtype = input.dtype if input.is_floating_point() else dtype
    if weight is None:
        return reduced(losses, how).to(dtype)
    return reduced(_weighted("huber_loss", losses.to(dtype), input, weight), how)


@op("poisson_nll_loss")
def _poisson(input: Tensor, target: Tensor, log_input: bool, full: bool, eps: float, reduction: int) -> Tensor:
    """`nn.functional.poisson_nll_loss` with a numbered reduction."""
    losses = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        stirling = target * target.log() - target + 0.5 * (2 * math.pi * target).log()
        losses += stirling.masked_fill(target <= 1, 0)
    return reduced(losses, reduction)


@op("nn.functional.")
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: Any = None,
    eps: float = 1e-8,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """rate − target · log(rate), where the input is the rate or its logarithm. `full` adds Stirling's log(target!)."""
    return _poisson(input, target, log_input, full, eps, reduction_number(reduction, size_average, reduce))


def _variance_for(input: Tensor, var: Any) -> Tensor:
    if not isinstance(var, Tensor):
        var = torch.full_like(input, var)
    if not var.is_meta and (var < 0).any():
        raise ValueError("gaussian_nll_loss: var has a negative entry")
    if var.shape != input.shape and var.shape == input.shape[:-1]:
        return var.unsqueeze(-1)
    differing = [size for size, full in zip(var.shape, input.shape) if size != full]
    if var.dim() != input.dim() or differing not in ([], [1]):
        raise ValueError(f"gaussian_nll_loss: var of shape {tuple(var.shape)} does not suit {tuple(input.shape)}")
    return var


@op("nn.functional.")
def gaussian_nll_loss(
    input: Tensor, target: Tensor, var: Any, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """(log(var) + (input − target)² / var) / 2, with `var` at least `eps`. `full` adds the constant log(2π) / 2."""
    how = reduction_number(reduction)
    variance = _variance_for(input, var).clone()
    # The floor is kept out of the graph, so that a variance below it still gets a gradient.
    variance.detach().clamp_(min=eps)
    losses = 0.5 * (variance.log() + (input - target) ** 2 / variance)
    return reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, how)
