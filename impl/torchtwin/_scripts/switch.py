"""`torchtwin enable` and `torchtwin disable`. The whole switch is one file, which Python reads as it starts."""

import argparse
import importlib.metadata
import sysconfig
from pathlib import Path

from .import_hook import SEARCH_PATH

# The folder is gone if torchtwin was uninstalled while it was enabled.
_LINE = (
    f'import os, sys; os.environ.get("TORCHTWIN_DISABLE") or not os.path.isdir({SEARCH_PATH!a})'
    f' or sys.path.insert(0, {SEARCH_PATH!a}) or __import__("_torchtwin_start")\n'
)


def _installed_pytorch() -> str | None:
    found = importlib.metadata.distributions(name="torch")
    return next((f"PyTorch {one.version}" for one in found if "torchtwin" not in str(one.metadata["Summary"])), None)


def enable(file: Path) -> str:
    file.write_text(_LINE)
    hidden = (
        f" {pytorch} is untouched, and hidden until you run `torchtwin disable`."
        if (pytorch := _installed_pytorch())
        else ""
    )
    return f"Wrote {file}.\nIn this environment torch is now torchtwin, for Python and for pip.{hidden}"


def disable(file: Path) -> str:
    if not file.exists():
        return "torchtwin is not enabled in this environment; nothing was changed."
    file.unlink()
    return f"Removed {file}.\nIn this environment torch is now {_installed_pytorch() or 'not installed'}."


def main() -> None:
    parser = argparse.ArgumentParser(prog="torchtwin", description="Make this environment's torch ours, or undo that.")
    parser.add_argument("action", choices=("enable", "disable"))
    action = parser.parse_args().action
    try:
        print((enable if action == "enable" else disable)(Path(sysconfig.get_path("purelib"), "torchtwin-enabled.pth")))
    except OSError as error:
        parser.exit(2, f"torchtwin {action}: {error}; use a virtual environment that you can write to\n")


if __name__ == "__main__":
    main()
