"""Hard values, and tensors made of them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...tensors import INTEGERS, Data, Recipe, is_inexact

# The smallest normal number and the largest.
_RANGE = {
    "float16": (2.0**-14, 65504.0),
    "bfloat16": (2.0**-126, 3.3895313892515355e38),
    "float32": (2.0**-126, 3.4028234663852886e38),
    "float64": (2.0**-1022, 1.7976931348623157e308),
}
_LISTED = 300  # elements; a larger tensor travels as a recipe

#: Around the widths of vector registers, and of loops that are unrolled over several.
LENGTHS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 257)
#: Whole numbers and halves: ties, the kinks of activations, and the ends of domains.
GRID = (-6.0, -3.0, -2.5, -2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 6.0)
#: Past the size at which libraries bring in threads.
THREADED = 33_000


def largest_size(effort: int) -> int:
    """The elements in an op's largest case: past 2¹⁷, and in a deep run past 2²⁰."""
    return 132_000 if effort <= 3 else 1_050_000


def hard_values(dtype: str) -> list[tuple[str, list[float]]]:
    """Lists of values of one order of size, each with its axis."""
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        root, half = math.isqrt(limits.max) + 1, limits.max // 2 + 2
        wide = [value for value in (2**24 + 1, 2**53 + 1) if value < limits.max]
        return [("limits", [limits.min, limits.min + 1, limits.max - 1, limits.max, root, half, *wide])]
    if dtype not in _RANGE:
        # Past these sizes complex functions overflow in ways that no standard settles.
        return [("tiny", _signed(1e-8, 1e-4)), ("huge", _signed(12.0, 30.0))] if is_inexact(dtype) else []
    smallest, largest = _RANGE[dtype]
    found = [
        ("nan", [math.nan]),
        ("inf", _signed(math.inf)),
        ("signed_zero", _signed(0.0)),
        ("subnormal", _signed(smallest / 4, smallest * 3 / 64)),
        ("tiny", _signed(3e-3, 2e-4)),
        ("huge", _signed(11.0, 17.5, 21.0, 45.0, 88.0, 95.0, 110.0, 720.0, 1e4)),
        ("huge", _signed(largest, largest / 3, math.sqrt(largest) * 2)),
    ]
    if dtype != "float16":
        found += [("tiny", _signed(1e-8, 3e-10, 1e-20, 1e-30)), ("huge", _signed(1e6 + 0.5, 2.0**23 + 1, 3e9, 1e15))]
    return found


def edges(dtype: str) -> list[float]:
    """Just either side of the ends of domains, of ties in rounding, and of where the exponential leaves the dtype."""
    smallest, largest = _RANGE[dtype]
    eps = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "float64": 2.0**-52}[dtype]
    limits = [math.log(largest), -math.log(smallest), math.log(largest) / 2]
    beside = [1 - eps / 2, 1 + eps, 1 - math.sqrt(eps) / 8, 0.5 - eps / 4, 0.5 + eps / 2, 1 / eps + 1]
    return _signed(*beside, *(limit + side for limit in limits for side in (-0.25, 0.25)))


def magnitudes(dtype: str, rng: np.random.Generator) -> list[float]:
    """A value in every doubling from 2⁻²⁴ to 2²⁴, or as far as the dtype goes, since formulas change by range."""
    reach = 14 if dtype == "float16" else 24
    return _signed(*(2.0 ** (np.arange(-reach, reach) + rng.random(2 * reach))).tolist())


def tails() -> list[float]:
    """From where an exponential starts to be small, to where it leaves float64."""
    return _signed(*np.geomspace(2, 740, 40).tolist())


def _signed(*magnitudes: float) -> list[float]:
    return [sign * magnitude for magnitude in magnitudes for sign in (1, -1)]


def like(data: Data, values: np.ndarray) -> Data:
    """A row-major tensor of these values, with the dtype and `requires_grad` of `data`."""
    return Data.of(values, data.dtype, requires_grad=data.requires_grad)


def span(*tensors: Data) -> tuple[float, float]:
    """The least and the greatest finite value of the tensors: a range that their op accepts."""
    values = np.concatenate([np.real(data.array()).reshape(-1).astype(np.float64) for data in tensors])
    values = values[np.isfinite(values)]
    if not values.size:
        return (0.25, 0.75) if is_inexact(tensors[0].dtype) else (1.0, 1.0)
    low, high = float(values.min()), float(values.max())
    return (min(low, low / 2), max(high, high / 2)) if low == high and is_inexact(tensors[0].dtype) else (low, high)


def drawn(data: Data, shape: tuple[int, ...], bounds: tuple[float, float], rng: np.random.Generator) -> Data:
    """A tensor like `data` of another shape, uniform between the bounds."""
    low, high = (0.0, 1.0) if data.dtype == "bool" else bounds
    high += not is_inexact(data.dtype)
    count = math.prod(shape)
    if count > _LISTED:
        margin = (high - low) / 1000 * is_inexact(data.dtype)  # so that short bounds still lie inside
        recipe = Recipe(int(rng.integers(1000)), count, float(f"{low + margin:.6g}"), float(f"{high - margin:.6g}"))
        return replace(data, shape=shape, storage=recipe, strides=None, offset=0)
    values = rng.uniform(low, high, shape)
    if "complex" in data.dtype:
        return like(data, values + 1j * rng.uniform(low, high, shape))
    return like(data, values if is_inexact(data.dtype) else np.floor(values))
