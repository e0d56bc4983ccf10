import json
import subprocess
import sys
import textwrap

import pytest

COMMAND = [sys.executable, "-m", "torchtwin_harness"]


@pytest.fixture(autouse=True, scope="package")
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHTWIN_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
        yield


class Project:
    """A folder in which the command runs."""

    command = COMMAND

    def __init__(self, folder):
        self.folder = folder

    def target(self, name, neg="return real(x)", preamble=""):
        """A module that is our library with another `neg`. It imports in a tenth of PyTorch's time."""
        body = textwrap.indent(textwrap.dedent(neg), "    ")
        (self.folder / f"{name}.py").write_text(
            f"import os, time, torchtwin\n{preamble}\nreal = torchtwin.neg\n"
            f"def neg(input, **kwargs):\n    x = input\n    if kwargs:\n        return real(x, **kwargs)\n{body}\n"
            "def __getattr__(name):\n    return getattr(torchtwin, name)\n"
        )
        return name

    def run(self, *words, **options):
        return subprocess.run([*COMMAND, *words], cwd=self.folder, capture_output=True, text=True, **options)

    def report(self, out="report"):
        return json.loads((self.folder / out / "report.json").read_text())

    def counts(self, out="report"):
        return {result["id"]: result["counts"] for result in self.report(out)["results"]}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
