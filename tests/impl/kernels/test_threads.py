import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import torchtwin as torch

FORK = """
import os, torchtwin as torch
torch.set_num_threads(3)
x = torch.ones(300, 300)
x @ x
if (child := os.fork()) == 0:
    os._exit(int((x @ x).sum().item() != 300**3))
raise SystemExit(os.waitpid(child, 0)[1])
"""


def test_several_threads_may_use_the_pool_at_once():
    def work(value):
        x = torch.full((200, 200), float(value))
        return {(x @ x).tolist()[-1][-1] for _ in range(20)}

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(work, range(4))) == [{200.0 * value**2} for value in range(4)]


def test_pool_works_in_a_forked_child():
    assert subprocess.run([sys.executable, "-c", FORK], timeout=60).returncode == 0


def test_thread_count_follows_omp_num_threads():
    script = "import torchtwin; raise SystemExit(torchtwin.get_num_threads())"
    assert subprocess.run([sys.executable, "-c", script], env={**os.environ, "OMP_NUM_THREADS": "5"}).returncode == 5
