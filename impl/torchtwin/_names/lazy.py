"""Public namespaces: what they list, and what they load only on first use, which keeps `import torchtwin` quick."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

from torchtwin._names.gaps import not_found


def namespace(
    name: str, members: Mapping[str, str] | None = None
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`.

    Submodules load when they are first named, and a name that is missing is called a gap. `members` gives, by a path
    below `torchtwin`, the names to fetch from that module, separated by spaces; "prefix*" stands for all that start so.
    The module lists its `__all__`, these members and its loaded submodules, and not what it imports for its own use.
    A module of ops, which imports nothing else, is given its `__all__` here.
    """
    homes = {member: home for home, names in (members or {}).items() for member in names.split()}
    found = vars(sys.modules[name])
    if "__all__" not in found:
        found["__all__"] = [member for member in {**found, **homes} if member[0] != "_"]

    def find(member: str) -> Any:
        home = homes.get(member) or next((homes[k] for k in homes if k[-1] == "*" and member.startswith(k[:-1])), None)
        if home is not None:
            return found.setdefault(member, getattr(importlib.import_module(f"torchtwin.{home}"), member))
        if (
            "__path__" in found
            and member.isidentifier()
            and (not member.startswith("__") or member in ("__config__", "__future__"))
        ):
            try:
                return importlib.import_module(f"{name}.{member}")
            except ModuleNotFoundError as error:
                if error.name != f"{name}.{member}":
                    raise
        raise AttributeError(not_found(f"{name}.{member}"))

    def listing() -> list[str]:
        inner = (member for member in found if member.startswith("_") or f"{name}.{member}" in sys.modules)
        return sorted({*found["__all__"], *inner, *(member for member in homes if member[-1] != "*")})

    return find, listing
