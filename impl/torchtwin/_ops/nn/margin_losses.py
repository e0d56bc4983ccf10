"""Losses that want one score or distance to beat another by a margin."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.nn.loss_reduction import DEFAULT, TINY, reduced, reduction_number
from torchtwin._ops.registry import op


def _need_same_rank(name: str, *tensors: Tensor) -> None:
    if len({tensor.dim() for tensor in tensors}) > 1:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in tensors)
        raise RuntimeError(f"{name}: needs tensors of one rank, but the shapes are {shapes}")


@op("margin_ranking_loss")
def _ranking(input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: int = DEFAULT) -> Tensor:
    """`nn.functional.margin_ranking_loss` with a numbered reduction."""
    _need_same_rank("margin_ranking_loss", input1, input2, target)
    return reduced((-target * (input1 - input2) + float(margin)).clamp_min(0), reduction)


@op("nn.functional.")
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin − target · (input1 − input2)), for targets of ±1."""
    return _ranking(input1, input2, target, margin, reduction_number(reduction, size_average, reduce))


@op("hinge_embedding_loss")
def _hinge(input: Tensor, target: Tensor, margin: float = 1.0, reduction: int = DEFAULT) -> Tensor:
    """`nn.functional.hinge_embedding_loss` with a numbered reduction."""
    apart = torch.where(target != 1, (torch.full_like(input, margin) - input).clamp_min(0), 0)
    return reduced(apart + torch.where(target != -1, input, 0), reduction)


@op("nn.functional.")
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """The input where the target is 1, and max(0, margin − input) where it is −1."""
    return _hinge(input, target, margin, reduction_number(reduction, size_average, reduce))


@op("cosine_embedding_loss")
def _cosine(input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: int = DEFAULT) -> Tensor:
    """`nn.functional.cosine_embedding_loss` with a numbered reduction."""
    if target.dim() > 1 or not input1.dim() == input2.dim() == target.dim() + 1:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (input1, input2, target))
        raise RuntimeError(f"cosine_embedding_loss: needs shapes (N, D), (N, D), (N,) or (D,), (D,), (), not {shapes}")
    # In PyTorch's order, so that the gradients of a tensor that is both inputs cancel as they do there.
    dot = (input1 * input2).sum(-1)
    first, second = ((vectors * vectors).sum(-1) + TINY for vectors in (input1, input2))
    cosine = dot / (first * second).sqrt()
    apart = torch.where(target == -1, (cosine - margin).clamp_min(0), 0)
    return reduced(torch.where(target == 1, 1 - cosine, 0) + apart, reduction)


@op("nn.functional.")
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """1 − cos where the target is 1, and max(0, cos − margin) where it is −1."""
    return _cosine(input1, input2, target, margin, reduction_number(reduction, size_average, reduce))


def _triplet(
    distance: Callable[..., Tensor], triple: tuple[Tensor, Tensor, Tensor], margin: float, swap: bool, reduction: int
) -> Tensor:
    _need_same_rank("triplet_margin_loss", *triple)
    anchor, positive, negative = triple
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return reduced((margin + near - far).clamp_min(0), reduction)


def _positive(margin: float) -> float:
    if margin <= 0:
        raise ValueError(f"triplet_margin_loss: margin must be positive, but is {margin}")
    return margin


@op("triplet_margin_loss")
def _triplet_by_norm(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: int = DEFAULT,
) -> Tensor:
    """`nn.functional.triplet_margin_loss` with a numbered reduction."""
    triple = anchor, positive, negative
    return _triplet(lambda a, b: torch.pairwise_distance(a, b, p, eps), triple, margin, swap, reduction)


@op("nn.functional.")
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin + d(anchor, positive) − d(anchor, negative)). `swap` lets the positive stand in for the anchor."""
    return _triplet_by_norm(
        anchor, positive, negative, _positive(margin), p, eps, swap, reduction_number(reduction, size_average, reduce)
    )


@op("nn.functional.")
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Any = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_loss` under any distance; by default the Euclidean one."""
    distance = torch.pairwise_distance if distance_function is None else distance_function
    return _triplet(distance, (anchor, positive, negative), _positive(margin), swap, reduction_number(reduction))


