"""The adapters for MLX and tinygrad, each in a worker of its own."""

import importlib.util
import math
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest

from torchtwin_cases import Builder, Data, host, torch
from torchtwin_cases.layouts import relaid
from torchtwin_cases.tensors import Recipe
from torchtwin_harness.findings.native import native_script
from torchtwin_harness.workers.targets import TargetSpec
from torchtwin_harness.workers.worker import Worker


@pytest.fixture(scope="module", params=["mlx", "tinygrad"])
def worker(request):
    if importlib.util.find_spec(request.param) is None:
        pytest.skip(f"{request.param} is not installed")
    # tinygrad's PYTHON device needs no compiler.
    with Worker(TargetSpec(request.param, device="PYTHON" if request.param == "tinygrad" else None)) as worker:
        yield worker


def values(worker, b):
    [outcome] = worker.run([b.program()])
    assert outcome.end == "done", outcome.error
    return [seen.value.array().tolist() for seen in outcome.observations]


def test_functions_methods_operators_and_writes_reach_the_library(worker):
    b = Builder()
    x = b.let("x", relaid(Data.of([[1.0, -2.0], [3.0, 4.0]]), "transposed"))
    b.observe("function", torch.sum(x, dim=1, keepdim=True))
    b.observe("method", x.max(0).values)
    b.observe("operators", ((-2) * x - 1)[1, ::-1] if worker.spec.name == "mlx" else ((-2) * x - 1)[1].flip(0))
    b.observe("alias", torch.absolute(x))
    b.do(x.mul_(2))
    b.observe("written", x)
    assert values(worker, b) == [[[-1], [7]], [3, 4], [-9, -7], [[1, 2], [3, 4]], [[2, -4], [6, 8]]]


def test_a_function_that_writes_in_place_is_spelt_as_its_method_is(worker):
    b = Builder()
    x = b.let("x", Data.of([1.0, -2.0]))
    b.do(torch.neg_(x))
    b.do(torch.nn.functional.relu_(x))
    b.observe("x", x)
    assert values(worker, b) == [[0, 2]]


def test_float64_arrives_whole(worker):
    b = Builder()
    b.observe("x", Data.of([0.1, 1e300], "float64"))
    assert values(worker, b) == [[0.1, 1e300]]


def test_first_and_second_derivatives_are_the_librarys(worker):
    b = Builder()
    x = b.let("x", Data.of([1.0, 2.0], requires_grad=True))
    slope = b.let("slope", torch.autograd.grad((x * x * x * x.detach()).sum(), x, create_graph=True)[0])
    b.observe("slope", slope)
    b.do(slope.backward(Data.of([1.0, 0.5])))
    b.observe("curvature", x.grad)
    assert values(worker, b) == [[3, 24], [6, 12]]


