"""Snapshots and their differences in a few words."""

from __future__ import annotations

from typing import Any

import numpy as np

from torchtwin_cases.observations import Fields, Opaque, Raised
from torchtwin_cases.tensors import TensorValue

from . import numerics


def describe(value: Any, elements: int = 6) -> str:
    """One short line."""
    if isinstance(value, TensorValue):
        text = f"{value.dtype}{list(value.shape)}"
        if elements and value.data is not None:
            flat = value.array().reshape(-1)
            text += f" ({', '.join(map(str, flat[:elements]))}{', ...' * (flat.size > elements)})"
        return text
    if isinstance(value, Fields):
        return f"a named tuple ({', '.join(value.names)})"
    if isinstance(value, Opaque | Raised):
        return value.name if isinstance(value, Opaque) else str(value)
    if isinstance(value, list):
        text = f"[{', '.join(describe(item, 0) for item in value[:12])}{', ...' * (len(value) > 12)}]"
    else:
        text = f"the keys {list(value)}" if isinstance(value, dict) else repr(value)
    return text if len(text) <= 200 else text[:197] + "..."


def place(label: str, path: tuple[Any, ...], value: Any) -> str:
    """A place inside an observation, as Python would spell it."""
    if path and isinstance(value, Fields):
        label, path = f"{label}.{value.names[path[0]]}", path[1:]
    return label + "".join(f"[{key!r}]" for key in path)


def describe_elements(expected: np.ndarray, actual: np.ndarray, mask: np.ndarray, dtype: str) -> str:
    first = tuple(int(i) for i in np.argwhere(mask)[0])
    details = [f"at {list(first)}", f"{int(mask.sum())} of {mask.size} differ"] if mask.size > 1 else []
    if (ulps := numerics.ulps(actual[mask], expected[mask], dtype)) and ulps < 1e6:
        details.append(f"up to {ulps:g} ULP")
    return f"got {actual[first]!s}, expected {expected[first]!s}" + (f" ({', '.join(details)})" if details else "")
