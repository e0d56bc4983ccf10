"""Where a layer or a weight of the reference is in the candidate."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any


def renamed(name: str, names: Mapping[str, str | None]) -> str | None:
    """The candidate's name, or None for what the user left out.

    Each key stands for whole parts of a dotted name, anywhere in it. The longest wins where several start alike.
    """
    if not names or not name:
        return name
    keys = "|".join(re.escape(key) for key in sorted(names, key=len, reverse=True))
    pattern = re.compile(rf"(?<![^.])({keys})(?![^.])")
    if any(names[key] is None for key in pattern.findall(name)):
        return None
    return ".".join(filter(None, pattern.sub(lambda match: names[match[1]] or "", name).split("."))) or None


def locate(model: Any, name: str | None) -> Any:
    """The layer or the tensor of that dotted name, or None. A compiled module stands for the one inside it."""
    if name is None:
        return None
    for part in filter(None, name.split(".")):
        if isinstance(model, list | tuple) and part.isdigit():
            model = model[int(part)] if int(part) < len(model) else None
        elif type(model) is dict:
            model = model.get(part)
        else:
            model = getattr(model, part, None)
    return model


def is_within(name: str, layer: str) -> bool:
    return not layer or f"{name}.".startswith(f"{layer}.")
