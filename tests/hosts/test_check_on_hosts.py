import json
import time

import pytest

CHECK = """
import sys
from torchtwin_harness import cli
from torchtwin_harness.run import hosts
hosts.SILENCE = 3
sys.exit(cli.main())
"""
# Our library, but on the far host its `neg` says that it was called, and waits until the link is down.
TARGET = """
import os, time, torchtwin
def neg(*args, **kwargs):
    if os.environ.get("IS_FAR"):
        open("called", "w").close()
        while not os.path.exists("cut"):
            time.sleep(0.05)
    return torchtwin.neg(*args, **kwargs)
def __getattr__(name):
    return getattr(torchtwin, name)
"""


@pytest.mark.parametrize("has_another", [True, False])
def test_a_check_goes_on_without_a_host_that_is_cut_off_or_says_that_it_cannot(
    hosts, tmp_path, monkeypatch, has_another
):
    near, far = hosts
    (tmp_path / "waiting.py").write_text(TARGET)
    words = ["check", "--target", "waiting", "-k", "^ops/neg/int(8|16|32|64)$", "--depth", "quick"]
    for host in hosts if has_another else [far]:
        with monkeypatch.context() as patch:
            patch.setenv("IS_FAR", "1" * (host is far))
            server = host.python("-m", "execnet.script.socketserver", f"{host.address}:8888", cwd=tmp_path)
        assert any("Accept loop" in line for line in server.stdout)
        words += ["--tx", f"socket={host.address}:8888//chdir={tmp_path}"]
    check = near.python("-c", CHECK, *words, cwd=tmp_path)
    while not (tmp_path / "called").exists():
        assert check.poll() is None, check.communicate()
        time.sleep(0.1)
    far.link("down")
    (tmp_path / "cut").touch()
    _, errors = check.communicate(timeout=600)

    assert f"lost the worker at {far.address}:8888" in errors
    assert check.returncode == (0 if has_another else 2), errors
    if has_another:
        results = json.loads((tmp_path / "report/report.json").read_text())["results"]
        assert [list(result["counts"]) for result in results] == [["pass"]] * 4
    assert any("Accept loop" in line for line in server.stdout)  # the far host is free for another run
