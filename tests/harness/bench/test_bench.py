import os

import numpy as np
import pytest

from torchtwin_harness.bench.agreement import digest, disagreement
from torchtwin_harness.bench.rounds import Contest
from torchtwin_harness.bench.sides import Failure
from torchtwin_harness.bench.workload import Peer, Workload
from torchtwin_harness.bench.workloads import GOALS, WORKLOADS
from torchtwin_harness.cli import main
from torchtwin_reports import Benchmark, Library, Timing, load_benchmark
from torchtwin_reports.speed import groups

PORT = """
import os
import numpy as np

class Tensor(np.ndarray):
    clone = np.ndarray.copy
    def exp(self): return np.exp(self) * 1.01
    def relu(self): os._exit(0)

def from_numpy(array): return array.view(Tensor)
def manual_seed(seed): print("noise on standard output")
def set_num_threads(threads): pass
"""


def test_each_workload_gets_its_own_status_and_the_run_goes_on(tmp_path, monkeypatch, capsys):
    (tmp_path / "port.py").write_text(PORT)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    words = ["--target", "port", "-k", "small/(add|relu|exp|sum|cat)$|start/", "--rounds", "2", "--threads", "1"]
    assert main(["bench", *words, "--out", str(tmp_path)]) == 1
    timings = {timing.id.partition("/")[2]: timing for timing in load_benchmark(tmp_path).timings}
    statuses = {name: timing.status for name, timing in timings.items()}
    assert statuses == {
        "add": "ok",
        "relu": "failed",
        "exp": "disagrees",
        "sum": "ok",
        "cat": "missing",
        "model-and-optimizer": "missing",
    }
    assert len(timings["add"].target) == len(timings["add"].reference) == 2
    assert "2 of 5" in capsys.readouterr().out
    assert "disagrees" in (tmp_path / "bench.html").read_text()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["-k", "nothing"], "matches no workload"),
        (["-k", "("], "regular expression"),
        (["--target", "absent"], "absent"),
    ],
)
def test_what_cannot_run_exits_2_with_one_line(words, complaint, capsys):
    assert main(["bench", *words]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line


def test_the_ratio_is_against_the_fastest_peer():
    timing = Timing("serving/x", 1, target=(2.0,), reference=(8.0,), peers={"slow": (9.0,), "quick": (1.0,)})
    ((row,),) = (group.rows for group in groups(Benchmark(Library("a", ""), Library("b", ""), (timing,))))
    assert row.ratio == 0.5
    assert "4.5× slow" in row.notes


def test_a_peer_that_is_absent_or_wrong_is_left_out_and_named():
    class Scripted:
        name, threads = "torch", 1

        def __init__(self, result):
            self.result = result

        def ask(self, request, *arguments):
            if self.result is None:
                raise Failure(self, "missing", "No module named 'absent'")
            return digest(self.result) if request == "prepare" else 0.01

    peers = {"right": Scripted(1.0), "wrong": Scripted(2.0), "absent": Scripted(None)}
    workload = Workload("serving/x", "", peers=tuple(Peer(name, print) for name in peers))
    timing = Contest(Scripted(1.0), Scripted(1.0), Scripted(1.0), 1, peers).measure(workload)
    assert (timing.status, list(timing.peers)) == ("ok", ["right"])
    assert "without wrong (an element" in timing.message and "without absent (No module" in timing.message


def test_the_headline_has_the_four_figures(capsys):
    assert main(["bench", "-k", "headline", "--list"]) == 0
    assert {"small/add", "training/mlp", "dense/square-1024", "kernels/add-4M"} < set(capsys.readouterr().out.split())


def test_ids_are_distinct_and_each_has_a_class():
    assert len({workload.id for workload in WORKLOADS}) == len(WORKLOADS)
    assert {workload.id.partition("/")[0] for workload in WORKLOADS} <= {goal.group for goal in GOALS}


def test_agreement_allows_rounding_and_nothing_more():
    right = np.linspace(-1, 1, 100_000, dtype=np.float32)
    spiked = right.copy()
    spiked[-1] = 1e4

    def compare(actual, expected=right):
        return disagreement(digest(expected), digest(actual), 1e-3)

    assert not compare(right + np.float32(1e-5))
    assert "element" in compare(right[::-1])
    assert compare(spiked)
    assert "float64" in compare(right.astype(float))
    assert compare(np.array([100_001]), np.array([100_000]))
