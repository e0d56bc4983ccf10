import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, sys, time
from datetime import timedelta
import pytest, torch
import torch.distributed as dist
"""


@pytest.fixture
def start(tmp_path):
    """Starts `torchtwin run WORDS program.py`. What is still running when the test ends is killed."""
    started = []

    def start(source, *words, before=(), after=(), **variables):
        prelude = PRELUDE if "pytest" in source else PRELUDE.replace("pytest, ", "")
        (tmp_path / "program.py").write_text(prelude + textwrap.dedent(source))
        command = [*before, sys.executable, "-m", "torchtwin", *words, "program.py", *after]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run(start):
    """The status, the output and the errors. The pipes close only once every rank has ended."""

    def run(source, *words, **options):
        process = start(source, *words, **options)
        output, errors = process.communicate(timeout=180)
        return process.returncode, output, errors

    return run


@pytest.fixture
def on_ranks(run):
    """Runs a program that asserts, after `init_process_group`."""

    def on_ranks(count, source):
        source = "dist.init_process_group()\nrank, size = dist.get_rank(), dist.get_world_size()\n" + textwrap.dedent(
            source
        )
        assert run(source + "\nprint('done')", "--nproc-per-node", str(count)) == (0, "done\n" * count, "")

    return on_ranks
