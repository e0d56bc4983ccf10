import os
import subprocess
import sys
import time

import pytest

from torchtwin.distributed._installation import _in_wheel

PROGRAM = """
import os, sys, time, torch
import torch.distributed as dist
from torchtwin.distributed import _links

_links.SILENCE = 2
dist.init_process_group("gloo")
rank = dist.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(300, 300, bias=False))
model(torch.full((300,), rank + 1.0)).sum().backward()
if rank == 1 and sys.argv[1] == "slow":
    time.sleep(6)
dist.barrier()
print(rank, os.environ["LOCAL_RANK"], os.environ["GROUP_RANK"], *model.module.weight.grad.unique().tolist())
while sys.argv[1] == "endless":
    dist.barrier()
    time.sleep(0.1)
"""


@pytest.fixture
def start(hosts, tmp_path):
    near, far = hosts
    # In place of rsh. The far host gets a name and processes of its own, and outlives whatever started it.
    own = "unshare --uts --ipc --pid --fork --mount-proc"
    (tmp_path / "rsh").write_text(f'#!/bin/sh\nshift\nsetsid -w {" ".join(far.enter)} {own} sh -c "hostname far; $*"\n')
    (tmp_path / "rsh").chmod(0o755)
    (tmp_path / "program.py").write_text(PROGRAM)
    mpiexec = [_in_wheel("mpiexec.hydra"), "-launcher", "rsh", "-launcher-exec", tmp_path / "rsh"]
    mpiexec += ["-localhost", near.address, "-hosts", f"{near.address},{far.address}", "-ppn", "1"]

    def start(word):
        command = [*near.enter, *mpiexec, sys.executable, "-m", "torchtwin", tmp_path / "program.py", word]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=os.environ | {"UCX_TLS": "self,tcp"}, text=True, **pipes)

    return start


def test_gradients_are_averaged_across_hosts_and_a_slow_host_is_waited_for(start):
    with start("slow") as job:
        output, errors = job.communicate(timeout=300)
    assert (job.returncode, sorted(output.splitlines()), errors) == (0, ["0 0 0 1.5", "1 0 1 1.5"], "")


def test_when_a_host_is_cut_off_the_job_ends_on_both(hosts, start):
    job = start("endless")
    assert sorted(job.stdout.readline() for _ in hosts) == ["0 0 0 1.5\n", "1 0 1 1.5\n"]
    hosts[1].link("down")
    _, errors = job.communicate(timeout=300)  # the far host's processes hold the pipes open too
    assert job.returncode == 1 and "rank 1 lost contact: the host is down or cut off" in errors, errors
    deadline = time.monotonic() + 60
    while any(host.processes() for host in hosts):
        assert time.monotonic() < deadline
        time.sleep(0.2)
