"""A program that imports torchtwin can be checked by mypy."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MISTAKES = """import torchtwin as torch
count: int = torch.ones(2).sum()
torch.nn.Linear(2, "3")
torch.optim.SGD([], rate=0.1)
"""


def test_mypy_accepts_the_examples_and_finds_mistakes(tmp_path):
    pytest.importorskip("mypy")
    for example in (ROOT / "examples").glob("*.py"):
        source = example.read_text().replace("import torch\n", "import torchtwin as torch\n")
        source = re.sub(r"^(from|import) torch\b", r"\1 torchtwin", source, flags=re.M)
        (tmp_path / example.name).write_text(source.replace("from torchvision", "from torchtwin.vision"))
    (tmp_path / "mistakes.py").write_text(MISTAKES)
    options = ["--allow-untyped-defs", "--check-untyped-defs", "--no-error-summary"]
    command = [sys.executable, "-m", "mypy", *options, *tmp_path.glob("*.py")]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.findall(r"(\w+\.pyi?:\d+): error", report) == [f"mistakes.py:{line}" for line in (2, 3, 4)], report