def _score_rows(name: str, input: Tensor, target: Tensor, lowest: int) -> Tensor:
    """The input as (samples, classes), once it and the target's values are checked."""
    if input.dim() > 2 or (input.dim() and input.size(-1) == 0):
        raise RuntimeError(f"{name}: needs scores of shape (N, C) or (C,), but got {tuple(input.shape)}")
    if input.dtype not in (torch.float32, torch.float64):
        raise NotImplementedError(f"{name}: needs float32 or float64 scores, but got {input.dtype}")
    if target.dtype is not torch.int64:
        raise RuntimeError(f"{name}: needs int64 classes, but got {target.dtype}")
    rows = input if input.dim() == 2 else input.reshape(1, -1)
    if not target.is_meta and ((target < lowest) | (target >= rows.size(1))).any():
        raise RuntimeError(f"{name}: a target lies outside [{lowest}, {rows.size(1)})")
    return rows


def _excess(gap: Tensor) -> Tensor:
    """max(0, gap), where NaN counts as nothing."""
    return torch.where(gap > 0, gap, 0)


@op("nn.functional.")
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """The sum of max(0, margin − input[target] + input[other])ᵖ over the other classes, divided by the class count."""
    how = reduction_number(reduction, size_average, reduce)
    if p not in (1, 2):
        raise ValueError(f"multi_margin_loss: p must be 1 or 2, but is {p}")
    if weight is not None and weight.dim() != 1:
        raise ValueError(f"multi_margin_loss: weight must be a vector, but its shape is {tuple(weight.shape)}")
    rows = _score_rows("multi_margin_loss", input, target, 0)
    if target.dim() > 1 or target.numel() != len(rows):
        raise RuntimeError(f"multi_margin_loss: {len(rows)} samples, but a target of shape {tuple(target.shape)}")
    if weight is not None and (len(weight) != rows.size(1) or weight.dtype != rows.dtype):
        raise RuntimeError(
            f"multi_margin_loss: needs {rows.size(1)} weights of {rows.dtype}, not {len(weight)} of {weight.dtype}"
        )
    classes = target.reshape(-1, 1)
    excess = _excess((margin - rows.gather(1, classes) + rows).scatter_(1, classes, 0))
    losses = (excess if p == 1 else excess * excess).sum(1) / rows.size(1)
    if weight is not None:
        losses = losses * weight[classes[:, 0]].masked_fill(losses == 0, 0)  # an infinite one weighs only what is lost
    return reduced(losses.reshape(target.shape), how)


@op("nn.functional.")
def multilabel_margin_loss(
    input: Tensor, target: Tensor, size_average: Any = None, reduce: Any = None, reduction: str = "mean"
) -> Tensor:
    """The sum of max(0, 1 − input[label] + input[other]), divided by the class count. A −1 ends a row's labels."""
    how = reduction_number(reduction, size_average, reduce)
    rows = _score_rows("multilabel_margin_loss", input, target, -1)
    if target.shape != input.shape and not (max(input.dim(), target.dim()) <= 1 and target.numel() == input.numel()):
        raise RuntimeError(
            f"multilabel_margin_loss: the target has shape {tuple(target.shape)}, not {tuple(input.shape)}"
        )
    listed = (target.reshape(rows.shape) < 0).cumsum(1) == 0
    labels = target.reshape(rows.shape) * listed
    others = torch.zeros_like(labels).scatter_add(1, labels, listed.long()) == 0
    if input.is_meta:
        return reduced(rows.sum(1).reshape(input.shape[:-1]), how)
    samples, places = listed.nonzero(as_tuple=True)
    gaps = 1 - rows[samples, labels[samples, places]].unsqueeze(1) + rows[samples]
    losses = rows.new_zeros(len(rows)).index_add(0, samples, torch.where(others[samples], _excess(gaps), 0).sum(1))
    return reduced((losses / rows.size(1)).reshape(input.shape[:-1]), how)
