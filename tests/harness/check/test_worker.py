import os
import subprocess
import sys
import time

import pytest

from torchtwin_cases import Builder, host
from torchtwin_harness.workers.targets import TargetSpec
from torchtwin_harness.workers.worker import Worker, last_words


def observing(value):
    builder = Builder()
    builder.observe("value", value)
    return builder.program()


@pytest.fixture(params=["forked", "threaded"])
def worker(request, tmp_path):
    thread = "import threading, time; threading.Thread(target=time.sleep, args=[99], daemon=True).start()"
    (tmp_path / "library.py").write_text(f"class Tensor: pass\n{thread * (request.param == 'threaded')}")
    with Worker(TargetSpec(str(tmp_path / "library.py")), timeout=0.5) as worker:
        yield worker


def test_each_way_of_ending_is_told_and_the_next_program_runs(worker):
    deaths = [host.os.abort(), host.sys.exit(0), host.sum(host.itertools.count())]
    outcomes = worker.run([observing(value) for death in deaths for value in (death, 1)])
    assert [outcome.end for outcome in outcomes] == ["crash", "done", "crash", "done", "timeout", "done"]
    assert "SIGABRT" in outcomes[0].error.message
    assert "status 0" in outcomes[2].error.message


def test_a_refreshed_worker_is_another_process(worker):
    def pid():
        return worker.run([observing(host.os.getpid())])[0].observations[0].value

    first, again = pid(), pid()
    worker.refresh()
    assert first == again != pid()


def test_a_flood_of_output_is_survived(worker):
    [outcome] = worker.run([observing(host.print(host.str("x") * 20_000_000))])
    assert outcome.end == "done"


def test_a_flood_without_end_is_a_timeout(worker):
    [outcome] = worker.run([observing(host.any(host.map(host.print, host.itertools.repeat("x" * 5000))))])
    assert outcome.end == "timeout"


def assert_ends(pid):
    with pytest.raises(ProcessLookupError):
        for _ in range(100):
            os.kill(pid, 0)
            time.sleep(0.05)


def test_children_that_a_target_leaves_are_ended(worker):
    [outcome] = worker.run([observing(host.subprocess.Popen(["sleep", "99"]).pid)])
    worker.close()
    assert_ends(outcome.observations[0].value)


def test_a_harness_that_is_killed_leaves_no_process(worker):
    harness = f"""
from torchtwin_cases import Builder, host
from torchtwin_harness.workers.worker import TargetSpec, Worker
worker, asking, killing = Worker({worker.spec!r}), Builder(), Builder()
asking.observe("pids", [host.os.getpid(), host.subprocess.Popen(["sleep", "99"]).pid])
print(*worker.run([asking.program()])[0].observations[0].value, flush=True)
killing.do([host.os.kill(__import__("os").getpid(), 9), host.time.sleep(99)])
worker.run([killing.program()])
"""
    killed = subprocess.run([sys.executable, "-c", harness], capture_output=True, text=True)
    assert killed.returncode == -9, killed.stderr
    server, child = map(int, killed.stdout.split())
    assert_ends(server)
    assert_ends(child)


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="the harness reads memory use from /proc")
@pytest.mark.parametrize(
    "hoard",
    [
        [host.bytes(b"x") * 200_000_000, host.time.sleep(9)],
        host.subprocess.call([sys.executable, "-c", "import time; hoard = b'x' * 200_000_000; time.sleep(9)"]),
    ],
    ids=["itself", "through a child"],
)
def test_a_target_that_eats_memory_is_stopped(worker, monkeypatch, hoard):
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    monkeypatch.setattr("torchtwin_harness.workers.worker._MEMORY_SHARE", 150e6 / machine)
    worker.timeout = 5
    [outcome] = worker.run([observing(hoard)])
    assert outcome.end == "crash"
    assert "memory" in outcome.error.message


def test_a_crashs_last_words_are_those_that_another_run_would_repeat():
    output = "0 main\n1 kernel\n-----\nSummary:\nno node\n[Aborted at 17 (unix time)]\n[SIGSEGV received by PID 12]\n"
    assert last_words(output) == ["1 kernel", "no node"]
