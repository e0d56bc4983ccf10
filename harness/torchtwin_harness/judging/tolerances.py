"""The one table of tolerances. docs/judging.md gives its reasons."""

from __future__ import annotations

import math

from torchtwin_cases.program import Rule

_REAL = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}

EPS = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "float64": 2.0**-52}
SMALLEST = {"float16": 2.0**-24, "bfloat16": 2.0**-133, "float32": 2.0**-149, "float64": 2.0**-1074}

RELATIVE = {
    "elementwise": {"float16": 1e-3, "bfloat16": 1.6e-2, "float32": 1.3e-6, "float64": 1e-12},
    "special": {"float16": 1e-3, "bfloat16": 1.6e-2, "float32": 1.3e-6, "float64": 1e-9},
    "tail": {"float16": 4e-3, "bfloat16": 3.2e-2, "float32": 5e-5, "float64": 1e-9},
    "reduction": {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 1.3e-6, "float64": 1e-12},
    "solver": {"float16": 4e-3, "bfloat16": 3.2e-2, "float32": 5e-5, "float64": 1e-9},
    "trajectory": {"float16": 4e-3, "bfloat16": 3.2e-2, "float32": 2e-5, "float64": 1e-10},
}

#: The kinds in which an element's error has nothing to do with its neighbours'.
POINTWISE = ("elementwise", "special", "tail")

# No wider type can acquit a float64 result, so its unit of rounding error is this many times eps.
_FLOAT64_ROOM = 64


def real_dtype(dtype: str) -> str | None:
    """The row of the table that serves `dtype`, or None if it is judged exactly."""
    dtype = _REAL.get(dtype, dtype)
    return dtype if dtype in EPS else None


def tolerance(rule: Rule, dtype: str, largest: float, inputs: float, terms: int) -> tuple[float, float]:
    """Relative and absolute tolerance, given the largest finite magnitudes of the result and of the inputs."""
    row = real_dtype(dtype)
    if row is None or rule.kind == "exact":
        return 0.0, rule.bound or 0.0
    row = max(row, real_dtype(rule.precision or row) or row, key=EPS.__getitem__)
    relative = RELATIVE[rule.kind][row]
    if rule.bound is not None:
        return relative, rule.bound
    inputs = inputs if rule.scale is None else rule.scale
    # Half precision is computed in float32, and rounded at the end.
    unit = EPS["float64"] * _FLOAT64_ROOM if row == "float64" else EPS["float32"]
    if rule.kind == "elementwise":
        absolute = min(8 * unit * inputs, 1e-12 if row == "float64" else 1e-5)
    elif rule.kind == "special":
        absolute = min(8 * RELATIVE["special"]["float32"] * inputs, 1e-5) * (1e-5 if row == "float64" else 1)
    elif rule.kind == "tail":
        absolute = 1024 * SMALLEST[row] / EPS[row]  # near the least normal number, an exponential may underflow early
    elif rule.kind == "reduction":
        absolute = unit * (8 + 2 * math.sqrt(rule.terms or terms)) * max(largest, inputs) + 2 * EPS[row] * largest
    elif rule.kind == "solver":
        absolute = relative * max(largest, inputs)
    else:
        absolute = relative * max(largest, rule.scale or 0.0)
    return relative, max(absolute, SMALLEST[row])