def test_faults_of_the_library_are_not_repaired(worker):
    b = Builder()
    b.observe("sorted", torch.sort(Data.of([3.0, math.nan, 1.0])).values)
    p = b.let("p", Data.of([1.0], requires_grad=True))
    optimizer = b.let("optimizer", torch.optim.Adam([p], lr=0.1))
    b.assign(p.grad, Data.of([1.0]))
    b.do(optimizer.step())
    b.observe("p", p)
    known = {"mlx": ([1, 3, math.nan], [0.6838]), "tinygrad": ([1, 3, 3], [0.9])}[worker.spec.name]
    for actual, expected in zip(values(worker, b), known, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(
    "write",
    [
        lambda b, x: b.do(torch.igamma(x, x)),
        lambda b, x: b.do(torch.add(x, x, alpha=2)),
        lambda b, x: b.do(x.detach()[0:1].add_(1)),
        lambda b, x: b.do(x.add_(1)),
        lambda b, x: b.do(x.as_strided((1,), (1,), 0)),
        lambda b, x: b.do(torch.optim.SGD([x], maximize=True)),
        lambda b, x: b.do(torch.optim.SGD(x)),
        lambda b, x: b.do(host.copy.deepcopy(x)),
        lambda b, x: (y := b.let("y", (x * x).sum()), b.do(y.backward()), b.do(y.backward())),
    ],
    ids=[
        "name",
        "option",
        "write through a view",
        "write to a leaf",
        "layout",
        "optimizer option",
        "no list",
        "copy",
        "freed graph",
    ],
)
def test_what_has_no_spelling_is_unsupported_and_never_imitated(worker, write):
    b = Builder()
    write(b, b.let("x", Data.of([1.0, 2.0], requires_grad=True)))
    assert worker.run([b.program()])[0].end == "unsupported"


def test_the_native_script_needs_only_the_library(worker):
    b = Builder()
    x = b.let("x", Data.of([3.0, -math.inf], requires_grad=True))
    b.do((x * 5).sum().backward())
    b.observe("gradient", x.grad)
    address = "torchtwin_harness.workers.targets:native_script"
    script = pickle.loads(worker.call(address, b.program(), with_adapter=True))
    assert "torch" not in script and "optim" not in script and "nan" not in script
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "array([5., 5.], dtype=float32)\n"


def test_a_native_script_outlasts_a_crash_and_ends_at_it(tmp_path):
    pytest.importorskip("mlx.core")
    (tmp_path / "fragile.py").write_text(
        "from torchtwin_harness.adapters import mlx\nclass Fragile(mlx.MLX):\n"
        "    spellings = mlx.MLX.spellings | {'neg': lambda input: '__import__(\"os\").abort()'}\n"
    )
    b = Builder()
    b.observe("result", torch.exp(torch.neg(torch.sin(Data.of([1.0])))))
    with Worker(TargetSpec(str(tmp_path / "fragile.py"))) as fragile:
        lines = native_script(fragile, b.program(), "It dies.", crashes=True).splitlines()
    assert (lines[0], lines[-2:]) == ("# It dies.", ["v2 = mx.sin(v1)", 'v3 = __import__("os").abort()'])


def test_a_program_that_hangs_as_its_native_script_is_written_costs_only_its_time_limit(tmp_path):
    pytest.importorskip("mlx.core")
    (tmp_path / "stuck.py").write_text(
        "from torchtwin_harness.adapters import mlx\nclass Stuck(mlx.MLX):\n"
        "    spellings = mlx.MLX.spellings | {'neg': lambda input: 'any(iter(int, 1))'}\n"
    )
    b = Builder()
    b.observe("result", torch.neg(Data.of([1.0])))
    with Worker(TargetSpec(str(tmp_path / "stuck.py")), timeout=0.2) as stuck:
        start = time.monotonic()
        assert native_script(stuck, b.program(), "It hangs.") == "" and time.monotonic() - start < 120


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_native_script_draws_a_large_input_from_its_seed(worker, dtype):
    data = Data(dtype, (20, 20), Recipe(3, 400, -9.0, 9.0))
    b = Builder()
    b.observe("result", b.let("x", data)[7, 5])
    script = native_script(worker, b.program(), "Large.")
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert len(script) < 500 and printed.strip() == repr(np.array(data.array()[7, 5]))


def test_a_native_script_of_a_flaky_case_runs_it_several_times(worker):
    b = Builder()
    b.observe("result", torch.neg(Data.of([1.0])))
    script = native_script(worker, b.program(), "Now and then.", runs=3)
    assert subprocess.check_output([sys.executable, "-c", script], text=True).count("-1.") == 3


def test_at_least_a_hundred_of_pytorchs_functions_are_covered(worker):
    from torchtwin_harness.adapters.mlx import MLX
    from torchtwin_harness.adapters.tinygrad import Tinygrad

    spellings = {"mlx": MLX, "tinygrad": Tinygrad}[worker.spec.name].spellings
    assert sum(not name.startswith(("Tensor.", "optim.")) for name in spellings) >= 100


def test_a_step_from_pytorchs_state_is_unsupported_and_not_taken_from_a_blank_one(worker):
    b = Builder()
    p = b.let("p", Data.of([1.0], requires_grad=True))
    optimizer = b.let("optimizer", torch.optim.SGD([p], lr=0.5, momentum=0.5))
    b.assign(p.grad, Data.of([1.0]))
    b.assign(optimizer.state[p], {"momentum_buffer": Data.of([4.0])})
    b.do(optimizer.step())
    [outcome] = worker.run([b.program()])
    assert outcome.end == "unsupported" and "state" in outcome.error.message
