"""Hands an import that found one of this folder's modules on to torchtwin."""

import importlib
import importlib.util
import os
import sys


def forward(name: str) -> None:
    """Puts the right module in the place of the one that is being imported.

    That is the real one in another environment's Python, which may inherit the search path and lack torchtwin.
    """
    del sys.modules[name]
    if importlib.util.find_spec("torchtwin") and not os.environ.get("TORCHTWIN_DISABLE"):
        importlib.import_module("torchtwin").install()
    else:
        ours = tuple(entry for entry in sys.path if os.path.exists(os.path.join(entry, "_torchtwin_forward.py")))
        sys.path[:] = [entry for entry in sys.path if not entry.startswith(ours)]
    importlib.import_module(name)
