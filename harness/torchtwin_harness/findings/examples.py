"""The distinct ways in which the cases of one finding fail.

One symptom of one op may stand for several faults: an `asinh` can be NaN at -inf, infinite at -1e4 and zero at 1e-8.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from torchtwin_cases.printing import Printer
from torchtwin_cases.program import Attr, Call, Let, Var, walk
from torchtwin_cases.tensors import Data
from torchtwin_reports import Example
from torchtwin_reports.grouping import distinct
from torchtwin_reports.text import shortened

from ..judging.snapshots import as_tensor
from ..judging.tolerances import POINTWISE
from ..judging.trials import Trial
from ..judging.verdict import Verdict

_ORDINARY = 3  # decades to either side of 1
INPUTS = ("ordinary", "tiny", "huge", "infinite", "NaN")
_RESULTS = ("wrong", "zero", "infinite", "NaN")


@dataclass(frozen=True, order=True)
class _Difference:
    """The worst sorts first: one that is glaring, and that the most commonplace inputs bring about."""

    slight: bool
    special: bool  # an input is not finite
    decades: float  # by which the inputs are away from 1
    kind: str
    message: str
    element: int | None = None


def severity(trial: Trial) -> tuple[bool, bool, float]:
    """A key by which the trial that a maintainer should see first is the least."""
    worst = min(_differences(trial))
    return worst.slight, worst.special, worst.decades // _ORDINARY


def pointed(trial: Trial) -> Verdict:
    """The verdict, about the worst element alone and with the inputs there, if the op is elementwise."""
    verdict, worst = trial.verdict, min(_differences(trial))
    if worst.element is None:
        return verdict
    mask = np.zeros_like(verdict.differing)
    mask.flat[worst.element] = True
    count = f" ({verdict.differing.sum()} of {mask.size} differ)" if mask.size > 1 else ""
    return replace(verdict, differing=mask, message=worst.message + count)


def with_options(trial: Trial, verdict: Verdict) -> Verdict:
    """A verdict on numbers, with the call that gave them if that has arguments besides its tensors."""
    calls = [step.value for step in trial.case.program.steps if type(step) is Let and step.name == "result"]
    if verdict.differing is None or len(calls) != 1 or type(call := calls[0]) is not Call:
        return verdict
    if all(type(each) in (Var, Data, Call, Attr) for each in (*call.args, *call.kwargs.values())):
        return verdict
    text = Printer(lambda label, source: []).expression(call).replace("torch.nn.functional.", "F.")
    return replace(verdict, message=f"{verdict.message}, in {shortened(text, 120)}")


def examples(id: str, trials: Iterable[Trial]) -> tuple[Example, ...]:
    found = sorted((each for trial in trials for each in _differences(trial)), key=_rank)
    return distinct(Example(id, each.kind, each.message) for each in found)


def _rank(difference: _Difference) -> tuple[bool, bool, float]:
    return difference.slight, difference.special, difference.decades


def _differences(trial: Trial) -> list[_Difference]:
    verdict, axes = trial.verdict, trial.case.axes
    if inputs := operands(trial):
        with np.errstate(all="ignore"):
            return _elements(trial, {name: values[verdict.differing] for name, values in inputs.items()})
    special = not {"nan", "inf"}.isdisjoint(axes)  # for the order of display alone
    return [_Difference(trial.is_slight, special, 0, axes[0] if axes else "", verdict.message)]


def operands(trial: Trial) -> dict[str, np.ndarray]:
    """The inputs of an elementwise op by name, in the shape of the tensor that differs."""
    case, mask = trial.case, trial.verdict.differing
    if mask is None or case.rule.kind not in POINTWISE or trial.verdict.symptom not in ("value", "gradient"):
        return {}
    inputs = {
        step.name: step.value
        for step in walk(case.program)
        if type(step) is Let and type(step.value) is Data and step.name and not step.name.startswith("out")
    }
    try:
        return {name: np.broadcast_to(data.array(), mask.shape) for name, data in inputs.items()}
    except ValueError:  # the gradient of a broadcast operand is a sum over many elements
        return {}


def regions(magnitudes: np.ndarray) -> np.ndarray:
    """For each column of operands' magnitudes, its position in `INPUTS`."""
    tiny = (magnitudes > 0) & (magnitudes < 10.0**-_ORDINARY)
    marks = np.isnan(magnitudes), np.isinf(magnitudes), magnitudes > 10.0**_ORDINARY, tiny
    return np.select([mark.any(0) for mark in marks], [4, 3, 2, 1])


def _elements(trial: Trial, given: dict[str, np.ndarray]) -> list[_Difference]:
    """For each kind of input and of wrong result, the element whose inputs are the nearest to 1."""
    verdict = trial.verdict
    sides = (as_tensor(verdict.expected), as_tensor(verdict.actual))
    expected, actual = (side.array()[verdict.differing] for side in sides if side)
    inputs = np.abs(np.array(list(given.values()), complex))
    exponents = np.nan_to_num(np.log10(inputs), posinf=0, neginf=0)
    special = ~np.isfinite(inputs).all(0)
    sorts = regions(inputs)
    results = np.select([np.isnan(actual), np.isinf(actual), actual == 0], [3, 2, 1])
    slight = np.zeros(len(actual), bool)
    if any(verdict.tolerance):
        slight = np.isclose(actual, expected, rtol=0.01, atol=np.finfo(expected.dtype).tiny)
    kinds = np.where(slight, -1, sorts * len(_RESULTS) + results)
    decades, positions = np.abs(exponents).max(0), np.flatnonzero(verdict.differing)
    label = verdict.message.partition(": got ")[0]

    def nearest(kind: int) -> _Difference:
        at = int(np.argmin(np.where(kinds == kind, decades, np.inf)))
        name = "slightly off" if slight[at] else f"{_RESULTS[results[at]]} for {INPUTS[sorts[at]]} input"
        where = ", ".join(f"{variable} = {values[at]!s}" for variable, values in given.items())
        message = f"{label}: got {actual[at]!s}, expected {expected[at]!s} for {where}"
        return _Difference(bool(slight[at]), bool(special[at]), float(decades[at]), name, message, int(positions[at]))

    return [nearest(kind) for kind in np.unique(kinds)]
