"""OpenMP is not used."""

from torchtwin._names.lazy import namespace

__all__ = ["is_available"]
__getattr__, __dir__ = namespace(__name__)


def is_available() -> bool:
    return False
