"""What running a program gave."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Literal

from .program import Rule

End = Literal["done", "raised", "unsupported", "crash", "timeout"]


@dataclass(frozen=True)
class Raised:
    """An exception: the names of its class and that class's bases, nearest first."""

    types: tuple[str, ...]
    message: str

    @staticmethod
    def of(error: BaseException) -> Raised:
        # PyTorch's own classes have private names, such as _LinAlgError.
        return Raised(tuple(kind.__name__.lstrip("_") for kind in type(error).__mro__[:-2]), str(error)[:500])

    def __str__(self) -> str:
        """With the message's first line, and those that a colon at a line's end announces."""
        head = re.sub(r":[ \t]*\n\s*", ": ", self.message.strip()).partition("\n")[0]
        return f"{self.types[0]}: {head}"


@dataclass(frozen=True)
class Opaque:
    """An object that is known by its name alone: a dtype, a class, or an instance by its class."""

    name: str


@dataclass(frozen=True)
class Fields:
    """A named tuple."""

    names: tuple[str, ...]
    values: list[Any]


@dataclass(frozen=True)
class Unobserved:
    """Stands for what a target has declared that it cannot tell. It agrees with anything."""


@dataclass(frozen=True)
class Observation:
    """A snapshot: a `TensorValue`, a record above, a Python literal, or lists and dicts of them."""

    label: str
    value: Any
    step: int  # the top-level step that made it
    rule: Rule | None = None


@dataclass(frozen=True)
class Outcome:
    """What one side gave for one program. Unless it ran to its end, `error` and `step` say why and where it stopped."""

    observations: tuple[Observation, ...] = ()
    end: End = "done"
    error: Raised | None = None
    step: int | None = None
