"""Random tensors of any dtype."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor


def _bounds(dtype: torch.dtype, low: float | None, high: float | None) -> tuple[float, float]:
    """The range to draw from, cut to what the dtype holds."""
    is_inexact = dtype.is_floating_point or dtype.is_complex
    limits: Any = None if dtype is torch.bool else torch.finfo(dtype) if is_inexact else torch.iinfo(dtype)
    least, most = (0, 2) if limits is None else (limits.min, limits.max + (not is_inexact and dtype is not torch.int64))
    low, high = -9 if low is None else low, (9 if is_inexact else 10) if high is None else high
    if not (low < high or (low == high and is_inexact)) or high < least or low > most - (dtype is torch.bool):
        raise ValueError(f"make_tensor: low={low} and high={high} leave no value of {dtype}")
    low, high = max(low, least), min(high, most)
    return (low, high) if is_inexact else (math.ceil(low), math.ceil(high))


def make_tensor(
    *shape: int | Sequence[int],
    dtype: torch.dtype,
    device: Any,
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: torch.memory_format | None = None,
) -> Tensor:
    """Uniform draws from [low, high), by default from −9 to 9. A complex number's parts are drawn apart."""
    given: Any = shape[0] if len(shape) == 1 and isinstance(shape[0], Sequence) else shape
    sizes, is_inexact = list(given), dtype.is_floating_point or dtype.is_complex
    if noncontiguous and memory_format is not None:
        raise ValueError("make_tensor: give either noncontiguous or memory_format, not both")
    if requires_grad and not is_inexact:
        raise ValueError(f"make_tensor: a tensor of {dtype} cannot require grad")
    low, high = _bounds(dtype, low, high)
    stepped = noncontiguous and math.prod(sizes) > 1
    if stepped:
        sizes[-1] *= 2
    if is_inexact:
        result = torch.empty(sizes, dtype=torch.float32 if dtype.itemsize == 1 else dtype, device=device)
        parts = torch.view_as_real(result) if dtype.is_complex else result
        if high - low >= torch.finfo(dtype).max:
            parts.uniform_(low / 2, high / 2).mul_(2)
        else:
            parts.uniform_(low, high)
        result = result.to(dtype)
    else:
        result = torch.randint(int(low), int(high), sizes, dtype=dtype, device=device)
    if stepped:
        result = result[..., 1::2]
    elif memory_format is not None:
        result = result.clone(memory_format=memory_format)
    if exclude_zero:
        result[result == 0] = torch.finfo(dtype).tiny if is_inexact else 1
    return result.requires_grad_(requires_grad)
