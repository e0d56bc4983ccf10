"""Fused ops in terms of plainer ones."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.promotion import compute_dtype
from torchtwin._ops.nn.attention import attention_weights, repeat_heads
from torchtwin._ops.nn.recurrent import scan_stepwise
from torchtwin._transforms.described import decomposition


def _scaled_sum(input: Tensor, left: Tensor, right: Tensor, beta: Any, alpha: Any) -> Tensor:
    if input.dtype is left.dtype is right.dtype and input.dtype in (torch.float16, torch.bfloat16):  # rounded once
        return _scaled_sum(input.float(), left.float(), right.float(), beta, alpha).to(input.dtype)
    product = left @ right
    if not (product.is_floating_point() or product.is_complex()):
        beta, alpha = int(beta), int(alpha)
    product = product if alpha == 1 else product * alpha
    # With a factor of zero, not even a NaN of the addend is passed on.
    return product if beta == 0 else product.add(input, alpha=beta)


@decomposition("addmm", "addmv", "baddbmm")
def _(input: Tensor, left: Tensor, right: Tensor, beta: Any, alpha: Any) -> Tensor:
    return _scaled_sum(input, left, right, beta, alpha)


@decomposition("addbmm")
def _(input: Tensor, left: Tensor, right: Tensor, beta: Any, alpha: Any) -> Tensor:
    return _scaled_sum(input, left.transpose(0, 1).flatten(1), right.flatten(0, 1), beta, alpha)


@decomposition("vdot")
def _(input: Tensor, other: Tensor) -> Tensor:
    return input.conj().dot(other)


@decomposition("_squared_error")
def _(input: Tensor, target: Tensor, reduction: int) -> Tensor:
    squares = (input - target).square()
    return squares if reduction == 0 else squares.mean() if reduction == 1 else squares.sum()


@decomposition("_blocked_attention")
def _(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool, scale: float, dropout: float
) -> Tensor:
    dtype = query.dtype
    query, key, value = (repeat_heads(x, query.size(1)).to(compute_dtype(dtype)) for x in (query, key, value))
    return (torch.dropout(attention_weights(query, key, mask, is_causal, scale), dropout, True) @ value).to(dtype)


@decomposition("_scan")
def _(cell: int, driven: Tensor, sizes: Any, hidden: Tensor, memory: Tensor | None, *rest: Any) -> Any:
    w_hh, b_hh, reverse, _ = rest
    state = [hidden] if memory is None else [hidden, memory]
    return tuple(scan_stepwise(cell, driven, sizes, state, w_hh, b_hh, reverse))
