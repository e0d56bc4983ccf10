import copy
import json
import os
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from torchtwin_harness.testing import compare_functions

from .kernels import SOUND, WRONG, softmax

# All forty take two minutes. TORCHTWIN_ALL_KERNELS=1 runs them.
SAMPLE = ("variance_in_one_pass", "rows_taken_for_contiguous", "one_buffer_for_every_result", "softmax_by_logsumexp")
QUICK = {"depth": "quick", "dtypes": [torch.float32]}


def chosen(kernels):
    return [name for name in kernels if name in SAMPLE or os.environ.get("TORCHTWIN_ALL_KERNELS")]


def failure(*args, **options):
    with pytest.raises(AssertionError) as raised:
        compare_functions(*args, **QUICK | options)
    return str(raised.value)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", chosen(WRONG))
def test_a_wrong_kernel_fails_though_it_is_right_on_its_example(name):
    reference, candidate, args = WRONG[name]()
    torch.testing.assert_close(candidate(*copy.deepcopy(args)), reference(*args), rtol=0.02, atol=1e-5)
    with pytest.raises(AssertionError, match=r"^\w+ in \d+ case"):
        compare_functions(reference, candidate, args)


@pytest.mark.parametrize("name", chosen(SOUND))
def test_a_sound_kernel_passes(name):
    assert compare_functions(*SOUND[name]()).generated > 100


def naive_softmax(x):
    return x.exp() / x.exp().sum(-1, keepdim=True)


def test_a_findings_script_runs_by_itself_and_the_report_holds_it(tmp_path):
    (tmp_path / "mine.py").write_text("def kernel(x):\n    return x.where(x > 0, 0)\n")
    sys.path.insert(0, str(tmp_path))
    try:
        message = failure(torch.relu, __import__("mine").kernel, torch.randn(9), out=tmp_path)
    finally:
        del sys.path[0], sys.modules["mine"]
    [finding] = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert finding["script"] in message and "math.nan" in message
    finished = subprocess.run([sys.executable, "-c", finding["script"]], capture_output=True, text=True)
    assert "AssertionError" in finished.stderr


def test_limits_hold_for_every_case_and_for_the_shrinker():
    def kernel(x):
        assert x.shape[1] % 16 == 0 and x.abs().max() <= 20
        return naive_softmax(x)

    x, limits = torch.randn(4, 32), {"sizes": {4: range(1, 9), 32: range(16, 257, 16)}, "values": (-20, 20)}
    compare_functions(softmax, kernel, x, **QUICK, **limits)
    message = failure(softmax, lambda x: kernel(x) * (x.shape[1] < 100), x, **limits)
    assert message.startswith("value in ") and "exception" not in message


def test_a_tolerance_replaces_the_judges():
    reference, candidate, x = F.gelu, lambda x: F.gelu(x, approximate="tanh"), torch.randn(50)
    assert failure(reference, candidate, x).startswith("value in ")
    options = {"ignore": ["gradient", "inf"], "sizes": [50]}
    compare_functions(reference, candidate, x, rtol=1e-5, atol=1e-3, **QUICK, **options)
    assert "rtol=0, atol=0.0001" in failure(reference, candidate, x, atol=1e-4, **options)
    assert failure(lambda x: x / 3, lambda x: x * (1 / 3), x, rtol=0).startswith("value in ")


def test_nearby_inputs_excuse_a_jump_by_chance_and_not_a_tie_that_is_broken_wrongly():
    x = torch.tensor([1.0, 2.0, 3.0, 0.7, 0.1]) * (1 + 2**-23)
    options = QUICK | {"sizes": [5], "ignore": ["ties", "huge", "shifted"]}
    compare_functions(lambda x: (x * 49 / 49).floor(), lambda x: (x * (1 - 2**-22)).floor(), x, **options)
    assert " on ties" in failure(torch.round, lambda x: (x + 0.5).floor(), torch.randn(60))


def test_a_nan_of_the_references_own_making_binds_no_kernel_and_one_that_it_was_given_does():
    def reference(x):
        return x / x.abs().sum()

    def kernel(x):
        return x / x.abs().sum().clamp(min=1e-30)

    options = {"ignore": ["gradient"], "sizes": [9]}
    compare_functions(reference, kernel, torch.randn(9), **QUICK, **options)
    assert " on nan" in failure(reference, lambda x: kernel(x).nan_to_num(), torch.randn(9), **options)
    assert failure(kernel, reference, torch.randn(9), **options).startswith("value in ")


def test_what_is_ignored_hides_nothing_else():
    reference, x = (lambda x: x + 0), torch.randn(5)
    assert failure(reference, lambda x: x, x).startswith("alias in ")
    assert failure(reference, lambda x: x.double(), x).startswith("dtype in ")
    assert failure(reference, lambda x: x.double().clamp(max=50), x, ignore=["dtype"]).startswith("value in ")


def test_a_kernel_without_a_backward_pass_fails_only_if_the_example_asks_for_one():
    def kernel(x):
        return torch.from_numpy(x.detach().numpy() * 2)

    with pytest.warns(UserWarning, match="compared no gradient"):
        run = compare_functions(lambda x: x * 2, kernel, torch.randn(5), depth="quick")
    assert {"gradients", "bfloat16"} <= run.not_run.keys()
    assert failure(lambda x: x * 2, kernel, torch.randn(5, requires_grad=True)).startswith("exception in ")
    assert failure(lambda x: x * 2, kernel, torch.randn(5), dtypes=["bfloat16"]).startswith("exception in ")


