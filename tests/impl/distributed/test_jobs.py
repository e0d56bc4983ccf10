"""How ranks start, and that they all end."""

import os
import signal

import pytest

from torchtwin._core.placement import placement
from torchtwin._core.threads import default_count, share_of_cpus
from torchtwin.distributed._installation import local_mpiexec

TWO = ("--nproc-per-node", "2")
LISTENING = """
    def listening():
        own = {os.path.realpath(f"/proc/self/fd/{fd}").rpartition("[")[2][:-1] for fd in os.listdir("/proc/self/fd")}
        rows = [line.split() for name in ("tcp", "tcp6") for line in open(f"/proc/net/{name}")]
        return [row[1] for row in rows if row[9] in own]
"""


def test_ranks_get_torchruns_variables_their_arguments_and_a_share_of_the_cores(run):
    source = """
    dist.init_process_group("gloo")
    names = "RANK LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE GROUP_RANK MASTER_ADDR MASTER_PORT".split()
    facts = dist.is_torchelastic_launched(), torch.get_num_threads(), sys.argv[1:], listening()
    print(*map(os.environ.get, names), *facts)
    """
    arguments = ["a b", ":", "--", "-m", "--nproc-per-node"]
    status, output, errors = run(LISTENING + source, *TWO, "--master_port=7", after=arguments, OMP_NUM_THREADS="")
    expected = [f"{rank} {rank} 2 2 0 localhost 7 True {share_of_cpus(2)} {arguments} []" for rank in (0, 1)]
    assert (status, sorted(output.splitlines()), errors) == (0, expected, "")


@pytest.mark.parametrize(
    ("deed", "status", "message"),
    [
        ("raise KeyError('mine')", 1, "[rank1]: KeyError: 'mine'"),
        ("os.kill(os.getpid(), 9)", 137, "rank 1 was killed"),
        ("dist.barrier()", 1, "rank 0 called all_reduce(SUM) of 1 float32; rank 1 called barrier"),
        ("dist.recv(torch.ones(1), 0)", 1, "can never finish"),
        ("sys.exit(0)", 1, "rank 1 ended without it"),
        ("os._exit(0)", 1, "rank 1 died"),
        ("time.sleep(600)", 1, "timed out after 0.5 s with no answer from rank 1"),
    ],
)
def test_one_ranks_failure_ends_the_job(run, deed, status, message):
    source = f"""
        dist.init_process_group()
        if "sleep" in {deed!r}:
            dist.group.WORLD.set_timeout(timedelta(seconds=0.5))
        if dist.get_rank() == 1:
            {deed}
        dist.all_reduce(torch.ones(1))
    """
    ended, _, errors = run(source, *TWO)
    assert ended == status and message in errors, errors


def test_a_failure_before_the_group_exists_ends_ranks_that_wait_for_nothing(run):
    status, _, errors = run("sys.exit(3) if os.environ['RANK'] == '1' else time.sleep(600)", *TWO)
    assert (status, errors) == (3, "torchtwin run: rank 1 exited with status 3; ending the job\n")


