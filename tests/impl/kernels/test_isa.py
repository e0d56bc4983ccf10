import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def run_with(isa, *arguments):
    environment = {**os.environ, "TORCHTWIN_ISA": isa, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("isa", ["portable", "avx2"])
def test_kernels_pass_on_narrower_instruction_sets(isa):
    if "this CPU offers" in run_with(isa, "-c", "import torchtwin").stderr:
        pytest.skip(f"this CPU lacks {isa}")
    finished = run_with(isa, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(HERE), "--ignore", __file__)
    assert finished.returncode == 0, finished.stdout


def test_unknown_instruction_set_is_refused_with_the_choices():
    assert "this CPU offers: portable" in run_with("mmx", "-c", "import torchtwin").stderr