def test_modules_are_compared_with_their_weights_and_buffers_and_left_alone():
    reference, x = torch.nn.BatchNorm1d(3), torch.randn(8, 3)
    candidate = copy.deepcopy(reference)
    candidate.momentum = 0.2
    assert "module.running_mean" in failure(reference, candidate, x)
    assert reference.weight.grad is None and not reference.running_mean.any()


def test_sizes_are_tied_to_integer_arguments_and_other_numbers_are_varied():
    def kernel(x, shape, eps, settings):
        return F.layer_norm(x, shape, eps=settings.eps)

    def reference(x, shape, eps, settings):
        return F.layer_norm(x, shape, eps=eps)

    args, kwargs = (torch.randn(3, 8), (8,)), {"eps": 1e-5, "settings": SimpleNamespace(eps=1e-5)}
    assert " on numbers" in failure(reference, kernel, args, kwargs)
    fixed = failure(reference, lambda x, _, **k: reference(x, (8,), **k), args, kwargs)
    assert fixed.startswith("exception in ") and "length" in fixed


def test_writes_in_place_and_several_results_are_compared():
    def reference(x, y):
        return x.mul_(2), y.max(0)

    args = torch.randn(4), torch.randn(3, 2)
    compare_functions(reference, lambda x, y: [x.add_(x.clone()), tuple(y.max(0))], args, **QUICK)
    assert failure(reference, lambda x, y: (x * 2, y.max(0)), args, ignore=["alias"]).startswith("mutation in ")


def test_integers_get_their_limits():
    args = torch.arange(1, 9, dtype=torch.int32), torch.arange(8, dtype=torch.int32)
    reference = lambda a, b: ((a.long() + b) >> 1).int()  # noqa: E731
    assert "on limits" in failure(reference, lambda a, b: (a + b) >> 1, args, dtypes=None)


def test_memory_that_was_never_written_and_a_rare_failure_are_found():
    assert failure(torch.zeros_like, torch.empty_like, torch.randn(300)).startswith("value in ")
    calls = []

    def kernel(x):
        calls.append(0)
        return -x + (len(calls) == 20)

    assert "depends on chance or on earlier calls" in failure(torch.neg, kernel, torch.randn(5))


def test_a_crash_and_a_hang_are_findings():
    x = torch.randn(5)
    assert failure(torch.neg, lambda x: -x if len(x) != 64 else os.abort(), x).startswith("crash in 1 case")
    hanging = lambda x: -x if len(x) == 5 else time.sleep(99)  # noqa: E731
    assert failure(torch.neg, hanging, x, timeout=0.5).startswith("timeout in 1 case")


def test_a_fork_can_use_threads_after_this_process_has():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        (x := torch.randn(40_000)).exp()
        compare_functions(torch.exp, torch.exp, x, sizes=[40_000], ignore=["gradient", "repeats"], timeout=20, **QUICK)
    finally:
        torch.set_num_threads(threads)


def test_a_compiled_function_is_compiled_for_every_case():
    def backend(graph, inputs):
        is_late = inputs[-1].dtype == torch.bfloat16
        return lambda *args: [each + is_late for each in graph(*args)]

    compiled = torch.compile(lambda x: x * 2, backend=backend)
    with torch._dynamo.config.patch(recompile_limit=1):
        options = {"dtypes": ["float32", "bfloat16"], "sizes": [5], "ignore": ["gradient", "layout"]}
        assert "/bfloat16: result" in failure(lambda x: x * 2, compiled, torch.randn(5), **options)


def test_the_candidate_runs_on_another_device():
    script = """
import torch
from torch._lazy import ts_backend
from torchtwin_harness.testing import compare_functions
ts_backend.init()
compare_functions(torch.neg, lambda x: -x + (x.device.type == "lazy"), torch.randn(5), device="lazy")
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "AssertionError: value in " in finished.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"args": (3,)}, "no tensor"),
        ({"args": torch.full((3,), torch.nan)}, "nothing to compare"),
        ({"reference": lambda x: x.view(7)}, "fails on the example"),
        ({"reference": lambda x: SimpleNamespace(x=x)}, "return its tensors"),
        ({"reference": lambda x: x @ torch.ones(3), "dtypes": ["float64"]}, "cannot be compared in float64"),
        ({"dtypes": "float32"}, "must be a list"),
        ({"dtypes": [torch.int32]}, "must be a list"),
        ({"ignore": ["valeu"]}, "must be a list"),
        ({"sizes": {7: [1]}}, "the example's sizes are"),
        ({"sizes": 8}, "whole numbers"),
        ({"values": {"y": (0, 1)}}, "the example's arguments are x"),
        ({"values": (5, 6)}, "itself outside"),
        ({"rtol": -1}, "negative"),
        ({"depth": "bottomless"}, "must be one of"),
        ({"device": "meta"}, "cannot hold"),
    ],
)
def test_what_cannot_be_compared_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        compare_functions(**{"reference": lambda x: -x, "candidate": torch.neg, "args": torch.ones(3)} | options)
