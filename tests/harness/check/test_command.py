import os
import resource
import signal
import socket
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

from torchtwin_cases import Builder, Case, Data, Rule, codec, torch

NEG = ["-k", "^ops/neg/int(16|32)$"]
WRONG = "return real(x) + (x == 7).to(x.dtype) if x.dtype == torchtwin.int16 else real(x)"


def test_a_right_target_passes(project):
    done = project.run("check", *NEG)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(set(counts) == {"pass"} for counts in project.counts().values())
    report = project.report()
    assert report["generated"] > report["axes"]["database"] > 0
    assert (project.folder / "report/report.html").exists()


def test_a_wrong_target_gets_a_script_that_fails_and_a_case_that_replays(project):
    done = project.run("check", "--target", project.target("wrong", WRONG), *NEG)
    assert done.returncode == 1
    assert "ops/neg/int16: value" in done.stdout
    assert "got -6, expected -7" in done.stdout
    failures = {
        case.get("name"): failure.get("message")
        for case in ElementTree.parse(project.folder / "report/junit.xml").iter("testcase")
        for failure in case.iter("failure")
    }
    assert [(name, message.startswith("diverge")) for name, message in failures.items()] == [("ops/neg/int16", True)]

    script = project.folder / "report/findings/ops-neg-int16-value.py"
    assert "torch.tensor([7], dtype=torch.int16)" in script.read_text()
    path = os.pathsep.join([str(project.folder), *sys.path])
    ran = subprocess.run([sys.executable, script], env=os.environ | {"PYTHONPATH": path}, capture_output=True)
    assert b"AssertionError" in ran.stderr

    case = str(script.with_suffix(".json"))
    assert project.run("replay", case, "--target", "wrong").returncode == 1
    assert project.run("replay", case).returncode == 0
    corpus = ["--corpus", "report/findings", "--axis", "corpus", "--out", "again"]
    assert project.run("check", "--target", "wrong", *NEG, *corpus).returncode == 1
    assert project.counts("again") == {"ops/neg/int16": {"diverge": 1}}


@pytest.mark.parametrize(
    ("misdeed", "status"),
    [("os.abort()", "crash"), ("os._exit(0)", "crash"), ("while True: pass", "timeout"), ("time.sleep(99)", "timeout")],
)
def test_a_target_that_dies_or_hangs_costs_one_case(project, misdeed, status):
    target = project.target("fragile", f"if x.shape == ():\n    {misdeed}\nreturn real(x)")
    done = project.run("check", "--target", target, "-k", "^ops/neg/int16$", "--timeout", "0.2", "--shrink-time", "0")
    assert done.returncode == 1
    counts = project.counts()["ops/neg/int16"]
    assert counts.keys() == {"pass", status}
    assert counts[status] == 2  # the cases that have a tensor without dimensions


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["--target", "no_such_library"], "install it"),
        (["-k", "^ops/nothing"], "--list"),
        (["-k", "("], "regular expression"),
        (["--expectations", "absent.toml"], "absent.toml"),
        (["--depht", "quick"], "--depht"),
        (["--shrink-time", "nan"], "seconds"),
        (["--out", "/dev/null/report"], "not a folder"),
        (["-k", "^ops/neg/int8$", "--axis", "nann"], "leaves no case"),
        (["--from", "nowhere"], "torchtwin export"),
        (["--target-python", "nowhere/python"], "interpreter"),
    ],
)
def test_what_cannot_run_says_so_in_one_line(project, words, advice):
    done = project.run("check", *words)
    assert done.returncode == 2
    assert len(done.stderr.splitlines()) == 1
    assert advice in done.stderr


def test_expectations_are_written_excuse_and_go_stale(project):
    file = project.folder / "known.toml"
    file.write_text("# Ours.\nversion = 1\n")
    wrong = ["check", "--target", project.target("wrong", WRONG), *NEG, "--expectations", "known.toml"]
    assert project.run(*wrong, "--update-expectations").returncode == 0
    assert file.read_text().startswith("# Ours.")
    assert project.run(*wrong).returncode == 0
    assert project.counts()["ops/neg/int16"]["diverge"] > 0

    project.target("wrong", "return real(x).long()")
    assert project.run(*wrong, "--shrink-time", "0").returncode == 1  # another symptom is not excused

    project.target("wrong")
    assert "stale expectation: ops/neg/int16" in project.run(*wrong).stdout
    project.run(*wrong, "--update-expectations")
    assert "neg" not in file.read_text()


