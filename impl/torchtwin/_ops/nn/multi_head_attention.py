"""Attention with several heads, and the projections around it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import op


def _additive(name: str, mask: Tensor | None, dtype: torch.dtype) -> Tensor | None:
    if mask is None or mask.is_floating_point():
        return mask
    if mask.dtype is not torch.bool:
        raise AssertionError(f"multi_head_attention_forward: {name} must be boolean or floating, but is {mask.dtype}")
    return torch.zeros_like(mask, dtype=dtype).masked_fill_(mask, -math.inf)


def _need_shape(name: str, tensor: Tensor, shape: Sequence[int], error: type[Exception] = AssertionError) -> None:
    if tensor.shape != tuple(shape):
        raise error(f"multi_head_attention_forward: {name} needs shape {tuple(shape)}, but has {tuple(tensor.shape)}")


def _project_packed(query: Tensor, key: Tensor, value: Tensor, weight: Tensor, bias: Tensor | None) -> list[Tensor]:
    """Queries, keys and values. Inputs that are one tensor share one product."""
    if query is key is value:
        return list(torch.nn.functional.linear(query, weight, bias).chunk(3, -1))
    width = query.size(-1)
    sizes = [width, 2 * width] if key is value else [width] * 3
    biases = [None] * 3 if bias is None else bias.split(sizes)
    parts = [
        torch.nn.functional.linear(*operands) for operands in zip((query, key, value), weight.split(sizes), biases)
    ]
    return [parts[0], *parts[1].chunk(2, -1)] if key is value else parts


def _joint_mask(attn_mask: Tensor | None, padding: Tensor | None, scores: tuple[int, int, int, int]) -> Tensor | None:
    """One additive mask that broadcasts to the scores, which are (batch, head, query, key)."""
    batch, heads, queries, keys = scores
    if attn_mask is not None:
        shared = attn_mask.dim() == 2
        _need_shape("attn_mask", attn_mask, (queries, keys) if shared else (batch * heads, queries, keys), RuntimeError)
        attn_mask = attn_mask if shared else attn_mask.unflatten(0, (batch, heads))
    if padding is None:
        return attn_mask
    _need_shape("key_padding_mask", padding, (batch, keys))
    padding = padding[:, None, None]
    return padding if attn_mask is None else attn_mask + padding


def _scores(q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return q @ k.mT
    # One op, so that a 16-bit score is rounded once.
    shape = (*q.shape[:3], k.size(2))
    return mask.expand(shape).flatten(0, 1).baddbmm(q.flatten(0, 1), k.flatten(0, 1).mT).view(shape)


@op("nn.functional.")
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """The body of `nn.MultiheadAttention`, on inputs of (position, batch, feature) or (position, feature)."""
    rank, width = query.dim(), embed_dim_to_check
    ranks_fit = rank in (2, 3) and key.dim() == value.dim() == rank
    if ranks_fit and rank == 2 and attn_mask is not None and attn_mask.dim() == 3:
        _need_shape("attn_mask", attn_mask, (num_heads, query.size(0), key.size(0)))
    if not ranks_fit or query.size(-1) != width or width % num_heads or key.shape[:-1] != value.shape[:-1]:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (query, key, value))
        raise AssertionError(
            f"multi_head_attention_forward: shapes {shapes} do not suit {num_heads} heads over {width} features"
        )
    if attn_mask is not None and attn_mask.dim() not in (2, 3):
        raise AssertionError(f"multi_head_attention_forward: attn_mask needs 2 or 3 dimensions, not {attn_mask.dim()}")
    if is_causal and attn_mask is None:
        raise RuntimeError("multi_head_attention_forward: is_causal only describes attn_mask, which must be given too")
    if (bias_k is None) != (bias_v is None) or (bias_k is not None and (static_k is not None or static_v is not None)):
        raise AssertionError("multi_head_attention_forward: bias_k and bias_v go together, and not with static keys")
    if any(bias is not None and bias.shape[-1:] != (width,) for bias in (bias_k, bias_v)):
        raise RuntimeError(f"multi_head_attention_forward: bias_k and bias_v need {width} features")
    if out_proj_weight.dim() != 2:
        raise RuntimeError("multi_head_attention_forward: out_proj_weight must be a matrix")

    weights: Any = (q_proj_weight, k_proj_weight, v_proj_weight) if use_separate_proj_weight else (in_proj_weight,)
    if any(weight is None for weight in weights):
        raise AssertionError("multi_head_attention_forward: a weight of the input projection is missing")
    if rank == 2:
        query, key, value = query.unsqueeze(1), key.unsqueeze(1), value.unsqueeze(1)
    if use_separate_proj_weight:
        for name, weight, source in zip(
            ("q_proj_weight", "k_proj_weight", "v_proj_weight"), weights, (query, key, value)
        ):
            _need_shape(name, weight, (width, source.size(-1)))
        if in_proj_bias is not None:
            _need_shape("in_proj_bias", in_proj_bias, (3 * width,))
        biases = [None] * 3 if in_proj_bias is None else in_proj_bias.chunk(3)
        projected = [torch.nn.functional.linear(*operands) for operands in zip((query, key, value), weights, biases)]
    else:
        _need_shape("value", value, key.shape)
        projected = _project_packed(query, key, value, weights[0], in_proj_bias)

    length, batch, depth = query.size(0), query.size(1), width // num_heads

    def by_head(features: Tensor) -> Tensor:
        return features.view(features.size(0), batch, num_heads, depth).permute(1, 2, 0, 3)

    def keys_or_values(features: Tensor, static: Tensor | None, learned: Tensor | None) -> Tensor:
        if static is not None:
            _need_shape("a static key or value", static, (batch * num_heads, static.size(1), depth))
        heads = by_head(features) if static is None else static.unflatten(0, (batch, num_heads))
        if learned is not None:
            heads = torch.cat([heads, by_head(learned.expand(1, batch, width))], 2)
        return torch.constant_pad_nd(heads, (0, 0, 0, 1)) if add_zero_attn else heads

    q, k, v = (
        by_head(projected[0]),
        keys_or_values(projected[1], static_k, bias_k),
        keys_or_values(projected[2], static_v, bias_v),
    )
    added = (bias_k is not None) + add_zero_attn
    padding = _additive("key_padding_mask", key_padding_mask, query.dtype)
    if padding is not None and rank == 2:
        padding = padding.unsqueeze(0)
    is_causal = is_causal and padding is None and not need_weights
    attn_mask = None if is_causal else _additive("attn_mask", attn_mask, query.dtype)
    mask = _joint_mask(attn_mask, padding, (batch, num_heads, length, k.size(2) - added))
    if mask is not None and added:
        mask = torch.constant_pad_nd(mask, (0, added))

    dropout_p, attention = dropout_p if training else 0.0, None
    if need_weights:
        attention = _scores(q * math.sqrt(1 / depth), k, mask).softmax(-1)
        attention = torch.nn.functional.dropout(attention, dropout_p) if dropout_p > 0 else attention
        mixed = attention @ v
        attention = attention.mean(1) if average_attn_weights else attention
        attention = attention if rank == 3 else attention.squeeze(0)
    else:
        mixed = torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, dropout_p, is_causal)
    merged = mixed.permute(2, 0, 1, 3).contiguous().view(query.shape if rank == 3 else (length, width))
    return torch.nn.functional.linear(merged, out_proj_weight, out_proj_bias), attention
