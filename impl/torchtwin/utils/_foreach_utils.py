"""Sorting tensors into the groups that `_foreach_` ops take, for the optimizers of other packages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchtwin import Tensor


def _group_tensors_by_device_and_dtype(
    tensorlistlist: Sequence[Sequence[Tensor | None]], with_indices: bool = False
) -> dict[tuple[Any, Any], tuple[list[list[Tensor | None]], list[int]]]:
    """Parallel lists, split by the device and dtype of the first one's tensors; with their places, if asked."""
    places: dict[tuple[Any, Any], list[int]] = {}
    for place, tensor in enumerate(tensorlistlist[0]):
        if tensor is None:
            raise RuntimeError("_group_tensors_by_device_and_dtype: the first list may not hold None")
        places.setdefault((tensor.device, tensor.dtype), []).append(place)
    return {
        key: ([[row[place] for place in group if row] for row in tensorlistlist], group if with_indices else [])
        for key, group in places.items()
    }
