"""How many floating-point operations a call takes, by the op's name, counting a multiply and an add as two."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from torchtwin import Tensor


def _product(left: Tensor, right: Tensor, *_: Any) -> int:
    return 2 * left.numel() * right.size(-1)


def _convolution(input: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, dilation: Any, *rest: Any) -> int:
    places = list(input.shape[2:])
    for d, size in enumerate(weight.shape[2:] if not rest[0] else ()):
        step, pad, gap = (values[d % len(values)] for values in (stride, padding, dilation))
        places[d] = (places[d] + 2 * pad - (size - 1) * gap - 1) // step + 1
    return 2 * len(input) * math.prod(places) * weight.numel()


def _pairs(query: Tensor, key: Tensor) -> int:
    return 2 * math.prod(query.shape[:-1]) * key.size(-2)


def _attention_backward(grads: Any, needs: Any, stream: Any, query: Tensor, key: Tensor, value: Tensor, *_: Any) -> int:
    """The scores once more, and two products for each of the two in forward."""
    return _pairs(query, key) * (3 * key.size(-1) + 2 * value.size(-1))


FORMULAS: dict[str, Callable[..., int]] = {
    "mm": _product,
    "bmm": _product,
    "addmm": lambda _, *factors: _product(*factors),
    "baddbmm": lambda _, *factors: _product(*factors),
    "convolution": _convolution,
    "convolution_backward": lambda grads, needs, stream, *args: sum(needs[:2]) * _convolution(*args),
    "_blocked_attention": lambda query, key, value, *_: _pairs(query, key) * (key.size(-1) + value.size(-1)),
    "blocked_attention_backward": _attention_backward,
    "_scan": lambda cell, driven, sizes, hidden, memory, w_hh, *_: 2 * len(driven) * w_hh.numel(),
}
