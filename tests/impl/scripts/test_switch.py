"""`torchtwin enable`, in an environment of its own that sees this one's packages."""

import os
import site
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

import torchtwin
import torchtwin_cases
import torchtwin_harness

WHICH = "import importlib.util as u; print('search_path' in u.find_spec('torch').origin)"


@pytest.fixture
def python(tmp_path):
    venv.create(tmp_path / "env")
    packages = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "env"}))
    lines = [f"import site; site.addsitedir({folder!r})" for folder in site.getsitepackages()]
    roots = [str(Path(package.__file__).parents[1]) for package in (torchtwin, torchtwin_cases, torchtwin_harness)]
    (packages / "outer.pth").write_text("\n".join(roots + lines))

    def python(*arguments, **variables):
        environment = {name: value for name, value in os.environ.items() if name != "TORCHTWIN_DISABLE"} | variables
        command = [tmp_path / "env/bin/python", *arguments]
        return subprocess.check_output(command, text=True, cwd=tmp_path, env=environment).strip()

    python.packages = packages
    return python


def test_it_serves_python_and_pip_until_it_is_undone_exactly(python):
    pytest.importorskip("torch")
    before = sorted(python.packages.iterdir())
    assert "untouched" in python("-m", "torchtwin_harness", "enable")
    assert python("-c", "import sys; print('torchtwin' in sys.modules)") == "False"
    assert python("-c", "import torch.nn, torchtwin; print(torch is torchtwin)") == "True"
    assert "search_path" in python("-m", "pip", "install", "--no-index", "--dry-run", "torch>=2.4")
    assert python("-c", WHICH, TORCHTWIN_DISABLE="1") == "False"
    assert "Removed" in python("-m", "torchtwin_harness", "disable")
    assert sorted(python.packages.iterdir()) == before and python("-c", WHICH) == "False"
    assert "nothing was changed" in python("-m", "torchtwin_harness", "disable")


def test_pip_is_kept_from_a_torchvision_that_would_bring_its_own_pytorch(python, tmp_path):
    python("-m", "torchtwin_harness", "enable")
    for version, pytorch in (("0.28.0", "2.13.0"), ("0.29.0", "2.14.0")):
        with zipfile.ZipFile(tmp_path / f"torchvision-{version}-py3-none-any.whl", "w") as wheel:
            metadata = f"Metadata-Version: 2.1\nName: torchvision\nVersion: {version}\nRequires-Dist: torch>={pytorch}"
            wheel.writestr(f"torchvision-{version}.dist-info/METADATA", metadata)
            wheel.writestr(f"torchvision-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
    options = "--no-index", "--find-links=.", "--dry-run", "--ignore-installed", "--no-deps"
    assert python("-m", "pip", "install", *options, "torchvision").endswith("Would install torchvision-0.28.0")


@pytest.mark.parametrize("launcher", [(), ("-m", "torchtwin")])
def test_the_harness_never_takes_torchtwin_for_its_reference(python, launcher):
    pytest.importorskip("torch")
    python("-m", "torchtwin_harness", "enable")
    source = """if True:
        from torchtwin_harness.workers.targets import TargetSpec, load_adapter
        from torchtwin_harness.workers.worker import Worker
        with open("seen.py", "w") as file:
            file.write("import torch; Tensor = torch.Tensor; __version__ = torch.__spec__.name")
        with Worker(TargetSpec("seen.py")) as worker:
            print(worker.info["version"])
        try:
            load_adapter(TargetSpec("torch"))
        except ImportError as error:
            print(error)
    """
    reference, refusal = python(*launcher, "-c", source).splitlines()
    assert reference == "torch" and "cannot serve as PyTorch" in refusal


def test_a_python_without_torchtwin_keeps_its_own_torch(tmp_path):
    (tmp_path / "torch.py").write_text("print('its own')")
    inherited = os.pathsep.join([str(Path(torchtwin.__file__).parent / "_scripts/search_path"), str(tmp_path)])
    command = [sys.executable, "-S", "-c", "import torch"]
    assert subprocess.check_output(command, env={"PYTHONPATH": inherited}, cwd="/", text=True) == "its own\n"
