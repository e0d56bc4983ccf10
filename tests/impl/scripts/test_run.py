import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def run(tmp_path):
    def run(source, *arguments, launcher=("-m", "torchtwin")):
        (tmp_path / "program.py").write_text(textwrap.dedent(source))
        command = [sys.executable, *launcher, *(arguments or ["program.py"])]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        return done.returncode, done.stdout, done.stderr

    return run


def test_torch_and_its_submodules_are_ours(run):
    source = """
        import torch.nn.functional as F
        import torch.backends.cudnn
        from torch.nn.modules.linear import Linear
        import torchtwin
        assert torch is torchtwin and F is torchtwin.nn.functional and Linear is torchtwin.nn.Linear
        assert torch.backends.cudnn.__name__ == "torchtwin.backends.cudnn"
        for statement in ("import torch.absent", "torch.absent", "torch.backends.cudnn.absent", "import torch.fx.x"):
            try:
                exec(statement)
            except (ModuleNotFoundError, AttributeError) as error:
                print(statement[-2:] in str(error) and "gap in torchtwin" in str(error))
    """
    assert run(source) == (0, "True\n" * 4, "")


@pytest.mark.parametrize("start", [["program.py"], ["-m", "program"]])
@pytest.mark.parametrize("ending", ["sys.exit(3)", "1 / 0", "("])
def test_arguments_status_and_traceback_are_pythons(run, start, ending):
    source = f"""
        import atexit, sys
        atexit.register(lambda: print(sys.modules["__main__"].mark))
        mark = __name__, __file__, sys.argv, sys.path
        {ending}
    """
    assert run(source, *start, "-m", "--help") == run(source, *start, "-m", "--help", launcher=())


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_get_torchtwin(run, method):
    source = f"""
        import multiprocessing
        import torch

        def report():
            print(torch.__name__)

        if __name__ == "__main__":
            worker = multiprocessing.get_context({method!r}).Process(target=report)
            worker.start()
            worker.join()
    """
    assert run(source)[:2] == (0, "torchtwin\n")


def test_install_works_in_code_but_not_after_pytorch(run):
    source = """
        import sys, types
        import torchtwin
        sys.modules["torch"] = types.ModuleType("torch")
        try:
            torchtwin.install()
        except RuntimeError as error:
            print("already imported" in str(error))
        del sys.modules["torch"]
        torchtwin.install()
        torchtwin.install()
        import torch
        print(torch is torchtwin)
    """
    assert run(source, launcher=()) == (0, "True\nTrue\n", "")


def test_a_missing_script_is_named(run):
    status, _, message = run("", "absent.py")
    assert status == 2 and "absent.py" in message


def test_packages_that_ask_for_pytorchs_version_get_ours(run):
    source = """
        import importlib.metadata
        found = importlib.metadata.distribution("torch")
        print(found.version, found.files)
    """
    assert run(source) == (0, "2.13.0+cpu None\n", "")


def test_frameworks_can_parse_the_arguments_of_to(run):
    source = "import torch; print(*torch._C._nn._parse_to('cpu', torch.half, True))"
    assert run(source) == (0, "cpu torch.float16 True None\n", "")
