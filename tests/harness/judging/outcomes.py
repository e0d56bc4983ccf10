"""Outcomes written by hand, and the judge's word on them."""

import numpy as np
import torch as pytorch

from torchtwin_cases import Adapter, Case, Observation, Outcome, Program, TensorValue, run
from torchtwin_cases.observations import Raised
from torchtwin_harness.judging.judge import judge
from torchtwin_harness.judging.reruns import Reruns

NO_ANSWER = Outcome(end="unsupported", error=Raised(("Unsupported",), ""))


def tensor(values, dtype="float32", **metadata):
    array = np.asarray(values, dtype)
    return TensorValue(dtype, array.shape, array.tobytes(), **metadata)


def outcome(value, label="y"):
    return Outcome((Observation(label, value, 0),))


def raised(error):
    return Outcome(end="raised", error=Raised.of(error), step=0)


def judged(expected, actual, precise=None, **case):
    sides = [side if isinstance(side, Outcome) else outcome(side) for side in (expected, actual)]
    answer = NO_ANSWER if precise is None else outcome(tensor(precise, "float64"))
    verdict = judge(Reruns(Case(Program(()), **case), lambda program: answer), *sides)
    return verdict.symptom or ("by precision" if verdict.by_precision else verdict.status)


def judged_live(program, actual, label="y", **case):
    def ask(program):
        try:
            return run(program, Adapter(pytorch))
        finally:
            pytorch.set_default_dtype(pytorch.float32)

    return judge(Reruns(Case(program, **case), ask), ask(program), outcome(actual, label)).status
