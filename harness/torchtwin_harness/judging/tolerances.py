"""The one table of tolerances. docs/judging.md gives its reasons."""

from __future__ import annotations

from torchtwin_cases.program import Rule

_REAL = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}

EPS = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "float64": 2.0**-52}
SMALLEST = {"float16": 2.0**-24, "bfloat16": 2.0**-133, "float32": 2.0**-149, "float64": 2.0**-1074}

RELATIVE = {
    "elementwise": {"float16": 1e-3, "bfloat16": 1.6e-2, "float32": 1.3e-6, "float64": 1e-12},
    "special": {"float16": 1e-3, "bfloat16": 1.6e-2, "float32": 1.3e-6, "float64": 1e-9},
    "tail": {"float16": 4e-3, "bfloat16": 3.2e-2, "float32": 5e-5, "float64": 1e-9},
    "sum": {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 1.3e-6, "float64": 1e-12},
    "reduction": {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 1.3e-6, "float64": 1e-12},
    "solver": {"float16": 4e-3, "bfloat16": 3.2e-2, "float32": 5e-5, "float64": 1e-9},
    "trajectory": {"float16": 4e-3, "bfloat16": 3.2e-2, "float32": 2e-5, "float64": 1e-10},
}

#: The kinds in which an element's error has nothing to do with its neighbours'.
POINTWISE = ("elementwise", "special", "tail")

#: The units of its largest element by which any element of a result may be off, if each is a sum.
SUM_UNITS = 32

# No wider type can acquit a float64 result, so its unit of rounding error is this many times eps.
_FLOAT64_ROOM = 64


def real_dtype(dtype: str) -> str | None:
    """The row of the table that serves `dtype`, or None if it is judged exactly."""
    dtype = _REAL.get(dtype, dtype)
    return dtype if dtype in EPS else None


def precision(rule: Rule, dtype: str) -> str | None:
    """The row for a result of `dtype` under `rule`: the narrower of its own and the one that it was computed in."""
    row = real_dtype(dtype)
    return row and max(row, real_dtype(rule.precision or row) or row, key=EPS.__getitem__)


def unit(row: str) -> float:
    """The relative error of one step of arithmetic. Half precision is computed in float32, and rounded at the end."""
    return EPS["float64"] * _FLOAT64_ROOM if row == "float64" else EPS["float32"]


def tolerance(rule: Rule, dtype: str, largest: float) -> tuple[float, float]:
    """Relative and absolute tolerance, given the largest finite magnitude of the result. Inputs have no say."""
    row = precision(rule, dtype)
    if row is None or rule.kind == "exact":
        return 0.0, rule.bound or 0.0
    relative, size = RELATIVE[rule.kind][row], max(largest, rule.scale or 0.0)
    if rule.bound is not None:
        return relative, rule.bound
    if rule.kind == "trajectory":
        absolute = relative * largest
    elif rule.kind in ("sum", "solver") or rule.scale is not None:
        absolute = SUM_UNITS * unit(row) * size
    else:
        absolute = 0.0
    return relative, max(absolute, SMALLEST[row])
