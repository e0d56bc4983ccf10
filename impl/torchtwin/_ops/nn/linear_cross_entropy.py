"""The cross entropy of a linear layer, whole or a few rows at a time."""

from __future__ import annotations

import math
import warnings
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.promotion import compute_dtype
from torchtwin._ops.registry import op


def _row_losses(rows: Tensor, classes: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
    logits = torch.nn.functional.linear(rows.to(matrix.dtype), matrix, bias)
    return -logits.log_softmax(1).gather(1, classes.unsqueeze(1)).squeeze(1)


def _working_dtype(input: Tensor, matrix: Tensor, options: Any) -> torch.dtype:
    if not input.is_floating_point():
        raise ValueError(f"linear_cross_entropy: cannot accumulate in {input.dtype}; expected a floating-point dtype")
    working = compute_dtype(input.dtype)
    if options.acc_dtype not in (None, input.dtype, working):
        raise RuntimeError(f"linear_cross_entropy: {input.dtype} accumulates in {working}, not in {options.acc_dtype}")
    # PyTorch casts the layer only where it widens the input.
    widens = (options.acc_dtype or (working if options.acc_policy == "auto" else input.dtype)) is not input.dtype
    if matrix.dtype is not input.dtype and not widens:
        raise RuntimeError(f"linear_cross_entropy: the input is of {input.dtype}, the weight of {matrix.dtype}")
    return working


def _in_chunks(
    input: Tensor,
    matrix: Tensor,
    bias: Tensor | None,
    target: Tensor,
    weight: Tensor | None,
    reduction: str,
    ignored: int,
    options: Any,
) -> Tensor:
    """As in PyTorch, an ignored row is multiplied by zero, so a NaN in it spreads."""
    from torchtwin.utils.checkpoint import checkpoint

    size = options._chunk_rows(*input.shape, len(matrix), input.dtype)
    dtype = _working_dtype(input, matrix, options)
    if target.shape != input.shape[:1]:
        raise RuntimeError(
            f"linear_cross_entropy: {len(input)} rows need a class each, got shape {tuple(target.shape)}"
        )
    if len(input) and not len(matrix):
        raise IndexError("linear_cross_entropy: the layer has no classes for a target to name")
    counted = target != ignored
    classes = target if 0 <= ignored < len(matrix) else target * counted
    shares = counted.to(dtype)
    if weight is not None:
        if weight.shape != matrix.shape[:1]:
            raise RuntimeError(
                f"linear_cross_entropy: {len(matrix)} classes need a weight each, got shape {tuple(weight.shape)}"
            )
        shares = torch.where(counted, weight.detach().to(dtype).index_select(0, classes), 0)

    layer = matrix.to(dtype), None if bias is None else bias.to(dtype)
    if size >= len(input):
        losses = _row_losses(input, classes, *layer)
    else:
        chunks = zip(input.split(size), classes.split(size))
        losses = torch.cat([checkpoint(_row_losses, *chunk, *layer, use_reentrant=False) for chunk in chunks])
    result = losses * shares if reduction == "none" else (losses * shares).sum()
    if reduction == "mean":
        total = shares.sum()
        result = result / torch.where(total == 0, math.nan, total) if len(input) else result + math.nan
    return result.to(input.dtype)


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
    outputs = linear_weight.shape[:-1]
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
    if target.shape == input.shape[:-1] + outputs and ignore_index is not None:
        raise RuntimeError("linear_cross_entropy: ignore_index needs class indices, but the target has probabilities")
    ignored = -100 if ignore_index is None else ignore_index

    if options is not None:
        is_plain = target.dtype is torch.int64 and len(outputs) == 1 and label_smoothing == 0
        if is_plain and reduction in ("none", "mean", "sum"):
            rows, classes = (input, target) if input.dim() == 2 else (input[None], target[None])
            result = _in_chunks(rows, linear_weight, linear_bias, classes, weight, reduction, ignored, options)
            return result if input.dim() == 2 else result.squeeze(0)
        needs = "one int64 class for each row, a current reduction and no label smoothing"
        warnings.warn(f"linear_cross_entropy: options have no effect, since chunks need {needs}", stacklevel=2)
    bias = None if linear_bias is None else linear_bias.flatten()
    logits = torch.nn.functional.linear(input, linear_weight.flatten(0, -2), bias).unflatten(-1, outputs)
    return torch.nn.functional.cross_entropy(logits, target, weight, None, ignored, None, reduction, label_smoothing)
