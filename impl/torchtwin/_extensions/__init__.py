"""Our ops in place of the compiled parts of torchvision and torchaudio, whose Python then runs on torchtwin."""

from __future__ import annotations

import importlib
import os
from pathlib import Path

from torchtwin._names.gaps import gap

#: By a library's folder and name, the modules here that define its ops.
_REPLACEMENTS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["torchvision/_C", "torchvision/_C_stable"], ("boxes", "regions", "deformable")),
    **dict.fromkeys(["torchvision/image", "torchvision/image_stable"], ("images",)),
    "torchaudio/lib/_torchaudio": (),
    "torchaudio/lib/libtorchaudio": ("filters", "alignment"),
}


def replace_library(path: str | os.PathLike[str]) -> None:
    """Defines the ops of a compiled library, if it is one of torchvision's or torchaudio's. The file is not read."""
    for library, modules in _REPLACEMENTS.items():
        if Path(path).match(f"{library}.*"):
            for module in modules:
                importlib.import_module(f"{__name__}.{module}")
            return
    raise gap(f"loading {os.fspath(path)}", "A compiled extension needs PyTorch's own C++ library.")