def test_verdicts_do_not_depend_on_jobs_filter_or_shards(project):
    check = ["check", "--target", project.target("wrong", WRONG), "--seed", "3", "--shrink-time", "0"]
    several = [*check, "-k", "^ops/(neg|abs|sign)/int(16|32)$"]
    project.run(*several, "-j", "1", "--out", "one")
    project.run(*several, "-j", "2", "--out", "two")
    project.run(*check, "-k", "^ops/neg/int16$", "--out", "narrow")
    for shard in "12":
        project.run(*several, "--shard", f"{shard}/2", "--out", shard)
    assert project.run("merge", "1", "2", "--out", "merged").returncode == 1
    assert len(project.counts("one")) == 6
    assert project.counts("one") == project.counts("two") == project.counts("merged")
    assert project.counts("narrow").items() < project.counts("one").items()
    scripts = [[finding["script"] for finding in project.report(out)["findings"]] for out in ("one", "two", "narrow")]
    assert scripts[0] == scripts[1] == scripts[2] != []


def test_socket_workers_share_a_run(project):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = [sys.executable, "-u", "-m", "execnet.script.socketserver", f"127.0.0.1:{port}"]
    with subprocess.Popen(server, stdout=subprocess.PIPE, text=True, cwd=project.folder) as host:
        try:
            assert any("Accept loop" in line for line in host.stdout)
            done = project.run("check", *NEG, "--tx", f"socket=127.0.0.1:{port}//chdir={project.folder}")
        finally:
            host.kill()
    assert done.returncode == 0, done.stderr
    assert len(project.counts()) == 2


def test_an_export_runs_without_pytorch(project):
    assert project.run("export", "cases", *NEG).returncode == 0
    project.run("check", "--target", project.target("wrong", WRONG), *NEG, "--out", "live")
    (project.folder / "torch.py").write_text("raise ImportError('there is no PyTorch here')")
    empty_cache = os.environ | {"TORCHTWIN_CACHE": str(project.folder / "empty")}
    assert project.run("check", "--target", "wrong", "--from", "cases", env=empty_cache).returncode == 1
    assert project.counts() == project.counts("live")


def test_an_export_acquits_what_a_live_run_acquits(project):
    b = Builder()
    x, y = b.let("x", Data.of([1000.0])), b.let("y", Data.of([999.0]))
    b.observe("cancelled", torch.neg((x + y) * (x - y) - (x * x - y * y)))
    lucky = Case(b.program(), rule=Rule("reduction"))
    b = Builder()
    b.observe("unwritten", torch.neg(torch.empty(4, dtype=torch.int16)))
    (project.folder / "corpus").mkdir()
    for name, case in {"lucky": lucky, "unwritten": Case(b.program())}.items():
        (project.folder / f"corpus/{name}.json").write_text(codec.dumps("case", id=f"own/{name}/case", case=case))
    chosen = ["-k", "^own/", "--corpus", "corpus"]
    target = project.target("other", "return x * 0 + (2**-4 if x.is_floating_point() else 77)")
    assert project.run("export", "cases", *chosen).returncode == 0
    assert project.run("check", "--target", target, *chosen, "--out", "live").returncode == 0
    assert project.run("check", "--target", target, "--from", "cases").returncode == 0
    assert (
        project.counts()
        == project.counts("live")
        == {"own/lucky/case": {"pass": 1}, "own/unwritten/case": {"invalid": 1}}
    )


def test_a_warm_cache_needs_no_pytorch_and_a_damaged_one_is_mended(project):
    environment = os.environ | {"TORCHTWIN_CACHE": str(project.folder / "cache")}
    check = ["check", "-k", "^random/randperm/global$"]
    assert project.run(*check, env=environment).returncode == 0
    blocker = project.folder / "torch.py"
    blocker.write_text("raise ImportError('there is no PyTorch here')")
    assert project.run(*check, env=environment).returncode == 0
    for file in (project.folder / "cache/results").glob("*/*"):
        file.write_bytes(file.read_bytes()[:-9])
    assert project.run(*check, env=environment).returncode == 2
    blocker.unlink()
    assert project.run(*check, env=environment).returncode == 0


