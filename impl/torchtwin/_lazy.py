"""Loading a package's submodules when they are first used, which keeps `import torchtwin` quick."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

from torchtwin._gaps import not_found


def submodules_on_demand(package: str, members: Mapping[str, str] | None = None) -> Callable[[str], Any]:
    """A module `__getattr__`. `members` tells, for names that are not submodules, which submodule defines them."""

    def find(name: str) -> Any:
        module = f"{package}.{(members or {}).get(name, name)}"
        try:
            found = importlib.import_module(module)
        except ModuleNotFoundError as error:
            if error.name != module:
                raise
            raise AttributeError(not_found(f"{package}.{name}")) from None
        if members and name in members:
            found = getattr(found, name)
            setattr(sys.modules[package], name, found)
        return found

    return find
