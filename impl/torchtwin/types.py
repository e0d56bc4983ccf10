"""Names for annotations."""

from typing import TypeAlias

from torchtwin._devices import device

Number: TypeAlias = int | float | bool
Device: TypeAlias = device | str | int | None
