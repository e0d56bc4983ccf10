"""Scaled dot-product attention."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.promotion import compute_dtype
from torchtwin._ops.registry import op

_NAME = "scaled_dot_product_attention"


def _check(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> None:
    if not query.dtype == key.dtype == value.dtype or not query.is_floating_point():
        raise RuntimeError(f"{_NAME}: needs one floating dtype, got {query.dtype}, {key.dtype} and {value.dtype}")
    if min(query.dim(), key.dim(), value.dim()) < 2:
        shapes = ", ".join(str(tuple(x.shape)) for x in (query, key, value))
        raise RuntimeError(f"{_NAME}: query, key and value need at least 2 dimensions, got shapes {shapes}")
    if mask is not None and mask.dtype not in (torch.bool, torch.float32, query.dtype):
        raise RuntimeError(f"{_NAME}: attn_mask must be bool, float32 or {query.dtype}, got {mask.dtype}")


def repeat_heads(shared: Tensor, heads: int) -> Tensor:
    *batch, own, length, size = shared.shape
    if own == heads:
        return shared
    if own == 0 or heads % own:
        raise RuntimeError(f"{_NAME}: {own} heads of keys or values cannot be shared among {heads} of queries")
    return shared.unsqueeze(-3).expand(*batch, own, heads // own, length, size).reshape(*batch, heads, length, size)


def _additive(allowed: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.where(allowed, allowed.new_zeros((), dtype=dtype), -math.inf)


def attention_weights(query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: float) -> Tensor:
    # Sharing the scale between the factors keeps either from overflowing, and rounds as PyTorch does.
    root = math.sqrt(abs(scale))
    return _softmax((query * math.copysign(root, scale)) @ (key * root).transpose(-1, -2), mask, is_causal)


def _softmax(scores: Tensor, mask: Tensor | None, is_causal: bool) -> Tensor:
    if mask is not None:
        scores += mask
    if is_causal:
        rows, columns = (torch.arange(size, device=scores.device) for size in scores.shape[-2:])
        scores += _additive(columns <= rows.unsqueeze(1), scores.dtype)
    return torch._attention_softmax(scores)


@op()
def _attention_gradients(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: Tensor | None,
    is_causal: bool,
    scale: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """The blocked kernel's gradients in ordinary ops, for when they are to be differentiated again."""
    kept = weights = attention_weights(query, key, mask, is_causal, scale)
    by_weight = grad @ value.transpose(-1, -2)
    if dropout is not None:
        kept, by_weight = weights * dropout, by_weight * dropout
    by_score = weights * (by_weight - (weights * by_weight).sum(-1, keepdim=True)) * scale
    return by_score @ key, by_score.transpose(-1, -2) @ query, kept.transpose(-1, -2) @ grad


def _with_whole_rows(mask: Tensor, keys: int) -> Tensor:
    is_whole = mask.shape[-1:] == (keys,) and mask.stride(-1) == 1
    return mask if is_whole else mask.expand(*mask.shape[:-1], keys).contiguous()


def _fits_kernel(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool, is_causal: bool) -> bool:
    """Whether the kernel takes these as they are. They are the calls in which PyTorch rounds 16-bit weights too."""
    shape = key.shape
    if query.dim() != 4 or len(shape) != 4 or shape != value.shape or not (query.numel() and key.numel()):
        return False
    batch, heads, queries, size = query.shape
    if batch != shape[0] or size != shape[3] or (heads % shape[1] if enable_gqa else heads != shape[1]):
        return False
    # For one query the kernel has only a forward pass with no causal mask, and none in float64.
    if queries == 1 and (is_causal or query.dtype is torch.float64 or _wants_grad(query, key, value)):
        return False
    return query.stride(3) == key.stride(3) == value.stride(3) == 1


