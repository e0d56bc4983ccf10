import math
from dataclasses import replace

import numpy as np
import pytest

from torchtwin_reports import (
    Accuracy,
    Benchmark,
    Ceiling,
    Example,
    Excuse,
    Finding,
    Goal,
    Library,
    Namespace,
    Result,
    Run,
    ScriptCheck,
    Timing,
    Trajectory,
    compare_arrays,
)

HOSTILE = "</script><img src=x onerror=alert(1)> ]]> &amp; ``` | @all [/red] \x00\x1b[31m\u202e\ud800\n# big"


@pytest.fixture
def run():
    """A run with one finding of each harm."""
    curve = tuple(math.exp(-step / 9) for step in range(40))
    drifting = tuple(value + 0.004 * max(step - 11, 0) for step, value in enumerate(curve))
    wanted = np.arange(60, dtype=np.float32).reshape(3, 20)
    got = np.where(wanted == 43, -np.inf, wanted)
    return Run(
        Library("port", "1.0", "3.11.7"),
        Library("torch", "2.13.0", "3.11.7"),
        results=(
            Result("ops/add/float32", {"pass": 20, "invalid": 1}, accuracy=Accuracy(0.5, 0.5)),
            Result("ops/add/int16", {"pass": 10}),
            Result("ops/asinh/float32", {"pass": 8, "diverge": 2}, message="-inf", accuracy=Accuracy(None, 0.7)),
            Result("ops/asinh/float64", {"diverge": 10}, accuracy=Accuracy(3e4, 0.6)),
            Result("ops/div/int64", {"invalid": 3}),
            Result("ops/gelu/float32", {"diverge": 4}),
            Result("ops/lu/float32", {"unsupported": 50}),
            Result("ops/sort/float32", {"pass": 1, "crash": 1, "diverge": 1}),
            Result("ops/t/float32", {"diverge": 1}, excused=True),
            Result("optimizers/Adam/default", {"diverge": 1}),
        ),
        findings=(
            Finding("ops/lu/float32", "unsupported", "missing", "missing", "torch.lu is missing", cases=50),
            Finding("ops/t/float32", "diverge", "metadata", "strides", "strides", excuse=Excuse("intended", "dense")),
            Finding("ops/gelu/float32", "diverge", "gradient", "gradient", "the gradient is zero", cases=4),
            Finding(
                "ops/asinh/float32", "diverge", "value", "value", "result[2, 3] is -inf, not 43.0", cases=12,
                also=("ops/asinh/float64",),
                script='import torch\nfor lib in (torch, port):  # both\n    print(lib.asinh(lib.tensor(-1e4)), "!")\n',
                comparisons=(compare_arrays("result", wanted, got, wanted != got),),
                examples=(
                    Example("ops/asinh/float32", "infinite for huge input", "got -inf for x = -10000.0"),
                    Example("ops/asinh/float64", "zero for tiny input", "got 0.0 for x = 1e-20"),
                ),
                confirmed=True, program={"format": "torchtwin-case", "steps": []},
            ),
            Finding(
                "optimizers/Adam/default", "diverge", "value", "state", "the parameter parts at step 13",
                trajectories=(Trajectory("p[0]", curve, drifting, parts_at=12),),
            ),
            Finding("ops/sort/float32", "crash", "crash", "crash", "killed by SIGSEGV"),
            Finding("ops/div/int64", "invalid", "reference", "crash", "killed by SIGFPE", cases=3),
        ),
        seed=7,
        command=("torchtwin", "check", "--target", "port", "-k", "ops|optimizers", "--seed", "7"),
        cpu="Some CPU, 2 cores",
        axes={"database": 70, "nan": 42},
        namespaces=(Namespace("torch.linalg", 4, ("lu",)),),
    )  # fmt: skip


@pytest.fixture
def hostile_run(run):
    """The same run, with markup and control characters wherever a target's text can land."""
    results = (
        *run.results,
        Result(f"ops/{HOSTILE}/bool", {"diverge": 1}, message=HOSTILE),
        Result(HOSTILE, {"pass": 1}),
    )
    finding = Finding(
        results[-2].id, "crash", "crash", "crash", HOSTILE, cases=9, script=HOSTILE, location=HOSTILE,
        comparisons=(compare_arrays(HOSTILE, ["a"], [HOSTILE], [True]),),
        trajectories=(Trajectory(HOSTILE, (1.0, 2.0), (1.0, math.nan)),),
    )  # fmt: skip
    return replace(
        run, target=Library(HOSTILE, HOSTILE), results=results, findings=(*run.findings, finding), command=(HOSTILE,),
        not_run={HOSTILE: HOSTILE}, stale=(HOSTILE,), script=ScriptCheck(HOSTILE, 1, 1, missing=(HOSTILE,)),
    )  # fmt: skip


@pytest.fixture
def benchmark_run():
    return Benchmark(
        Library("port", "1.0"),
        Library("torch", "2.13.0"),
        timings=(
            Timing("small/add", 1, "s", (1e-7, 1e-7, 2e-7), (8e-7, 9e-7, 8e-7)),
            Timing("small/cat", 1, "s", (1e-6,), (2e-6,)),
            Timing("dense/square", 1, "s", (0.02,), (0.01,), flops=2e9, numpy=(0.03,)),
            Timing("dense/conv", 1, "s", (), (0.01,), "missing", "conv2d is missing"),
        ),
        goals=(Goal("small", "Small ops", 3, 2), Goal("dense", "Dense", 0.4)),
        ceilings=(Ceiling(1, flops=2e11),),
        cpu="Some CPU, 2 cores",
    )
