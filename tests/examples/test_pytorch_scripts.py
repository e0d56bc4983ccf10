"""The examples that say `import torch` print the same under `torchtwin run` as under `python`."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
PYTORCH, TORCHTWIN = [sys.executable], [sys.executable, "-m", "torchtwin_harness", "run"]
SHORT_RUNS = {"digits_cnn": ["--epochs", "2"], "char_gpt": ["--steps", "20"], "lstm_waves": ["--steps", "20"]}


def losses(launcher, name, *arguments):
    printed = subprocess.check_output([*launcher, EXAMPLES / f"{name}.py", *arguments], text=True)
    return [float(loss) for loss in re.findall(r"loss (\S+)", printed)]


@pytest.mark.parametrize("name", SHORT_RUNS)
def test_float64_losses_agree_throughout(name):
    ours, theirs = (losses(launcher, name, *SHORT_RUNS[name], "--float64") for launcher in (TORCHTWIN, PYTORCH))
    assert len(ours) >= 20
    assert ours == pytest.approx(theirs, abs=1e-6)


@pytest.mark.parametrize("name", SHORT_RUNS)
def test_the_first_float32_losses_agree(name):
    ours, theirs = (losses(launcher, name, *SHORT_RUNS[name])[:10] for launcher in (TORCHTWIN, PYTORCH))
    assert len(ours) == 10
    assert ours == pytest.approx(theirs, abs=1e-3)


def test_a_run_that_changes_library_twice_stays_on_its_curve(tmp_path):
    options = ["--float64", "--workers", "1", "--checkpoint", tmp_path / "run.pt", "--epochs"]
    legs = [
        losses(launcher, "digits_cnn", *options, str(epoch))
        for epoch, launcher in enumerate([PYTORCH, TORCHTWIN, PYTORCH], 1)
    ]
    whole = losses(PYTORCH, "digits_cnn", "--float64", "--epochs", "3")
    assert [len(leg) for leg in legs] == [30] * 3
    assert [loss for leg in legs for loss in leg] == pytest.approx(whole, abs=1e-6)
