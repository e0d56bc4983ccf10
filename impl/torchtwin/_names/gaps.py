"""Errors for what PyTorch has and torchtwin lacks."""

from collections.abc import Callable
from typing import Any, NoReturn


def gap(what: str, advice: str = "") -> NotImplementedError:
    """The error for a feature that is known to be missing."""
    return NotImplementedError(f"{what} is not implemented: this is a gap in torchtwin. {advice}".rstrip())


def not_found(name: str) -> str:
    """The message for a name that may be a gap or may be misspelt."""
    return f"{name} was not found. If PyTorch has it, this is a gap in torchtwin"


def refusing(what: str, advice: str = "") -> Callable[..., NoReturn]:
    """A function that scripts can import, but not call."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise gap(what, advice)

    refuse.__doc__ = f"Raises NotImplementedError: torchtwin lacks {what}."
    return refuse


def missing_attribute(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module, whose error says that the gap may be ours."""

    def __getattr__(name: str) -> NoReturn:
        raise AttributeError(not_found(f"{module}.{name}"))

    return __getattr__


def absent_class(name: str, advice: str = "") -> Any:
    """A class that scripts can name in annotations and in `isinstance`, but of which there is no instance."""
    members = {"__init__": refusing(name, advice), "__module__": "torchtwin", "__doc__": f"torchtwin lacks {name}."}
    return type(name.rpartition(".")[2], (), members)


class MissingMember:
    """Stands in a class for a member that it lacks. `hasattr` is false, and the error says whose gap it is."""

    def __init__(self, what: str) -> None:
        self.what = what

    def __get__(self, instance: object, owner: object = None) -> NoReturn:
        raise AttributeError(*gap(self.what).args)