def _wants_grad(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(x.requires_grad for x in tensors)


def _in_blocks(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool, scale: float, dropout: float
) -> Tensor:
    """Brings any batch dimensions to the kernel's two."""
    batch = query.shape[:-2]
    if not batch == key.shape[:-2] == value.shape[:-2]:
        batch = torch.broadcast_shapes(batch, key.shape[:-2], value.shape[:-2])

    def stacked(x: Tensor, *matrix: int) -> Tensor:
        if x.shape != (*batch, *matrix):
            x = x.expand(*batch, *matrix)
        return x if len(batch) == 2 else x.reshape(-1, batch[-1] if batch else 1, *matrix)

    if mask is not None:
        mask = stacked(_with_whole_rows(mask, key.shape[-2]), query.shape[-2], key.shape[-2])
    query, key, value = (stacked(x, *x.shape[-2:]) for x in (query, key, value))
    result = torch._blocked_attention(query, key, value, mask, is_causal, scale, dropout)
    return result if len(batch) == 2 else result.contiguous().view(*batch, *result.shape[-2:])


def _needs_whole_matrix(query: Tensor, key: Tensor, value: Tensor, dropout: float, is_causal: bool) -> bool:
    if query.is_meta:
        return dropout > 0
    # The kernel draws a mask for each of the result's heads, which is too many if the values alone have them.
    if dropout >= 1 or (dropout > 0 and (query.shape[-2] == 1 or query.shape[:-2] != value.shape[:-2])):
        return True
    if dropout <= 0 and query.dim() == 4:
        return False
    # For the other calls PyTorch forms the matrix. A lone key then has a gradient of exactly zero.
    if key.shape[-2] == 1:
        return True
    # It also adds −∞ to the hidden scores, so one that is not finite spoils its row.
    return is_causal and not math.isfinite(query.detach().sum() + key.detach().sum())


@op("nn.functional.")
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(query keyᵀ × scale + mask) value.

    Memory is linear in the length, except with a mask that requires grad, which needs the whole matrix.
    """
    _check(query, key, value, attn_mask)
    if is_causal and attn_mask is not None and (query.dim() != 4 or dropout_p > 0):
        raise RuntimeError(f"{_NAME}: give attn_mask or is_causal=True, not both")
    dtype = query.dtype
    working = compute_dtype(dtype)
    if scale is None:
        scale = 1 / math.sqrt(query.shape[-1] or 1)
    mask = attn_mask
    if mask is not None:
        mask = _additive(mask, working) if mask.dtype is torch.bool else mask.to(working)

    learns_mask = mask is not None and _wants_grad(mask)
    if dropout_p <= 0 and not learns_mask and _fits_kernel(query, key, value, enable_gqa, is_causal):
        if dropout_p < 0:  # PyTorch refuses it only here, and elsewhere takes it for zero
            raise RuntimeError(f"{_NAME}: dropout_p must not be negative, got {dropout_p}")
        if mask is not None:
            mask = _with_whole_rows(mask, key.shape[2]).expand(*query.shape[:3], key.shape[2])
        return torch._blocked_attention(query, key, value, mask, is_causal, scale, 0.0)

    if enable_gqa:
        key, value = repeat_heads(key, query.size(-3)), repeat_heads(value, query.size(-3))
    if working is not dtype:
        query, key, value = query.to(working), key.to(working), value.to(working)
    if not (query.numel() and key.numel() and value.numel()):
        # The sums tie the zeros into the graph.
        result = query.new_zeros((*query.shape[:-1], value.shape[-1])) + (query.sum() + key.sum() + value.sum()) * 0
    elif learns_mask or _needs_whole_matrix(query, key, value, dropout_p, is_causal):
        weights = attention_weights(query, key, mask, is_causal, scale)
        result = (torch.dropout(weights, dropout_p, True) if dropout_p > 0 else weights) @ value
    elif query.shape[-2] == 1:
        # The kernel spreads queries over its lanes, so a single one is better served by plain products.
        result = _softmax((query * scale) @ key.transpose(-1, -2), mask, is_causal) @ value
    else:
        result = _in_blocks(query, key, value, mask, is_causal, scale, max(dropout_p, 0))
    return result if working is dtype else result.to(dtype)
