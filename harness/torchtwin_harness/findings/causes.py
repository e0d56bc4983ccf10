"""What a failure may have in common with those of other ops, in words that name no op."""

from __future__ import annotations

import re

import numpy as np

from torchtwin_cases.observations import Fields, Raised
from torchtwin_reports.records import Harm
from torchtwin_reports.text import shortened

from ..judging.snapshots import as_tensor
from ..judging.tolerances import EPS
from ..judging.trials import Trial
from ..judging.verdict import HARM
from .conventions import has_nan, inputs_of
from .examples import operands
from .ways import ways

#: How the message of a failure starts if the case's inputs were at fault, and not its op.
BAD_INPUTS = "the target cannot make or read back "

_KEYWORD = re.compile(r"unexpected keyword argument '(\w+)'")
_DTYPE = re.compile(r"\b(?:bool|(?:u?int|b?float|complex)\d+)\b")
_PARTICULARS = re.compile(
    r"(?<=mplemented for )[A-Z]\w+|(?<= Op )\w+|0x\w+|(?<![\w.])-?\d[\d.e+-]*|(?<=[\[(])[\d, -]*(?=[\])])"
)
_SHORTEST = 12  # characters of a message that can tell one reason from another


def harm(trial: Trial) -> Harm:
    verdict = trial.verdict
    if verdict.status == "invalid":
        return "reference"
    error = verdict.actual if isinstance(verdict.actual, Raised) else trial.actual.error
    if verdict.status == "unsupported" and error and "Unmapped" in error.types:
        return "unmapped"
    return HARM.get(verdict.symptom or "value", "metadata")


def cause(id: str, trial: Trial) -> str:
    """Nothing, for a failure that is its op's own as far as one can tell."""
    verdict, case = trial.verdict, trial.case
    if verdict.message.startswith(BAD_INPUTS):
        return verdict.message.partition(": ")[0]
    if verdict.status == "unsupported" and not isinstance(verdict.actual, Raised):
        return verdict.message
    if verdict.status in ("diverge", "unsupported", "flaky") and verdict.symptom in ("exception", "missing"):
        return _of_error(id, verdict.actual)
    if verdict.status not in ("diverge", "unsupported"):
        return ""
    if verdict.differing is not None and verdict.symptom == "gradient" and _is_lost(trial):
        return "the gradient is zero throughout"
    if verdict.differing is not None:
        return "subnormal numbers are flushed to zero" if is_flushed(trial) else _of_numbers(trial)
    if type(verdict.expected) is Fields and type(verdict.actual) is list:
        return "the parts of a result have no names"
    label, way = verdict.message.partition(": ")[0], ways(trial)[0].name
    return {
        "dtype": f"the result is {way}",
        "exception_type": f"a refusal raises {way}",
        "accepted": f"what PyTorch refuses on the axis {case.axis} is accepted" if case.axis != "database" else "",
        "strides": "the strides of a result differ",
        "requires_grad": "requires_grad differs",
        "undefined": "a gradient is None on one side only",
        "alias": "memory is shared differently",
        "version": "writes in place are counted differently",
        "identity": f"`{label}` differs",
    }.get(str(verdict.symptom), "")


def _of_error(id: str, error: Raised) -> str:
    if keyword := _KEYWORD.search(error.message):
        return f"`{keyword[1]}=` is refused"
    kind, _, text = str(error).partition(": ")
    for word in id.split("/")[1].split("."):
        text = re.sub(rf"(?<![a-z]){re.escape(word)}(?![a-z])", "…", text)
    if len(_DTYPE.findall(text)) > 1:  # it is about a mix of dtypes, whichever they are
        text = _DTYPE.sub("…", text)
    text = _PARTICULARS.sub("…", text.partition(" (at /")[0])
    text = shortened(re.sub(r"(?<=[\[(])…(, ?…)*,?(?=[\])])", "…", text), 120)  # a shape, of whatever rank
    return f"{kind}: {text}" if len(text) >= _SHORTEST else ""


def _of_numbers(trial: Trial) -> str:
    verdict = trial.verdict
    sides = as_tensor(verdict.expected), as_tensor(verdict.actual)
    if verdict.symptom not in ("value", "gradient") or not all(side and side.dtype in EPS for side in sides):
        return ""
    expected, actual = (side.array()[verdict.differing].astype(float) for side in sides if side)
    if np.isnan(expected).all() and verdict.symptom == "value" and has_nan(inputs_of(trial)):
        return "a NaN among the inputs is lost"
    if not sides[0] or sides[0].dtype not in ("float32", "float64"):
        return ""
    with np.errstate(all="ignore"):
        error, eps = np.abs(actual - expected), EPS[sides[0].dtype]
    # What is left of a sum with 1 is zero, or off by about one rounding of 1, which an input may then multiply.
    is_near = np.all((error < 4 * eps) | ((error < 64 * eps) & (np.abs(expected) < 0.01)))
    is_rounded = is_near and (not actual.all() or error.max() > eps / 1000)
    return "a result near zero loses its digits, as in exp(x) - 1 or log(1 + x)" if is_rounded else ""


def _is_lost(trial: Trial) -> bool:
    """Whether zeros stand for a gradient of several elements, none of them negligible."""
    expected, actual = as_tensor(trial.verdict.expected), as_tensor(trial.verdict.actual)
    return bool(expected and actual and not actual.array().any() and np.sum(np.abs(expected.array()) > 1e-3) > 1)


def is_flushed(trial: Trial) -> bool:
    """Whether each element that differs should be subnormal and is zero, or has a subnormal operand."""
    verdict = trial.verdict
    expected, actual = as_tensor(verdict.expected), as_tensor(verdict.actual)
    if not (expected and actual):
        return False
    if not (elementwise := operands(trial)) and trial.case.axis == "subnormal":
        return True  # no element can be traced to its operands, and subnormals are all that is odd about them
    flushed = _is_subnormal(expected.array()) & (actual.array() == 0)
    for values in elementwise.values():
        flushed = flushed | _is_subnormal(values)
    return bool(np.all(flushed | ~verdict.differing))


def _is_subnormal(values: np.ndarray) -> np.ndarray:
    tiny = np.finfo(values.dtype).tiny if values.dtype.kind in "fc" else 0
    return np.asarray((values != 0) & (np.abs(values) < tiny))
