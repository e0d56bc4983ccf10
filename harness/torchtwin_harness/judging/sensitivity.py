"""How much gets past the judge: PyTorch's own answers are spoiled, one tensor at a time, and judged as a target's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from torchtwin_cases.observations import Fields, Outcome
from torchtwin_cases.tensors import TensorValue, is_inexact, rounded

from . import numerics
from .allowances import rounding
from .judge import judge
from .reruns import Reruns
from .snapshots import Path, tensors
from .spot import Spot
from .tolerances import precision
from .wording import describe_elements, place

#: A change counts only if, at some element, it is this many times PyTorch's worst error in that tensor.
CLEARANCE = 16

#: A spoiler gets the values, the share by which to change one, and a generator.
Spoiler = Callable[[np.ndarray, float, np.random.Generator], np.ndarray]


def _at_one_element(change: Callable[[Any, float], Any]) -> Spoiler:
    def spoil(values: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
        spoiled, position = values.copy(), rng.integers(values.size)
        spoiled.flat[position] = change(values.flat[position], share)
        return spoiled

    return spoil


_OF_FLOATS: dict[str, Spoiler] = {
    "zeros": lambda values, share, rng: np.zeros_like(values),
    "sign": lambda values, share, rng: -values,
    "scale": lambda values, share, rng: values * (1 + share),
    "one element": _at_one_element(lambda value, share: value * (1 + share) if value else share),
    "NaN": _at_one_element(lambda value, share: np.nan),
}
_OF_INTEGERS: dict[str, Spoiler] = {
    "zeros": _OF_FLOATS["zeros"],
    "sign": lambda values, share, rng: ~values if values.dtype.kind == "b" else -values,
    "one element": _at_one_element(lambda value, share: value ^ type(value)(1)),
}


@dataclass(frozen=True)
class Attempt:
    """One spoiled answer. `refused` is None if the change does not stand clear of PyTorch's own error."""

    spoiler: str
    refused: bool | None
    reason: str = ""  # what let it pass
    change: str = ""


def attempts(reruns: Reruns, expected: Outcome, rng: np.random.Generator, most: int) -> Iterator[Attempt]:
    """Each spoiler on up to `most` of the tensors that a case observes."""
    spots = [
        Spot(tensor, index, seen.label, path, rule, reruns)
        for index, seen in enumerate(expected.observations)
        for path, tensor in tensors(seen.value)
        if (rule := seen.rule or reruns.case.rule).kind not in ("metadata", "growth") and tensor.data
    ]
    for position in rng.permutation(len(spots))[:most]:
        spot = spots[position]
        row = precision(spot.rule, spot.tensor.dtype)
        share = 1 / 8 if row in ("float16", "bfloat16") else 0.01
        for name, spoiler in (_OF_FLOATS if is_inexact(spot.tensor.dtype) else _OF_INTEGERS).items():
            with np.errstate(all="ignore"):
                spoiled = rounded(spoiler(spot.expected, share, rng), spot.tensor.dtype)
                clear = _clear(spot, spoiled, row)
            yield _attempt(spot, expected, name, spoiled, clear) if clear.any() else Attempt(name, None)


def _clear(spot: Spot, spoiled: np.ndarray, row: str | None) -> np.ndarray:
    """A mask of the elements whose change stands clear of PyTorch's error, and of four units in their last place."""
    if row is None:
        return np.asarray(spoiled != spot.expected)
    change = numerics.error(spoiled, spot.expected)
    if spot.precise is not None:
        own_error = numerics.largest(numerics.error(spot.expected, spot.precise))
    else:  # there is no float64 result to tell, so it is taken to be a unit in the last place of the largest element
        own_error = float(numerics.spacing(np.array(spot.largest), row))
    return np.asarray((change > CLEARANCE * own_error) & (change > 4 * numerics.spacing(spot.expected, row)))


def _attempt(spot: Spot, expected: Outcome, name: str, spoiled: np.ndarray, clear: np.ndarray) -> Attempt:
    seen = expected.observations[spot.index]
    is_number = spot.tensor.layout == "number"
    value = _with(seen.value, spot.path, spoiled.item() if is_number else replace(spot.tensor, data=spoiled.tobytes()))
    observations = list(expected.observations)
    observations[spot.index] = replace(seen, value=value)
    verdict = judge(spot.reruns, expected, replace(expected, observations=tuple(observations)))
    if verdict.status == "diverge":
        return Attempt(name, True)
    changed = describe_elements(spot.expected, spoiled, clear, spot.tensor.dtype)
    reason = "a fault of the reference" if verdict.status == "invalid" else _reason(spot, spoiled)
    return Attempt(name, False, reason, f"{place(seen.label, spot.path, seen.value)}: {changed}")


def _reason(spot: Spot, spoiled: np.ndarray) -> str:
    with np.errstate(all="ignore"):
        mask, needed = numerics.outside(spoiled, spot.expected, spot.tolerance), ""
        for name, _, excused in rounding.excuses(spot, spoiled):
            if not mask.any():
                break
            mask, needed = mask & ~excused, name
    if needed:
        return f"the allowance {needed}"
    return "the case's own bound" if spot.rule.bound else f"the tolerance of the kind {spot.rule.kind}"


def _with(value: Any, path: Path, part: TensorValue | complex) -> Any:
    """A copy of a snapshot with another part at the end of `path`."""
    if not path:
        return part
    if isinstance(value, Fields):
        return replace(value, values=_with(value.values, path, part))
    copy = value.copy()
    copy[path[0]] = _with(value[path[0]], path[1:], part)
    return copy
