import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "examples" / "digits.py"


def figures(library):
    printed = subprocess.check_output([sys.executable, SCRIPT, "--library", library, "--losses", "100"], text=True)
    return [float(line.split()[-1]) for line in printed.splitlines()]


def test_it_learns_the_digits_along_pytorchs_loss_curve():
    *ours, accuracy = figures("torchtwin")
    *theirs, _ = figures("torch")
    assert accuracy > 0.95
    assert len(ours) == 100
    assert ours == pytest.approx(theirs, abs=1e-4)
