"""Is imported as each Python of an enabled environment starts, so it imports nothing that is not loaded by then."""

import os
import sys

_HERE = os.path.dirname(__file__)
_COMPANIONS = [os.path.join(_HERE, "absent", folder) for folder in ("vision", "audio")]


def _is_pip_installing() -> bool:
    # For `python -m pip`, the first argument is still "-m".
    program = sys.orig_argv[-len(sys.argv)] if sys.argv[0] == "-m" else os.path.basename(sys.argv[0])
    return program.removeprefix("-m").rstrip("0123456789.") == "pip" and "install" in sys.argv[1:]


if _is_pip_installing():
    # pip installs the real torchvision and torchaudio for a package that needs them. Left to itself it would take
    # their newest releases, and download the PyTorch that those ask for.
    sys.argv.insert(sys.argv.index("install") + 1, "--constraint=" + os.path.join(_HERE, "constraints.txt"))
    sys.path[:] = [entry for entry in sys.path if entry not in _COMPANIONS]  # as a notebook's pip inherits them
elif os.environ.get("TORCHTWIN_OWN_COMPANIONS"):
    sys.path[:0] = _COMPANIONS
else:
    sys.path += _COMPANIONS
