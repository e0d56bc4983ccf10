import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def run(tmp_path):
    def run(source, *arguments, launcher=("-m", "torchtwin")):
        (tmp_path / "program.py").write_text(textwrap.dedent(source))
        command = [sys.executable, *launcher, *(arguments or ["program.py"])]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        return done.returncode, done.stdout, done.stderr

    return run
