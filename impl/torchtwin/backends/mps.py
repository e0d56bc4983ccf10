"""Metal is not used."""

from torchtwin._names.lazy import namespace

__all__ = ["is_available", "is_built"]
__getattr__, __dir__ = namespace(__name__)


def is_available() -> bool:
    return False


def is_built() -> bool:
    return False