def test_pytorchs_name_for_the_launcher_starts_ranks_too(run):
    status, output, _ = run("print(os.environ['RANK'])", "-m", "torch.distributed.run", *TWO)
    assert (status, sorted(output.split())) == (0, ["0", "1"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_launcher(start, number):
    source = """
        import subprocess
        dist.init_process_group()
        subprocess.Popen(["sh", "-c", "trap '' INT; sleep 600"])
        print("ready")
        dist.barrier() if dist.get_rank() else time.sleep(600)
    """
    process = start(source, *TWO)
    assert [process.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
    process.send_signal(number)
    process.communicate(timeout=120)  # each descendant holds the pipes open while it lives
    assert process.returncode == (130 if number == signal.SIGINT else -number)


def test_a_script_that_mpiexec_started_works_as_it_is(run):
    source = """
        rank = int(os.environ["RANK"])
        dist.init_process_group("gloo")
        dist.all_reduce(x := torch.tensor(rank + 1))
        loader = torch.utils.data.DataLoader(range(4), batch_size=4, num_workers=1)
        print(os.environ["LOCAL_RANK"], x.item(), next(iter(loader)).sum().item())
    """
    mpiexec, variables = local_mpiexec(2)
    status, output, errors = run(source, before=mpiexec, **variables)
    assert (status, sorted(output.splitlines()), errors) == (0, ["0 3 6", "1 3 6"], "")


def test_processes_of_spawn_form_a_job_and_one_that_raises_ends_it(run):
    source = """
    def work(rank, fails):
        os.environ.update(MASTER_ADDR="localhost", MASTER_PORT=str(os.getppid() % 60000 + 1))
        dist.init_process_group("gloo", rank=rank, world_size=2)
        try:
            assert not (fails and rank == 1), "mine"
            dist.all_reduce(x := torch.tensor(rank + 1))
            assert x.item() == 3 and not listening()
        finally:
            dist.destroy_process_group()

    if __name__ == "__main__":
        torch.multiprocessing.spawn(work, (False,), 2)
        print("done")
        torch.multiprocessing.start_processes(work, (True,), 2, start_method="fork")
    """
    status, output, errors = run(LISTENING + source)
    assert (status, output) == (1, "done\n") and "process 1 raised" in errors and "AssertionError: mine" in errors


def test_a_rank_that_never_comes_is_named(run):
    source = 'dist.init_process_group("gloo", "file://" + os.path.abspath("x"), timedelta(seconds=0.1), 3, 0)'
    assert "ranks 1, 2 did not come" in run(source)[2]


def test_without_the_extra_one_rank_works_and_the_error_for_two_names_it(run, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys\nsys.modules['mpi4py'] = None\n")
    hidden = {"PYTHONPATH": str(tmp_path / "site")}
    source = """
        dist.init_process_group("gloo")
        dist.destroy_process_group()
        print(dist.is_available(), dist.is_mpi_available())
        del os.environ["LOCAL_WORLD_SIZE"]
        dist.init_process_group("gloo", rank=0, world_size=2)
    """
    status, output, errors = run(source, "--nproc-per-node", "1", **hidden)
    assert (status, output) == (1, "True False\n") and "torchtwin[distributed]" in errors
    status, _, errors = run("", *TWO, **hidden)
    assert status == 2 and "torchtwin[distributed]" in errors


def test_lightning_does_not_start_mpi_to_ask_whether_it_is_alone(run, tmp_path):
    folder = tmp_path / "lightning_fabric/plugins/environments"
    folder.mkdir(parents=True)
    (folder / "mpi.py").write_text("class MPIEnvironment:\n    detect = staticmethod(lambda: 'asks MPI')\n")
    source = "from lightning_fabric.plugins.environments.mpi import MPIEnvironment as E\nprint(E.detect())"
    assert run(source)[1] == "False\n" and run(source, PMIX_RANK="0")[1] == "asks MPI\n"


@pytest.mark.parametrize(
    ("words", "message"), [(["--nproc-per-node", "0"], "from 1 to"), ([*TWO, "--nnodes=2"], "mpiexec -hosts")]
)
def test_the_launcher_refuses_what_it_cannot_do(run, words, message):
    status, _, errors = run("", *words)
    assert status == 2 and message in errors


def test_slurms_variables_give_a_place_and_a_share_of_the_cores(monkeypatch):
    for name, value in {"PROCID": "7", "LOCALID": "1", "NODEID": "3", "NTASKS": "9"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert placement() is None  # a batch script is no step
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "9")
    monkeypatch.setenv("SLURM_STEP_TASKS_PER_NODE", "2(x3),3")
    assert vars(placement()) == {"launcher": "Slurm", "rank": 7, "size": 9, "local_rank": 1, "local_size": 3}
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("torchtwin._core.threads.cpu_quota", lambda: float("inf"))
    monkeypatch.setattr(os, "cpu_count", lambda: 12)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(12)))
    assert default_count() == 4
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(12 if pid else 2)))
    assert default_count() == 2  # it is bound to cores of its own
