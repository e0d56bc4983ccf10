"""Which of PyTorch's names a script's own code reaches, and from where."""

import os
import sys
import sysconfig
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

import torch

_NOT_THE_USERS = (
    os.path.dirname(torch.__file__) + os.sep,
    "<",
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    *(sysconfig.get_path(kind) + os.sep for kind in ("stdlib", "purelib", "platlib")),
)


def is_public(name: str) -> bool:
    return not any(part.startswith("_") and not part.endswith("__") for part in name.split("."))


def is_users(frame: FrameType) -> bool:
    """Whether the frame runs the user's own code, and not an installed package's."""
    return not frame.f_code.co_filename.startswith(_NOT_THE_USERS)


def place(frame: FrameType) -> str:
    """FILE:LINE of the innermost frame that is the user's own."""
    found: FrameType | None = frame
    while found and not is_users(found):
        found = found.f_back
    found = found or frame
    path = os.path.abspath(found.f_code.co_filename)
    return f"{path.removeprefix(os.getcwd() + os.sep)}:{found.f_lineno}"


def watch_names(notice: Callable[[str, FrameType], None]) -> None:
    """Call `notice` with each public name, such as `nn.Linear`, when the user's code first takes it from a module.

    Reading the script's source would also count names in branches that never run, such as those for a GPU.
    """
    seen = set()

    class Watched(ModuleType):
        def __getattribute__(self, attribute: str) -> Any:
            value = super().__getattribute__(attribute)
            if not attribute.startswith("_") and is_users(frame := sys._getframe(1)):
                watch(value)
                name = f"{self.__name__}.{attribute}".removeprefix("torch.")
                if name not in seen:
                    seen.add(name)
                    notice(name, frame)
            return value

    def watch(module: object) -> None:
        if type(module) is ModuleType and f"{module.__name__}.".startswith("torch.") and is_public(module.__name__):
            module.__class__ = Watched

    for module in list(sys.modules.values()):
        watch(module)
