"""A sample of `torchtwin sensitivity`."""

import re
from contextlib import closing

from torchtwin_harness.commands.sensitivity import spoil_id
from torchtwin_harness.judging import tolerances
from torchtwin_harness.run.checker import Checker
from torchtwin_harness.settings import Settings
from torchtwin_harness.workers.targets import TargetSpec

OPS = "softmax|std|logsumexp|sigmoid|mm|cumprod|topk|nn.functional.layer_norm|linalg.solve"


def test_spoiled_answers_are_refused(project):
    finished = project.run("sensitivity", "-k", rf"^ops/({OPS})/(float32|bfloat16|int64)$|^optimizers/Adam/options$")
    refused, total = map(int, re.search(r"(\d+) of (\d+) spoiled", finished.stdout).groups())
    # The gradient of a norm of two elements cancels to 1e-6, and PyTorch's own error on nearby inputs is as large.
    excused = re.findall(
        r"1 passed by the allowance as_accurate\n +\S+layer_norm/float32, zeros: x.grad", finished.stdout
    )
    assert refused + len(excused) == total > 100, finished.stdout
    assert finished.returncode == (refused < 0.999 * total)


def test_a_loose_tolerance_shows_and_is_named(monkeypatch):
    with closing(Checker(Settings(TargetSpec("torch"), select="^ops/neg/", axes="accuracy"))) as checker:
        monkeypatch.setitem(tolerances.RELATIVE["reduction"], "float32", 0.02)
        passed = [attempt for attempt in spoil_id(checker, "ops/neg/float32", 1, 9) if attempt.refused is False]
    assert {(attempt.spoiler, attempt.reason) for attempt in passed} == {
        (spoiler, "the tolerance of the kind reduction") for spoiler in ("scale", "one element")
    }
