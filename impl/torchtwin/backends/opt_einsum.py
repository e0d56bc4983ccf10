"""opt_einsum is not used."""

from torchtwin._names.lazy import namespace

__all__ = ["enabled", "is_available", "strategy"]
__getattr__, __dir__ = namespace(__name__)


enabled = False
strategy: str | None = None


def is_available() -> bool:
    return False
