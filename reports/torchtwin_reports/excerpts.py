"""The part of two tensors that a reader needs to see."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .records import Comparison

_SHOWN = 12
_DIFFERING_SHOWN = 8


def compare_arrays(
    label: str, expected: ArrayLike, actual: ArrayLike, differs: ArrayLike, dtype: str = ""
) -> Comparison:
    """Two arrays of one shape, cut down to the first elements that `differs` marks and their nearest neighbours."""
    wanted, got = np.asarray(expected), np.asarray(actual)
    if wanted.shape != got.shape:
        return Comparison(f"{label}: shape", (str(wanted.shape),), (str(got.shape),), (0,), total_differing=1)
    mask = np.broadcast_to(np.asarray(differs, dtype=bool), wanted.shape).reshape(-1)
    shown = _excerpt(mask)
    return Comparison(
        label,
        expected=tuple(str(wanted.flat[index]) for index in shown),
        actual=tuple(str(got.flat[index]) for index in shown),
        differing=tuple(position for position, index in enumerate(shown) if mask[index]),
        shape=wanted.shape,
        dtype=dtype or wanted.dtype.name,
        indices=tuple(shown) if len(shown) < mask.size else (),
        total_differing=int(mask.sum()),
    )


def _excerpt(mask: NDArray[Any]) -> list[int]:
    if mask.size <= _SHOWN:
        return list(range(mask.size))
    anchors = np.flatnonzero(mask)[:_DIFFERING_SHOWN].tolist() or [0]
    nearby = (anchor + side * reach for reach in range(_SHOWN) for anchor in anchors for side in (-1, 1))
    return sorted(list(dict.fromkeys(index for index in nearby if 0 <= index < mask.size))[:_SHOWN])