def test_a_time_budget_samples_every_id(project):
    project.run("check", *NEG)
    slow = project.target("slow", "time.sleep(0.15)\nreturn real(x)")
    assert project.run("check", "--target", slow, *NEG, "--time-budget", "1", "--out", "short").returncode == 0
    assert project.report("short")["sampled"]
    assert all(0 < project.counts("short")[id]["pass"] < counts["pass"] for id, counts in project.counts().items())


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_an_interrupt_leaves_a_partial_report_and_no_process(project, jobs):
    stall = "if x.dtype == torchtwin.int8:\n    open('stalled', 'w').write(str(os.getpid()))\n    time.sleep(99)"
    target = project.target("stalling", f"{stall}\nreturn real(x)")
    words = [*project.command, "check", "--target", target, "-k", "^ops/neg/int", "-j", jobs]

    def heed_interrupts():  # a shell's background job ignores them, and so would its children
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    options = {"start_new_session": True, "stdout": subprocess.DEVNULL, "preexec_fn": heed_interrupts}
    with subprocess.Popen(words, cwd=project.folder, **options) as process:
        marker = project.folder / "stalled"
        while process.poll() is None and not (marker.exists() and marker.read_text()):
            time.sleep(0.1)
        time.sleep(0.3)
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 130
    assert project.report()["partial"]
    assert 0 < len(project.counts()) < 4
    with pytest.raises(ProcessLookupError):
        for _ in range(50):
            os.kill(int(marker.read_text()), 0)
            time.sleep(0.1)


def test_a_full_disk_leaves_the_old_report_and_a_sound_cache(project):
    environment = os.environ | {"TORCHTWIN_CACHE": str(project.folder / "cache")}
    check = ["check", "-k", "^random/randperm/global$", "--shrink-time", "0", "--target"]
    wrong = project.target("wrong", preamble="def randperm(*args, **kwargs): return torchtwin.zeros(1)")

    def files():
        return {path: path.read_bytes() for path in project.folder.glob("[rc]*/**/*") if path.is_file()}

    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    assert project.run(*check, wrong, env=environment).returncode == 1
    before = files()
    assert any("findings" in path.parts for path in before)
    done = project.run(*check, "torchtwin", "--seed", "1", env=environment, preexec_fn=fill_up)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "cannot write" in done.stderr
    assert files() == before


def test_another_project_runs_the_suite_and_compares_a_function(project):
    project.target("wrong", WRONG)
    (project.folder / "test_mine.py").write_text(
        "from torchtwin_harness.testing import compare, conformance_tests\n"
        f"test_suite = conformance_tests('wrong', select={NEG[1]!r})\n"
        "def good(x): return x * -1\n"
        "def bad(x): return x.clamp(min=-100) * -1\n"
        "def test_good(): compare('neg', good, dtypes=['int16'])\n"
        "def test_bad(): compare('neg', bad, dtypes=['int16'])\n"
    )
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=project.folder, capture_output=True, text=True)
    failed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAILED")]
    assert failed == ["test_mine.py::test_suite[ops/neg/int16]", "test_mine.py::test_bad"], done.stdout
    assert "2 passed" in done.stdout


def test_where_pytorch_reads_or_writes_out_of_bounds_it_is_not_a_finding_about_the_target(project):
    ids = "^ops/(median/int16|nn.functional.embedding_bag/float32)"
    assert project.run("check", "--target", "torch", "-k", ids, "--axis", "bad_shape|expanded|empty").returncode == 0


def test_where_pytorch_contradicts_itself_the_case_is_invalid(project):
    ids = "^ops/(as_strided_scatter|kron|fft.ihfftn)/float32"
    assert project.run("check", "-k", ids, "--no-expectations").returncode == 0
    messages = " ".join(finding["message"] for finding in project.report()["findings"])
    assert "finite differences" in messages and "does not count its write" in messages
