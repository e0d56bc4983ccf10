"""Whether the two sides computed the same thing. Judging closely is `torchtwin check`'s job."""

from collections.abc import Iterator
from typing import Any

import numpy as np

_SAMPLES = 4096

#: For each tensor or number in a result: its dtype, its shape, some of its elements, and the mean size of them all.
Digest = list[tuple[str, tuple[int, ...], np.ndarray, float]]


def digest(result: Any) -> Digest:
    parts = []
    for array in _arrays(result):
        flat = array.reshape(-1)
        places = np.random.default_rng(0).integers(flat.size, size=_SAMPLES) if flat.size > _SAMPLES else slice(None)
        sizes = np.abs(flat[np.isfinite(flat)])
        parts.append((array.dtype.name, array.shape, flat[places].copy(), sizes.sum(dtype=float) / max(sizes.size, 1)))
    return parts


def disagreement(expected: Digest, actual: Digest, tolerance: float) -> str:
    """What differs, or the empty string. A float may be off by `tolerance` of its size plus the mean size."""
    if len(expected) != len(actual):
        return f"{len(actual)} results, not {len(expected)}"
    for (dtype, shape, wanted, scale), (our_dtype, our_shape, got, our_scale) in zip(expected, actual):
        if (dtype, shape) != (our_dtype, our_shape):
            return f"a result is {our_dtype} {our_shape}, not {dtype} {shape}"
        slack = tolerance if wanted.dtype.kind in "fc" else 0
        close = np.isclose(got, wanted, rtol=slack, atol=slack * scale, equal_nan=True)
        if not close.all():
            return f"an element is {got[~close][0]}, not {wanted[~close][0]}"
        if abs(our_scale - scale) > (slack or 1e-12) * scale:
            return f"the mean size of a result is {our_scale:.6g}, not {scale:.6g}"
    return ""


def _arrays(result: Any) -> Iterator[np.ndarray]:
    if isinstance(result, list | tuple):
        for item in result:
            yield from _arrays(item)
    elif hasattr(result, "detach"):
        tensor = result.detach().to_dense() if getattr(result, "is_sparse", False) else result.detach()
        if str(tensor.dtype).endswith(("bfloat16", "complex32")):  # which NumPy lacks
            tensor = tensor.cfloat() if tensor.is_complex() else tensor.float()
        yield np.asarray((tensor.resolve_conj().resolve_neg() if hasattr(tensor, "resolve_neg") else tensor).numpy())
    elif isinstance(result, int | float | complex | np.ndarray):
        yield np.asarray(result)
