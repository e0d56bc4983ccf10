"""torchvision and torchaudio as references. Their compiled parts do not load beside every build of PyTorch, and no
case needs them, so each is imported with the one call that reaches for them switched off."""

from __future__ import annotations

import importlib
from types import ModuleType

#: By package, what to patch while it is imported.
SILENCED = {"torchvision": "torch.library.register_fake", "torchaudio": "pathlib.Path.glob"}


def import_companion(name: str) -> ModuleType:
    from unittest import mock

    with mock.patch(SILENCED[name]):
        return importlib.import_module(name)


def is_installed(name: str) -> bool:
    from importlib.util import find_spec

    return find_spec(name) is not None
