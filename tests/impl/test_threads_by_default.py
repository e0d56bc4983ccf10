import math

import pytest

from torchtwin._core import threads


@pytest.mark.parametrize(
    "memberships, files, cpus",
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/pod/job", {"pod/cpu.max": "200000 100000", "pod/job/cpu.max": "800000 100000"}, 2),
        ("4:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 0.5),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_the_quota_is_the_least_of_the_control_groups(tmp_path, memberships, files, cpus):
    for name, text in {"groups": f"5:memory:/other\n{memberships}", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.cpu_quota(str(tmp_path / "groups"), str(tmp_path)) == cpus


@pytest.mark.parametrize("mkl, omp, count", [("3", "5", 3), ("", "5,2", 5), ("0", "many", 1)])
def test_the_environment_comes_before_the_quota(monkeypatch, mkl, omp, count):
    monkeypatch.setattr(threads, "cpu_quota", lambda: 0.5)
    monkeypatch.setenv("MKL_NUM_THREADS", mkl)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    assert threads.default_count() == count
