import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
OURS = {"torchtwin", "torchtwin_cases", "torchtwin_oracle", "torchtwin_harness", "torchtwin_reports", "torch"}
ALLOWED = {
    "impl/torchtwin": {"torchtwin"},
    "cases/torchtwin_cases": {"torchtwin_cases"},
    "oracle/torchtwin_oracle": {"torchtwin_oracle", "torchtwin_cases", "torch"},
    "reports/torchtwin_reports": {"torchtwin_reports", "torchtwin_cases"},
    "harness/torchtwin_harness": {"torchtwin_harness", "torchtwin_oracle", "torchtwin_reports", "torchtwin_cases"},
}
# These run in a worker and drive PyTorch itself.
DRIVE_PYTORCH = ("harness/torchtwin_harness/adapters/",)


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize("package", ALLOWED)
def test_imports_go_one_way(package):
    files = {path.relative_to(ROOT).as_posix(): path for path in (ROOT / package).rglob("*.py")}
    assert files
    wrong = {
        (name, module)
        for name, path in files.items()
        for module in OURS.intersection(imported(path)) - ALLOWED[package]
        if not (module == "torch" and name.startswith(DRIVE_PYTORCH))
    }
    assert not wrong
