"""What `importlib.metadata` is told about `torch`, since packages ask it whether PyTorch is there, and which."""

import importlib.metadata
from typing import Any, NoReturn

from ..torch_version import __version__


class AsPyTorch(importlib.metadata.Distribution):
    """A distribution with a name and a version, and no files."""

    def read_text(self, filename: str) -> str | None:
        return f"Metadata-Version: 2.1\nName: torch\nVersion: {__version__}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> NoReturn:
        raise NotImplementedError(f"torch is torchtwin here, and has no file {path}")
