import os
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [str(Path(__file__).parents[2] / "examples/digits_ddp.py"), "--dtype=float64", "--epochs=2"]
# torchrun's store would listen on every interface, so PyTorch's ranks are forks that meet in a file.
ON_GLOO = """
import functools, os, runpy, sys, torch, sklearn.datasets
torch.optim.SGD(torch.nn.Linear(1, 1).parameters())
del sys.argv[0]
rank, meeting = int(not os.fork()), "file://" + os.path.abspath("meeting")
start = functools.partial(torch.distributed.init_process_group, init_method=meeting, rank=rank, world_size=2)
torch.distributed.init_process_group = start
# Gloo sometimes hangs in closing a group whose other rank has gone.
torch.distributed.destroy_process_group = lambda: (sys.stdout.flush(), os._exit(0))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_two_ranks_follow_pytorchs_losses(tmp_path):
    def losses(*words):
        variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        printed = subprocess.check_output([sys.executable, *words, *COMMAND], text=True, cwd=tmp_path, env=variables)
        return [float(line.split()[-1]) for line in printed.splitlines()]

    ours = losses("-m", "torchtwin", "--nproc-per-node", "2")
    assert len(ours) == 58 and ours[-1] < ours[0] / 4
    assert ours == pytest.approx(losses("-c", ON_GLOO), abs=1e-9)
